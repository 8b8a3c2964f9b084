#include "service/clients/resume.h"

#include <errno.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/text/units.h"
#include "service/clients/consumer.h"
#include "service/recovery/restore.h"

enum {
    MAX_GRACE_MS = 60 * 60 * 1000
};

/* ---- Reading ---- */

int tw_client_read(struct tw_client *consumer, enum tw_read_kind kind, struct tw_stream *stream) {
    struct tw_session *session = consumer->session;
    if (!session || session->readback.pump || session->readback.kind == TW_READ_FILE)
        return -ENODATA;
    return tw_readback_into_stream(session, kind, stream);
}

void tw_client_resume_read(struct tw_client *consumer) {
    const struct tw_session *session = consumer->session;
    if (session && session->readback.pump && session->readback.kind != TW_READ_FILE)
        tw_pump_wake(session->readback.pump);
}

void tw_client_read_held(struct tw_client *consumer, enum tw_read_kind kind) {
    struct tw_grace *grace = &consumer->session->grace;
    if (!grace->is_stream_open && !grace->has_whole_trace && !grace->has_stream_failed) {
        const int rc = tw_client_read(consumer, kind, &grace->stream);
        grace->is_stream_open = rc == 0;
        grace->has_stream_failed = rc == -ENOMEM;
    }
    grace->is_outlet_reading = true;
    tw_grace_send(grace);
}

uint64_t tw_client_read_offset(const struct tw_client *consumer) {
    const struct tw_session *session = consumer->session;
    return tw_grace_is_given(&session->grace) ? session->grace.acknowledged
                                              : session->readback.safe_bytes;
}

/* ---- Staying away ---- */

static bool writes_file(const struct tw_session *session) {
    return tw_session_is_stored(session) || session->readback.kind == TW_READ_FILE;
}

/* The pieces that never arrived are read from the buffers again, into the catalog. */
static void on_grace_over(struct tw_timer *timer) {
    struct tw_session *session = TW_CONTAINER_OF(timer, struct tw_session, grace.deadline);
    const struct tw_grace *grace = &session->grace;
    if (session->is_clone || (grace->has_whole_trace && !grace->pieces) ||
        (writes_file(session) && tw_session_has_stopped(session))) {
        tw_session_release(session);
        return;
    }
    tw_session_warn(session,
                    "the consumer did not reconnect within %s, so the session was ended and the "
                    "rest of its trace stored; raise --reconnect",
                    tw_format_duration(grace->period_ms * TW_NS_PER_MS).text);
    if (!writes_file(session)) {
        tw_readback_cancel(session);
        tw_session_advance(session, TW_INPUT_STOP_NOW);
        tw_store_rewind(session);
    }
    tw_grace_deinit(&session->grace);
    tw_interrupt_session(session);
}

/* Unlike tw_session_drop_consumer(), this leaves a read under way. */
static void await_return(struct tw_session *session) {
    session->consumer->session = NULL;
    session->consumer = NULL;
    tw_timer_init(&session->grace.deadline, session->broker->loop, on_grace_over);
    tw_timer_start(&session->grace.deadline, session->grace.period_ms);
}

void tw_client_leave(struct tw_client *consumer) {
    for (struct tw_session *each = consumer->broker->sessions; each; each = each->next)
        tw_flush_disown(each, consumer);
    struct tw_session *session = consumer->session;
    if (session && session->is_owned) {
        tw_session_drop_consumer(session);
        if (session->state == TW_SESSION_ENDED) /* in case it left half way through reading */
            tw_store_rewind(session);
    } else if (session && session->is_kept && tw_grace_is_given(&session->grace) &&
               !consumer->broker->is_closing) {
        await_return(session);
    }
    tw_client_free_session(consumer);
}

/* ---- Coming back ---- */

static int give_grace(struct tw_session *session, struct tw_keeper keeper, struct tw_error *error) {
    struct tw_grace *grace = &session->grace;
    if (session->is_owned)
        return tw_error_set(error, -EINVAL, "the session is the daemon's, and needs no holding");
    if (session->is_kept && grace->outlet == keeper.outlet)
        return 0;
    if (session->readback.pump && !writes_file(session) && !grace->is_stream_open)
        return tw_error_set(error, -EBUSY, "the session is being read; hold it before that");
    if (!session->is_kept)
        tw_grace_deinit(grace); /* of a consumer that has detached */
    if (!tw_grace_is_given(grace))
        tw_grace_init(grace, keeper.grace_ms, session->readback.safe_bytes);
    tw_grace_attach(grace, keeper.outlet);
    return 0;
}

int tw_client_keep(struct tw_client *consumer, struct tw_keeper keeper, struct tw_error *error) {
    struct tw_session *session = consumer->session;
    if (!session || (!session->saved.shelf && keeper.grace_ms == 0))
        return tw_error_set(error, -ENOTSUP,
                            "the session has no files, so it cannot outlive the service");
    if (keeper.grace_ms > 0) {
        const int rc = give_grace(session, keeper, error);
        if (rc < 0)
            return rc;
        session->grace.period_ms = TW_MIN(keeper.grace_ms, (uint32_t)MAX_GRACE_MS);
    } else if (!session->is_kept) {
        tw_grace_deinit(&session->grace);
    }
    session->is_kept = !session->is_owned;
    /* The process at this end of a link, such as ssh's bridge, goes with the link. */
    session->keeper_pid = tw_grace_is_given(&session->grace) ? 0 : keeper.pid;
    tw_session_save(session);
    return 0;
}

static int check_offsets(const struct tw_session *session, const tracewire_ResumeRequest *request,
                         struct tw_error *error) {
    const struct tw_grace *grace = &session->grace;
    const bool is_held = tw_grace_is_given(grace);
    if ((is_held ? grace->end : session->readback.safe_bytes) < request->least_offset)
        return tw_error_set(error, -ESPIPE,
                            "the last bytes must be sent again, and the output cannot go back; "
                            "record into a regular file to outlive any crash");
    if (is_held && !writes_file(session) && request->received_bytes < grace->acknowledged)
        return tw_error_set(error, -ESPIPE,
                            "more of the trace has been acknowledged than the consumer now has; "
                            "give the count of all the bytes that its sinks took");
    return 0;
}

int tw_client_resume(struct tw_client *consumer, const tracewire_ResumeRequest *request,
                     struct tw_keeper keeper, struct tw_error *error) {
    struct tw_session *session;
    LL_SEARCH_SCALAR(consumer->broker->sessions, session, key, request->key);
    if (consumer->session || consumer->cloning)
        return tw_error_set(error, -EBUSY,
                            "this connection already has a session; resume over a new one");
    const bool is_held = session && tw_grace_is_given(&session->grace);
    if (!session || !session->is_kept || (session->consumer && !session->grace.outlet) ||
        (is_held && keeper.grace_ms == 0) || !tw_client_owns(consumer, session))
        return tw_error_set(
            error, -ENOENT, "%s; see its log, and 'tracewire sessions' for what was saved",
            keeper.grace_ms > 0 ? "the daemon no longer holds the session"
                                : "the restarted daemon could not resume the session");
    const int rc = check_offsets(session, request, error);
    if (rc < 0)
        return rc;
    if (session->consumer) {
        struct tw_outlet *stale = session->grace.outlet;
        await_return(session);
        stale->hang_up(stale);
    }
    if (is_held)
        tw_grace_acknowledge(&session->grace, request->received_bytes);
    session->consumer = consumer;
    consumer->session = session;
    return tw_client_keep(consumer, keeper, error);
}
