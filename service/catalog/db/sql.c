#include "service/catalog/db/sql.h"

static sqlite3_stmt *prepared(struct tw_sql *sql, const char *text) {
    sqlite3_stmt *statement = NULL;
    while ((statement = sqlite3_next_stmt(sql->db, statement)))
        if (strcmp(sqlite3_sql(statement), text) == 0)
            return statement;
    sql->result = sqlite3_prepare_v2(sql->db, text, -1, &statement, NULL);
    return statement;
}

sqlite3_stmt *tw_sql_query(struct tw_sql *sql, const char *text,
                           const struct tw_sql_value *values) {
    sqlite3_stmt *statement = sql->result == SQLITE_OK ? prepared(sql, text) : NULL;
    if (!statement)
        return NULL;
    sqlite3_reset(statement);
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement) && values->type; i++, values++) {
        const char *data = values->bytes.data ? (const char *)values->bytes.data : "";
        if (values->type == SQLITE_INTEGER)
            sqlite3_bind_int64(statement, i, values->number);
        else if (values->type == SQLITE_TEXT)
            sqlite3_bind_text(statement, i, data, (int)values->bytes.size, SQLITE_STATIC);
        else
            sqlite3_bind_blob(statement, i, data, (int)values->bytes.size, SQLITE_STATIC);
    }
    return statement;
}

bool tw_sql_next(struct tw_sql *sql, sqlite3_stmt *statement) {
    if (sql->result != SQLITE_OK)
        return false;
    const int result = sqlite3_step(statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        sql->result = result;
    return result == SQLITE_ROW;
}

int64_t tw_sql_first(struct tw_sql *sql, sqlite3_stmt *statement) {
    if (!tw_sql_next(sql, statement))
        return 0;
    const int64_t first = sqlite3_column_int64(statement, 0);
    sql->result = sqlite3_reset(statement);
    return first;
}

struct tw_span tw_sql_text(sqlite3_stmt *row, int column) {
    const uint8_t *text = sqlite3_column_text(row, column);
    return tw_span_of(text, (size_t)sqlite3_column_bytes(row, column));
}

struct tw_span tw_sql_blob(sqlite3_stmt *row, int column) {
    const void *blob = sqlite3_column_blob(row, column);
    return tw_span_of(blob, (size_t)sqlite3_column_bytes(row, column));
}

void tw_sql_script(struct tw_sql *sql, const char *text) {
    if (sql->result == SQLITE_OK)
        sql->result = sqlite3_exec(sql->db, text, NULL, NULL, NULL);
}

void tw_sql_end(struct tw_sql *sql) {
    if (!sql->db)
        return;
    for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(sql->db, each));)
        sqlite3_reset(each);
    tw_sql_script(sql, "COMMIT");
    if (!sqlite3_get_autocommit(sql->db))
        sqlite3_exec(sql->db, "ROLLBACK", NULL, NULL, NULL);
}

void tw_sql_close(struct tw_sql *sql) {
    for (sqlite3_stmt *each; sql->db && (each = sqlite3_next_stmt(sql->db, NULL));)
        sqlite3_finalize(each);
    sqlite3_close(sql->db);
    sql->db = NULL;
}
