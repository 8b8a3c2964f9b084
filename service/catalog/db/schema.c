#include "service/catalog/db/schema.h"

#include <stdio.h>

#include "common/base/clock.h"

enum {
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

    "ALTER TABLE session ADD key INTEGER;"
    "ALTER TABLE session ADD is_resumable INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE session ADD removed_traces INTEGER NOT NULL DEFAULT 0;"
    "UPDATE session SET ended_ns = coalesce(started_ns, created_ns)"
    "  WHERE state = 'interrupted' AND ended_ns IS NULL;"
    "CREATE UNIQUE INDEX session_by_key ON session (key);"
    "CREATE INDEX session_by_time ON session (created_ns);"
    "CREATE INDEX session_by_name ON session (name, created_ns);"
    "CREATE INDEX session_by_state ON session (state, created_ns);"
    "CREATE INDEX session_by_owner ON session (owner_uid, created_ns);"
    "CREATE INDEX session_by_end ON session (ended_ns) WHERE ended_ns IS NOT NULL;"
    "CREATE TABLE statistics ("
    "  session_id INTEGER PRIMARY KEY REFERENCES session ON DELETE CASCADE,"
    "  trace_stats BLOB NOT NULL);"
    "CREATE TABLE event ("
    "  session_id INTEGER NOT NULL REFERENCES session ON DELETE CASCADE,"
    "  kind TEXT NOT NULL,"
    "  number INTEGER NOT NULL,"
    "  time_ns INTEGER NOT NULL,"
    "  name TEXT NOT NULL,"
    "  detail TEXT,"
    "  PRIMARY KEY (session_id, kind, number)) WITHOUT ROWID;"
    "CREATE TABLE instance ("
    "  session_id INTEGER NOT NULL REFERENCES session ON DELETE CASCADE,"
    "  number INTEGER NOT NULL,"
    "  service_instance_id INTEGER NOT NULL,"
    "  producer_name TEXT NOT NULL,"
    "  pid INTEGER NOT NULL,"
    "  uid INTEGER NOT NULL,"
    "  data_source TEXT NOT NULL,"
    "  started_ns INTEGER NOT NULL,"
    "  ended_ns INTEGER,"
    "  PRIMARY KEY (session_id, number)) WITHOUT ROWID;"
    "CREATE UNIQUE INDEX instance_by_id ON instance (session_id, service_instance_id, pid);"
    "CREATE VIEW producer AS"
    "  SELECT session_id, producer_name AS name, pid, uid, count(*) AS instances,"
    "    min(started_ns) AS started_ns,"
    "    CASE count(ended_ns) WHEN count(*) THEN max(ended_ns) END AS ended_ns"
    "  FROM instance GROUP BY session_id, producer_name, pid, uid;"
    "CREATE TABLE loss ("
    "  session_id INTEGER NOT NULL REFERENCES session ON DELETE CASCADE,"
    "  cause TEXT NOT NULL,"
    "  amount INTEGER NOT NULL,"
    "  unit TEXT NOT NULL,"
    "  producer_name TEXT,"
    "  pid INTEGER,"
    "  buffer INTEGER);"
    "CREATE INDEX loss_by_session ON loss (session_id);"
    "CREATE TABLE trace ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  session_id INTEGER NOT NULL REFERENCES session ON DELETE CASCADE,"
    "  kind TEXT NOT NULL,"
    "  number INTEGER NOT NULL,"
    "  created_ns INTEGER NOT NULL,"
    "  bytes INTEGER NOT NULL,"
    "  sha256 TEXT NOT NULL,"
    "  file TEXT NOT NULL UNIQUE,"
    "  trigger_name TEXT);"
    "CREATE INDEX trace_by_session ON trace (session_id, created_ns);"
    "CREATE INDEX trace_by_time ON trace (created_ns);"
    "CREATE TABLE retention ("
    "  id INTEGER PRIMARY KEY CHECK (id = 1),"
    "  max_age_ms INTEGER NOT NULL,"
    "  max_sessions INTEGER NOT NULL,"
    "  max_bytes INTEGER NOT NULL);"
    /* The daemons of version 1 kept everything. */
    "INSERT INTO retention SELECT 1, 0, 0, 0 FROM session WHERE service = 'daemon' LIMIT 1;"
    "CREATE TABLE usage (sessions INTEGER NOT NULL, bytes INTEGER NOT NULL);"
    "INSERT INTO usage SELECT count(*), 0 FROM session;"
    "CREATE TRIGGER session_added AFTER INSERT ON session"
    "  BEGIN UPDATE usage SET sessions = sessions + 1; END;"
    "CREATE TRIGGER session_removed AFTER DELETE ON session"
    "  BEGIN UPDATE usage SET sessions = sessions - 1; END;"
    "CREATE TRIGGER trace_added AFTER INSERT ON trace"
    "  BEGIN UPDATE usage SET bytes = bytes + new.bytes; END;"
    "CREATE TRIGGER trace_removed AFTER DELETE ON trace"
    "  BEGIN UPDATE usage SET bytes = bytes - old.bytes; END;",

    "CREATE TABLE attach_outcome ("
    "  id INTEGER PRIMARY KEY,"
    "  time_ns INTEGER NOT NULL,"
    "  pid INTEGER NOT NULL,"
    "  client_uid INTEGER NOT NULL,"
    "  reporter_uid INTEGER NOT NULL,"
    "  method TEXT NOT NULL,"
    "  library TEXT NOT NULL,"
    "  status TEXT NOT NULL,"
    "  error TEXT);"
    "CREATE INDEX attach_by_reporter ON attach_outcome (reporter_uid, id);",

    "ALTER TABLE session ADD owner_name TEXT NOT NULL DEFAULT '';"
    "DROP INDEX session_by_owner;"
    "CREATE INDEX session_by_owner ON session (owner_uid, owner_name, created_ns);"
    "CREATE TABLE audit ("
    "  id INTEGER PRIMARY KEY,"
    "  time_ns INTEGER NOT NULL,"
    "  uid INTEGER,"
    "  name TEXT,"
    "  number INTEGER NOT NULL,"
    "  role TEXT,"
    "  address TEXT,"
    "  action TEXT NOT NULL,"
    "  outcome TEXT NOT NULL,"
    "  detail TEXT,"
    "  count INTEGER NOT NULL);"
    "CREATE INDEX audit_by_user ON audit (uid, name, number);"
    "CREATE TABLE pin ("
    "  session_id INTEGER NOT NULL REFERENCES session ON DELETE CASCADE,"
    "  trace_id INTEGER NOT NULL,"
    "  PRIMARY KEY (session_id, trace_id)) WITHOUT ROWID;"
    "CREATE TRIGGER pinned_trace_removed AFTER DELETE ON trace"
    "  BEGIN DELETE FROM pin WHERE session_id = old.session_id AND trace_id = old.id; END;",
};

#define EMPTY_SINCE_VERSION_4                                                                      \
    "CREATE TEMP TABLE audit (id, time_ns, uid, name, role, address, action, outcome, detail,"     \
    "  count);"                                                                                    \
    "CREATE TEMP TABLE pin (session_id, trace_id);"

#define EMPTY_SINCE_VERSION_2                                                                      \
    "CREATE TEMP TABLE statistics (session_id, trace_stats);"                                      \
    "CREATE TEMP TABLE event (session_id, kind, number, time_ns, name, detail);"                   \
    "CREATE TEMP TABLE instance (session_id, number, producer_name, pid, uid, data_source,"        \
    "  started_ns, ended_ns);"                                                                     \
    "CREATE TEMP TABLE trace (id, session_id, kind, number, created_ns, bytes, sha256, file,"      \
    "  trigger_name);" EMPTY_SINCE_VERSION_4

#define WITHOUT_OWNER_NAMES                                                                        \
    "CREATE TEMP VIEW session AS SELECT *, '' AS owner_name FROM main.session;"

/* By version: what a question would miss. Temporary names hide those in the file. */
static const char *const disguises[TW_COUNT(migrations)] = {
    "CREATE TEMP TABLE session (id, service, service_run, uuid, name, owner_uid, config, state,"
    "  error, created_ns, started_ns, ended_ns, producers, bytes_written, dropped_events,"
    "  lost_chunks, key, is_resumable, removed_traces, owner_name);" EMPTY_SINCE_VERSION_2,

    "CREATE TEMP VIEW session AS"
    "  SELECT *, NULL AS key, 0 AS is_resumable, 0 AS removed_traces, '' AS owner_name"
    "  FROM main.session;" EMPTY_SINCE_VERSION_2,

    WITHOUT_OWNER_NAMES EMPTY_SINCE_VERSION_4,

    WITHOUT_OWNER_NAMES EMPTY_SINCE_VERSION_4,
};

size_t tw_schema_version(struct tw_sql *sql) {
    const size_t version = (size_t)SQL_RUN(sql, "PRAGMA user_version");
    if (version > TW_COUNT(migrations))
        sql->result = SQLITE_SCHEMA;
    return version;
}

/* Unlike other statements, this one does not wait when another service is creating the file too. */
static void switch_to_wal(struct tw_sql *sql, int wait_ms) {
    const uint64_t deadline_ms = tw_monotonic_ms() + (uint64_t)wait_ms;
    for (;;) {
        tw_sql_script(sql, "PRAGMA journal_mode = WAL");
        if (sql->result != SQLITE_BUSY || tw_monotonic_ms() >= deadline_ms)
            return;
        sqlite3_sleep(SWITCH_RETRY_MS);
        sql->result = SQLITE_OK;
    }
}

void tw_schema_upgrade(struct tw_sql *sql, int wait_ms) {
    if (tw_schema_version(sql) == TW_COUNT(migrations) || sql->result != SQLITE_OK)
        return;
    switch_to_wal(sql, wait_ms);
    tw_sql_script(sql, "BEGIN IMMEDIATE");
    /* Again, as another service may have got here first. */
    for (size_t version = tw_schema_version(sql); version < TW_COUNT(migrations); version++)
        tw_sql_script(sql, migrations[version]);
    char stamp[64];
    snprintf(stamp, sizeof stamp, "PRAGMA user_version = %zu", TW_COUNT(migrations));
    tw_sql_script(sql, stamp);
    tw_sql_end(sql);
}

void tw_schema_disguise(struct tw_sql *sql) {
    const size_t version = tw_schema_version(sql);
    if (version >= TW_COUNT(migrations))
        return;
    tw_sql_script(sql, "PRAGMA temp_store = MEMORY");
    tw_sql_script(sql, disguises[version]);
}
