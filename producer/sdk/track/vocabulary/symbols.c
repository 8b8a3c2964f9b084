#include "producer/sdk/track/vocabulary/symbols.h"

#include <stdalign.h>

#include "producer/sdk/track/vocabulary/uuid.h"

enum {
    /* A symbol takes more than its struct, so the arena runs out before the ids do. */
    ARENA_BYTES = TW_MAX_SYMBOLS * sizeof(struct tw_symbol),
    KEPT_FOR_CATEGORIES_BYTES = 64 << 10,
    N_BUCKETS = 1024,
};

static alignas(struct tw_symbol) uint8_t arena[ARENA_BYTES];
static _Atomic size_t n_arena_bytes;
static _Atomic uint32_t last_id;

/* Categories are few and are walked when a session starts, so they have one chain to themselves. */
static struct tw_symbol *_Atomic categories;
static struct tw_symbol *_Atomic points[N_BUCKETS];

static struct tw_symbol *allocate(size_t text_size, size_t limit_bytes) {
    const size_t alignment = alignof(struct tw_symbol);
    const size_t size = sizeof(struct tw_symbol) + (text_size / alignment + 1) * alignment;
    size_t used = atomic_load(&n_arena_bytes);
    do {
        if (used + size > limit_bytes)
            return NULL;
    } while (!atomic_compare_exchange_weak(&n_arena_bytes, &used, used + size));
    return (struct tw_symbol *)(void *)&arena[used];
}

static uint8_t *put_field(uint8_t *at, uint32_t field, uint64_t value) {
    return tw_varint_write(tw_varint_write(at, TW_TAG(field, TW_WIRE_VARINT)), value);
}

/* A counter is named by its track, and an end by its begin. */
static void encode_tail(struct tw_symbol *point) {
    uint8_t *const fields = point->tail + TW_TAIL_FIELDS_AT;
    uint8_t *at = put_field(fields, TW_EVENT_TYPE, point->type);
    if (point->type == TW_EVENT_TYPE_BEGIN || point->type == TW_EVENT_TYPE_INSTANT) {
        at = put_field(at, TW_EVENT_CATEGORY_ID, point->category->id);
        at = put_field(at, TW_EVENT_NAME_ID, point->id);
    }
    memcpy(point->tail, (uint8_t[]){TW_TAIL_HEAD((uint8_t)(at - fields))}, TW_TAIL_FIELDS_AT);
    point->tail_size = (uint8_t)(at - point->tail);
}

static struct tw_symbol *create(struct tw_symbol *category, uint8_t type, struct tw_span text) {
    struct tw_symbol *symbol =
        allocate(text.size, category ? ARENA_BYTES - KEPT_FOR_CATEGORIES_BYTES : ARENA_BYTES);
    if (!symbol)
        return NULL;
    symbol->id = (uint16_t)(atomic_fetch_add(&last_id, 1) + 1);
    symbol->type = type;
    symbol->category = category;
    symbol->text = tw_span_of(memcpy(symbol + 1, text.data, text.size), text.size);
    if (type)
        encode_tail(symbol);
    if (category && type == TW_EVENT_TYPE_COUNTER)
        symbol->counter_key = tw_uuid_counter_key(category->text, text);
    return symbol;
}

/* Of two threads that add the same symbol at once, one wastes its copy and takes the other's. */
static struct tw_symbol *intern(struct tw_symbol *_Atomic *chain, struct tw_symbol *category,
                                uint8_t type, struct tw_span text) {
    struct tw_symbol *created = NULL;
    struct tw_symbol *head = atomic_load(chain);
    do {
        for (struct tw_symbol *symbol = head; symbol; symbol = symbol->next)
            if (symbol->category == category && symbol->type == type &&
                tw_span_equal(symbol->text, text))
                return symbol;
        if (!created && !(created = create(category, type, text)))
            return NULL;
        created->next = head;
    } while (!atomic_compare_exchange_strong(chain, &head, created));
    return created;
}

struct tw_symbol *tw_symbols_category(struct tw_span name) {
    return intern(&categories, NULL, 0, name);
}

static struct tw_symbol *intern_under(struct tw_symbol *category, uint8_t type,
                                      struct tw_span text) {
    uint32_t hash = category->id;
    for (size_t i = 0; i < text.size; i++)
        hash = hash * 31 + text.data[i];
    return intern(&points[hash % N_BUCKETS], category, type, text);
}

struct tw_symbol *tw_symbols_point(struct tw_symbol *category, enum tw_event_type type,
                                   struct tw_span name) {
    return intern_under(category, (uint8_t)type, name);
}

const struct tw_symbol *tw_symbols_note(struct tw_symbol *category, struct tw_span text) {
    return intern_under(category, 0, text);
}

const struct tw_symbol *tw_symbols_find_category(struct tw_span name) {
    const struct tw_symbol *category = atomic_load(&categories);
    while (category && !tw_span_equal(category->text, name))
        category = category->next;
    return category;
}

struct tw_symbol *tw_symbols_categories(void) {
    return atomic_load(&categories);
}
