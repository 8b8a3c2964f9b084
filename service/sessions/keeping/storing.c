/* Writing a session's trace into the catalog: all of it at the end, or part by part. */
#include "service/sessions/sessions.h"

enum {
    RETRY_MS = 1000
};

void tw_store_choose(struct tw_session *session) {
    if ((session->is_owned && !session->plan.config.write_into_file) || tw_session_rotates(session))
        session->store.label.kind = TW_TRACE_FINAL;
}

bool tw_store_bears_with(struct tw_session *session, const struct tw_error *failure) {
    if (!tw_session_rotates(session) || session->state != TW_SESSION_STARTED)
        return false;
    tw_session_warn(session,
                    "for a time no part could be stored, and only the buffers held new events: %s",
                    failure->text);
    return true;
}

void tw_store_rewind(struct tw_session *session) {
    struct tw_readback *readback = &session->readback;
    for (size_t i = 0; i < session->n_targets; i++)
        tw_buffer_rewind(session->targets[i].buffer,
                         tw_progress_bookmarks(tw_bytes_span(&readback->progress), i));
    tw_journal_repeat_clocks(&session->journal);
    readback->kind = TW_READ_ONCE;
    readback->has_read_header = readback->saw_end = false;
}

/* What could not be stored stays readable, here or after a restart. */
static void give_up(struct tw_session *session, const struct tw_error *failure) {
    session->store.filing.error = *failure;
    if (!tw_session_has_stopped(session)) {
        tw_session_fail(session, failure); /* which comes back here */
        return;
    }
    tw_log(session->broker->loop, TW_LOG_ERROR, "a trace could not be stored: %s", failure->text);
    if (session->failure.code == 0)
        session->failure = *failure;
    if (session->readback.safe_bytes == 0 && session->broker->catalog)
        tw_catalog_drop_trace(session->broker->catalog, &session->store.label);
    if (!session->is_clone)
        tw_store_rewind(session);
    session->saved.are_files_kept = true;
    tw_session_advance(session, TW_INPUT_FILE_DONE);
}

/* Whatever lies past the last safe byte will be read again. */
static int open_trace(struct tw_session *session, struct tw_error *error) {
    if (!session->broker->catalog)
        return tw_error_set(error, -ENOTSUP, "this service has no catalog; use the daemon");
    TW_AUTO_CLOSE int fd =
        tw_catalog_open_trace(session->broker->catalog, &session->store.label, error);
    if (fd < 0)
        return fd;
    struct tw_readback *readback = &session->readback;
    if (!tw_file_cut_back(fd, 0, readback->safe_bytes)) { /* as after a power cut */
        readback->safe_bytes = 0;
        readback->has_read_header = false;
        tw_file_cut_back(fd, 0, 0);
    }
    return tw_readback_into_file(session, &fd) < 0 ? tw_error_no_memory(error) : 0;
}

static void on_retry(struct tw_timer *timer) {
    tw_store_open(TW_CONTAINER_OF(timer, struct tw_session, store.tick));
}

/* A session that cannot even begin its first part is better refused. */
static void retry_or_give_up(struct tw_session *session, const struct tw_error *failure) {
    if (session->store.label.number == 0 || !tw_store_bears_with(session, failure)) {
        give_up(session, failure);
        return;
    }
    tw_timer_stop(&session->store.tick);
    tw_timer_init(&session->store.tick, session->broker->loop, on_retry);
    tw_timer_start(&session->store.tick, RETRY_MS);
}

void tw_store_open(struct tw_session *session) {
    if (session->store.query) /* the part before is being filed */
        return;
    if (session->store.is_whole) {
        tw_store_file(session, NULL);
        return;
    }
    struct tw_error error = session->store.filing.error;
    if (error.code < 0 || open_trace(session, &error) < 0)
        retry_or_give_up(session, &error);
    else if (tw_session_has_stopped(session))
        tw_readback_wake(session);
    else
        tw_rotation_begin_part(session);
}

static void begin_next_part(struct tw_session *session) {
    session->store.label.number++;
    session->store.is_whole = false;
    session->readback.has_read_header = false;
    tw_journal_repeat_clocks(&session->journal);
    tw_session_save_progress(session, 0);
    tw_store_open(session);
}

static void on_filed(void *context, const struct tw_filing *filing) {
    struct tw_session *session = context;
    session->store.query = NULL;
    if (!session->readback.saw_end) {
        if (filing->error.code < 0 && !filing->is_kept)
            tw_tally_add_notice(&session->tally, NULL, tw_span_of_text(filing->error.text));
        begin_next_part(session);
    } else if (filing->error.code < 0 && (!filing->is_kept || session->consumer)) {
        give_up(session, &filing->error); /* a consumer could not fetch what is not listed yet */
    } else {
        session->store.filing =
            (struct tw_filing){filing->session_id, filing->trace_id, .is_kept = true};
        tw_session_advance(session, TW_INPUT_FILE_DONE);
    }
}

void tw_store_file(struct tw_session *session, const struct tw_error *failure) {
    struct tw_trace_label label = session->store.label;
    if (!session->readback.saw_end)
        label.kind = TW_TRACE_PART;
    struct tw_error no_memory;
    tw_error_no_memory(&no_memory);
    if (failure || !(session->store.query = tw_catalog_keep_trace(session->broker->catalog, &label,
                                                                  on_filed, session)))
        give_up(session, failure ? failure : &no_memory);
}

void tw_store_cancel(struct tw_session *session) {
    tw_catalog_cancel(session->store.query);
    session->store.query = NULL;
}
