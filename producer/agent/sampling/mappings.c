#include "producer/agent/sampling/mappings.h"

static int compare_address(const void *key, const void *item) {
    const uint64_t address = *(const uint64_t *)key;
    const struct tw_own_mapping *mapping = item;
    return address < mapping->raw.start ? -1 : address >= mapping->raw.end;
}

const struct tw_own_mapping *tw_own_mappings_find(const struct tw_own_mappings *mappings,
                                                  uint64_t address) {
    if (mappings->count == 0)
        return NULL;
    return bsearch(&address, mappings->items, mappings->count, sizeof *mappings->items,
                   compare_address);
}

static bool is_written(const struct tw_own_mappings *mappings, const struct tw_raw_mapping *fresh) {
    const struct tw_own_mapping *old = tw_own_mappings_find(mappings, fresh->start);
    return old && old->is_written && old->raw.start == fresh->start && old->raw.end == fresh->end &&
           old->raw.file_offset == fresh->file_offset && old->raw.device == fresh->device &&
           old->raw.inode == fresh->inode;
}

void tw_own_mappings_refresh(struct tw_own_mappings *mappings) {
    TW_AUTO_BYTES struct tw_bytes text = {0}, items = {0};
    if (!tw_self_read(tw_self_keep_open(&mappings->file, "/proc/self/maps"), &text))
        return;
    for (char *rest = (char *)text.data, *line; (line = strsep(&rest, "\n"));) {
        struct tw_own_mapping mapping;
        if (!tw_raw_mapping_parse(line, &mapping.raw))
            continue;
        mapping.is_written = is_written(mappings, &mapping.raw);
        mappings->has_unwritten |= !mapping.is_written;
        tw_bytes_append(&items, &mapping, sizeof mapping);
    }
    if (items.failed)
        return;
    tw_bytes_deinit(&mappings->text);
    free(mappings->items);
    mappings->text = text;
    mappings->items = (void *)items.data;
    mappings->count = items.size / sizeof *mappings->items;
    text = items = (struct tw_bytes){0};
}

void tw_own_mappings_deinit(struct tw_own_mappings *mappings) {
    tw_descriptor_close(&mappings->file);
    tw_bytes_deinit(&mappings->text);
    free(mappings->items);
}
