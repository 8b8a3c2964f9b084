#include "service/catalog/db/retention.h"

#include <inttypes.h>

#include "common/base/bytes.h"
#include "common/base/clock.h"
#include "service/catalog/db/queries.h"
#include "service/catalog/files.h"

enum {
    MAX_REMOVALS_AT_ONCE = 256,
    REQUEST_WAIT_MS = 2000
};

/* How far pins may take the catalog past its limits. Any user can pin, and must not fill the disk.
 */
#define PIN_MARGIN_BYTES (UINT64_C(4) << 30)
#define PIN_MARGIN_SESSIONS 10000

/* Files whose rows are going are kept as terminated names, one after another. */
static void doom_file(struct tw_bytes *doomed, struct tw_span name) {
    tw_bytes_append(doomed, name.data, name.size);
    tw_bytes_append(doomed, "", 1);
}

static void unlink_doomed(const struct tw_store *store, const struct tw_bytes *doomed) {
    struct tw_trace_label label;
    for (size_t at = 0; at < doomed->size && !doomed->failed;) {
        const char *name = (const char *)doomed->data + at;
        if (tw_label_from_name(name, &label)) /* and so no path that somebody wrote into the row */
            unlink(tw_stored_path(store->folder, name).text);
        at += strlen(name) + 1;
    }
}

static void doom_files_of(struct tw_sql *sql, int64_t id, struct tw_bytes *doomed) {
    sqlite3_stmt *row = SQL_QUERY(sql, "SELECT file FROM trace WHERE session_id = ?1", SQL_INT(id));
    while (tw_sql_next(sql, row))
        doom_file(doomed, tw_sql_text(row, 0));
}

static void delete_session(struct tw_sql *sql, int64_t id) {
    SQL_RUN(sql, "DELETE FROM session WHERE id = ?1", SQL_INT(id));
}

/* ---- By the limits ---- */

struct purge {
    struct tw_retention limits;
    struct tw_bytes doomed;
    uint64_t due_ns;
};

void tw_retention_note(struct tw_store *store, struct tw_retention limits) {
    if (store->is_daemon)
        SQL_RUN(&store->sql,
                "REPLACE INTO retention SELECT 1, ?1, ?2, ?3 EXCEPT SELECT * FROM retention",
                SQL_INT(limits.max_age_ms), SQL_INT(limits.max_sessions),
                SQL_INT(limits.max_bytes));
    else if (store->is_created && access(tw_stored_path(store->folder, "").text, F_OK) == 0)
        /* The daemon's limits went with the last database. */
        SQL_RUN(&store->sql, "INSERT OR IGNORE INTO retention VALUES (1, 0, 0, 0)");
}

static struct tw_retention noted_limits(struct tw_sql *sql) {
    sqlite3_stmt *row = SQL_QUERY(sql, "SELECT max_age_ms, max_sessions, max_bytes FROM retention");
    if (!tw_sql_next(sql, row))
        return TW_DEFAULT_RETENTION;
    return (struct tw_retention){(uint64_t)sqlite3_column_int64(row, 0),
                                 (uint64_t)sqlite3_column_int64(row, 1),
                                 (uint64_t)sqlite3_column_int64(row, 2)};
}

/* Only a session that has ended has `ended_ns`, and only those count. A pinned one is passed
 * over, and pushes out no other. */
static bool remove_oldest_session(struct tw_sql *sql, struct purge *purge, uint64_t now_ns) {
    const struct tw_retention *limits = &purge->limits;
    const int64_t n_pinned =
        SQL_RUN(sql, "SELECT count(*) FROM session WHERE id IN (SELECT session_id FROM pin)"
                     " AND +ended_ns IS NOT NULL");
    const bool pins_hold = n_pinned <= PIN_MARGIN_SESSIONS;
    sqlite3_stmt *row = SQL_QUERY(
        sql,
        "SELECT id, ended_ns, (SELECT sessions FROM usage) - (SELECT count(*) FROM session"
        " INDEXED BY session_unfinished WHERE " SQL_UNFINISHED ") - ?2"
        " FROM session WHERE ended_ns IS NOT NULL"
        " AND NOT (?1 AND id IN (SELECT session_id FROM pin)) ORDER BY ended_ns LIMIT 1",
        SQL_INT(pins_hold), SQL_INT(pins_hold ? n_pinned : 0));
    purge->due_ns = 0;
    if (!tw_sql_next(sql, row))
        return false;
    const int64_t id = sqlite3_column_int64(row, 0), ended_ns = sqlite3_column_int64(row, 1);
    const uint64_t n_ended = (uint64_t)sqlite3_column_int64(row, 2);
    if (limits->max_age_ms > 0 && limits->max_age_ms < INT64_MAX / TW_NS_PER_MS)
        purge->due_ns = (uint64_t)TW_MAX(ended_ns, 0) + limits->max_age_ms * TW_NS_PER_MS;
    const bool is_too_old = purge->due_ns != 0 && purge->due_ns <= now_ns;
    if (!is_too_old && (limits->max_sessions == 0 || n_ended <= limits->max_sessions))
        return false;
    doom_files_of(sql, id, &purge->doomed);
    delete_session(sql, id);
    return true;
}

/* The newest of all is spared so that whoever asked for it can still fetch it. */
static bool remove_oldest_trace(struct tw_sql *sql, struct purge *purge) {
    const uint64_t bytes = (uint64_t)SQL_RUN(sql, "SELECT bytes FROM usage");
    if (purge->limits.max_bytes == 0 || bytes <= purge->limits.max_bytes)
        return false;
    const bool pins_hold = bytes - purge->limits.max_bytes <= PIN_MARGIN_BYTES;
    sqlite3_stmt *row =
        SQL_QUERY(sql,
                  "SELECT id, session_id, file FROM trace"
                  " WHERE id != (SELECT id FROM trace ORDER BY created_ns DESC, id DESC)"
                  " AND ((SELECT ended_ns FROM session WHERE id = trace.session_id) IS NOT NULL"
                  "  OR id != (SELECT id FROM trace AS own WHERE session_id = trace.session_id"
                  "   ORDER BY created_ns DESC, id DESC))"
                  " AND NOT (?1 AND " SQL_PINNED ") ORDER BY created_ns, id LIMIT 1",
                  SQL_INT(pins_hold));
    if (!tw_sql_next(sql, row))
        return false;
    const int64_t id = sqlite3_column_int64(row, 0), session_id = sqlite3_column_int64(row, 1);
    doom_file(&purge->doomed, tw_sql_text(row, 2));
    SQL_RUN(sql, "DELETE FROM trace WHERE id = ?1", SQL_INT(id));
    SQL_RUN(sql, "UPDATE session SET removed_traces = removed_traces + 1 WHERE id = ?1",
            SQL_INT(session_id));
    return true;
}

static void run_purge(struct tw_store *store, void *context) {
    struct purge *purge = context;
    const uint64_t now_ns = tw_clock_ns(CLOCK_REALTIME);
    tw_bytes_clear(&purge->doomed);
    if (!store->is_daemon)
        purge->limits = noted_limits(&store->sql);
    for (int i = 0; i < MAX_REMOVALS_AT_ONCE; i++)
        if (!remove_oldest_session(&store->sql, purge, now_ns) &&
            !remove_oldest_trace(&store->sql, purge))
            return;
    purge->due_ns = now_ns;
}

int tw_retention_enforce(struct tw_store *store, struct tw_retention limits, int wait_ms,
                         uint64_t *due_ns, struct tw_error *error) {
    struct purge purge = {.limits = limits};
    const int rc = tw_store_write(store, wait_ms, run_purge, &purge, error);
    if (rc == 0)
        unlink_doomed(store, &purge.doomed);
    tw_bytes_deinit(&purge.doomed);
    *due_ns = purge.due_ns;
    return rc;
}

/* ---- On request ---- */

struct removal {
    const struct tw_asker *asker;
    int64_t id;
    struct tw_bytes doomed;
    struct tw_error *refusal;
};

static void check_removal(struct tw_store *store, void *context) {
    struct removal *removal = context;
    tw_bytes_clear(&removal->doomed);
    if (tw_query_may_reach(store, removal->asker, removal->id, removal->refusal) &&
        SQL_RUN(&store->sql, "SELECT " SQL_LIVE " FROM session WHERE id = ?1",
                SQL_INT(removal->id)))
        tw_error_set(
            removal->refusal, -EBUSY,
            SQL_RUN(&store->sql, "SELECT is_running(service_run) FROM session WHERE id = ?1",
                    SQL_INT(removal->id))
                ? "session %" PRId64 " is still live; stop it first"
                : "session %" PRId64
                  " waits for the daemon to be started, and then goes on; start tracewired "
                  "and stop it first",
            removal->id);
    if (removal->refusal->code == 0)
        doom_files_of(&store->sql, removal->id, &removal->doomed);
}

static void run_removal(struct tw_store *store, void *context) {
    struct removal *removal = context;
    check_removal(store, removal);
    if (removal->refusal->code == 0)
        delete_session(&store->sql, removal->id);
}

int tw_remove_session(struct tw_store *store, const struct tw_asker *asker, int64_t id,
                      struct tw_error *error) {
    struct tw_error refusal = {0};
    struct removal removal = {asker, id, .refusal = &refusal};
    int rc = tw_store_read(store, check_removal, &removal, error); /* which creates nothing */
    if (rc == 0 && refusal.code == 0)
        rc = tw_store_write(store, REQUEST_WAIT_MS, run_removal, &removal, error);
    if (rc == -ENOSPC && removal.doomed.size > 0) { /* even deleting a row takes space */
        unlink_doomed(store, &removal.doomed);
        rc = tw_store_write(store, REQUEST_WAIT_MS, run_removal, &removal, error);
    }
    if (rc == 0)
        unlink_doomed(store, &removal.doomed);
    tw_bytes_deinit(&removal.doomed);
    if (rc == 0)
        *error = refusal;
    return error->code;
}

/* ---- Pins ---- */

struct pinning {
    const struct tw_asker *asker;
    tracewire_CatalogRequest request;
    struct tw_error refusal;
};

static void check_pinning(struct tw_store *store, void *context) {
    struct pinning *pinning = context;
    const int64_t id = pinning->request.session_id, trace_id = pinning->request.trace_id;
    if (tw_query_may_reach(store, pinning->asker, id, &pinning->refusal) &&
        pinning->request.is_pinned && trace_id != 0 &&
        !SQL_RUN(&store->sql, "SELECT 1 FROM trace WHERE session_id = ?1 AND id = ?2", SQL_INT(id),
                 SQL_INT(trace_id)))
        tw_query_refuse_trace(id, trace_id, &pinning->refusal);
}

static void run_pinning(struct tw_store *store, void *context) {
    struct pinning *pinning = context;
    check_pinning(store, pinning);
    if (pinning->refusal.code == 0)
        SQL_RUN(&store->sql,
                pinning->request.is_pinned
                    ? "INSERT OR IGNORE INTO pin VALUES (?1, ?2)"
                    : "DELETE FROM pin WHERE session_id = ?1 AND trace_id = ?2",
                SQL_INT(pinning->request.session_id), SQL_INT(pinning->request.trace_id));
}

int tw_pin_trace(struct tw_store *store, const struct tw_asker *asker,
                 tracewire_CatalogRequest request, struct tw_error *error) {
    struct pinning pinning = {asker, request, .refusal = {0}};
    int rc = tw_store_read(store, check_pinning, &pinning, error); /* which creates nothing */
    if (rc == 0 && pinning.refusal.code == 0)
        rc = tw_store_write(store, REQUEST_WAIT_MS, run_pinning, &pinning, error);
    if (rc == 0)
        *error = pinning.refusal;
    return error->code;
}
