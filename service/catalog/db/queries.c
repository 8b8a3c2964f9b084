#include "service/catalog/db/queries.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/wire/message.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "proto/perfetto/trace_stats.pb.h"

enum {
    PAGE_SESSIONS = 512,
    MAX_TEXT_BYTES = 4096,
    FEW_NAMES = 512
};

/* A service that shares the catalog may have died since anybody wrote to it. */
#define SHOWN_STATE "iif(" SQL_UNFINISHED " AND NOT is_running(service_run), 'interrupted', state)"
#define SELECT_SESSION                                                                             \
    "SELECT id, name, " SHOWN_STATE ", uuid, service, error, owner_uid, created_ns, started_ns,"   \
    " ended_ns, producers, bytes_written, dropped_events, lost_chunks, removed_traces,"            \
    " is_resumable AND " SQL_UNFINISHED ", owner_name FROM session"

struct question {
    const struct tw_asker *asker;
    tracewire_CatalogRequest request;
    const struct tw_listing *listed;
    struct tw_listing listing;
    struct tw_bytes *out;
    struct tw_error refusal;
};

static int ask(struct tw_store *store, tw_store_fn *body, struct question *question,
               struct tw_error *error) {
    const int rc = tw_store_read(store, body, question, error);
    if (rc < 0)
        return rc;
    *error = question->refusal;
    return question->out->failed ? tw_error_no_memory(error) : error->code;
}

bool tw_query_may_reach(struct tw_store *store, const struct tw_asker *asker, int64_t id,
                        struct tw_error *refusal) {
    *refusal = (struct tw_error){0};
    sqlite3_stmt *row = SQL_QUERY(
        &store->sql, "SELECT owner_uid = ?2 AND owner_name = ?3 FROM session WHERE id = ?1",
        SQL_INT(id), SQL_INT(asker->user.uid), SQL_WORD(asker->user.name));
    const bool exists = tw_sql_next(&store->sql, row);
    const bool is_own = exists && sqlite3_column_int(row, 0);
    sqlite3_reset(row);
    if (is_own || (exists && asker->reaches_all))
        return true;
    if (exists && asker->sees_all)
        tw_error_set(refusal, TW_TRESPASS,
                     "session %" PRId64 " is another user's; ask its owner, or an admin", id);
    else
        tw_error_set(refusal, exists ? TW_TRESPASS : -ENOENT,
                     "there is no session %" PRId64 " in the catalog; see tracewire sessions", id);
    return false;
}

static struct tw_span text_at(sqlite3_stmt *row, int column) {
    const struct tw_span text = tw_sql_text(row, column);
    return tw_span_of(text.data, TW_MIN(text.size, (size_t)MAX_TEXT_BYTES));
}

static bool has_uncounted_loss(struct tw_sql *sql, int64_t id) {
    sqlite3_stmt *row =
        SQL_QUERY(sql, "SELECT trace_stats FROM statistics WHERE session_id = ?1", SQL_INT(id));
    if (!tw_sql_next(sql, row))
        return false;
    const struct tw_span summary =
        tw_wire_find(tw_sql_blob(row, 0), perfetto_TraceStats_summary_tag).bytes;
    return tw_wire_find(summary, tracewire_SessionSummary_has_uncounted_loss_tag).value != 0;
}

static void put_session(struct tw_sql *sql, sqlite3_stmt *row, uint32_t field,
                        struct tw_bytes *out) {
    tracewire_CatalogSession session = {.name = text_at(row, 1),
                                        .state = text_at(row, 2),
                                        .uuid = text_at(row, 3),
                                        .service = text_at(row, 4),
                                        .error = text_at(row, 5),
                                        .owner_name = text_at(row, 16)};
    SQL_TAKE(session, id, row, 0);
    SQL_TAKE(session, owner_uid, row, 6);
    SQL_TAKE(session, created_ns, row, 7);
    SQL_TAKE(session, started_ns, row, 8);
    SQL_TAKE(session, ended_ns, row, 9);
    SQL_TAKE(session, producers, row, 10);
    SQL_TAKE(session, bytes_written, row, 11);
    SQL_TAKE(session, dropped_events, row, 12);
    SQL_TAKE(session, lost_chunks, row, 13);
    SQL_TAKE(session, removed_traces, row, 14);
    SQL_TAKE(session, is_resumable, row, 15);
    TW_SET(session, has_uncounted_loss, has_uncounted_loss(sql, session.id));
    /* Parts are numbered from 0, and the oldest are removed first. */
    sqlite3_stmt *traces = SQL_QUERY(sql,
                                     "SELECT count(*), coalesce(sum(bytes), 0),"
                                     " min(?2, min(number) FILTER (WHERE kind != 'snapshot'))"
                                     " FROM trace WHERE session_id = ?1",
                                     SQL_INT(session.id), SQL_INT(session.removed_traces));
    if (tw_sql_next(sql, traces)) {
        SQL_TAKE(session, traces, traces, 0);
        SQL_TAKE(session, trace_bytes, traces, 1);
        SQL_TAKE(session, removed_parts, traces, 2);
    }
    tw_message_encode_field(out, field, TW_MESSAGE(tracewire_CatalogSession, &session));
}

/* ---- ListSessions ---- */

static size_t literal_prefix(struct tw_span glob) {
    size_t size = 0;
    while (size < glob.size && !strchr("*?[", glob.data[size]))
        size++;
    return size;
}

#define NAMED_WITH_PREFIX "name >= ?1 AND name < ?1 || x'ff'"

/* Each index gives its rows in order of time, so a page reads little more than it lists. Of the
 * filters, the likely narrowest gets its index, and a unary plus keeps the others from theirs. A
 * glob's matches come in order of name and must be sorted, which pays only if they are few. */
static void add_filters(struct tw_sql *sql, const struct question *question, struct tw_span prefix,
                        struct tw_bytes *text) {
    const tracewire_ListSessionsRequest *request = &question->listing.request;
    const char *plus = request->has_key ? "+" : "";
    if (request->has_key)
        tw_bytes_printf(text, " AND key = ?2");
    if (request->name.size > 0 && prefix.size == request->name.size) {
        tw_bytes_printf(text, " AND %sname = ?3", plus);
        plus = "+";
    } else if (request->name.size > 0) {
        tw_bytes_printf(text, " AND +name GLOB ?3");
        if (!*plus && prefix.size > 0 &&
            SQL_RUN(sql,
                    "SELECT count(*) < ?2 FROM"
                    " (SELECT 1 FROM session WHERE " NAMED_WITH_PREFIX " LIMIT ?2)",
                    SQL_TEXT(prefix), SQL_INT(FEW_NAMES))) {
            tw_bytes_printf(text,
                            " AND id IN (SELECT id FROM session WHERE " NAMED_WITH_PREFIX ")");
            plus = "+";
        }
    }
    if (request->state.size > 0) {
        tw_bytes_printf(text, " AND %sstate IN (?4%s) AND " SHOWN_STATE " = ?4", plus,
                        tw_span_is(request->state, "interrupted")
                            ? ", 'configured', 'recording', 'stopping'"
                            : "");
        plus = "+";
    }
    if (!question->asker->reaches_all)
        tw_bytes_printf(text, " AND %sowner_uid = ?5 AND %sowner_name = ?10", plus, plus);
}

static void run_list(struct tw_store *store, void *context) {
    struct question *question = context;
    struct tw_sql *sql = &store->sql;
    struct tw_listing *listing = &question->listing;
    *listing = *question->listed;
    tw_bytes_clear(question->out);
    const tracewire_ListSessionsRequest *request = &listing->request;
    if (listing->n_listed == 0) {
        listing->last_created_ns = request->has_until_ns ? request->until_ns : INT64_MAX;
        listing->last_id = INT64_MAX;
    }
    const uint64_t n_wanted = request->limit ? request->limit - listing->n_listed : UINT64_MAX;
    uint64_t room = TW_MIN(n_wanted, (uint64_t)PAGE_SESSIONS);
    const struct tw_span prefix = tw_span_of(request->name.data, literal_prefix(request->name));

    char storage[1024];
    struct tw_bytes text = tw_bytes_fixed(storage, sizeof storage);
    tw_bytes_printf(&text, SELECT_SESSION
                    " WHERE created_ns BETWEEN ?6 AND ?7 AND (+created_ns < ?7 OR +id < ?8)");
    add_filters(sql, question, prefix, &text);
    tw_bytes_printf(&text, " ORDER BY created_ns DESC, id DESC LIMIT ?9");
    sqlite3_stmt *row =
        SQL_QUERY(sql, storage, SQL_TEXT(prefix), SQL_INT(request->key), SQL_TEXT(request->name),
                  SQL_TEXT(request->state), SQL_INT(question->asker->user.uid),
                  SQL_INT(request->has_since_ns ? request->since_ns : INT64_MIN),
                  SQL_INT(listing->last_created_ns), SQL_INT(listing->last_id), SQL_INT(room),
                  SQL_WORD(question->asker->user.name));
    for (; tw_sql_next(sql, row); room--, listing->n_listed++) {
        put_session(sql, row, tracewire_ListSessionsResponse_sessions_tag, question->out);
        listing->last_id = sqlite3_column_int64(row, 0);
        listing->last_created_ns = sqlite3_column_int64(row, 7);
    }
    listing->is_done = room > 0 || n_wanted <= PAGE_SESSIONS;
}

int tw_query_list(struct tw_store *store, const struct tw_asker *asker, struct tw_listing *listing,
                  struct tw_bytes *out, struct tw_error *error) {
    struct question question = {asker, .listed = listing, .out = out};
    const int rc = ask(store, run_list, &question, error);
    *listing = question.listing;
    return rc;
}

/* ---- DescribeSession ---- */

static void put_events(struct tw_sql *sql, int64_t id, struct tw_bytes *out) {
    sqlite3_stmt *row = SQL_QUERY(sql,
                                  "SELECT time_ns, kind, name, detail FROM event"
                                  " WHERE session_id = ?1 ORDER BY time_ns, kind, number",
                                  SQL_INT(id));
    while (tw_sql_next(sql, row)) {
        tracewire_CatalogEvent event = {
            .kind = text_at(row, 1), .name = text_at(row, 2), .detail = text_at(row, 3)};
        SQL_TAKE(event, time_ns, row, 0);
        tw_message_encode_field(out, tracewire_DescribeSessionResponse_events_tag,
                                TW_MESSAGE(tracewire_CatalogEvent, &event));
    }
}

static void put_instances(struct tw_sql *sql, int64_t id, struct tw_bytes *out) {
    sqlite3_stmt *row = SQL_QUERY(sql,
                                  "SELECT producer_name, data_source, pid, uid, started_ns,"
                                  " ended_ns FROM instance WHERE session_id = ?1 ORDER BY number",
                                  SQL_INT(id));
    while (tw_sql_next(sql, row)) {
        tracewire_CatalogInstance instance = {.producer_name = text_at(row, 0),
                                              .data_source = text_at(row, 1)};
        SQL_TAKE(instance, pid, row, 2);
        SQL_TAKE(instance, uid, row, 3);
        SQL_TAKE(instance, started_ns, row, 4);
        SQL_TAKE(instance, ended_ns, row, 5);
        tw_message_encode_field(out, tracewire_DescribeSessionResponse_instances_tag,
                                TW_MESSAGE(tracewire_CatalogInstance, &instance));
    }
}

static void put_traces(struct tw_store *store, int64_t id, struct tw_bytes *out) {
    sqlite3_stmt *row =
        SQL_QUERY(&store->sql,
                  "SELECT file, kind, sha256, trigger_name, id, created_ns, bytes, " SQL_PINNED
                  " FROM trace WHERE session_id = ?1 ORDER BY created_ns, id",
                  SQL_INT(id));
    TW_AUTO_FREE char *absolute = realpath(store->folder, NULL);
    while (tw_sql_next(&store->sql, row)) {
        const struct tw_path path = tw_stored_path(absolute ? absolute : store->folder,
                                                   (const char *)sqlite3_column_text(row, 0));
        tracewire_CatalogTrace trace = {.path = tw_span_of_text(path.text),
                                        .kind = text_at(row, 1),
                                        .sha256 = text_at(row, 2),
                                        .trigger = text_at(row, 3)};
        SQL_TAKE(trace, id, row, 4);
        SQL_TAKE(trace, created_ns, row, 5);
        SQL_TAKE(trace, bytes, row, 6);
        SQL_TAKE(trace, is_pinned, row, 7);
        tw_message_encode_field(out, tracewire_DescribeSessionResponse_traces_tag,
                                TW_MESSAGE(tracewire_CatalogTrace, &trace));
    }
}

static void run_describe(struct tw_store *store, void *context) {
    struct question *question = context;
    struct tw_sql *sql = &store->sql;
    struct tw_bytes *out = question->out;
    const int64_t id = question->request.session_id;
    tw_bytes_clear(out);
    if (!tw_query_may_reach(store, question->asker, id, &question->refusal))
        return;
    sqlite3_stmt *row = SQL_QUERY(sql, SELECT_SESSION " WHERE id = ?1", SQL_INT(id));
    if (tw_sql_next(sql, row))
        put_session(sql, row, tracewire_DescribeSessionResponse_session_tag, out);
    row = SQL_QUERY(sql, "SELECT config FROM session WHERE id = ?1", SQL_INT(id));
    if (tw_sql_next(sql, row))
        tw_wire_put_bytes(out, tracewire_DescribeSessionResponse_config_tag, tw_sql_blob(row, 0));
    row = SQL_QUERY(sql, "SELECT trace_stats FROM statistics WHERE session_id = ?1", SQL_INT(id));
    if (tw_sql_next(sql, row))
        tw_wire_put_bytes(out, tracewire_DescribeSessionResponse_trace_stats_tag,
                          tw_sql_blob(row, 0));
    put_events(sql, id, out);
    put_instances(sql, id, out);
    put_traces(store, id, out);
}

int tw_query_describe(struct tw_store *store, const struct tw_asker *asker,
                      tracewire_CatalogRequest request, struct tw_bytes *out,
                      struct tw_error *error) {
    return ask(store, run_describe, &(struct question){asker, request, .out = out}, error);
}

/* ---- ReadStoredTrace ---- */

#define SELECT_FILE "SELECT file, sha256, bytes FROM trace WHERE session_id = ?1 AND "

static void put_files(struct tw_sql *sql, const char *select, const struct question *question) {
    sqlite3_stmt *row = SQL_QUERY(sql, select, SQL_INT(question->request.session_id),
                                  SQL_INT(question->request.trace_id));
    while (tw_sql_next(sql, row)) {
        struct tw_trace_file file = {.bytes = (uint64_t)sqlite3_column_int64(row, 2)};
        snprintf(file.name.text, sizeof file.name.text, "%s", sqlite3_column_text(row, 0));
        snprintf(file.sha256.text, sizeof file.sha256.text, "%s", sqlite3_column_text(row, 1));
        if (tw_label_from_name(file.name.text, &file.label))
            tw_bytes_append(question->out, &file, sizeof file);
    }
}

static const char *why_no_trace(struct tw_sql *sql, int64_t id) {
    if (SQL_RUN(sql,
                "SELECT " SQL_LIVE " AND NOT is_running(service_run) FROM session WHERE id = ?1",
                SQL_INT(id)))
        return "it waits for the daemon to be started, so start tracewired, and get the trace once "
               "the session has ended";
    if (SQL_RUN(sql, "SELECT removed_traces FROM session WHERE id = ?1", SQL_INT(id)))
        return "its traces were removed to make room, so raise tracewired's --keep-bytes";
    return "one is stored when a session from tracewire start stops, rotates or takes a snapshot";
}

void tw_query_refuse_trace(int64_t id, int64_t trace_id, struct tw_error *refusal) {
    tw_error_set(refusal, -ENOENT,
                 "session %" PRId64 " has no stored trace %" PRId64
                 "; see tracewire sessions show %" PRId64,
                 id, trace_id, id);
}

static void run_files(struct tw_store *store, void *context) {
    struct question *question = context;
    struct tw_sql *sql = &store->sql;
    const int64_t id = question->request.session_id, trace_id = question->request.trace_id;
    tw_bytes_clear(question->out);
    if (!tw_query_may_reach(store, question->asker, id, &question->refusal))
        return;
    put_files(sql,
              trace_id ? SELECT_FILE "id = ?2" : SELECT_FILE "kind != 'snapshot' ORDER BY number",
              question);
    if (!trace_id && question->out->size == 0)
        put_files(sql, SELECT_FILE "kind = 'snapshot' ORDER BY created_ns DESC, id DESC LIMIT 1",
                  question);
    if (question->out->size > 0)
        return;
    if (trace_id)
        tw_query_refuse_trace(id, trace_id, &question->refusal);
    else
        tw_error_set(&question->refusal, -ENOENT, "session %" PRId64 " has no stored trace; %s", id,
                     why_no_trace(sql, id));
}

int tw_query_files(struct tw_store *store, const struct tw_asker *asker,
                   tracewire_CatalogRequest request, struct tw_bytes *out, struct tw_error *error) {
    return ask(store, run_files, &(struct question){asker, request, .out = out}, error);
}
