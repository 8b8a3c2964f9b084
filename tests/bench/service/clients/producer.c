#include "tests/bench/service/clients/producer.h"

#include <err.h>
#include <utlist.h>

#include "common/base/random.h"
#include "common/ipc/socket.h"
#include "common/shm/layout.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "proto/perfetto/config/data_source_config.pb.h"
#include "proto/perfetto/data_source_descriptor.pb.h"

enum {
    MEMORY_BYTES = 256 << 10,
    PAGE_BYTES = 4096,
    MAX_EVENT_BYTES = 16,
    MIN_ROOM_BYTES = 2 /* a length, and some of the packet */
};

static struct tw_page_header *page_at(const struct producer *producer, uint32_t page) {
    return (void *)(producer->memory.base + page * producer->page_bytes);
}

static struct tw_chunk_header *chunk_at(const struct producer *producer, uint32_t page) {
    return (void *)(page_at(producer, page) + 1);
}

static void commit(struct producer *producer, uint64_t flush_id) {
    const perfetto_CommitDataRequest request = {.chunks_to_move = producer->moves,
                                                .chunks_to_move_count = producer->n_moves,
                                                .has_flush_request_id = flush_id != 0,
                                                .flush_request_id = flush_id};
    link_post(&producer->link, TW_RPC_COMMIT_DATA,
              TW_MESSAGE(perfetto_CommitDataRequest, &request));
    producer->n_moves = 0;
}

static void end_chunk(struct producer *producer, struct writer *writer, uint16_t flags) {
    if (!writer->at)
        return;
    writer->at = writer->end = NULL;
    chunk_at(producer, writer->page)->packet_word = writer->packet_word | flags;
    page_at(producer, writer->page)->word = TW_PAGE_ONE_CHUNK | TW_CHUNK_COMPLETE;
    perfetto_ChunkToMove *move = &producer->moves[producer->n_moves++];
    TW_SET(*move, page, writer->page);
    TW_SET(*move, chunk, 0);
    TW_SET(*move, target_buffer, writer->buffer_id);
    if (producer->n_moves == CHUNKS_PER_COMMIT)
        commit(producer, 0);
}

static uint32_t await_free_page(struct producer *producer) {
    for (;;) {
        for (uint32_t page = 0; page < producer->memory.size / producer->page_bytes; page++)
            if (page_at(producer, page)->word == 0)
                return page;
        if (producer->n_moves > 0)
            commit(producer, 0);
        link_call(&producer->link, TW_RPC_SYNC, TW_NO_MESSAGE);
    }
}

static void begin_chunk(struct producer *producer, struct writer *writer, uint16_t flags) {
    writer->page = await_free_page(producer);
    page_at(producer, writer->page)->word = TW_PAGE_ONE_CHUNK | TW_CHUNK_WRITING;
    struct tw_chunk_header *header = chunk_at(producer, writer->page);
    header->chunk_id = writer->next_chunk_id++;
    header->writer_id = writer->id;
    header->packet_word = writer->packet_word = flags;
    writer->at = (uint8_t *)(header + 1);
    writer->end = (uint8_t *)header + tw_page_chunk_bytes(producer->page_bytes, 1);
}

static void put_fragment(struct writer *writer, const uint8_t *data, size_t size) {
    *writer->at++ = (uint8_t)size;
    writer->at = mempcpy(writer->at, data, size);
    writer->packet_word++;
}

static void put_packet(struct producer *producer, struct writer *writer, struct tw_span packet) {
    if (!writer->at || writer->end - writer->at < MIN_ROOM_BYTES) {
        end_chunk(producer, writer, 0);
        begin_chunk(producer, writer, 0);
    }
    const size_t fitting = TW_MIN(packet.size, (size_t)(writer->end - writer->at) - 1);
    put_fragment(writer, packet.data, fitting);
    if (fitting == packet.size)
        return;
    end_chunk(producer, writer, TW_CHUNK_TO_NEXT);
    begin_chunk(producer, writer, TW_CHUNK_FROM_PREVIOUS);
    put_fragment(writer, packet.data + fitting, packet.size - fitting);
}

static uint8_t *put_number(uint8_t *out, uint32_t field, uint64_t value) {
    return tw_varint_write(tw_varint_write(out, TW_TAG(field, TW_WIRE_VARINT)), value);
}

/* The time since the last event is random, so that the sizes cannot be predicted. */
static struct tw_span encode_event(uint8_t storage[MAX_EVENT_BYTES], bool begins) {
    static uint64_t seed;
    uint8_t *at = put_number(storage, TW_PACKET_TIMESTAMP, tw_random_next(&seed) % 512);
    at = put_number(at, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_NEEDS_STATE);
    *at++ = TW_TAG(TW_PACKET_TRACK_EVENT, TW_WIRE_BYTES);
    uint8_t *const length = at++;
    if (begins)
        at = put_number(put_number(at, TW_EVENT_CATEGORY_ID, 1), TW_EVENT_NAME_ID, 1);
    at = put_number(at, TW_EVENT_TYPE, begins ? TW_EVENT_TYPE_BEGIN : TW_EVENT_TYPE_END);
    *length = (uint8_t)(at - length - 1);
    return tw_span_of(storage, (size_t)(at - storage));
}

void producer_write(struct producer *producer, uint64_t n_events) {
    for (struct writer *writer = producer->writers; writer; writer = writer->next) {
        uint8_t storage[MAX_EVENT_BYTES];
        for (uint64_t i = 0; i < n_events; i++)
            put_packet(producer, writer, encode_event(storage, i % 2 == 0));
        chunk_at(producer, writer->page)->packet_word = writer->packet_word;
    }
    commit(producer, 0);
}

static void acknowledge(struct producer *producer, enum tw_method method, uint64_t instance_id) {
    const perfetto_InstanceId id = {.has_instance_id = true, .instance_id = instance_id};
    link_post(&producer->link, method, TW_MESSAGE(perfetto_InstanceId, &id));
}

static void start(struct producer *producer, const perfetto_InstanceConfig *instance) {
    struct writer *writer = malloc(sizeof *writer);
    if (!writer)
        err(1, "cannot start a writer");
    const uint64_t buffer_id =
        tw_wire_find(instance->config, perfetto_DataSourceConfig_target_buffer_tag).value;
    *writer = (struct writer){.next = producer->writers,
                              .instance_id = instance->new_instance_id,
                              .id = ++producer->last_writer_id,
                              .buffer_id = (uint32_t)buffer_id};
    producer->writers = writer;
    perfetto_TraceWriterRequest request = {0};
    TW_SET(request, trace_writer_id, writer->id);
    TW_SET(request, target_buffer, writer->buffer_id);
    link_post(&producer->link, TW_RPC_REGISTER_TRACE_WRITER,
              TW_MESSAGE(perfetto_TraceWriterRequest, &request));
    acknowledge(producer, TW_RPC_NOTIFY_STARTED, writer->instance_id);
}

static void stop(struct producer *producer, uint64_t instance_id) {
    struct writer *writer;
    LL_SEARCH_SCALAR(producer->writers, writer, instance_id, instance_id);
    if (!writer)
        errx(1, "the service stopped what it never started");
    LL_DELETE(producer->writers, writer);
    free(writer);
    acknowledge(producer, TW_RPC_NOTIFY_STOPPED, instance_id);
}

static void flush(struct producer *producer, const perfetto_FlushCommand *command) {
    for (struct writer *writer = producer->writers; writer; writer = writer->next)
        for (size_t i = 0; i < command->data_source_ids.count; i++)
            if (command->data_source_ids.items[i] == writer->instance_id)
                end_chunk(producer, writer, 0);
    commit(producer, command->request_id);
}

static void map_memory(struct producer *producer, const perfetto_SetupTracing *setup) {
    if (tw_region_adopt(&producer->memory, producer->link.received_fd, TW_SHM_MAX_BYTES) < 0)
        errx(1, "the service sent no shared memory");
    tw_close_slot(&producer->link.received_fd);
    producer->page_bytes = setup->shared_buffer_page_size_kb * TW_KIB;
}

static void on_reply(struct link *link, const struct reply *reply) {
    struct producer *producer = TW_CONTAINER_OF(link, struct producer, link);
    if (reply->request_id != producer->commands_id)
        return;
    perfetto_Command command = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_Command, &command), reply->result))
        errx(1, "the service sent a malformed command");
    if (command.has_setup_tracing)
        map_memory(producer, &command.setup_tracing);
    else if (command.has_start_data_source)
        start(producer, &command.start_data_source);
    else if (command.has_flush)
        flush(producer, &command.flush);
    else if (command.has_stop_data_source)
        stop(producer, command.stop_data_source.instance_id);
    tw_message_release(TW_MESSAGE(perfetto_Command, &command));
}

static void introduce(struct producer *producer, uint32_t memory_bytes) {
    struct link *link = &producer->link;
    link_open(link, tw_producer_socket_name(), TW_PORT_PRODUCER, on_reply);
    perfetto_InitializeConnectionRequest hello = {.producer_name = tw_span_of_text("bench")};
    TW_SET(hello, smb_scraping_mode, perfetto_ScrapingMode_SCRAPING_ON);
    TW_SET(hello, shared_memory_size_hint_bytes, memory_bytes);
    link_send(link, TW_RPC_INITIALIZE_CONNECTION,
              TW_MESSAGE(perfetto_InitializeConnectionRequest, &hello));
    producer->commands_id = link_send(link, TW_RPC_GET_ASYNC_COMMAND, TW_NO_MESSAGE);

    perfetto_DataSourceDescriptor source = {.name = tw_span_of_text(SOURCE_NAME)};
    TW_SET(source, will_notify_on_start, true);
    TW_SET(source, will_notify_on_stop, true);
    TW_AUTO_BYTES struct tw_bytes descriptor = {0};
    tw_message_encode(&descriptor, TW_MESSAGE(perfetto_DataSourceDescriptor, &source));
    const perfetto_DataSourceRequest request = {tw_bytes_span(&descriptor)};
    link_call(link, TW_RPC_REGISTER_DATA_SOURCE, TW_MESSAGE(perfetto_DataSourceRequest, &request));
    link_watch(link);
}

struct producer *producers_open(size_t count, size_t n_sessions) {
    struct producer *producers = calloc(count, sizeof *producers);
    if (!producers)
        err(1, "cannot make %zu producers", count);
    for (size_t i = 0; i < count; i++)
        introduce(&producers[i], (uint32_t)(MEMORY_BYTES + (n_sessions - 1) * PAGE_BYTES));
    return producers;
}
