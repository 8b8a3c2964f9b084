#include "service/recorder/errand.h"

#include "service/recorder/owned_config.h"
#include "service/sessions/sessions.h"
#include "service/sessions/snapshots/snapshots.h"

enum {
    START_PATIENCE_MS = 5000
};

#define ERRAND_OF(pointer, member) TW_CONTAINER_OF(pointer, struct tw_errand, member)

static void take_stock(struct tw_errand *errand, const struct tw_session *session) {
    tw_bytes_clear(&errand->stats);
    tw_session_write_stats(session, &errand->stats);
    errand->outcome = session->store.filing;
    if (errand->outcome.error.code == 0)
        errand->outcome.error = session->failure;
}

/* A session that has been stored is freed as soon as this returns. */
static void end_with(struct tw_client *stand_in, struct tw_span failure) {
    struct tw_errand *errand = ERRAND_OF(stand_in, stand_in);
    if (stand_in->session)
        take_stock(errand, stand_in->session);
    else
        tw_error_set(&errand->outcome.error, -EIO, "%.*s", TW_SPAN_FORMAT(failure));
    tw_timer_start(&errand->end, 0);
}

static void on_session_ended(struct tw_client *stand_in, const char *error) {
    end_with(stand_in, tw_span_of_text(error));
}

static void on_cloned(struct tw_client *stand_in, const perfetto_CloneSessionResponse *response) {
    end_with(stand_in, response->error);
}

static void on_all_started(struct tw_client *stand_in, const perfetto_ObservableEvents *events) {
    (void)events;
    end_with(stand_in, (struct tw_span){0});
}

/* A session whose trace could not be stored stays, since its buffers are the only copy. */
static void let_go(struct tw_errand *errand) {
    struct tw_session *session = errand->stand_in.session;
    tw_snapshot_disown(&errand->stand_in);
    if (session && session->is_clone)
        tw_session_release(session);
    else if (session)
        tw_session_drop_consumer(session);
    tw_bytes_deinit(&errand->stats);
}

static bool hand_over(struct tw_session *session, struct tw_client *caller) {
    if (caller->session || caller->cloning)
        return false;
    tw_session_drop_consumer(session);
    session->consumer = caller;
    caller->session = session;
    return true;
}

static void on_end(struct tw_timer *timer) {
    struct tw_errand *errand = ERRAND_OF(timer, end);
    struct tw_session *session = errand->stand_in.session;
    if (session)
        take_stock(errand, session);
    const struct tw_filing *outcome = &errand->outcome;
    tracewire_OwnedSessionResponse response = {0};
    if (outcome->error.code != 0)
        response.error = tw_span_of_text(outcome->error.text);
    if (errand->stats.size > 0 && !errand->stats.failed)
        response.trace_stats = tw_bytes_span(&errand->stats);
    if (outcome->trace_id != 0) {
        TW_SET(response, catalog_session_id, outcome->session_id);
        TW_SET(response, catalog_trace_id, outcome->trace_id);
    }
    if (session && errand->is_stop)
        TW_SET(response, is_attached, hand_over(session, errand->caller));
    errand->done(errand, &response);
    let_go(errand);
}

void tw_errand_init(struct tw_errand *errand, struct tw_client *caller, tw_errand_done_fn *done) {
    static const struct tw_client_events events = {
        .session_ended = on_session_ended, .cloned = on_cloned, .observed = on_all_started};
    *errand = (struct tw_errand){
        .caller = caller,
        .done = done,
        .stand_in = {.broker = caller->broker, .events = &events, .principal = caller->principal}};
    tw_timer_init(&errand->end, caller->broker->loop, on_end);
}

static void attend(struct tw_errand *errand, struct tw_session *session) {
    session->consumer = &errand->stand_in;
    errand->stand_in.session = session;
}

int tw_errand_start(struct tw_errand *errand, struct tw_span name, struct tw_span config,
                    struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes complete = {0};
    struct tw_session *session = NULL;
    int rc = tw_owned_config_make(config, (struct tw_owned_naming){.name = name}, &complete, error);
    if (rc == 0)
        rc = tw_session_create_owned(errand->caller->broker, &errand->caller->principal,
                                     tw_bytes_span(&complete), false, &session, error);
    if (!session)
        return rc;
    attend(errand, session);
    errand->stand_in.observed = perfetto_EventType_EVENT_ALL_STARTED;
    const bool is_ready = session->were_all_started || session->state == TW_SESSION_ENDED ||
                          session->plan.trigger_mode == TW_TRIGGERS_START;
    tw_timer_start(&errand->end, is_ready ? 0 : START_PATIENCE_MS);
    return 0;
}

int tw_errand_snapshot(struct tw_errand *errand, struct tw_session *session, uint64_t trigger_ns,
                       struct tw_error *error) {
    if (session->state != TW_SESSION_STARTED)
        return tw_error_set(error, -EINVAL,
                            "the session is not recording, so there is nothing to take a snapshot "
                            "of; 'tracewire status' shows its state");
    const struct tw_snapshot_request request = {
        .trigger_ns = trigger_ns,
        .before_ms = trigger_ns ? session->plan.config.tracewire.flight_recorder.before_ms : 0};
    return tw_snapshot_begin(session, &request, &errand->stand_in, error);
}

/* A detached session has nobody to read it, and so is stored like an owned one. */
static void adopt(struct tw_session *session) {
    free(session->detach_key);
    session->detach_key = NULL;
    session->is_owned = true;
    tw_store_choose(session);
    tw_session_note_change(session);
}

/* Whatever was in the way may have been mended since. */
static void store_again(struct tw_session *session) {
    if (strcmp(session->failure.text, session->store.filing.error.text) == 0)
        session->failure = (struct tw_error){0};
    session->store.filing.error = (struct tw_error){0};
    session->saved.are_files_kept = false;
    session->readback.saw_end = session->store.is_whole; /* then only its filing is left */
    tw_session_reopen(session);
}

int tw_errand_stop(struct tw_errand *errand, struct tw_session *session, struct tw_error *error) {
    if (session->is_owned && session->consumer)
        return tw_error_set(error, -EBUSY,
                            "another command is starting or stopping the session; wait for it");
    if (!session->is_owned && (!session->detach_key || session->is_clone))
        return tw_error_set(error, -EINVAL,
                            "the session belongs to the program that started it, not to the "
                            "daemon; stop it there, such as with Ctrl-C in 'tracewire record'");
    if (!session->is_owned)
        adopt(session);
    attend(errand, session);
    errand->is_stop = true;
    if (session->state == TW_SESSION_ENDED)
        store_again(session);
    else
        tw_session_wind_down(session);
    return 0;
}

void tw_errand_abandon(struct tw_errand *errand) {
    tw_timer_stop(&errand->end);
    let_go(errand);
}
