#include "producer/sdk/link/connection.h"

#include <errno.h>

#include "producer/sdk/guest/pages.h"
#include "proto/perfetto/producer_port.pb.h"

enum {
    /* Linux queues a write of up to this size on a Unix socket whole or not at all. */
    INDIVISIBLE_BYTES = 16 * 1024,
    SHORT_CALL_BYTES = 384,
    CHUNKS_PER_COMMIT = 256,
};

struct tw_connection *tw_connection_new(struct tw_doorbell *doorbell, struct tw_bytes *outbox,
                                        uint32_t backend_kind) {
    struct tw_connection *connection = tw_pages_new(sizeof *connection);
    if (!connection)
        return NULL;
    atomic_init(&connection->n_references, 1);
    connection->doorbell = doorbell;
    connection->outbox = outbox;
    connection->backend_kind = backend_kind;
    tw_bytes_clear(outbox);
    return connection;
}

int tw_connection_make_memory(struct tw_connection *connection, size_t bytes) {
    if (connection->arbiter.memory.base)
        return 0;
    struct tw_arbiter_files files = {-1, -1};
    const int rc = tw_arbiter_init(&connection->arbiter, bytes, &files);
    const int memory_rc = tw_descriptor_take(&connection->memory_file, files.memory_fd);
    const int ledger_rc = tw_descriptor_take(&connection->ledger_file, files.ledger_fd);
    return rc < 0 ? rc : TW_MIN(memory_rc, ledger_rc);
}

bool tw_connection_has_files(const struct tw_connection *connection) {
    return tw_descriptor_check(&connection->memory_file) >= 0 &&
           tw_descriptor_check(&connection->ledger_file) >= 0;
}

void tw_connection_close_files(struct tw_connection *connection) {
    tw_descriptor_close(&connection->memory_file);
    tw_descriptor_close(&connection->ledger_file);
}

struct tw_connection *tw_connection_ref(struct tw_connection *connection) {
    atomic_fetch_add(&connection->n_references, 1);
    return connection;
}

void tw_connection_unref(struct tw_connection *connection) {
    if (atomic_fetch_sub(&connection->n_references, 1) != 1)
        return;
    tw_arbiter_deinit(&connection->arbiter);
    tw_pages_free(connection, sizeof *connection);
}

static void close_socket(struct tw_connection *connection) {
    tw_latch_close(&connection->side_door);
    tw_descriptor_close(&connection->socket);
    tw_connection_close_files(connection);
    connection->is_broken = true;
}

void tw_connection_fail(struct tw_connection *connection, ssize_t result) {
    connection->is_lost = result == 0 || result == -EPIPE || result == -ECONNRESET;
    connection->is_broken = true;
}

void tw_connection_carry(struct tw_connection *connection) {
    tw_latch_close(&connection->side_door);
    tw_descriptor_close(&connection->socket);
    tw_bytes_clear(connection->outbox);
    connection->n_owed_bytes = connection->n_inbox_bytes = 0;
    connection->binding = (struct tw_binding){0};
    connection->phase = TW_CONNECTION_UNPLUGGED;
    connection->is_broken = connection->is_lost = false;
    atomic_store(&connection->has_ledger, true);
    atomic_store(&connection->is_carried, true);
}

void tw_connection_say_goodbye(struct tw_connection *connection) {
    if (atomic_load(&connection->has_ledger))
        tw_arbiter_say_goodbye(&connection->arbiter);
}

void tw_connection_close(struct tw_connection *connection) {
    tw_connection_say_goodbye(connection);
    close_socket(connection);
    tw_connection_unref(connection);
}

void tw_connection_disown(struct tw_connection *connection) {
    tw_latch_forget_borrowers(&connection->side_door);
    close_socket(connection);
    connection->is_lost = false;
    atomic_store(&connection->is_carried, false);
    tw_arbiter_disown(&connection->arbiter);
}

void tw_connection_post(struct tw_connection *connection, enum tw_method method,
                        struct tw_message arguments) {
    if (!connection->is_broken && connection->phase >= TW_CONNECTION_HANDING_OVER &&
        tw_binding_has(&connection->binding, method))
        tw_frame_put_call(connection->outbox, &connection->binding, TW_NO_REPLY, method, arguments);
}

static void commit_from(struct tw_connection *connection, uint32_t page, uint64_t flush_id) {
    struct tw_arbiter *arbiter = &connection->arbiter;
    while (page != TW_NO_PAGE || flush_id != 0) {
        perfetto_ChunkToMove moves[CHUNKS_PER_COMMIT];
        perfetto_CommitDataRequest request = {.chunks_to_move = moves};
        while (page != TW_NO_PAGE && request.chunks_to_move_count < TW_COUNT(moves)) {
            const uint32_t taken = page, buffer_id = tw_arbiter_buffer_of(arbiter, page);
            page = tw_arbiter_next_finished(arbiter, page);
            if (buffer_id == 0 && connection->parks_early_chunks) {
                tw_arbiter_park(arbiter, taken);
                continue;
            }
            tw_arbiter_note_posted(arbiter, taken);
            perfetto_ChunkToMove *move = &moves[request.chunks_to_move_count++];
            *move = (perfetto_ChunkToMove){.has_chunk = true};
            TW_SET(*move, page, taken);
            TW_SET(*move, target_buffer, tw_arbiter_resolve_buffer(arbiter, buffer_id));
        }
        if (page == TW_NO_PAGE && flush_id != 0) {
            TW_SET(request, flush_request_id, flush_id);
            flush_id = 0;
        }
        if (request.chunks_to_move_count > 0 || request.has_flush_request_id)
            tw_connection_post(connection, TW_RPC_COMMIT_DATA,
                               TW_MESSAGE(perfetto_CommitDataRequest, &request));
    }
}

/* A page is in the outbox once at most, so that is bounded however long the service stalls.
 * During an outage chunks are posted to nobody, and wait in line with those that the service left:
 * while any is untaken, each writer that finds no room wakes this thread. */
void tw_connection_commit(struct tw_connection *connection, uint64_t flush_id) {
    if (connection->is_broken ||
        (connection->phase < TW_CONNECTION_INTRODUCED && !atomic_load(&connection->is_carried)))
        return;
    if (!connection->parks_early_chunks)
        commit_from(connection, tw_arbiter_take_parked(&connection->arbiter), 0);
    commit_from(connection, tw_arbiter_take_finished(&connection->arbiter), flush_id);
}

void tw_connection_commit_again(struct tw_connection *connection) {
    uint32_t oldest;
    connection->is_broken |= !tw_arbiter_take_posted(&connection->arbiter, &oldest);
    commit_from(connection, oldest, 0);
    tw_connection_commit(connection, 0);
}

void tw_connection_release_early(struct tw_connection *connection, uint32_t buffer_id,
                                 uint64_t session_id) {
    connection->parks_early_chunks = false;
    tw_arbiter_assign_early(&connection->arbiter, buffer_id, session_id);
    if (buffer_id == 0 || atomic_load(&connection->has_ledger))
        return;
    /* Their writers could not register, and may never need another chunk. */
    perfetto_TraceWriterRequest request = {.has_trace_writer_id = true};
    TW_SET(request, target_buffer, buffer_id);
    for (uint32_t page = 0;
         (request.trace_writer_id = tw_arbiter_next_early_writer(&connection->arbiter, &page));)
        tw_connection_post(connection, TW_RPC_REGISTER_TRACE_WRITER,
                           TW_MESSAGE(perfetto_TraceWriterRequest, &request));
}

/* Sends the frame at the front of `unsent`, or the rest of it. False if the socket took nothing.
 * The side door is shut while a frame may be in pieces, so that no other lands between them. */
static bool transmit_frame(struct tw_connection *connection, struct tw_span *unsent) {
    size_t size = connection->n_owed_bytes;
    if (size == 0) {
        struct tw_span rest = *unsent;
        struct tw_span body;
        tw_frame_take(&rest, &body);
        size = unsent->size - rest.size;
    }
    if (size > INDIVISIBLE_BYTES)
        tw_latch_close(&connection->side_door);
    const ssize_t sent =
        tw_descriptor_send(&connection->socket, tw_span_of(unsent->data, size), -1);
    if (sent <= 0) {
        if (sent != -EAGAIN)
            tw_connection_fail(connection, sent);
        return false;
    }
    *unsent = tw_span_of(unsent->data + sent, unsent->size - (size_t)sent);
    connection->n_owed_bytes = size - (size_t)sent;
    if (connection->n_owed_bytes == 0 && connection->phase >= TW_CONNECTION_INTRODUCED)
        tw_latch_open(&connection->side_door);
    return true;
}

void tw_connection_transmit(struct tw_connection *connection) {
    if (connection->is_broken)
        return;
    connection->is_broken |= connection->outbox->failed;
    struct tw_span unsent = tw_bytes_span(connection->outbox);
    while (unsent.size > 0 && !connection->is_broken && transmit_frame(connection, &unsent))
        continue;
    tw_bytes_remove_front(connection->outbox, connection->outbox->size - unsent.size);
}

int tw_connection_send_now(struct tw_connection *connection, enum tw_method method,
                           struct tw_message arguments) {
    if (!tw_latch_enter(&connection->side_door))
        return -ENOTCONN;
    if (!tw_binding_has(&connection->binding, method)) {
        tw_latch_leave(&connection->side_door);
        return -ENOTSUP;
    }
    uint8_t storage[SHORT_CALL_BYTES];
    struct tw_bytes frame = tw_bytes_fixed(storage, sizeof storage);
    tw_frame_put_call(&frame, &connection->binding, TW_NO_REPLY, method, arguments);
    const ssize_t sent = frame.failed
                             ? -EMSGSIZE
                             : tw_descriptor_send(&connection->socket, tw_bytes_span(&frame), -1);
    tw_latch_leave(&connection->side_door);
    if (sent == -EAGAIN || sent == -EMSGSIZE)
        return (int)sent;
    return sent < 0 ? -ENOTCONN : 0;
}
