#include "tests/service/rig/producer.h"

#include "common/ipc/socket.h"

struct producer *producer_on(struct link *link, const char *name, struct tw_span extra,
                             int memory_fd) {
    struct producer *producer = tw_test_keep(calloc(1, sizeof *producer));
    producer->link = link;
    const struct tw_span hello = JOIN(text_field(3, name), number_field(6, memory_fd >= 0), extra);
    const struct tw_span response =
        link_collect(link, link_send(link, TW_RPC_INITIALIZE_CONNECTION, hello, memory_fd));
    if (number_in(response, 1)) {
        ck_assert_int_eq(tw_region_adopt(&producer->memory, memory_fd, SIZE_MAX), 0);
        producer->page_bytes = number_in(hello, 1);
    }
    producer->commands_id = link_send(link, TW_RPC_GET_ASYNC_COMMAND, NOTHING, -1);
    return producer;
}

struct producer *producer_open(const char *name, struct tw_span extra, int memory_fd) {
    return producer_on(link_open(tw_producer_socket_name(), TW_PORT_PRODUCER), name, extra,
                       memory_fd);
}

const char *producer_register(struct producer *producer, const char *source, struct tw_span extra) {
    return text_in(link_call(producer->link, TW_RPC_REGISTER_DATA_SOURCE,
                             bytes_field(1, JOIN(text_field(1, source), extra))),
                   1);
}

struct producer *producer_with_source(const char *name, struct tw_span extra) {
    struct producer *producer = producer_open(name, SCRAPING, -1);
    ck_assert_str_eq(producer_register(producer, SOURCE, extra), "");
    return producer;
}

static struct tw_wire_field take_command(struct producer *producer) {
    struct tw_wire_reader reader =
        tw_wire_reader_of(link_wait(producer->link, producer->commands_id).result);
    struct tw_wire_field command = {0};
    ck_assert(tw_wire_next(&reader, &command));
    if (command.number == MEMORY && !producer->memory.base) {
        ck_assert_int_eq(tw_region_adopt(&producer->memory, producer->link->received_fd, SIZE_MAX),
                         0);
        tw_close_slot(&producer->link->received_fd);
        producer->page_bytes = number_in(command.bytes, 1) * TW_KIB;
    }
    return command;
}

struct tw_span producer_next(struct producer *producer, enum command kind) {
    for (;;) {
        const struct tw_wire_field command = take_command(producer);
        if (command.number == kind)
            return command.bytes;
    }
}

const char *producer_drain(struct producer *producer) {
    static const char *const names[] = {[START] = "start", [STOP] = "stop",   [MEMORY] = "memory",
                                        [FLUSH] = "flush", [SETUP] = "setup", [CLEAR] = "clear"};
    const char *text = "";
    link_sync(producer->link);
    while (link_has_reply(producer->link, producer->commands_id))
        text = tw_text("%s%s%s", text, *text ? " " : "", names[take_command(producer).number]);
    return text;
}

struct tw_span producer_ack_flush(struct producer *producer) {
    const struct tw_span flush = producer_next(producer, FLUSH);
    link_call(producer->link, TW_RPC_COMMIT_DATA, number_field(3, number_in(flush, 2)));
    return flush;
}

void producer_trigger(struct producer *producer, const char *name) {
    link_call(producer->link, TW_RPC_ACTIVATE_TRIGGERS, text_field(1, name));
}

struct writer *producer_writer(struct producer *producer, uint32_t buffer_id) {
    struct writer *writer = tw_test_keep(malloc(sizeof *writer));
    *writer = (struct writer){producer, ++producer->last_writer_id, buffer_id, 0};
    link_call(producer->link, TW_RPC_REGISTER_TRACE_WRITER,
              JOIN(number_field(1, writer->id), number_field(2, buffer_id)));
    return writer;
}

struct writer *producer_started_writer(struct producer *producer) {
    const struct tw_span config = bytes_in(producer_next(producer, START), 2);
    return producer_writer(producer, (uint32_t)number_in(config, 2));
}

_Atomic uint32_t *chunk_page_word(const struct chunk *chunk) {
    const struct producer *producer = chunk->writer->producer;
    return (void *)(producer->memory.base + chunk->page * producer->page_bytes);
}

static struct tw_chunk_header *header_of(const struct chunk *chunk) {
    return (void *)(chunk_page_word(chunk) + 2);
}

uint8_t *chunk_payload(const struct chunk *chunk) {
    return (uint8_t *)(header_of(chunk) + 1);
}

struct chunk chunk_open(struct writer *writer, uint16_t flags) {
    const struct producer *producer = writer->producer;
    struct chunk chunk = {.writer = writer, .id = writer->next_chunk_id++};
    while (*chunk_page_word(&chunk) != 0)
        if (++chunk.page * producer->page_bytes >= producer->memory.size)
            ck_abort_msg("the service has freed no chunk");
    *chunk_page_word(&chunk) = TW_PAGE_ONE_CHUNK | TW_CHUNK_WRITING;
    header_of(&chunk)->chunk_id = chunk.id;
    header_of(&chunk)->writer_id = writer->id;
    header_of(&chunk)->packet_word = flags;
    return chunk;
}

void chunk_append(struct chunk *chunk, struct tw_span fragment) {
    uint8_t *at =
        tw_varint_write_padded(chunk_payload(chunk) + chunk->used, (uint32_t)fragment.size);
    memcpy(at, fragment.data, fragment.size);
    chunk->used += TW_PADDED_BYTES + fragment.size;
    header_of(chunk)->packet_word++;
}

void chunk_announce(struct chunk *chunk) {
    chunk_append(chunk, tw_span_of_text(""));
}

void chunk_complete(const struct chunk *chunk, uint16_t more_flags) {
    header_of(chunk)->packet_word |= more_flags;
    *chunk_page_word(chunk) = TW_PAGE_ONE_CHUNK | TW_CHUNK_COMPLETE;
}

void chunk_commit(const struct chunk *chunk) {
    link_call(chunk->writer->producer->link, TW_RPC_COMMIT_DATA,
              bytes_field(1, JOIN(number_field(1, chunk->page), number_field(2, 0),
                                  number_field(3, chunk->writer->buffer_id))));
}

void writer_put(struct writer *writer, struct tw_span packet) {
    const size_t room = writer->producer->page_bytes - 16 - TW_PADDED_BYTES;
    for (size_t at = 0; at < packet.size; at += room) {
        struct chunk chunk = chunk_open(writer, at > 0 ? TW_CHUNK_FROM_PREVIOUS : 0);
        chunk_append(&chunk, tw_span_of(packet.data + at, TW_MIN(room, packet.size - at)));
        chunk_complete(&chunk, at + room < packet.size ? TW_CHUNK_TO_NEXT : 0);
        chunk_commit(&chunk);
    }
}

void writer_write(struct writer *writer, const char *label) {
    writer_put(writer, packet_of(label, 0));
}
