#include "producer/probes/stacks/symbols/table.h"

#include "producer/probes/stacks/symbols/demangle.h"

/* How far back a search looks for symbols that enclose nearer ones. */
enum {
    MAX_OVERLAPS = 256
};

struct entry {
    struct tw_symbol symbol;
    uint32_t name_at;
    uint32_t reach; /* from its start to the furthest end of it and all before it */
    char *shown;    /* made on first use */
};

static struct entry *entries_of(const struct tw_symbol_table *table) {
    return (void *)table->entries.data;
}

static size_t count_of(const struct tw_symbol_table *table) {
    return table->entries.size / sizeof(struct entry);
}

void tw_symbol_table_deinit(struct tw_symbol_table *table) {
    for (size_t i = 0; i < count_of(table); i++)
        free(entries_of(table)[i].shown);
    tw_bytes_deinit(&table->entries);
    tw_bytes_deinit(&table->names);
}

void tw_symbol_table_add(struct tw_symbol_table *table, struct tw_symbol symbol,
                         struct tw_span name, const char *suffix) {
    const struct entry entry = {.symbol = symbol, .name_at = (uint32_t)table->names.size};
    tw_bytes_append(&table->names, name.data, name.size);
    tw_bytes_append(&table->names, suffix, strlen(suffix) + 1);
    if (!table->names.failed)
        tw_bytes_append(&table->entries, &entry, sizeof entry);
}

/* Searches go backwards, so the better of two aliases comes last. */
static int compare_entries(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    if (a->symbol.start != b->symbol.start)
        return a->symbol.start < b->symbol.start ? -1 : 1;
    if (a->symbol.tier != b->symbol.tier)
        return a->symbol.tier < b->symbol.tier ? -1 : 1;
    if (a->symbol.rank != b->symbol.rank)
        return a->symbol.rank < b->symbol.rank ? -1 : 1;
    return (a->name_at < b->name_at) - (a->name_at > b->name_at);
}

/* One with a better alias is given nothing, or it would run on past that one's end. */
static void close_open_ends(struct entry *entries, size_t count) {
    for (size_t i = 0; i + 1 < count; i++) {
        struct tw_symbol *symbol = &entries[i].symbol;
        const uint64_t gap = entries[i + 1].symbol.start - symbol->start;
        if (symbol->is_open_ended && gap < symbol->size)
            symbol->size = (uint32_t)gap;
    }
}

void tw_symbol_table_sort(struct tw_symbol_table *table) {
    struct entry *entries = entries_of(table);
    table->n_sorted = count_of(table);
    if (table->n_sorted == 0)
        return;
    qsort(entries, table->n_sorted, sizeof *entries, compare_entries);
    close_open_ends(entries, table->n_sorted);
    uint64_t furthest = 0;
    for (size_t i = 0; i < table->n_sorted; i++) {
        const struct tw_symbol *symbol = &entries[i].symbol;
        furthest = TW_MAX(furthest, symbol->start + symbol->size);
        entries[i].reach = (uint32_t)(furthest - symbol->start);
    }
}

size_t tw_symbol_table_n_unsorted(const struct tw_symbol_table *table) {
    return count_of(table) - table->n_sorted;
}

size_t tw_symbol_table_bytes(const struct tw_symbol_table *table) {
    return table->entries.size + table->names.size;
}

void tw_symbol_table_retire(struct tw_symbol_table *table) {
    for (size_t i = 0; i < count_of(table); i++)
        entries_of(table)[i].symbol.size = 0;
    tw_symbol_table_sort(table);
}

static size_t count_up_to(const struct tw_symbol_table *table, uint64_t address) {
    size_t count = 0;
    for (size_t end = table->n_sorted; count < end;) {
        const size_t middle = count + (end - count) / 2;
        if (entries_of(table)[middle].symbol.start <= address)
            count = middle + 1;
        else
            end = middle;
    }
    return count;
}

static struct entry *better_for(uint64_t address, struct entry *best, struct entry *other) {
    const bool holds = address - other->symbol.start < other->symbol.size;
    return holds && (!best || other->symbol.tier > best->symbol.tier) ? other : best;
}

const char *tw_symbol_table_find(struct tw_symbol_table *table, uint64_t address) {
    struct entry *entries = entries_of(table), *best = NULL;
    const size_t n_below = count_up_to(table, address);
    for (size_t back = 1; back <= TW_MIN(n_below, MAX_OVERLAPS); back++) {
        struct entry *entry = &entries[n_below - back];
        if (address - entry->symbol.start >= entry->reach)
            break;
        best = better_for(address, best, entry);
    }
    for (size_t i = table->n_sorted; i < count_of(table); i++)
        best = better_for(address, best, &entries[i]);
    if (best && !best->shown)
        best->shown = tw_demangle((const char *)table->names.data + best->name_at);
    return best ? best->shown : NULL;
}
