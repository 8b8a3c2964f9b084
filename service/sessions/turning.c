/* Keeping a ring decodable as it turns.
 *
 * A writer describes itself once, and a ring soon overwrites what the rest of its data depends on.
 * So producers are asked to clear their incremental state each time that a fraction of the ring has
 * been written. Our own track events need no asking: they repeat their state in every chunk.
 *
 * Some producers commit only once a second, when more than the whole ring may have piled up and it
 * is too late to ask. Where a producer's memory is large enough for that, it is watched directly.
 */
#include "service/sessions/sessions.h"

enum {
    TURNS_PER_LAP = 16, /* a wrapped ring begins with about this fraction of undecodable data */
    WATCH_PERIOD_MS = 5,
    WATCHED_PER_MS = 2, /* the period grows with their number, which bounds the cost */
};

/* The bytes after which the instance should clear its state, or 0 if it never need. */
static size_t turn_of(const struct tw_instance *instance) {
    const struct tw_member *member = instance->member;
    const struct tw_target *target = &member->session->targets[instance->wanted->buffer_index];
    const bool repeats_itself =
        member->producer->identity.has_ledger && tw_span_is(instance->wanted->name, "track_event");
    if (!instance->takes_clears || repeats_itself || tw_target_discards(target))
        return 0;
    return tw_buffer_capacity(target->buffer) / TURNS_PER_LAP;
}

static bool is_watched(const struct tw_member *member) {
    return member->turn_bytes > 0 && member->producer->memory.region.size > 2 * member->turn_bytes;
}

static void on_turn(struct tw_timer *timer) {
    struct tw_session *session = TW_CONTAINER_OF(timer, struct tw_session, ring_turn);
    for (struct tw_member *member = session->members; member; member = member->next) {
        if (member->turn_bytes > 0 && member->turn_bytes <= session->turned_bytes &&
            member->bytes_stored > member->bytes_at_clear) {
            member->bytes_at_clear = member->bytes_stored;
            tw_member_clear_state(member);
        }
    }
    session->turned_bytes = 0;
}

static void on_watch(struct tw_timer *timer) {
    struct tw_session *session = TW_CONTAINER_OF(timer, struct tw_session, ring_watch);
    uint32_t n_watched = 0;
    for (struct tw_member *member = session->members; member; member = member->next) {
        if (!is_watched(member))
            continue;
        n_watched++;
        const uint64_t bytes =
            member->bytes_stored + tw_memory_uncommitted_bytes(&member->producer->memory);
        /* The count falls when what was uncommitted turns out to be another session's. */
        member->bytes_at_clear = TW_MIN(member->bytes_at_clear, bytes);
        if (bytes >= member->bytes_at_clear + member->turn_bytes) {
            member->bytes_at_clear = bytes;
            tw_member_clear_state(member);
        }
    }
    if (n_watched > 0)
        tw_timer_start(timer, WATCH_PERIOD_MS + n_watched / WATCHED_PER_MS);
}

void tw_turning_note_start(const struct tw_instance *instance) {
    struct tw_member *member = instance->member;
    struct tw_timer *watch = &member->session->ring_watch;
    const size_t turn_bytes = turn_of(instance);
    if (turn_bytes > 0 && (member->turn_bytes == 0 || turn_bytes < member->turn_bytes))
        member->turn_bytes = turn_bytes;
    if (is_watched(member) && !tw_timer_is_started(watch)) {
        tw_timer_init(watch, member->session->broker->loop, on_watch);
        tw_timer_start(watch, WATCH_PERIOD_MS);
    }
}

void tw_turning_note_store(struct tw_target *target, struct tw_member *member, size_t bytes) {
    struct tw_timer *turn = &member->session->ring_turn;
    const uint64_t written = tw_buffer_bytes_written(target->buffer);
    member->bytes_stored += bytes;
    const size_t turn_bytes = tw_buffer_capacity(target->buffer) / TURNS_PER_LAP;
    if (written - target->last_turn_at < turn_bytes || member->session->state != TW_SESSION_STARTED)
        return;
    target->last_turn_at = written;
    member->session->turned_bytes = TW_MAX(member->session->turned_bytes, turn_bytes);
    if (!tw_timer_is_started(turn))
        tw_timer_init(turn, member->session->broker->loop, on_turn);
    tw_timer_soon(turn);
}
