#include "service/sessions/keeping/grace.h"

#include <utlist.h>

#include "common/base/checksum.h"
#include "service/sessions/model.h"

/* 6 MiB in flight, which fills 1 Gbit/s at a round trip of 45 ms. */
enum {
    PIECE_BYTES = 96 * 1024,
    WINDOW_PIECES = 64,
};

#define GRACE_OF(pointer) TW_CONTAINER_OF(pointer, struct tw_grace, stream)

static struct tw_session *session_of(struct tw_grace *grace) {
    return TW_CONTAINER_OF(grace, struct tw_session, grace);
}

static void end_read(struct tw_grace *grace, bool has_failed) {
    grace->is_outlet_reading = false;
    grace->outlet->end_read(grace->outlet, has_failed);
}

void tw_grace_send(struct tw_grace *grace) {
    if (!grace->is_outlet_reading)
        return;
    const bool was_behind = grace->unsent;
    for (; grace->unsent && grace->outlet->has_room(grace->outlet);
         grace->unsent = grace->unsent->next)
        grace->outlet->send(grace->outlet, grace->unsent);
    if (!grace->unsent && !grace->is_stream_open)
        end_read(grace, grace->has_stream_failed);
    else if (!grace->unsent && was_behind)
        tw_pump_wake(session_of(grace)->readback.pump);
}

/* Pieces that are made ahead of the link leave the processor's cache before their turn. That pays
 * only while it makes room for a recording. */
static bool waits_for_link(struct tw_grace *grace) {
    return grace->is_outlet_reading && grace->unsent && tw_session_has_stopped(session_of(grace));
}

/* After a batch that could not be kept, nothing more is read, and that one is never settled. */
static bool has_room(struct tw_stream *stream) {
    struct tw_grace *grace = GRACE_OF(stream);
    return grace->n_pieces < WINDOW_PIECES && !waits_for_link(grace) && !grace->has_stream_failed;
}

static bool is_drained(struct tw_stream *stream) {
    return GRACE_OF(stream)->n_pieces == 0 && !GRACE_OF(stream)->has_stream_failed;
}

static struct tw_piece *take_blank_piece(struct tw_grace *grace) {
    struct tw_piece *piece = grace->spares;
    if (!piece)
        return malloc(sizeof *piece + PIECE_BYTES);
    grace->spares = piece->next;
    return piece;
}

static void deliver(struct tw_stream *stream, struct tw_span records) {
    struct tw_grace *grace = GRACE_OF(stream);
    for (size_t at = 0; at < records.size && !grace->has_stream_failed; at += PIECE_BYTES) {
        struct tw_piece *piece = take_blank_piece(grace);
        if (!piece) {
            grace->has_stream_failed = true;
            grace->is_stream_open = false;
            break;
        }
        piece->offset = grace->end;
        piece->size = (uint32_t)TW_MIN(records.size - at, (size_t)PIECE_BYTES);
        piece->checksum = tw_checksum_copy(piece->data, tw_span_of(records.data + at, piece->size));
        piece->ends_batch = at + piece->size == records.size;
        DL_APPEND(grace->pieces, piece);
        grace->n_pieces++;
        grace->end += piece->size;
        if (!grace->unsent)
            grace->unsent = piece;
    }
    tw_grace_send(grace);
}

static void close_stream(struct tw_stream *stream, bool has_failed) {
    struct tw_grace *grace = GRACE_OF(stream);
    const struct tw_readback *readback = &session_of(grace)->readback;
    grace->is_stream_open = false;
    grace->has_stream_failed |= has_failed;
    grace->has_whole_trace = readback->saw_end && !readback->is_in_pass;
    tw_grace_send(grace);
}

void tw_grace_acknowledge(struct tw_grace *grace, uint64_t offset) {
    for (struct tw_piece *piece;
         (piece = grace->pieces) && piece->offset + piece->size <= offset;) {
        if (grace->unsent == piece)
            grace->unsent = piece->next;
        grace->acknowledged += piece->size;
        DL_DELETE(grace->pieces, piece);
        if (grace->n_pieces-- > 2 * WINDOW_PIECES) /* of one huge packet */
            free(piece);
        else
            LL_PREPEND(grace->spares, piece);
    }
    if (grace->is_stream_open)
        tw_pump_wake(session_of(grace)->readback.pump);
}

void tw_grace_attach(struct tw_grace *grace, struct tw_outlet *outlet) {
    tw_outlet_detach(outlet);
    tw_timer_stop(&grace->deadline);
    grace->outlet = outlet;
    grace->unsent = grace->pieces;
    outlet->grace = grace;
}

void tw_outlet_detach(struct tw_outlet *outlet) {
    struct tw_grace *grace = outlet->grace;
    if (!grace)
        return;
    if (grace->is_outlet_reading)
        end_read(grace, true);
    grace->outlet = NULL;
    outlet->grace = NULL;
}

void tw_grace_init(struct tw_grace *grace, uint32_t period_ms, uint64_t offset) {
    *grace = (struct tw_grace){.period_ms = period_ms,
                               .stream = {.has_room = has_room,
                                          .is_drained = is_drained,
                                          .deliver = deliver,
                                          .close = close_stream},
                               .acknowledged = offset,
                               .end = offset};
}

static void free_pieces(struct tw_piece *list) {
    struct tw_piece *piece, *following;
    LL_FOREACH_SAFE(list, piece, following)
        free(piece);
}

void tw_grace_deinit(struct tw_grace *grace) {
    if (grace->outlet)
        tw_outlet_detach(grace->outlet);
    tw_timer_stop(&grace->deadline);
    free_pieces(grace->pieces);
    free_pieces(grace->spares);
    *grace = (struct tw_grace){0};
}
