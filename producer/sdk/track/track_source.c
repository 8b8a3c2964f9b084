#include "producer/sdk/track/track_source.h"

#include <tracewire.h>

#include "common/wire/writer.h"
#include "producer/sdk/runtime.h"
#include "producer/sdk/track/gaps.h"
#include "producer/sdk/track/names.h"
#include "producer/sdk/track/stream.h"
#include "producer/sdk/track/vocabulary/selection.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "proto/tracewire/ports.pb.h"

enum {
    MAX_DESCRIBED_BYTES = 64 * 1024
};

static _Atomic uint32_t n_taggings;
static _Atomic uint32_t generation;
_Atomic uint32_t tw_track_source_generation_bit = UINT32_C(1) << TW_MAX_INSTANCES;

uint32_t tw_track_source_generation(void) {
    return atomic_load(&generation);
}

static struct tw_span tags_of(struct tw_span name) {
    const struct tw_symbol *category =
        atomic_load(&n_taggings) ? tw_symbols_find_category(name) : NULL;
    return tw_symbol_text(category ? atomic_load(&category->tags) : NULL);
}

static bool wants(const struct tw_instance *instance, struct tw_span category) {
    return tw_selection_has_category(tw_bytes_span(&instance->config), category, tags_of);
}

/* It goes round again if tags changed meanwhile, so that a stale answer is never the last. */
static void select_for(const struct tw_instance *instance, struct tw_symbol *category) {
    const uint32_t bit = UINT32_C(1) << tw_instance_slot(instance);
    uint32_t n_seen;
    do {
        n_seen = atomic_load(&n_taggings);
        if (wants(instance, category->text))
            atomic_fetch_or(&category->gate, bit);
        else
            atomic_fetch_and(&category->gate, ~bit);
    } while (n_seen != atomic_load(&n_taggings));
}

uint32_t tw_track_source_ask(struct tw_span category) {
    uint32_t instances = 0;
    for (uint32_t rest = atomic_load(&tw_track_source.running); rest; rest &= rest - 1) {
        const int slot = __builtin_ctz(rest);
        struct tw_instance *instance = &tw_track_source.instances[slot];
        if (tw_latch_enter(&instance->latch)) {
            instances |= (uint32_t)wants(instance, category) << slot;
            tw_latch_leave(&instance->latch);
        }
    }
    return instances;
}

/* A new category is listed before this runs, and a latch opens before on_start() walks the list,
 * so one of the two sees the other. The latch closes before on_stop(), so no bit outlives it. */
void tw_track_source_select(struct tw_symbol *category) {
    for (size_t slot = 0; slot < TW_MAX_INSTANCES; slot++) {
        struct tw_instance *instance = &tw_track_source.instances[slot];
        if (tw_latch_enter(&instance->latch)) {
            select_for(instance, category);
            tw_latch_leave(&instance->latch);
        }
    }
}

void tw_track_source_declare(const struct tw_symbol *category) {
    const tracewire_DeclareCategoryRequest request = {category->text};
    if (atomic_load(&tw_track_source.running))
        tw_runtime_send_now(TW_RPC_DECLARE_CATEGORY,
                            TW_MESSAGE(tracewire_DeclareCategoryRequest, &request));
    atomic_fetch_add(&tw_track_source.revision, 1);
    tw_runtime_wake();
}

static bool set_note(struct tw_symbol *category, const struct tw_symbol *_Atomic *slot,
                     const char *text) {
    const struct tw_symbol *note = tw_symbols_note(category, tw_span_of_text(text ? text : ""));
    if (note)
        atomic_store(slot, note);
    return note != NULL;
}

int tw_category_describe(const char *category, const char *description, const char *tags) {
    if (!category || !*category || strchr(category, ','))
        return -EINVAL;
    struct tw_symbol *symbol = tw_symbols_category(tw_span_of_text(category));
    if (!symbol || !set_note(symbol, &symbol->description, description) ||
        !set_note(symbol, &symbol->tags, tags))
        return -ENOSPC;
    atomic_fetch_add(&n_taggings, 1);
    for (struct tw_symbol *each = tw_symbols_categories(); each; each = each->next)
        if (each == symbol || memchr(each->text.data, ',', each->text.size))
            tw_track_source_select(each);
    tw_track_source_declare(symbol);
    return 0;
}

static void describe_category(const struct tw_symbol *category, struct tw_bytes *out) {
    const struct tw_span description = tw_symbol_text(atomic_load(&category->description));
    struct tw_span tags = tw_symbol_text(atomic_load(&category->tags));
    if (out->size + category->text.size + description.size + 2 * tags.size >= MAX_DESCRIBED_BYTES)
        return;
    const size_t entry = tw_wire_begin(out, perfetto_TrackEventDescriptor_available_categories_tag);
    tw_wire_put_bytes(out, perfetto_TrackEventCategory_name_tag, category->text);
    if (description.size > 0)
        tw_wire_put_bytes(out, perfetto_TrackEventCategory_description_tag, description);
    for (struct tw_span tag; tw_selection_next_tag(&tags, &tag);)
        tw_wire_put_bytes(out, perfetto_TrackEventCategory_tags_tag, tag);
    tw_wire_end(out, entry);
}

static void describe(const struct tw_source *source, struct tw_bytes *descriptor) {
    (void)source;
    const size_t begun =
        tw_wire_begin(descriptor, perfetto_DataSourceDescriptor_track_event_descriptor_tag);
    for (const struct tw_symbol *category = tw_symbols_categories(); category;
         category = category->next)
        describe_category(category, descriptor);
    tw_wire_end(descriptor, begun);
}

static void on_start(struct tw_instance *instance) {
    tw_gaps_clear(tw_instance_slot(instance));
    for (struct tw_symbol *category = tw_symbols_categories(); category; category = category->next)
        select_for(instance, category);
}

static void on_stop(struct tw_instance *instance) {
    for (struct tw_symbol *category = tw_symbols_categories(); category; category = category->next)
        atomic_fetch_and(&category->gate, ~(UINT32_C(1) << tw_instance_slot(instance)));
}

static bool may_adopt(const struct tw_instance *early, struct tw_span config) {
    for (struct tw_symbol *category = tw_symbols_categories(); category; category = category->next)
        if (atomic_load(&category->gate) >> tw_instance_slot(early) & 1 &&
            !tw_selection_has_category(config, category->text, tags_of))
            return false;
    return tw_selection_has_arguments(config) && tw_selection_has_dynamic_names(config);
}

/* Trace points that are off must call in too, or the child would never hear of a later session. */
static void on_fork(void) {
    for (struct tw_symbol *category = tw_symbols_categories(); category; category = category->next)
        atomic_fetch_or(&category->gate, TW_GATE_ASK);
    for (unsigned slot = 0; slot < TW_MAX_INSTANCES; slot++)
        tw_gaps_clear(slot);
    tw_names_on_fork();
    const uint32_t turn =
        (atomic_fetch_add(&generation, 1) + 1) % (uint32_t)__builtin_popcount(TW_GENERATION_BITS);
    atomic_store(&tw_track_source_generation_bit, UINT32_C(1) << (TW_MAX_INSTANCES + turn));
}

static void on_removed(struct tw_source *source) {
    (void)source;
    tw_names_forget();
}

static void on_thread_exit(void *local) {
    struct tw_track_local *streams = local;
    for (uint32_t open = streams->opened; open; open &= open - 1)
        tw_writer_close(&streams->streams[__builtin_ctz(open)].writer);
}

static const struct tw_source_type type = {
    .name = "track_event",
    .describe = describe,
    .on_start = on_start,
    .on_stop = on_stop,
    .may_adopt = may_adopt,
    .on_removed = on_removed,
    .on_fork = on_fork,
    .local_bytes = sizeof(struct tw_track_local),
    .on_thread_exit = on_thread_exit,
};

struct tw_source tw_track_source = {.type = &type};
