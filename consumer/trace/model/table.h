/* The two containers of the trace reader: a map keyed by numbers, and an array that grows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/hash.h"
#include "common/base/util.h"

struct tw_id {
    uint64_t scope; /* what the number is unique within, such as a machine */
    uint64_t number;
};

/* The first member of whatever a map holds. */
struct tw_id_entry {
    struct tw_id id;
    UT_hash_handle hh;
};

/* All zeros is an empty map. It owns its entries, and must not move while it has any. */
struct tw_id_map {
    struct tw_id_entry *entries;
};

/* The map's address seeds the hash, so that a file cannot choose ids that collide. */
static inline unsigned tw_id_hash(const struct tw_id_map *map, struct tw_id id) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = ((id.scope ^ (uintptr_t)map) * odd ^ id.number) * odd;
    mixed = (mixed ^ mixed >> 32) * odd;
    return (unsigned)(mixed >> 32);
}

static inline void *tw_id_map_find(const struct tw_id_map *map, struct tw_id id) {
    struct tw_id_entry *entry;
    const unsigned hash = tw_id_hash(map, id);
    HASH_FIND_BYHASHVALUE(hh, map->entries, &id, sizeof id, hash, entry);
    return entry;
}

/* Finds the entry, or adds a zeroed one of `size` bytes. NULL when memory is short. */
void *tw_id_map_obtain(struct tw_id_map *map, struct tw_id id, size_t size);

static inline size_t tw_id_map_count(const struct tw_id_map *map) {
    return HASH_COUNT(map->entries);
}

/* Visits the entries in the order in which they were added. */
#define TW_ID_MAP_FOREACH(type, variable, map)                                                     \
    for (__typeof__(type) *(variable) = (void *)(map)->entries; (variable);                        \
         (variable) = (variable)->entry.hh.next)

void tw_id_map_deinit(struct tw_id_map *map);

bool tw_array_grow(void *items_slot, size_t *capacity, size_t index, size_t item_size);

/* Makes `items[index]` exist; new items are zero. False when memory is short. */
#define TW_ARRAY_REACH(items, capacity, index)                                                     \
    (TW_LIKELY((index) < (capacity)) ||                                                            \
     tw_array_grow(&(items), &(capacity), index, sizeof *(items)))
