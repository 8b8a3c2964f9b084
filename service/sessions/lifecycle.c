/* A session's states, and the timers that move it along. */
#include <utlist.h>

#include "common/base/clock.h"
#include "common/ipc/rpc.h"
#include "service/sessions/sessions.h"

enum {
    SLOW_START_MS = 20000
};

/* An empty cell means that the input is ignored. A clone begins at FINISHING. */
static const enum tw_session_state next_state[TW_N_SESSION_STATES][TW_N_INPUTS] = {
    [TW_SESSION_NONE] =
        {[TW_INPUT_CONFIGURE] = TW_SESSION_CONFIGURED, [TW_INPUT_STOP_NOW] = TW_SESSION_FINISHING},
    [TW_SESSION_CONFIGURED] = {[TW_INPUT_START] = TW_SESSION_STARTED,
                               [TW_INPUT_STOP] = TW_SESSION_FINISHING,
                               [TW_INPUT_STOP_NOW] = TW_SESSION_FINISHING},
    [TW_SESSION_STARTED] =
        {[TW_INPUT_STOP] = TW_SESSION_STOPPING, [TW_INPUT_STOP_NOW] = TW_SESSION_FINISHING},
    [TW_SESSION_STOPPING] = {[TW_INPUT_STOP_NOW] = TW_SESSION_FINISHING},
    [TW_SESSION_FINISHING] = {[TW_INPUT_FILE_DONE] = TW_SESSION_ENDED},
};

#define SESSION_OF(timer, member) TW_CONTAINER_OF(timer, struct tw_session, member)

static void on_final_flush(struct tw_session *session, const struct tw_flush_request *request,
                           bool succeeded) {
    (void)request;
    session->tally.final_flush = succeeded ? perfetto_FinalFlushOutcome_FINAL_FLUSH_SUCCEEDED
                                           : perfetto_FinalFlushOutcome_FINAL_FLUSH_FAILED;
    if (session->consumer || session->is_owned || session->is_kept)
        tw_session_advance(session, TW_INPUT_STOP);
    else
        tw_session_release(session);
}

void tw_session_wind_down(struct tw_session *session) {
    if (session->state == TW_SESSION_CONFIGURED) /* as when no start trigger came */
        tw_session_advance(session, TW_INPUT_STOP);
    else if (session->state == TW_SESSION_STARTED)
        tw_flush(session,
                 (struct tw_flush_request){.flags = TW_FLUSH_BY_SERVICE | TW_FLUSH_FOR_STOP,
                                           .done = on_final_flush});
}

static void on_deadline(struct tw_timer *timer) {
    tw_session_wind_down(SESSION_OF(timer, deadline));
}

static void note_if_unstopped(struct tw_instance *instance) {
    if (instance->state == TW_INSTANCE_STOPPING)
        tw_tally_add_notice(
            &instance->member->session->tally, instance->member->producer->name,
            tw_span_of_text("did not answer the stop in time, so its last data may be missing; see "
                            "whether it is frozen, or raise data_source_stop_timeout_ms"));
}

static void on_stop_timeout(struct tw_timer *timer) {
    struct tw_session *session = SESSION_OF(timer, stop_timeout);
    tw_session_for_instances(session, note_if_unstopped);
    tw_session_advance(session, TW_INPUT_STOP_NOW);
}

static void on_slow_start(struct tw_timer *timer) {
    struct tw_session *session = SESSION_OF(timer, slow_start);
    perfetto_SlowDataSource storage[TW_MAX_SLOW_SOURCES];
    perfetto_ServiceEvent event = {.has_slow_starting_data_sources = true,
                                   .slow_starting_data_sources.data_source = storage};
    for (const struct tw_member *member = session->members; member; member = member->next)
        for (const struct tw_instance *each = member->instances; each; each = each->next)
            if (each->state == TW_INSTANCE_STARTING)
                tw_slow_sources_add(&event.slow_starting_data_sources, each);
    tw_journal_note_event(&session->journal, &event);
}

static const struct tw_flush_request periodic_flush = {.flags =
                                                           TW_FLUSH_BY_SERVICE | TW_FLUSH_PERIODIC};

static void on_flush_tick(struct tw_timer *timer) {
    struct tw_session *session = SESSION_OF(timer, flush_tick);
    tw_timer_start_aligned(timer, session->plan.flush_period_ms);
    tw_flush(session, periodic_flush);
}

static void on_flushed_for_write(struct tw_session *session, const struct tw_flush_request *request,
                                 bool succeeded) {
    (void)request, (void)succeeded;
    tw_readback_wake(session);
}

static void on_write_tick(struct tw_timer *timer) {
    struct tw_session *session = SESSION_OF(timer, write_tick);
    tw_timer_start_aligned(timer, session->plan.write_period_ms);
    struct tw_flush_request request = periodic_flush;
    request.done = on_flushed_for_write;
    if (session->plan.flushes_before_write)
        tw_flush(session, request);
    else
        tw_readback_wake(session);
}

static void on_clear_tick(struct tw_timer *timer) {
    struct tw_session *session = SESSION_OF(timer, clear_tick);
    tw_timer_start_aligned(timer, session->plan.config.incremental_state_config.clear_period_ms);
    for (struct tw_member *member = session->members; member; member = member->next)
        tw_member_clear_state(member);
}

static void on_snapshot_tick(struct tw_timer *timer) {
    struct tw_session *session = SESSION_OF(timer, snapshot_tick);
    tw_timer_start(timer, session->plan.snapshot_period_ms);
    tw_journal_note_clocks(&session->journal);
    session->journal.is_marker_due = true;
    session->readback.are_stats_due = true;
}

static const struct {
    size_t offset;
    tw_timer_fn *fire;
} timers[] = {
    {offsetof(struct tw_session, deadline), on_deadline},
    {offsetof(struct tw_session, stop_timeout), on_stop_timeout},
    {offsetof(struct tw_session, slow_start), on_slow_start},
    {offsetof(struct tw_session, flush_tick), on_flush_tick},
    {offsetof(struct tw_session, write_tick), on_write_tick},
    {offsetof(struct tw_session, clear_tick), on_clear_tick},
    {offsetof(struct tw_session, snapshot_tick), on_snapshot_tick},
};

static struct tw_timer *timer_at(struct tw_session *session, size_t index) {
    return (struct tw_timer *)(void *)((char *)session + timers[index].offset);
}

void tw_session_init_timers(struct tw_session *session) {
    for (size_t i = 0; i < TW_COUNT(timers); i++)
        tw_timer_init(timer_at(session, i), session->broker->loop, timers[i].fire);
    const perfetto_TraceConfig *config = &session->plan.config;
    session->deadline.counts_suspend = config->prefer_suspend_clock_for_duration;
    session->snapshot_tick.counts_suspend =
        config->builtin_data_sources.prefer_suspend_clock_for_snapshot;
}

void tw_session_stop_timers(struct tw_session *session) {
    for (size_t i = 0; i < TW_COUNT(timers); i++)
        tw_timer_stop(timer_at(session, i));
    tw_timer_stop(&session->ring_turn);
    tw_timer_stop(&session->ring_watch);
    tw_timer_stop(&session->store.tick);
}

static void enter_configured(struct tw_session *session) {
    for (const struct tw_session *other = session->broker->sessions; other; other = other->next)
        tw_session_note_other(session, other);
    tw_session_recruit(session);
    if (session->plan.trigger_mode == TW_TRIGGERS_START)
        tw_timer_start(&session->deadline, session->plan.config.trigger_config.trigger_timeout_ms);
    tw_session_save(session);
}

static void start_tick(struct tw_timer *timer, uint32_t period_ms) {
    if (period_ms > 0)
        tw_timer_start_aligned(timer, period_ms);
}

static void start_deadline(struct tw_session *session) {
    /* A stop trigger that came before a deferred start has already set it. */
    if (session->plan.trigger_mode == TW_TRIGGERS_STOP && session->was_triggered)
        return;
    tw_timer_stop(&session->deadline);
    if (session->plan.duration_ms > 0)
        tw_timer_start(&session->deadline, session->plan.duration_ms);
}

/* The last step may end the session. */
static void keep_recording(struct tw_session *session) {
    const struct tw_plan *plan = &session->plan;
    start_tick(&session->flush_tick, plan->flush_period_ms);
    start_tick(&session->write_tick, plan->write_period_ms);
    start_tick(&session->clear_tick, plan->config.incremental_state_config.clear_period_ms);
    tw_session_save(session);
    if (tw_session_rotates(session))
        tw_store_open(session);
}

static void enter_started(struct tw_session *session) {
    on_snapshot_tick(&session->snapshot_tick);
    TW_JOURNAL_FLAG(&session->journal, tracing_started);
    start_deadline(session);
    tw_timer_start(&session->slow_start, SLOW_START_MS);
    tw_session_for_instances(session, tw_instance_start);
    tw_session_review_instances(session);
    keep_recording(session);
}

static void enter_stopping(struct tw_session *session) {
    tw_session_stop_timers(session);
    tw_session_save(session);
    tw_session_for_instances(session, tw_instance_stop);
    tw_timer_start(&session->stop_timeout, session->plan.stop_timeout_ms);
    tw_session_review_instances(session);
}

static void stop_without_waiting(struct tw_instance *instance) {
    tw_instance_stop(instance);
    tw_instance_set_state(instance, TW_INSTANCE_STOPPED);
}

static void close_recording(struct tw_session *session) {
    tw_session_stop_timers(session);
    tw_trigger_cancel_hits(session);
    tw_session_for_instances(session, stop_without_waiting);
    tw_session_scrape(session);
    tw_throttle_review(session, 0);
    for (size_t i = 0; i < session->n_targets; i++)
        tw_buffer_seal(session->targets[i].buffer);
    tw_absence_review(session);
    tw_journal_note_clocks(&session->journal);
    TW_JOURNAL_FLAG(&session->journal, tracing_disabled);
    if (session->plan.config.has_priority_boost)
        tw_boost_update(session->broker, NULL);
}

static void finish(struct tw_session *session) {
    tw_session_save(session);
    tw_readback_wake(session);
    if (tw_session_is_stored(session) && !session->readback.pump)
        tw_store_open(session);
    else if (!session->readback.pump || session->readback.kind != TW_READ_FILE)
        tw_session_advance(session, TW_INPUT_FILE_DONE);
}

static void enter_finishing(struct tw_session *session) {
    if (!session->is_clone)
        close_recording(session);
    finish(session);
}

static void answer_clone(const struct tw_session *clone) {
    perfetto_CloneSessionResponse response = {.error = tw_span_of_text(clone->failure.text)};
    TW_SET(response, success, clone->failure.code == 0);
    TW_SET(response, uuid_msb, clone->uuid_msb);
    TW_SET(response, uuid_lsb, clone->uuid_lsb);
    TW_SET(response, was_write_into_file, clone->readback.kind == TW_READ_FILE);
    clone->consumer->events->cloned(clone->consumer, &response);
}

static void enter_ended(struct tw_session *session) {
    /* The consumer of a clone may free it as it is told. */
    const bool is_done =
        session->is_released || (session->is_owned && session->store.filing.error.code == 0);
    if (session->consumer && session->is_clone)
        answer_clone(session);
    else if (session->consumer)
        session->consumer->events->session_ended(session->consumer, session->failure.text);
    if (is_done)
        tw_session_free(session);
}

void tw_session_advance(struct tw_session *session, enum tw_session_input input) {
    static void (*const enter[TW_N_SESSION_STATES])(struct tw_session *) = {
        [TW_SESSION_CONFIGURED] = enter_configured, [TW_SESSION_STARTED] = enter_started,
        [TW_SESSION_STOPPING] = enter_stopping,     [TW_SESSION_FINISHING] = enter_finishing,
        [TW_SESSION_ENDED] = enter_ended,
    };
    const enum tw_session_state next = next_state[session->state][input];
    if (next == TW_SESSION_NONE)
        return;
    session->state = next;
    if (next == TW_SESSION_STARTED)
        session->started_ns = tw_clock_ns(CLOCK_REALTIME);
    if (next == TW_SESSION_ENDED && session->ended_ns == 0)
        session->ended_ns = tw_clock_ns(CLOCK_REALTIME);
    if (next != TW_SESSION_FINISHING) { /* which nobody outside can tell from STOPPING */
        tw_chronicle_state(session);
        for (struct tw_session *other = session->broker->sessions; other; other = other->next)
            tw_session_note_other(other, session);
    }
    enter[next](session);
}

void tw_session_take_up(struct tw_session *session, enum tw_session_state state) {
    session->state = state;
    session->were_all_started = state != TW_SESSION_CONFIGURED;
    tw_chronicle_state(session);
    if (session->plan.config.has_priority_boost)
        tw_boost_update(session->broker, NULL);
    if (state == TW_SESSION_STARTED) {
        on_snapshot_tick(&session->snapshot_tick);
        keep_recording(session);
    } else if (state == TW_SESSION_FINISHING) {
        for (size_t i = 0; i < session->n_targets; i++)
            tw_buffer_seal(session->targets[i].buffer);
        finish(session);
    }
}

void tw_session_go_on(struct tw_session *session) {
    struct tw_absence *absence = &session->absence;
    if (absence->deadline_ns != 0 && tw_session_is_live(session))
        tw_timer_start_at(&session->deadline, absence->deadline_ns);
    absence->deadline_ns = 0;
    if (session->is_interrupted || absence->stops_at_end)
        tw_session_wind_down(session);
}

void tw_session_reopen(struct tw_session *session) {
    if (tw_session_has_stopped(session)) {
        session->state = TW_SESSION_FINISHING;
        finish(session);
    } else {
        tw_session_wind_down(session);
    }
}

void tw_session_fail(struct tw_session *session, const struct tw_error *failure) {
    if (session->failure.code == 0)
        session->failure = *failure;
    tw_session_advance(session, TW_INPUT_STOP_NOW);
}

void tw_session_drop_consumer(struct tw_session *session) {
    if (!session->consumer)
        return;
    if (session->readback.kind != TW_READ_FILE)
        tw_readback_cancel(session);
    session->consumer->session = NULL;
    session->consumer = NULL;
}

void tw_session_release(struct tw_session *session) {
    tw_session_drop_consumer(session);
    session->is_released = true;
    session->is_kept = false;
    if (session->readback.pump)
        tw_pump_limit_patience(session->readback.pump);
    if (session->state == TW_SESSION_ENDED) {
        session->saved.are_files_kept = false;
        tw_session_free(session);
    } else {
        tw_session_advance(session, TW_INPUT_STOP_NOW);
    }
}

void tw_session_review_instances(struct tw_session *session) {
    if (session->state == TW_SESSION_STOPPING &&
        session->n_instances_in[TW_INSTANCE_STOPPING] == 0) {
        tw_session_advance(session, TW_INPUT_STOP_NOW);
        return;
    }
    if (session->state != TW_SESSION_STARTED || session->were_all_started ||
        session->n_instances_in[TW_INSTANCE_STARTED] < session->n_instances)
        return;
    session->were_all_started = true;
    tw_timer_stop(&session->slow_start);
    tw_journal_note_clocks(&session->journal);
    TW_JOURNAL_FLAG(&session->journal, all_data_sources_started);
    struct tw_client *observer = tw_session_observer(session, perfetto_EventType_EVENT_ALL_STARTED);
    if (observer)
        observer->events->observed(
            observer, &(perfetto_ObservableEvents){.has_all_data_sources_started = true,
                                                   .all_data_sources_started = true});
}
