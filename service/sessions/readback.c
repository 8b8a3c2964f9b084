/* What a session's trace consists of, pass by pass: the service's own packets, then each buffer's,
 * then the statistics. */
#include <errno.h>

#include "common/base/clock.h"
#include "common/wire/trace_fields.h"
#include "service/output/machine.h"
#include "service/sessions/sessions.h"

#define SESSION_OF(pump_source) TW_CONTAINER_OF(pump_source, struct tw_session, readback.source)

/* Moves `payload` into a packet. */
static void put_payload(struct tw_bytes *out, uint64_t boot_ns, uint32_t field,
                        struct tw_bytes *payload) {
    out->failed |= payload->failed;
    tw_put_service_packet(out, boot_ns, field, tw_bytes_span(payload));
    tw_bytes_clear(payload);
}

static void put_header(const struct tw_session *session, struct tw_bytes *out) {
    const perfetto_TraceConfig_BuiltinDataSource *switches = &session->journal.switches;
    TW_AUTO_BYTES struct tw_bytes payload = {0};
    if (!switches->disable_trace_config) {
        tw_plan_write_config(&session->plan, &payload);
        put_payload(out, 0, TW_PACKET_TRACE_CONFIG, &payload);
    }
    perfetto_TraceUuid uuid = {0};
    TW_SET(uuid, msb, session->uuid_msb);
    TW_SET(uuid, lsb, session->uuid_lsb);
    tw_put_service_message(out, 0, TW_PACKET_TRACE_UUID, TW_MESSAGE(perfetto_TraceUuid, &uuid));
    tw_tally_write_provenance(&session->tally, session->n_targets, &payload);
    put_payload(out, tw_clock_ns(CLOCK_BOOTTIME), TW_PACKET_PROVENANCE, &payload);
    if (!switches->disable_system_info) {
        tw_machine_describe(&payload);
        put_payload(out, 0, TW_PACKET_SYSTEM_INFO, &payload);
    }
}

static bool ends_part(const struct tw_session *session) {
    return session->store.phase == TW_PART_CLOSING && !tw_session_has_stopped(session);
}

/* The journal is read only here, so that a flush never shows in a trace before its data can. */
static void begin_pass(struct tw_session *session, struct tw_bytes *out) {
    struct tw_readback *readback = &session->readback;
    readback->is_in_pass = true;
    readback->target_index = 0;
    for (size_t i = 0; i < session->n_targets; i++) {
        tw_buffer_begin_pass(session->targets[i].buffer);
        if (tw_session_rotates(session) && !tw_session_has_stopped(session))
            tw_buffer_cut_pass(session->targets[i].buffer, !ends_part(session));
    }
    if (!readback->has_read_header && session->saved.shelf)
        tw_journal_hold(&session->journal);
    tw_journal_read_clocks(&session->journal, out);
    if (!readback->has_read_header)
        put_header(session, out);
    readback->has_read_header = true;
    tw_journal_read_rest(&session->journal, out);
}

static void end_pass(struct tw_session *session, struct tw_bytes *out) {
    struct tw_readback *readback = &session->readback;
    readback->is_in_pass = false;
    /* Perfetto's reader takes this event as leave to sort what it has; a follower's passes are far
     * too frequent for that. */
    if ((readback->kind != TW_READ_FOLLOW || readback->is_last_pass) &&
        !session->journal.switches.disable_service_events) {
        const perfetto_ServiceEvent event = {.has_read_tracing_buffers_completed = true,
                                             .read_tracing_buffers_completed = true};
        tw_put_service_message(out, tw_clock_ns(CLOCK_BOOTTIME), TW_PACKET_SERVICE_EVENT,
                               TW_MESSAGE(perfetto_ServiceEvent, &event));
    }
    if (readback->are_stats_due || readback->saw_end) {
        TW_AUTO_BYTES struct tw_bytes stats = {0};
        tw_session_write_stats(session, &stats);
        put_payload(out, 0, TW_PACKET_TRACE_STATS, &stats);
        readback->are_stats_due = false;
    }
}

static void confirm(struct tw_session *session) {
    for (size_t i = 0; i < session->n_targets; i++)
        tw_buffer_confirm(session->targets[i].buffer);
}

/* Whether there is any use in being able to read again what has been read. */
static bool may_go_back(const struct tw_session *session) {
    return session->saved.shelf || tw_session_is_stored(session) ||
           (tw_grace_is_given(&session->grace) && !session->is_clone);
}

/* A follower of many writers has its progress saved less often, which bounds the cost. */
static bool is_worth_settling(const struct tw_readback *readback) {
    return readback->is_last_pass || readback->kind != TW_READ_FOLLOW ||
           readback->progress.size <= TW_MAX(readback->unsettled_bytes / 16, 4 * TW_KIB);
}

static void on_settled(struct tw_pump_source *source, uint64_t output_bytes) {
    struct tw_session *session = SESSION_OF(source);
    struct tw_readback *readback = &session->readback;
    const bool is_storing = tw_session_is_stored(session) && readback->kind == TW_READ_FILE;
    session->store.is_whole = is_storing && readback->is_last_pass;
    readback->unsettled_bytes = 0;
    if (tw_pump_file(readback->pump)->tail.size > 0)
        readback->tail = tw_pump_file(readback->pump)->tail;
    tw_session_save_progress(session, output_bytes);
    tw_journal_release(&session->journal);
    if (!(is_storing && readback->saw_end))
        confirm(session);
    if (is_storing && tw_session_rotates(session))
        tw_rotation_note_written(session);
}

static enum tw_batch_end gather(struct tw_pump_source *source, struct tw_bytes *out,
                                size_t enough) {
    struct tw_session *session = SESSION_OF(source);
    struct tw_readback *readback = &session->readback;
    if (!readback->is_in_pass) {
        if (!readback->wants_pass ||
            (session->store.phase == TW_PART_RESTARTING && !tw_session_has_stopped(session)))
            return TW_BATCH_PAUSE;
        readback->wants_pass = false;
        readback->is_last_pass =
            readback->kind == TW_READ_ONCE || tw_session_has_stopped(session) || ends_part(session);
        readback->saw_end = tw_session_has_stopped(session);
        if (!tw_session_is_stored(session) && tw_session_awaits_trigger(session))
            return readback->is_last_pass ? TW_BATCH_LAST : TW_BATCH_PAUSE;
        begin_pass(session, out);
    }
    while (readback->target_index < session->n_targets &&
           tw_buffer_read(session->targets[readback->target_index].buffer, out, enough))
        readback->target_index++;
    if (!may_go_back(session))
        confirm(session);
    readback->unsettled_bytes += out->size;
    tw_throttle_review(session, out->size);
    if (readback->target_index < session->n_targets)
        return TW_BATCH_MORE;
    end_pass(session, out);
    /* An owned session's only copy is not given up until its reader frees it. */
    source->wants_settling = may_go_back(session) && is_worth_settling(readback) &&
                             (!session->is_owned || readback->kind == TW_READ_FILE);
    if (readback->is_last_pass)
        return TW_BATCH_LAST;
    return readback->wants_pass ? TW_BATCH_MORE : TW_BATCH_PAUSE;
}

static bool may_retry(struct tw_pump_source *source, const struct tw_error *failure) {
    return tw_store_bears_with(SESSION_OF(source), failure);
}

static void on_finished(struct tw_pump_source *source, const struct tw_error *failure) {
    struct tw_session *session = SESSION_OF(source);
    const bool is_file = session->readback.kind == TW_READ_FILE;
    session->readback.file_bytes = tw_pump_file(session->readback.pump)->bytes;
    session->readback.is_file_cut = tw_pump_file(session->readback.pump)->is_full;
    if (session->readback.is_file_cut)
        tw_tally_add_notice(&session->tally, NULL,
                            tw_span_of_text("the file reached its size limit, so later events are "
                                            "missing; raise -s or max_file_size_bytes"));
    tw_readback_cancel(session);
    if (is_file && tw_session_is_stored(session)) {
        tw_store_file(session, failure);
        return;
    }
    if (failure) {
        tw_log(session->broker->loop, TW_LOG_ERROR, "%s", failure->text);
        if (session->failure.code == 0)
            session->failure = *failure;
    }
    /* A file that is full or broken ends its session. */
    if (is_file)
        tw_session_advance(session,
                           tw_session_has_stopped(session) ? TW_INPUT_FILE_DONE : TW_INPUT_STOP);
}

static struct tw_pump *open_pump(struct tw_session *session, enum tw_read_kind kind) {
    struct tw_readback *readback = &session->readback;
    readback->source = (struct tw_pump_source){
        .gather = gather, .settled = on_settled, .may_retry = may_retry, .finished = on_finished};
    readback->kind = kind;
    readback->is_in_pass = readback->wants_pass = false;
    readback->pump =
        tw_pump_new(session->broker->loop, &readback->source, tw_codec_for(&session->plan.config));
    return readback->pump;
}

int tw_readback_into_stream(struct tw_session *session, enum tw_read_kind kind,
                            struct tw_stream *stream) {
    if (!open_pump(session, kind))
        return -ENOMEM;
    tw_pump_into_stream(session->readback.pump, stream, session->readback.safe_bytes);
    tw_readback_wake(session);
    return 0;
}

int tw_readback_into_file(struct tw_session *session, int *file_fd) {
    const perfetto_TraceConfig *config = &session->plan.config;
    if (!open_pump(session, TW_READ_FILE))
        return -ENOMEM;
    tw_pump_into_file(session->readback.pump, tw_take_fd(file_fd), session->readback.safe_bytes,
                      tw_session_is_stored(session) ? 0 : config->max_file_size_bytes,
                      config->fflush_post_write == perfetto_TraceConfig_FFlushMode_FFLUSH_ENABLED);
    return 0;
}

void tw_readback_wake(struct tw_session *session) {
    if (!session->readback.pump)
        return;
    session->readback.wants_pass = true;
    tw_pump_wake(session->readback.pump);
}

void tw_readback_cancel(struct tw_session *session) {
    struct tw_pump *pump = session->readback.pump;
    session->readback.pump = NULL;
    tw_pump_free(pump);
    tw_throttle_review(session, 0);
}
