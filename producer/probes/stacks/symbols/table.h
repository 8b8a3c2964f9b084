/* Functions by address. Ranges may overlap. All zeros is an empty table. */
#pragma once

#include "common/base/bytes.h"

struct tw_symbol {
    uint64_t start;
    uint32_t size;
    uint32_t tier; /* of the symbols that hold an address the highest wins, then the innermost */
    uint16_t rank; /* and then, among aliases, the highest of these */
    bool is_open_ended; /* `size` is only a bound: it ends where the next one starts */
};

struct tw_symbol_table {
    struct tw_bytes entries, names;
    size_t n_sorted;
};

void tw_symbol_table_deinit(struct tw_symbol_table *table);

/* The name is `name` followed by `suffix`. */
void tw_symbol_table_add(struct tw_symbol_table *table, struct tw_symbol symbol,
                         struct tw_span name, const char *suffix);

/* Symbols that were added since are searched one by one, and must not be open-ended. */
void tw_symbol_table_sort(struct tw_symbol_table *table);

size_t tw_symbol_table_n_unsorted(const struct tw_symbol_table *table);

size_t tw_symbol_table_bytes(const struct tw_symbol_table *table);

/* Stops finding the present symbols. Names that were lent stay valid. */
void tw_symbol_table_retire(struct tw_symbol_table *table);

/* The demangled name, lent for the table's life, or NULL. */
const char *tw_symbol_table_find(struct tw_symbol_table *table, uint64_t address);
