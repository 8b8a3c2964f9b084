#include "consumer/trace/model/table.h"

void *tw_id_map_obtain(struct tw_id_map *map, struct tw_id id, size_t size) {
    struct tw_id_entry *entry = tw_id_map_find(map, id);
    if (entry)
        return entry;
    entry = calloc(1, size);
    if (!entry)
        return NULL;
    entry->id = id;
    const unsigned hash = tw_id_hash(map, id);
    HASH_ADD_BYHASHVALUE(hh, map->entries, id, sizeof id, hash, entry);
    if (entry->hh.tbl)
        return entry;
    free(entry);
    return NULL;
}

void tw_id_map_deinit(struct tw_id_map *map) {
    struct tw_id_entry *entry = map->entries;
    HASH_CLEAR(hh, map->entries);
    while (entry) {
        struct tw_id_entry *next = entry->hh.next;
        free(entry);
        entry = next;
    }
}

bool tw_array_grow(void *items_slot, size_t *capacity, size_t index, size_t item_size) {
    void **items = items_slot;
    const size_t larger = TW_MAX(index + 2, *capacity + *capacity / 2);
    char *grown = reallocarray(*items, larger, item_size);
    if (!grown)
        return false;
    memset(grown + *capacity * item_size, 0, (larger - *capacity) * item_size);
    *items = grown;
    *capacity = larger;
    return true;
}
