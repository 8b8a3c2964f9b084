/* Chunks on their way from a producer's shared memory into a session's buffers. */
#include "service/sessions/sessions.h"

enum {
    MAX_PATCHES_PER_CHUNK = 1024,
    MAX_SCRAPE_ROUNDS = 4,
};

/* Where a producer's chunk may go. All zeros if nowhere. */
struct route {
    struct tw_target *target;
    struct tw_member *member;
};

static struct tw_target *find_target(const struct tw_broker *broker, uint32_t buffer_id) {
    return buffer_id <= TW_MAX_BUFFER_ID ? broker->targets[buffer_id] : NULL;
}

static uint16_t registered_buffer(const struct tw_producer *producer, uint32_t writer_id) {
    return writer_id < producer->n_writers ? producer->writers[writer_id].buffer_id : 0;
}

static struct route find_route(const struct tw_producer *producer, struct tw_target *target,
                               uint32_t writer_id) {
    const uint16_t registered = registered_buffer(producer, writer_id);
    if (!target || writer_id == 0 || writer_id > TW_MAX_WRITER_ID ||
        (registered != 0 && registered != target->id))
        return (struct route){0};
    struct tw_member *member = tw_member_find(target->session, producer);
    if (!member || !member->may_write[target - target->session->targets])
        return (struct route){0};
    return (struct route){target, member};
}

static void store(struct route route, struct tw_chunk chunk) {
    const struct tw_producer *producer = route.member->producer;
    struct tw_session *session = route.target->session;
    if (!producer->identity.has_ledger && chunk.writer_id < producer->n_writers)
        chunk.generation = producer->writers[chunk.writer_id].generation;
    const bool was_cramped = tw_buffer_was_cramped(route.target->buffer);
    const struct tw_stored stored =
        tw_buffer_store(route.target->buffer, &producer->identity, &chunk);
    if (!was_cramped && tw_buffer_was_cramped(route.target->buffer))
        tw_session_note_cramped(session);
    if (stored.sequence_id == 0)
        return;
    tw_tally_count_chunk(&session->tally, producer->identity.producer_id,
                         (size_t)(route.target - session->targets), stored);
    tw_turning_note_store(route.target, route.member, stored.bytes);
    if (session->readback.kind == TW_READ_FOLLOW)
        tw_readback_wake(session);
    else if (tw_session_rotates(session))
        tw_rotation_note_store(route.target);
}

/* A lagging reader slows only those that have used up their share, if there are shares. */
static bool is_throttled(struct route route) {
    return !tw_buffer_is_within_share(route.target->buffer, &route.member->producer->identity) &&
           tw_throttle_keeps(route.target, route.member);
}

static void move_chunk(struct tw_producer *producer, const perfetto_ChunkToMove *move) {
    const bool is_inline = move->data.data != NULL;
    struct tw_found_chunk found;
    if (is_inline ? !tw_chunk_parse_inline(&found.chunk, move->data, !move->chunk_incomplete)
                  : !tw_memory_take(&producer->memory, move->page, move->chunk, &found))
        return;
    struct tw_target *target = find_target(producer->broker, move->target_buffer);
    const struct route route = find_route(producer, target, found.chunk.writer_id);
    if (route.target)
        store(route, found.chunk);
    else if (target) /* a commit to a buffer that is gone is routine */
        producer->broker->chunks_refused++;

    /* While we close, the buffer may be waiting for the next daemon, and so can the chunk. */
    const bool is_kept = route.target
                             ? is_throttled(route)
                             : producer->broker->is_closing && producer->identity.has_ledger;
    if (!is_inline && !is_kept)
        tw_memory_release(&producer->memory, &found);
}

static void patch_chunk(struct tw_producer *producer, const perfetto_ChunkToPatch *request) {
    struct tw_target *target = find_target(producer->broker, request->target_buffer);
    bool is_valid = request->patches_count <= MAX_PATCHES_PER_CHUNK &&
                    find_route(producer, target, request->writer_id).target;
    for (size_t i = 0; i < request->patches_count; i++)
        is_valid &= request->patches[i].data.size == TW_PATCH_BYTES;
    if (!target)
        return;
    if (!is_valid) {
        producer->broker->patches_refused += request->patches_count;
        return;
    }
    tw_buffer_patch(target->buffer, producer->identity.producer_id, request);
    if (target->session->readback.kind == TW_READ_FOLLOW)
        tw_readback_wake(target->session);
}

void tw_intake_commit(struct tw_producer *producer, const perfetto_CommitDataRequest *request) {
    for (size_t i = 0; i < request->chunks_to_move_count; i++)
        move_chunk(producer, &request->chunks_to_move[i]);
    for (size_t i = 0; i < request->chunks_to_patch_count; i++)
        patch_chunk(producer, &request->chunks_to_patch[i]);
    if (request->flush_request_id == 0)
        return;
    for (struct tw_member *member = producer->members; member; member = member->next_of_producer)
        tw_flush_acknowledge(member, request->flush_request_id);
}

static void note_failed_scrape(const struct tw_producer *producer, const struct tw_session *only) {
    for (const struct tw_member *each = producer->members; each; each = each->next_of_producer) {
        if (only && each->session != only)
            continue;
        tw_session_warn(each->session, "the service had no memory to collect a producer's last "
                                       "events, so they may be missing; free some");
        each->session->tally.has_uncounted_loss = true;
    }
}

void tw_intake_scrape(struct tw_producer *producer, const struct tw_session *session) {
    if (!producer->wants_scraping || !producer->members)
        return;
    TW_AUTO_BYTES struct tw_bytes list = {0};
    tw_memory_scrape(&producer->memory, &list);
    if (list.failed)
        note_failed_scrape(producer, session);
    const struct tw_found_chunk *found = (const void *)list.data;
    for (size_t i = 0; i < list.size / sizeof *found; i++) {
        const uint16_t writer_id = found[i].chunk.writer_id;
        const uint32_t buffer_id = producer->identity.has_ledger
                                       ? found[i].buffer_id
                                       : registered_buffer(producer, writer_id);
        const struct route route =
            find_route(producer, find_target(producer->broker, buffer_id), writer_id);
        if (route.target && (!session || route.target->session == session))
            store(route, found[i].chunk);
    }
}

static uint64_t count_overwritten(const struct tw_session *session) {
    uint64_t count = 0;
    for (size_t i = 0; i < session->n_targets; i++)
        count += tw_buffer_stats(session->targets[i].buffer).chunks_overwritten;
    return count;
}

/* What one producer adds may overwrite another's open chunk, which a further round puts back. */
void tw_session_scrape(struct tw_session *session) {
    uint64_t n_overwritten = count_overwritten(session);
    for (int round = 0; round < MAX_SCRAPE_ROUNDS; round++) {
        for (struct tw_member *member = session->members; member; member = member->next)
            tw_intake_scrape(member->producer, session);
        const uint64_t before = n_overwritten;
        if ((n_overwritten = count_overwritten(session)) == before)
            return;
    }
}
