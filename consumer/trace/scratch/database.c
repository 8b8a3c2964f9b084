#include "consumer/trace/scratch/database.h"

int tw_database_open(sqlite3 **db, const char *path, const char *schema) {
    int code = sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (code == SQLITE_OK)
        code = sqlite3_exec(*db, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN", NULL,
                            NULL, NULL);
    return code == SQLITE_OK ? sqlite3_exec(*db, schema, NULL, NULL, NULL) : code;
}

int tw_database_insert(sqlite3_stmt *statement) {
    sqlite3_step(statement);
    return sqlite3_reset(statement);
}

int tw_database_check(int code, const char *where, struct tw_error *error) {
    if (code == SQLITE_OK || code == SQLITE_DONE)
        return 0;
    if (code == SQLITE_NOMEM)
        return tw_error_no_memory(error);
    return tw_error_set(error, -EIO,
                        "cannot build a database in %s: %s; free some space there, or raise the "
                        "limit on file size (ulimit -f)",
                        where, sqlite3_errstr(code));
}
