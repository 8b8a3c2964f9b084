#include "tests/relay/rig.h"

#include <arpa/inet.h>

#include "common/ipc/network.h"

#define ANNOUNCEMENT "accepting remote producers on 127.0.0.1:"

static uint16_t port_number;

struct tw_process start_relay_daemon(const char *flags) {
    const struct tw_process daemon =
        tw_start_daemon(tw_text("--enable-relay-endpoint-on 127.0.0.1:0 %s", flags));
    const char *log = tw_read_file(daemon.err_path, NULL);
    TW_ASSERT_CONTAINS(log, ANNOUNCEMENT);
    TW_ASSERT_CONTAINS(log, "WITHOUT authentication");
    port_number = (uint16_t)strtoul(strstr(log, ANNOUNCEMENT) + strlen(ANNOUNCEMENT), NULL, 10);
    return daemon;
}

const char *relay_address(void) {
    return tw_text("127.0.0.1:%u", port_number);
}

int relay_connect(void) {
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(port_number),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(connect(fd, (const struct sockaddr *)&address, sizeof address), 0);
    tw_tcp_tune(fd);
    return fd;
}

struct tw_span identity_frame(struct machine machine, int32_t pid, uint32_t uid) {
    const struct tw_span body =
        JOIN(number_field(2, 0),
             bytes_field(8, JOIN(number_field(1, (uint64_t)pid), number_field(2, uid),
                                 text_field(3, machine.hint), text_field(4, machine.name))));
    return JOIN(tw_span_of(&(uint32_t){(uint32_t)body.size}, 4), body);
}

struct link *machine_link(struct machine machine, int32_t pid, uint32_t uid, enum tw_port port) {
    const int fd = relay_connect();
    const struct tw_span frame = identity_frame(machine, pid, uid);
    ck_assert_int_eq(write(fd, frame.data, frame.size), (ssize_t)frame.size);
    return link_adopt(fd, port);
}

struct producer *remote_producer_on(struct link *link) {
    struct producer *producer = tw_test_keep(calloc(1, sizeof *producer));
    producer->link = link;
    const struct tw_span response =
        link_call(link, TW_RPC_INITIALIZE_CONNECTION, JOIN(text_field(3, "far.app"), SCRAPING));
    ck_assert_uint_eq(number_in(response, 3), true);
    producer->commands_id = link_send(link, TW_RPC_GET_ASYNC_COMMAND, NOTHING, -1);
    ck_assert_str_eq(producer_register(producer, SOURCE, NO_FLUSH), "");
    return producer;
}

struct producer *machine_producer(struct machine machine, int32_t pid) {
    return remote_producer_on(machine_link(machine, pid, OTHER_UID, TW_PORT_PRODUCER));
}

static struct tw_span reading(struct machine machine, uint32_t id, clockid_t clock) {
    const uint64_t ns = tw_clock_ns(clock) + (uint64_t)machine.lead_ns;
    return bytes_field(2, JOIN(number_field(1, id), number_field(2, ns)));
}

bool machine_send_clocks(struct link *relay, struct machine machine, enum phase phase) {
    return link_try(relay, TW_RPC_SYNC_CLOCK,
                    JOIN(number_field(1, phase), reading(machine, 6, CLOCK_BOOTTIME),
                         reading(machine, 1, CLOCK_REALTIME),
                         reading(machine, 3, CLOCK_MONOTONIC)));
}

struct link *machine_relay(struct machine machine) {
    struct link *relay = machine_link(machine, 1, 0, TW_PORT_RELAY);
    const struct tw_span utsname = JOIN(text_field(1, "Linux"), text_field(4, "riscv64"));
    link_call(relay, TW_RPC_INIT_RELAY, bytes_field(1, bytes_field(1, utsname)));
    ck_assert(machine_send_clocks(relay, machine, PING));
    ck_assert(machine_send_clocks(relay, machine, UPDATE));
    return relay;
}

struct writer *remote_started_writer(struct producer *producer) {
    const struct tw_span command = link_wait(producer->link, producer->commands_id).result;
    producer->page_bytes = number_in(bytes_in(command, MEMORY), 1) * TW_KIB;
    ck_assert_uint_gt(producer->page_bytes, 0);
    return producer_started_writer(producer);
}

void remote_put(struct writer *writer, struct tw_span packet) {
    const struct tw_chunk_header header = {
        .chunk_id = writer->next_chunk_id++, .writer_id = writer->id, .packet_word = 1};
    uint8_t length[TW_PADDED_BYTES];
    tw_varint_write_padded(length, (uint32_t)packet.size);
    const struct tw_span chunk =
        JOIN(tw_span_of(&header, sizeof header), tw_span_of(length, sizeof length), packet);
    link_call(writer->producer->link, TW_RPC_COMMIT_DATA,
              bytes_field(1, JOIN(number_field(1, 9999), number_field(3, writer->buffer_id),
                                  bytes_field(4, chunk))));
}

void remote_write(struct writer *writer, const char *label) {
    remote_put(writer, packet_of(label, 0));
}
