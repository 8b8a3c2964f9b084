/* A table for standard output, with columns as wide as their content. Cells are added row by row,
 * and may hold any bytes: they are made safe for a terminal. */
#pragma once

#include "common/base/bytes.h"

enum {
    TW_TABLE_MAX_COLUMNS = 16
};

struct tw_column {
    const char *title;
    bool is_number; /* aligned to the right */
};

struct tw_table {
    const struct tw_column *columns;
    size_t n_columns;
    size_t n_cells;
    size_t widths[TW_TABLE_MAX_COLUMNS];
    struct tw_bytes cells; /* one terminated text after another, titles first */
};

#define TW_AUTO_TABLE TW_AUTO(tw_table_deinit)

struct tw_table tw_table_of(const struct tw_column *columns, size_t n_columns);

void tw_table_deinit(struct tw_table *table);

void tw_table_add_text(struct tw_table *table, struct tw_span text);

/* For numbers and other short values. */
void tw_table_add(struct tw_table *table, const char *format, ...) TW_PRINTF(2, 3);

/* Returns the exit status. */
int tw_table_print(const struct tw_table *table);
