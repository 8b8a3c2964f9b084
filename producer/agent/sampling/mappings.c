#include "producer/agent/sampling/mappings.h"

#include <sys/sysmacros.h>

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH. False unless it is executable. */
static bool parse(char *line, struct tw_own_mapping *mapping) {
    char *at;
    mapping->start = strtoull(line, &at, 16);
    if (*at != '-')
        return false;
    mapping->end = strtoull(at + 1, &at, 16);
    if (strlen(at) < sizeof " r-xp" || at[3] != 'x')
        return false;
    mapping->file_offset = strtoull(at + strlen(" r-xp"), &at, 16);
    const unsigned device_major = (unsigned)strtoul(at, &at, 16);
    if (*at != ':')
        return false;
    mapping->device = makedev(device_major, (unsigned)strtoul(at + 1, &at, 16));
    mapping->inode = strtoull(at, &at, 10);
    mapping->path = at + strspn(at, " ");
    return true;
}

static int compare_address(const void *key, const void *item) {
    const uint64_t address = *(const uint64_t *)key;
    const struct tw_own_mapping *mapping = item;
    return address < mapping->start ? -1 : address >= mapping->end;
}

const struct tw_own_mapping *tw_own_mappings_find(const struct tw_own_mappings *mappings,
                                                  uint64_t address) {
    if (mappings->count == 0)
        return NULL;
    return bsearch(&address, mappings->items, mappings->count, sizeof *mappings->items,
                   compare_address);
}

static bool is_written(const struct tw_own_mappings *mappings, const struct tw_own_mapping *fresh) {
    const struct tw_own_mapping *old = tw_own_mappings_find(mappings, fresh->start);
    return old && old->is_written && old->start == fresh->start && old->end == fresh->end &&
           old->file_offset == fresh->file_offset && old->device == fresh->device &&
           old->inode == fresh->inode;
}

void tw_own_mappings_refresh(struct tw_own_mappings *mappings) {
    TW_AUTO_BYTES struct tw_bytes text = {0}, items = {0};
    if (!tw_self_read(tw_self_keep_open(&mappings->file, "/proc/self/maps"), &text))
        return;
    for (char *rest = (char *)text.data, *line; (line = strsep(&rest, "\n"));) {
        struct tw_own_mapping mapping;
        if (!parse(line, &mapping))
            continue;
        mapping.is_written = is_written(mappings, &mapping);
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
