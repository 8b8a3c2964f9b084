#include "producer/probes/stacks/scribe/dictionary.h"

#include "common/base/hash.h"
#include "common/wire/profile_fields.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "producer/probes/stacks/symbols/module.h"
#include "proto/tracewire/samples.pb.h"

enum {
    MAX_BYTES = 16 * TW_MIB,
    MAX_PATH_PARTS = 64, /* the last takes the rest of a longer path */
    TRACKS = 0,          /* a table of our own beside those of InternedData */
};

struct tw_dictionary_entry {
    UT_hash_handle hh;
    uint64_t id;
    uint8_t key[]; /* the table's number, then what is interned */
};

void tw_dictionary_clear(struct tw_dictionary *dictionary) {
    struct tw_dictionary_entry *entry = dictionary->entries;
    HASH_CLEAR(hh, dictionary->entries);
    while (entry) {
        struct tw_dictionary_entry *next = entry->hh.next;
        free(entry);
        entry = next;
    }
    dictionary->size_bytes = dictionary->last_id = 0;
    tw_bytes_clear(&dictionary->news);
}

void tw_dictionary_deinit(struct tw_dictionary *dictionary) {
    tw_dictionary_clear(dictionary);
    tw_bytes_deinit(&dictionary->key);
    tw_bytes_deinit(&dictionary->news);
}

bool tw_dictionary_is_spent(const struct tw_dictionary *dictionary) {
    return dictionary->size_bytes > MAX_BYTES || dictionary->news.failed;
}

/* Sets `id`, and returns true if it is new and so has to be defined. */
static bool look_up(struct tw_dictionary *dictionary, uint8_t table, struct tw_span value,
                    uint64_t *id) {
    struct tw_bytes *key = &dictionary->key;
    tw_bytes_clear(key);
    tw_bytes_append(key, &table, sizeof table);
    tw_bytes_append(key, value.data, value.size);
    struct tw_dictionary_entry *entry = NULL;
    if (!key->failed)
        HASH_FIND(hh, dictionary->entries, key->data, (unsigned)key->size, entry);
    *id = entry ? entry->id : ++dictionary->last_id;
    if (entry)
        return false;
    entry = key->failed ? NULL : malloc(sizeof *entry + key->size);
    if (!entry)
        return true; /* it is defined again each time, which is only wasteful */
    entry->id = *id;
    memcpy(entry->key, key->data, key->size);
    HASH_ADD(hh, dictionary->entries, key, (unsigned)key->size, entry);
    dictionary->size_bytes += sizeof *entry + key->size;
    if (!entry->hh.tbl)
        free(entry);
    return true;
}

static size_t begin_entry(struct tw_bytes *news, enum tw_profile_table table, uint64_t id) {
    const size_t begun = tw_wire_begin(news, table);
    tw_wire_put_varint(news, TW_ENTRY_ID, id);
    return begun;
}

static uint64_t intern_text(struct tw_dictionary *dictionary, enum tw_profile_table table,
                            struct tw_span text) {
    uint64_t id;
    if (look_up(dictionary, (uint8_t)table, text, &id)) {
        const size_t entry = begin_entry(&dictionary->news, table, id);
        tw_wire_put_bytes(&dictionary->news, TW_ENTRY_TEXT, text);
        tw_wire_end(&dictionary->news, entry);
    }
    return id;
}

static size_t intern_path(struct tw_dictionary *dictionary, const char *path,
                          uint64_t ids[static MAX_PATH_PARTS]) {
    size_t n_parts = 0;
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        const size_t size = n_parts + 1 < MAX_PATH_PARTS ? strcspn(path, "/") : strlen(path);
        ids[n_parts++] = intern_text(dictionary, TW_INTERNED_PATH_PART, tw_span_of(path, size));
        path += size;
    }
    return n_parts;
}

/* A mapping has no range: a frame's address is the module's own, and the kernel's stay secret. */
static uint64_t intern_image(struct tw_dictionary *dictionary, const struct tw_image *image) {
    uint64_t id, part_ids[MAX_PATH_PARTS];
    if (!look_up(dictionary, TW_INTERNED_MAPPING, tw_span_of(&image->id, sizeof image->id), &id))
        return id;
    const size_t n_parts =
        intern_path(dictionary, image->kind == TW_IMAGE_KERNEL ? "kernel" : image->path, part_ids);
    const uint64_t build_id = intern_text(dictionary, TW_INTERNED_BUILD_ID, image->build_id);
    const char *problem = image->module ? tw_module_problem(image->module) : NULL;

    struct tw_bytes *news = &dictionary->news;
    const size_t entry = begin_entry(news, TW_INTERNED_MAPPING, id);
    tw_wire_put_varint(news, TW_MAPPING_BUILD_ID, build_id);
    for (size_t i = 0; i < n_parts; i++)
        tw_wire_put_varint(news, TW_MAPPING_PATH_PART_ID, part_ids[i]);
    if (problem) {
        const size_t details = tw_wire_begin(news, TW_PROFILE_EXTENSION);
        tw_wire_put_bytes(news, tracewire_MappingDetails_problem_tag, tw_span_of_text(problem));
        tw_wire_end(news, details);
    }
    tw_wire_end(news, entry);
    return id;
}

static uint64_t intern_frame(struct tw_dictionary *dictionary, const struct tw_frame *frame) {
    uint64_t id;
    if (!look_up(dictionary, TW_INTERNED_FRAME, tw_span_of(&frame->id, sizeof frame->id), &id))
        return id;
    const uint64_t mapping_id = intern_image(dictionary, frame->image);
    const uint64_t name_id =
        intern_text(dictionary, TW_INTERNED_FUNCTION_NAME, tw_span_of_text(frame->function));

    struct tw_bytes *news = &dictionary->news;
    const size_t entry = begin_entry(news, TW_INTERNED_FRAME, id);
    tw_wire_put_varint(news, TW_FRAME_NAME_ID, name_id);
    tw_wire_put_varint(news, TW_FRAME_MAPPING_ID, mapping_id);
    /* An address that is in no mapping could be the kernel's too. */
    if (frame->image->kind == TW_IMAGE_FILE || frame->image->kind == TW_IMAGE_JIT)
        tw_wire_put_varint(news, TW_FRAME_PC, frame->pc);
    tw_wire_end(news, entry);
    return id;
}

uint64_t tw_dictionary_stack(struct tw_dictionary *dictionary, const struct tw_stack *stack) {
    uint64_t id, ids[TW_MAX_KERNEL_FRAMES + TW_MAX_USER_FRAMES];
    const size_t n_frames = TW_MIN(stack->n_frames, TW_COUNT(ids));
    for (size_t i = 0; i < n_frames; i++)
        ids[i] = stack->frames[i]->id;
    if (!look_up(dictionary, TW_INTERNED_CALLSTACK, tw_span_of(ids, n_frames * sizeof *ids), &id))
        return id;
    for (size_t i = 0; i < n_frames; i++)
        ids[i] = intern_frame(dictionary, stack->frames[i]);
    const size_t entry = begin_entry(&dictionary->news, TW_INTERNED_CALLSTACK, id);
    for (size_t i = n_frames; i-- > 0;)
        tw_wire_put_varint(&dictionary->news, TW_CALLSTACK_FRAME_ID, ids[i]);
    tw_wire_end(&dictionary->news, entry);
    return id;
}

bool tw_dictionary_is_new_track(struct tw_dictionary *dictionary, uint64_t uuid) {
    uint64_t unused;
    return look_up(dictionary, TRACKS, tw_span_of(&uuid, sizeof uuid), &unused);
}
