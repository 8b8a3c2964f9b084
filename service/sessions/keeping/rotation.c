/* Ending one part of a long recording, so that the next loads alone.
 *
 * A part takes what came before each writer's last restart of its state, and the next begins with
 * those restarts. Our writers restart often, so every pass stops there, and a part can end even if
 * one is frozen or away. All are asked to restart when it is time: Perfetto's seldom do otherwise,
 * and it brings the cut up to date. An idle writer's last events go in a later part. */
#include "common/base/clock.h"
#include "common/ipc/rpc.h"
#include "service/sessions/sessions.h"

enum {
    WRITE_PERIOD_MS = 1000,
    RESTART_WAIT_MS = 20,
    FLUSH_TIMEOUT_MS = 250, /* nothing is written meanwhile, so a frozen producer is left behind */
    PASSES_PER_PART = 8,
};

static const tracewire_SessionOptions_Rotation *rotation_of(const struct tw_session *session) {
    return &session->plan.config.tracewire.rotation;
}

static void on_flushed(struct tw_session *session, const struct tw_flush_request *request,
                       bool succeeded) {
    (void)request, (void)succeeded;
    session->store.phase = TW_PART_CLOSING;
    tw_readback_wake(session);
}

static void end_part(struct tw_session *session) {
    session->store.phase = TW_PART_RESTARTING;
    for (struct tw_member *member = session->members; member; member = member->next)
        tw_member_clear_state(member);
    tw_timer_start(&session->store.tick, RESTART_WAIT_MS);
}

static void await_next_tick(struct tw_session *session) {
    const uint64_t now_ms = tw_monotonic_ms(), end_ms = session->store.part_end_ms;
    tw_timer_start(&session->store.tick,
                   end_ms > now_ms ? TW_MIN(end_ms - now_ms, (uint64_t)WRITE_PERIOD_MS) : 0);
}

static void on_tick(struct tw_timer *timer) {
    struct tw_session *session = TW_CONTAINER_OF(timer, struct tw_session, store.tick);
    if (session->store.phase == TW_PART_RESTARTING) {
        tw_flush(session,
                 (struct tw_flush_request){.timeout_ms = FLUSH_TIMEOUT_MS,
                                           .flags = TW_FLUSH_BY_SERVICE | TW_FLUSH_PERIODIC,
                                           .done = on_flushed});
    } else if (tw_monotonic_ms() >= session->store.part_end_ms) {
        end_part(session);
    } else {
        tw_readback_wake(session);
        await_next_tick(session);
    }
}

void tw_rotation_begin_part(struct tw_session *session) {
    const uint32_t period_ms = rotation_of(session)->period_ms;
    session->store.phase = TW_PART_OPEN;
    session->store.part_end_ms = period_ms ? tw_monotonic_ms() + period_ms : UINT64_MAX;
    tw_timer_stop(&session->store.tick);
    tw_timer_init(&session->store.tick, session->broker->loop, on_tick);
    if (session->state != TW_SESSION_STARTED)
        return;
    await_next_tick(session);
    tw_readback_wake(session);
}

void tw_rotation_note_store(const struct tw_target *target) {
    const size_t part_bytes = rotation_of(target->session)->size_kb * TW_KIB;
    const size_t capacity = tw_buffer_capacity(target->buffer);
    if (tw_buffer_backlog(target->buffer) >
        (part_bytes ? TW_MIN(part_bytes, capacity) : capacity) / PASSES_PER_PART)
        tw_readback_wake(target->session);
}

void tw_rotation_note_written(struct tw_session *session) {
    const uint64_t part_bytes = rotation_of(session)->size_kb * (uint64_t)TW_KIB;
    if (session->state == TW_SESSION_STARTED && session->store.phase == TW_PART_OPEN &&
        part_bytes > 0 && session->readback.safe_bytes >= part_bytes)
        end_part(session);
}
