/* Slowing producers down for a follower that lags, whose ring is never meant to wrap.
 *
 * Chunks from our SDK are still copied at once, but not given back. The producer then runs out and
 * drops events itself: it can count them exactly and keep its slices nested, which a ring cannot.
 * Perfetto's writers may abort when they run out, so they are never slowed. */
#include "service/sessions/sessions.h"

enum {
    SMALL_BACKLOG_BYTES = 4 << 20,
    MAX_BACKLOG_BYTES = 128 << 20, /* a second of ten million events */
    /* A producer's memory serves all its sessions. A follower that reads less than this has
     * stalled, and may slow only the producers that have no other. */
    PROGRESS_BYTES = 8 << 20,
    PROGRESS_PERIOD_MS = 500,
};

/* A ring's file is sparse, and one that runs out of space overwrites what it holds. */
static uint64_t spare_bytes(struct tw_session *session) {
    if (session->throttle.spare_bytes == 0)
        session->throttle.spare_bytes =
            session->saved.shelf ? tw_shelf_free_bytes(session->saved.shelf) : UINT64_MAX;
    return session->throttle.spare_bytes;
}

/* The buffer is there to ride out a burst, a busy disk, or a link's round trips and outages. */
static bool lags(const struct tw_target *target) {
    const size_t backlog = tw_buffer_backlog(target->buffer);
    const size_t capacity = tw_buffer_capacity(target->buffer);
    if (tw_grace_is_given(&target->session->grace))
        return backlog > capacity / 2;
    if (backlog <= SMALL_BACKLOG_BYTES)
        return backlog > capacity / 8;
    return backlog > capacity / 16 || backlog > MAX_BACKLOG_BYTES ||
           backlog > spare_bytes(target->session) / 16;
}

static bool is_congested(const struct tw_target *target) {
    const struct tw_session *session = target->session;
    return session->readback.pump && session->readback.kind == TW_READ_FOLLOW &&
           session->state == TW_SESSION_STARTED && !tw_session_awaits_trigger(session) &&
           lags(target);
}

static bool may_slow(const struct tw_member *member) {
    const struct tw_member *other = member->producer->members;
    for (; other && member->session->throttle.is_stalled; other = other->next_of_producer)
        if (other != member && !tw_session_has_stopped(other->session))
            return false;
    return member->producer->identity.has_ledger;
}

static void release(struct tw_member *member) {
    for (size_t i = 0; member->is_slowed && i < member->session->n_targets; i++)
        if (member->may_write[i])
            tw_memory_release_kept(&member->producer->memory, member->session->targets[i].id);
    member->is_slowed = false;
}

static void check_progress(struct tw_throttle *throttle) {
    throttle->bytes_read = 0;
    tw_timer_start(&throttle->progress_check, PROGRESS_PERIOD_MS);
}

static void on_progress_check(struct tw_timer *timer) {
    struct tw_session *session = TW_CONTAINER_OF(timer, struct tw_session, throttle.progress_check);
    session->throttle.is_stalled = session->throttle.bytes_read < PROGRESS_BYTES;
    check_progress(&session->throttle);
    for (struct tw_member *member = session->members; member; member = member->next)
        if (!may_slow(member))
            release(member);
}

bool tw_throttle_keeps(const struct tw_target *target, struct tw_member *member) {
    if (!is_congested(target) || !may_slow(member))
        return false;
    struct tw_throttle *throttle = &member->session->throttle;
    if (!tw_timer_is_started(&throttle->progress_check)) {
        tw_timer_init(&throttle->progress_check, member->session->broker->loop, on_progress_check);
        check_progress(throttle);
    }
    member->is_slowed = true;
    return true;
}

void tw_throttle_review(struct tw_session *session, size_t bytes_read) {
    struct tw_throttle *throttle = &session->throttle;
    throttle->bytes_read += bytes_read;
    throttle->spare_bytes = 0;
    if (!tw_timer_is_started(&throttle->progress_check))
        return;
    for (size_t i = 0; i < session->n_targets; i++)
        if (is_congested(&session->targets[i]))
            return;
    tw_timer_stop(&throttle->progress_check);
    throttle->is_stalled = false;
    for (struct tw_member *member = session->members; member; member = member->next)
        release(member);
}
