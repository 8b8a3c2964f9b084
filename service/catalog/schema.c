#include "service/catalog/schema.h"

#include <stdio.h>

#include "common/base/util.h"

enum {
    MAX_SWITCH_TRIES = 200,
    SWITCH_RETRY_MS = 10
};

/* Released databases have been through these, so only append. */
static const char *const migrations[] = {
    "CREATE TABLE session ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  service TEXT NOT NULL,"
    "  service_run INTEGER NOT NULL,"
    "  service_session_id INTEGER NOT NULL,"
    "  uuid TEXT NOT NULL,"
    "  name TEXT NOT NULL,"
    "  owner_uid INTEGER NOT NULL,"
    "  config BLOB NOT NULL,"
    "  state TEXT NOT NULL,"
    "  error TEXT,"
    "  created_ns INTEGER NOT NULL,"
    "  started_ns INTEGER,"
    "  ended_ns INTEGER,"
    "  producers INTEGER NOT NULL,"
    "  bytes_written INTEGER NOT NULL,"
    "  dropped_events INTEGER NOT NULL,"
    "  lost_chunks INTEGER NOT NULL,"
    "  UNIQUE (service_run, service_session_id));"
    "CREATE INDEX session_unfinished ON session (service_run)"
    "  WHERE state IN ('configured', 'recording', 'stopping');",
};

static int read_version(sqlite3 *db, size_t *version) {
    sqlite3_stmt *statement;
    int rc = sqlite3_prepare_v2(db, "PRAGMA user_version", -1, &statement, NULL);
    if (rc == SQLITE_OK && sqlite3_step(statement) == SQLITE_ROW)
        *version = (size_t)sqlite3_column_int(statement, 0);
    if (rc == SQLITE_OK)
        rc = sqlite3_finalize(statement);
    return rc == SQLITE_OK && *version > TW_COUNT(migrations) ? SQLITE_SCHEMA : rc;
}

static int run(sqlite3 *db, const char *sql) {
    return sqlite3_exec(db, sql, NULL, NULL, NULL);
}

/* Unlike other statements, this one does not wait when another service is creating the file too. */
static int switch_to_wal(sqlite3 *db) {
    int rc = SQLITE_BUSY;
    for (int tries = 0; tries < MAX_SWITCH_TRIES && rc == SQLITE_BUSY; tries++)
        if ((rc = run(db, "PRAGMA journal_mode = WAL")) == SQLITE_BUSY)
            sqlite3_sleep(SWITCH_RETRY_MS);
    return rc;
}

static int migrate(sqlite3 *db) {
    size_t version = 0;
    int rc = run(db, "BEGIN IMMEDIATE");
    if (rc == SQLITE_OK)
        rc = read_version(db, &version); /* again: another service may have got here first */
    for (; rc == SQLITE_OK && version < TW_COUNT(migrations); version++)
        rc = run(db, migrations[version]);
    char commit[64];
    snprintf(commit, sizeof commit, "PRAGMA user_version = %zu; COMMIT", version);
    return rc == SQLITE_OK ? run(db, commit) : rc;
}

int tw_schema_upgrade(sqlite3 *db) {
    size_t version = 0;
    int rc = read_version(db, &version);
    if (rc == SQLITE_OK)
        rc = run(db, "PRAGMA synchronous = NORMAL");
    if (rc != SQLITE_OK || version == TW_COUNT(migrations))
        return rc;
    rc = switch_to_wal(db);
    return rc == SQLITE_OK ? migrate(db) : rc;
}
