#include "service/catalog/db/updates.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/wire/reader.h"
#include "proto/perfetto/trace_stats.pb.h"
#include "service/catalog/db/audit.h"

enum {
    MAX_SPANS = 5
};

static size_t find_spans(struct tw_update *update, struct tw_span *spans[static MAX_SPANS]) {
    switch (update->kind) {
    case TW_UPDATE_SESSION:
        spans[0] = &update->session.name;
        spans[1] = &update->session.config;
        spans[2] = &update->session.error;
        spans[3] = &update->session.trace_stats;
        spans[4] = &update->session.owner_name;
        return 5;
    case TW_UPDATE_EVENT:
        spans[0] = &update->event.name;
        spans[1] = &update->event.detail;
        return 2;
    case TW_UPDATE_INSTANCE:
        spans[0] = &update->instance.producer_name;
        spans[1] = &update->instance.data_source;
        return 2;
    case TW_UPDATE_ATTACH:
        spans[0] = &update->attach.library;
        spans[1] = &update->attach.error;
        return 2;
    case TW_UPDATE_AUDIT:
        spans[0] = &update->audit.name;
        spans[1] = &update->audit.address;
        spans[2] = &update->audit.detail;
        return 3;
    default:
        spans[0] = &update->trace;
        return 1;
    }
}

struct tw_update *tw_update_copy(const struct tw_update *update) {
    struct tw_update head = *update;
    struct tw_span *spans[MAX_SPANS];
    const size_t n_spans = find_spans(&head, spans);
    head.size = sizeof head;
    for (size_t i = 0; i < n_spans; i++)
        head.size += spans[i]->size;
    struct tw_update *copy = malloc(head.size);
    if (!copy)
        return NULL;
    uint8_t *to = (uint8_t *)(copy + 1);
    for (size_t i = 0; i < n_spans; to += spans[i++]->size)
        if (spans[i]->data)
            spans[i]->data = memcpy(to, spans[i]->data, spans[i]->size);
    *copy = head;
    return copy;
}

static void add_event(struct tw_sql *sql, int64_t id, uint64_t time_ns,
                      struct tw_event_entry event) {
    const int64_t number =
        1 + SQL_RUN(sql, "SELECT max(number) FROM event WHERE session_id = ?1 AND kind = ?2",
                    SQL_INT(id), SQL_WORD(event.kind));
    SQL_RUN(sql, "INSERT INTO event VALUES (?1, ?2, ?3, ?4, ?5, nullif(?6, ''))", SQL_INT(id),
            SQL_WORD(event.kind), SQL_INT(number), SQL_INT(time_ns), SQL_TEXT(event.name),
            SQL_TEXT(event.detail));
    if (number > TW_MAX_EVENTS_OF_A_KIND)
        SQL_RUN(sql, "DELETE FROM event WHERE session_id = ?1 AND kind = ?2 AND number = ?3",
                SQL_INT(id), SQL_WORD(event.kind), SQL_INT(number - TW_MAX_EVENTS_OF_A_KIND));
}

/* ---- Instances ---- */

static void drop_ended_instances(struct tw_sql *sql, int64_t id, int64_t first, int64_t last) {
    SQL_RUN(sql,
            "DELETE FROM instance WHERE session_id = ?1 AND number BETWEEN ?2 AND ?3"
            " AND ended_ns IS NOT NULL",
            SQL_INT(id), SQL_INT(first), SQL_INT(last));
}

static int64_t count_instances(struct tw_sql *sql, int64_t id) {
    return SQL_RUN(sql, "SELECT max(number) FROM instance WHERE session_id = ?1", SQL_INT(id));
}

static void end_instances(struct tw_sql *sql, int64_t id, uint64_t time_ns) {
    SQL_RUN(sql, "UPDATE instance SET ended_ns = ?2 WHERE session_id = ?1 AND ended_ns IS NULL",
            SQL_INT(id), SQL_INT(time_ns));
    drop_ended_instances(sql, id, 1, count_instances(sql, id) - TW_MAX_INSTANCES);
}

/* One that rejoins a restarted daemon gets its row back. One that never started has none. */
static void put_instance(struct tw_sql *sql, int64_t id, const struct tw_update *update) {
    const struct tw_instance_entry *instance = &update->instance;
    const int64_t count = count_instances(sql, id);
    const int64_t number =
        SQL_RUN(sql,
                "SELECT number FROM instance"
                " WHERE session_id = ?1 AND service_instance_id = ?2 AND pid = ?3",
                SQL_INT(id), SQL_INT(instance->id), SQL_INT(instance->pid));
    if (number != 0) {
        SQL_RUN(sql,
                "UPDATE instance SET ended_ns = iif(?3, coalesce(ended_ns, ?4), NULL)"
                " WHERE session_id = ?1 AND number = ?2",
                SQL_INT(id), SQL_INT(number), SQL_INT(instance->has_ended),
                SQL_INT(update->time_ns));
    } else if (!instance->has_ended) {
        SQL_RUN(sql, "INSERT INTO instance VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, NULL)",
                SQL_INT(id), SQL_INT(count + 1), SQL_INT(instance->id),
                SQL_TEXT(instance->producer_name), SQL_INT(instance->pid), SQL_INT(instance->uid),
                SQL_TEXT(instance->data_source), SQL_INT(update->time_ns));
    } else {
        return;
    }
    const int64_t last_old = count + (number == 0) - TW_MAX_INSTANCES;
    const int64_t candidate = number != 0 ? number : last_old;
    if (candidate > 0 && candidate <= last_old)
        drop_ended_instances(sql, id, candidate, candidate);
}

/* ---- Statistics ---- */

struct cause {
    uint32_t field;
    const char *name, *unit;
};

static const struct cause producer_causes[] = {
    {tracewire_ProducerLoss_memory_full_tag, "memory_full", "events"},
    {tracewire_ProducerLoss_reentered_tag, "reentered", "events"},
    {tracewire_ProducerLoss_no_writer_tag, "no_writer", "events"},
    {tracewire_ProducerLoss_too_large_tag, "too_large", "events"},
    {0},
};
static const struct cause buffer_causes[] = {
    {perfetto_BufferStats_chunks_overwritten_tag, "overwritten", "chunks"},
    {perfetto_BufferStats_chunks_discarded_tag, "discarded", "chunks"},
    {0},
};
static const struct cause session_causes[] = {
    {perfetto_TraceStats_invalid_packets_tag, "invalid", "packets"},
    {0},
};

/* `buffer` is -1 for none. */
static void put_losses(struct tw_sql *sql, int64_t id, const struct cause *causes,
                       struct tw_span counts, int buffer) {
    const struct tw_span producer = causes == producer_causes ? counts : (struct tw_span){0};
    for (const struct cause *cause = causes; cause->name; cause++) {
        const uint64_t amount = tw_wire_find(counts, cause->field).value;
        if (amount > 0)
            SQL_RUN(
                sql,
                "INSERT INTO loss"
                " VALUES (?1, ?2, ?3, ?4, nullif(?5, ''), nullif(?6, 0), nullif(?7, -1))",
                SQL_INT(id), SQL_WORD(cause->name), SQL_INT(amount), SQL_WORD(cause->unit),
                SQL_TEXT(tw_wire_find(producer, tracewire_ProducerLoss_producer_name_tag).bytes),
                SQL_INT(tw_wire_find(producer, tracewire_ProducerLoss_pid_tag).value),
                SQL_INT(buffer));
    }
}

static void put_statistics(struct tw_sql *sql, int64_t id, struct tw_span stats) {
    SQL_RUN(sql, "REPLACE INTO statistics VALUES (?1, ?2)", SQL_INT(id), SQL_BLOB(stats));
    SQL_RUN(sql, "DELETE FROM loss WHERE session_id = ?1", SQL_INT(id));
    put_losses(sql, id, session_causes, stats, -1);
    struct tw_wire_field field;
    struct tw_wire_reader reader = tw_wire_reader_of(stats);
    for (int buffer = 0; tw_wire_next(&reader, &field);)
        if (field.number == perfetto_TraceStats_buffer_stats_tag)
            put_losses(sql, id, buffer_causes, field.bytes, buffer++);
    reader = tw_wire_reader_of(tw_wire_find(stats, perfetto_TraceStats_summary_tag).bytes);
    while (tw_wire_next(&reader, &field))
        if (field.number == tracewire_SessionSummary_losses_tag)
            put_losses(sql, id, producer_causes, field.bytes, -1);
}

/* ---- Sessions ---- */

/* A row with the little that a trace's file tells, which is run 0's. */
static int64_t add_bare_session(struct tw_sql *sql, uint64_t key, uint64_t time_ns) {
    return SQL_RUN(
        sql,
        "INSERT INTO session (key, service, service_run, service_session_id, uuid, name, owner_uid,"
        " config, state, created_ns, ended_ns, producers, bytes_written, dropped_events,"
        " lost_chunks) VALUES (?1, 'daemon', 0, ?1, '', '', ?2, x'', 'interrupted', ?3, ?3, 0, 0,"
        " 0, 0) RETURNING id",
        SQL_INT(key), SQL_INT(geteuid()), SQL_INT(time_ns));
}

static void note_state(struct tw_store *store, int64_t id, const struct tw_update *update) {
    struct tw_sql *sql = &store->sql;
    const struct tw_session_entry *session = &update->session;
    const int64_t run = SQL_RUN(sql, "SELECT service_run FROM session WHERE id = ?1", SQL_INT(id));
    const bool is_restored = run != 0 && run != store->run;
    if (run == store->run && SQL_RUN(sql, "SELECT state = ?2 FROM session WHERE id = ?1",
                                     SQL_INT(id), SQL_WORD(session->state)))
        return;
    if (is_restored || session->ended_ns != 0)
        end_instances(sql, id, update->time_ns);
    const bool says_restart = is_restored && session->error.size == 0;
    add_event(sql, id, update->time_ns,
              (struct tw_event_entry){"state", tw_span_of_text(session->state),
                                      says_restart
                                          ? tw_span_of_text("after a restart of the daemon")
                                          : session->error});
}

static void put_session(struct tw_store *store, int64_t id, const struct tw_update *update) {
    const struct tw_session_entry *session = &update->session;
    const uint64_t high = (uint64_t)session->uuid_msb, low = (uint64_t)session->uuid_lsb;
    char uuid[40];
    snprintf(uuid, sizeof uuid,
             "%08" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%012" PRIx64, high >> 32,
             high >> 16 & 0xffff, high & 0xffff, low >> 48, low << 16 >> 16);
    if (id == 0)
        id = add_bare_session(&store->sql, update->session_key, session->created_ns);
    note_state(store, id, update);
    SQL_RUN(&store->sql,
            "UPDATE session SET service = ?, service_run = ?, service_session_id = ?, uuid = ?,"
            " name = ?, owner_uid = ?, config = ?, state = ?, error = nullif(?, ''),"
            " created_ns = ?, started_ns = nullif(?, 0), ended_ns = nullif(?, 0), producers = ?,"
            " bytes_written = ?, dropped_events = ?, lost_chunks = ?, is_resumable = ?,"
            " owner_name = ? WHERE id = ?",
            SQL_WORD(store->is_daemon ? "daemon" : "private"), SQL_INT(store->run),
            SQL_INT(session->id), SQL_WORD(uuid), SQL_TEXT(session->name),
            SQL_INT(session->owner_uid), SQL_BLOB(session->config), SQL_WORD(session->state),
            SQL_TEXT(session->error), SQL_INT(session->created_ns), SQL_INT(session->started_ns),
            SQL_INT(session->ended_ns), SQL_INT(session->producers),
            SQL_INT(session->bytes_written), SQL_INT(session->dropped_events),
            SQL_INT(session->lost_chunks), SQL_INT(store->is_daemon && session->is_resumable),
            SQL_TEXT(session->owner_name), SQL_INT(id));
    put_statistics(&store->sql, id, session->trace_stats);
}

void tw_mark_interrupted(struct tw_store *store) {
    static const char find[] =
        "SELECT id FROM session INDEXED BY session_unfinished WHERE " SQL_UNFINISHED
        " AND (?1 OR NOT is_resumable) AND NOT is_running(service_run)";
    static const char mark[] =
        "UPDATE session SET state = 'interrupted', is_resumable = 0, ended_ns = (SELECT max(t) FROM"
        " (SELECT coalesce(started_ns, created_ns) AS t"
        "  UNION ALL SELECT time_ns FROM event WHERE session_id = ?1"
        "  UNION ALL SELECT coalesce(ended_ns, started_ns) FROM instance WHERE session_id = ?1"
        "  UNION ALL SELECT created_ns FROM trace WHERE session_id = ?1))"
        " WHERE id = ?1 RETURNING ended_ns";
    struct tw_sql *sql = &store->sql;
    for (int64_t id; (id = SQL_RUN(sql, find, SQL_INT(store->is_daemon)));) {
        const uint64_t last_sign_ns = (uint64_t)SQL_RUN(sql, mark, SQL_INT(id));
        end_instances(sql, id, last_sign_ns);
        add_event(sql, id, last_sign_ns,
                  (struct tw_event_entry){"state", tw_span_of_text("interrupted"),
                                          tw_span_of_text("its service died")});
    }
}

/* ---- Traces ---- */

static void put_trace(struct tw_store *store, int64_t id, const struct tw_trace_file *file) {
    struct tw_sql *sql = &store->sql;
    const struct tw_trace_label *label = &file->label;
    if (access(tw_stored_path(store->folder, file->name.text).text, F_OK) < 0 ||
        SQL_RUN(sql, "SELECT 1 FROM trace WHERE file = ?1", SQL_WORD(file->name.text)))
        return; /* it has been removed since, or listed */
    if (id == 0)
        id = add_bare_session(sql, label->session_key, file->created_ns);
    SQL_RUN(sql, "INSERT INTO trace VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, nullif(?8, ''))",
            SQL_INT(id), SQL_WORD(tw_trace_kind_name(label->kind)), SQL_INT(label->number),
            SQL_INT(file->created_ns), SQL_INT(file->bytes), SQL_WORD(file->sha256.text),
            SQL_WORD(file->name.text),
            SQL_TEXT(tw_span_of(label->trigger, strnlen(label->trigger, sizeof label->trigger))));
    /* Where nobody saw the end, the files are the best sign of it. */
    SQL_RUN(sql,
            "UPDATE session SET created_ns = iif(service_run, created_ns, min(created_ns, ?2)),"
            " ended_ns = max(ended_ns, ?2), state = iif(?3 AND NOT service_run, 'finished', state)"
            " WHERE id = ?1 AND (state = 'interrupted' OR NOT service_run)",
            SQL_INT(id), SQL_INT(file->created_ns), SQL_INT(label->kind == TW_TRACE_FINAL));
}

static void add_attach(struct tw_sql *sql, uint64_t time_ns, const struct tw_attach_entry *attach) {
    SQL_RUN(sql,
            "INSERT INTO attach_outcome VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, iif(?7 = '', "
            "'succeeded', 'failed'), nullif(?7, ''))",
            SQL_INT(time_ns), SQL_INT(attach->pid), SQL_INT(attach->client_uid),
            SQL_INT(attach->reporter_uid), SQL_WORD(attach->method), SQL_TEXT(attach->library),
            SQL_TEXT(attach->error));
    SQL_RUN(sql,
            "DELETE FROM attach_outcome WHERE id IN (SELECT id FROM attach_outcome WHERE "
            "reporter_uid = ?1"
            " ORDER BY id DESC LIMIT -1 OFFSET ?2)",
            SQL_INT(attach->reporter_uid), SQL_INT(TW_MAX_ATTACHES));
}

void tw_update_apply(struct tw_store *store, const struct tw_update *update) {
    struct tw_sql *sql = &store->sql;
    const int64_t id =
        SQL_RUN(sql, "SELECT id FROM session WHERE key = ?1", SQL_INT(update->session_key));
    if (update->kind == TW_UPDATE_SESSION)
        put_session(store, id, update);
    else if (update->kind == TW_UPDATE_TRACE)
        put_trace(store, id, (const void *)update->trace.data);
    else if (update->kind == TW_UPDATE_ATTACH)
        add_attach(sql, update->time_ns, &update->attach);
    else if (update->kind == TW_UPDATE_AUDIT)
        tw_audit_table_add(sql, update->time_ns, &update->audit);
    else if (id != 0 && update->kind == TW_UPDATE_EVENT)
        add_event(sql, id, update->time_ns, update->event);
    else if (id != 0)
        put_instance(sql, id, update);
    /* It would fail again for ever, and hold up all that follows. */
    if (sql->result == SQLITE_CONSTRAINT)
        sql->result = SQLITE_OK;
}
