/* A row on its way into a table, filled column by column. */
#pragma once

#include <sqlite3.h>

#include "common/base/bytes.h"
#include "consumer/trace/model/model.h"

/* Start from all zeros. One serves for any number of rows, of any table. */
struct tw_row {
    sqlite3_stmt *insertion;
    int n_columns;
    int code; /* SQLite's for the first failure, after which no row is inserted */
    struct tw_bytes utf8;
};

static inline struct tw_row *tw_row_open(struct tw_row *row, sqlite3_stmt *insertion) {
    row->insertion = insertion;
    row->n_columns = 0;
    return row;
}

static inline void tw_row_add_null(struct tw_row *row) {
    sqlite3_bind_null(row->insertion, ++row->n_columns);
}

static inline void tw_row_add_signed(struct tw_row *row, int64_t value) {
    sqlite3_bind_int64(row->insertion, ++row->n_columns, value);
}

static inline void tw_row_add_number(struct tw_row *row, uint64_t value) {
    tw_row_add_signed(row, (int64_t)value);
}

static inline void tw_row_add_real(struct tw_row *row, double value) {
    sqlite3_bind_double(row->insertion, ++row->n_columns, value);
}

/* Ids count from 1, and 0 becomes NULL. */
void tw_row_add_id(struct tw_row *row, uint64_t id);

/* Any bytes, which must last until the row is inserted. */
void tw_row_add_text(struct tw_row *row, struct tw_span text);

void tw_row_add_name(struct tw_row *row, const struct tw_trace_name *name);

void tw_row_insert(struct tw_row *row);

void tw_row_deinit(struct tw_row *row);
