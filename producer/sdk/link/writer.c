#include "producer/sdk/link/writer.h"

#include "common/wire/varint.h"
#include "proto/perfetto/producer_port.pb.h"

void tw_writer_open(struct tw_writer *writer, struct tw_connection *connection, uint32_t buffer_id,
                    struct tw_ledger_tally *tally) {
    *writer = (struct tw_writer){
        .is_registered = tw_connection_has_ledger(connection),
        .label.buffer_id = buffer_id,
        .connection = tw_connection_ref(connection),
        .tally = tally,
    };
}

static void finish_chunk(struct tw_writer *writer) {
    if (!writer->page)
        return;
    *writer->at = 0; /* the packet that was counted ahead turns out empty */
    if (tw_arbiter_finish(&writer->connection->arbiter, writer->page))
        tw_doorbell_ring(writer->connection->doorbell);
    writer->page = NULL;
    writer->at = writer->end = NULL;
}

/* It stays registered, so that its last chunk can be scraped until it has been committed. */
void tw_writer_close(struct tw_writer *writer) {
    if (!writer->connection)
        return;
    finish_chunk(writer);
    if (writer->label.writer_id != 0)
        tw_arbiter_release_writer_id(&writer->connection->arbiter, writer->label.writer_id);
    tw_connection_unref(writer->connection);
    *writer = (struct tw_writer){0};
}

/* A service that reads no ledger scrapes only the writers that it has been told of. */
static bool register_writer(const struct tw_writer *writer) {
    perfetto_TraceWriterRequest request = {0};
    TW_SET(request, trace_writer_id, writer->label.writer_id);
    TW_SET(request, target_buffer, writer->label.buffer_id);
    return tw_connection_send_now(writer->connection, TW_RPC_REGISTER_TRACE_WRITER,
                                  TW_MESSAGE(perfetto_TraceWriterRequest, &request)) == 0;
}

bool tw_writer_next_chunk(struct tw_writer *writer, uint64_t now_ns, enum tw_drop_cause *cause) {
    struct tw_arbiter *arbiter = &writer->connection->arbiter;
    finish_chunk(writer);
    *cause = TW_DROP_NO_WRITER;
    if (writer->label.writer_id == 0 && !tw_arbiter_claim_writer_id(arbiter, &writer->label))
        return false;
    *cause = TW_DROP_MEMORY_FULL;
    if (tw_arbiter_is_full(arbiter, now_ns))
        return false;
    struct tw_page *page = tw_arbiter_acquire(arbiter, &writer->label, now_ns);
    if (!page) {
        if (tw_arbiter_has_finished(arbiter))
            tw_doorbell_ring(writer->connection->doorbell);
        return false;
    }
    if (!writer->is_registered)
        writer->is_registered = register_writer(writer);
    writer->label.chunk_id++;
    writer->page = page;
    writer->end = page->payload + sizeof page->payload - 1; /* finish_chunk() needs a byte */
    writer->n_counted = 0;
    tw_writer_publish(writer, page->payload);
    return true;
}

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
