#include "producer/sdk/link/writer.h"

#include "common/wire/varint.h"
#include "producer/sdk/guest/pages.h"
#include "proto/perfetto/producer_port.pb.h"

void tw_writer_open(struct tw_writer *writer, struct tw_connection *connection, uint32_t buffer_id,
                    struct tw_ledger_tally *tally) {
    *writer = (struct tw_writer){
        .label.buffer_id = buffer_id,
        .connection = tw_connection_ref(connection),
        .tally = tally,
    };
}

/* ---- Private writers ---- */

void tw_writer_make_private(struct tw_writer *writer, size_t chunk_bytes, size_t state_bytes) {
    writer->private_bytes = TW_MAX(chunk_bytes, sizeof(struct tw_page));
    writer->private_state_bytes = state_bytes;
}

static size_t private_mapping_bytes(const struct tw_writer *writer) {
    return writer->private_bytes + writer->private_state_bytes;
}

void *tw_writer_private_state(const struct tw_writer *writer) {
    return writer->private_state_bytes ? (uint8_t *)writer->private_page + writer->private_bytes
                                       : NULL;
}

bool tw_writer_take_private(struct tw_writer *writer, struct tw_span *packet) {
    uint64_t size;
    const uint8_t *data = writer->page ? tw_varint_read(writer->untaken, writer->at, &size) : NULL;
    if (!data)
        return false;
    *packet = tw_span_of(data, (size_t)size);
    writer->untaken = data + size;
    return true;
}

/* ---- Chunks ---- */

void tw_writer_hand_in(struct tw_writer *writer, struct tw_page *page) {
    if (!tw_writer_is_private(writer) && tw_arbiter_finish(&writer->connection->arbiter, page))
        tw_doorbell_ring(writer->connection->doorbell);
}

struct tw_page *tw_writer_leave_chunk(struct tw_writer *writer) {
    struct tw_page *page = writer->page;
    writer->page = NULL;
    writer->at = writer->end = NULL;
    return page;
}

void tw_writer_finish_chunk(struct tw_writer *writer) {
    if (!writer->page)
        return;
    *writer->at = 0; /* the packet that was counted ahead turns out empty */
    tw_writer_hand_in(writer, tw_writer_leave_chunk(writer));
}

/* It stays registered, so that its last chunk can be scraped until it has been committed. */
void tw_writer_close(struct tw_writer *writer) {
    if (!writer->connection)
        return;
    tw_writer_finish_chunk(writer);
    if (writer->private_page)
        tw_pages_free(writer->private_page, private_mapping_bytes(writer));
    if (writer->label.writer_id != 0)
        tw_arbiter_release_writer_id(&writer->connection->arbiter, writer->label.writer_id);
    tw_connection_unref(writer->connection);
    *writer = (struct tw_writer){0};
}

/* A service that reads no ledger scrapes only the writers that it has been told of. */
static bool register_writer(const struct tw_writer *writer) {
    struct tw_connection *connection = writer->connection;
    if (atomic_load(&connection->has_ledger))
        return true;
    perfetto_TraceWriterRequest request = {0};
    TW_SET(request, trace_writer_id, writer->label.writer_id);
    TW_SET(request, target_buffer,
           tw_arbiter_resolve_buffer(&connection->arbiter, writer->label.buffer_id));
    return request.target_buffer != 0 &&
           tw_connection_send_now(connection, TW_RPC_REGISTER_TRACE_WRITER,
                                  TW_MESSAGE(perfetto_TraceWriterRequest, &request)) == 0;
}

struct tw_page *tw_writer_acquire(struct tw_writer *writer, uint64_t now_ns,
                                  enum tw_drop_cause *cause) {
    struct tw_arbiter *arbiter = &writer->connection->arbiter;
    *cause = TW_DROP_NO_WRITER;
    if (tw_writer_is_private(writer)) {
        if (!writer->private_page)
            writer->private_page = tw_pages_new(private_mapping_bytes(writer));
        return writer->private_page;
    }
    if (writer->label.writer_id == 0 && !tw_arbiter_claim_writer_id(arbiter, &writer->label))
        return NULL;
    *cause = TW_DROP_MEMORY_FULL;
    if (tw_arbiter_is_full(arbiter, now_ns))
        return NULL;
    struct tw_page *page = tw_arbiter_acquire(arbiter, &writer->label, now_ns);
    if (!page) {
        if (tw_arbiter_has_finished(arbiter))
            tw_doorbell_ring(writer->connection->doorbell);
        return NULL;
    }
    if (!writer->is_registered)
        writer->is_registered = register_writer(writer);
    writer->label.chunk_id++;
    return page;
}

static void enter_chunk(struct tw_writer *writer, struct tw_page *page, uint16_t flags) {
    const size_t page_bytes = tw_writer_is_private(writer) ? writer->private_bytes : sizeof *page;
    uint8_t *const payload = (uint8_t *)page + offsetof(struct tw_page, payload);
    writer->page = page;
    writer->end = (uint8_t *)page + page_bytes - 1; /* finishing needs a byte */
    writer->untaken = payload;
    writer->n_counted = flags;
    tw_writer_publish(writer, payload);
}

void tw_writer_begin_chunk(struct tw_writer *writer, struct tw_page *page) {
    enter_chunk(writer, page, 0);
}

struct tw_page *tw_writer_continue_in(struct tw_writer *writer, struct tw_page *next) {
    struct tw_page *full = writer->page;
    /* Release, as in tw_writer_publish(). The flag counts only once the chunk is Complete. */
    atomic_store_explicit(&full->chunk.packet_word,
                          (uint16_t)(writer->n_counted | TW_CHUNK_TO_NEXT), memory_order_release);
    enter_chunk(writer, next, TW_CHUNK_FROM_PREVIOUS);
    return full;
}

bool tw_writer_next_chunk(struct tw_writer *writer, uint64_t now_ns, enum tw_drop_cause *cause) {
    const bool is_busy = writer->page && !tw_writer_is_private(writer);
    tw_writer_finish_chunk(writer);
    struct tw_page *page = tw_writer_acquire(writer, now_ns, cause);
    if (!page)
        return false;
    /* The service's CPU had this page last. Overwriting it whole takes its cache lines over without
     * fetching them, where small stores would wait for each. A quiet thread may never need them. */
    if (is_busy)
        memset(page->payload, 0, sizeof page->payload);
    tw_writer_begin_chunk(writer, page);
    return true;
}

/* ---- Packets ---- */

void tw_writer_put(struct tw_writer *writer, struct tw_span packet) {
    uint8_t *body = tw_varint_write(writer->at, packet.size);
    tw_writer_publish(writer, mempcpy(body, packet.data, packet.size));
}

struct tw_bytes tw_writer_begin_packet(struct tw_writer *writer) {
    return tw_bytes_fixed(writer->at + TW_WRITER_LENGTH_BYTES,
                          tw_writer_room(writer) - TW_WRITER_LENGTH_BYTES);
}

void tw_writer_end_packet(struct tw_writer *writer, const struct tw_bytes *packet) {
    if (packet->failed)
        return;
    writer->at[0] = (uint8_t)(packet->size | 0x80);
    writer->at[1] = (uint8_t)(packet->size >> 7);
    tw_writer_publish(writer, packet->data + packet->size);
}
