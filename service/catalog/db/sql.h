/* Statements on one SQLite connection. Failure is sticky: after the first, the others do nothing
 * and yield no rows, so a transaction checks `result` once, at its end. */
#pragma once

#include <sqlite3.h>

#include "common/base/util.h"
#include "proto/span.h"

struct tw_sql {
    sqlite3 *db;
    int result;
};

struct tw_sql_value {
    int type; /* SQLITE_INTEGER, SQLITE_TEXT or SQLITE_BLOB */
    int64_t number;
    struct tw_span bytes; /* not copied */
};

#define SQL_INT(value) ((struct tw_sql_value){SQLITE_INTEGER, .number = (int64_t)(value)})
#define SQL_TEXT(span) ((struct tw_sql_value){SQLITE_TEXT, .bytes = (span)})
#define SQL_WORD(text) SQL_TEXT(tw_span_of_text(text))
#define SQL_BLOB(span) ((struct tw_sql_value){SQLITE_BLOB, .bytes = (span)})

/* Gives the statement with the values bound to ?1, ?2 and so on. It is prepared once for each
 * connection, and lasts until the same text is used again. */
#define SQL_QUERY(sql, text, ...)                                                                  \
    tw_sql_query(sql, text, (struct tw_sql_value[]){__VA_ARGS__ __VA_OPT__(, ){0}})

/* Runs it, and gives the first column of its first row, or 0. */
#define SQL_RUN(sql, ...) tw_sql_first(sql, SQL_QUERY(sql, __VA_ARGS__))

/* Sets a number in a message from a column, or leaves it absent for NULL. */
#define SQL_TAKE(message, field, row, column)                                                      \
    ((message).has_##field = sqlite3_column_type(row, column) != SQLITE_NULL,                      \
     (message).field = (__typeof__((message).field))sqlite3_column_int64(row, column))

sqlite3_stmt *tw_sql_query(struct tw_sql *sql, const char *text, const struct tw_sql_value *values);

int64_t tw_sql_first(struct tw_sql *sql, sqlite3_stmt *statement);

/* Whether there is another row. */
bool tw_sql_next(struct tw_sql *sql, sqlite3_stmt *statement);

/* Absent for NULL. Both last until the next row. */
struct tw_span tw_sql_text(sqlite3_stmt *row, int column);

struct tw_span tw_sql_blob(sqlite3_stmt *row, int column);

/* Any number of statements, without values. */
void tw_sql_script(struct tw_sql *sql, const char *text);

/* Commits, or after a failure rolls back. */
void tw_sql_end(struct tw_sql *sql);

void tw_sql_close(struct tw_sql *sql);
