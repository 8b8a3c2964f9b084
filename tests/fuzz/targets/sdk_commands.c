/* What a service says to the SDK: frames, replies and commands, through tw_connect(). The input is
 * a message, and the SDK gets each of its fields in one read. An ordinary field is the body of a
 * frame, and the others are sent as they are. */
#include <sys/socket.h>
#include <tracewire.h>
#include <tracewire/data_source.h>

#include "common/ipc/frame.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "producer/sdk/source/config_fields.h"
#include "proto/perfetto/producer_port.pb.h"
#include "proto/tracewire/ports.pb.h"
#include "tests/fuzz/fuzz.h"

enum {
    PIECE_BODY = 1,
    PIECE_RAW = 2,
};

/* Callbacks count these on the SDK's thread, and they are read once that has been joined. */
static struct host { int n_setups, n_starts, n_stops, n_destroys; } host;

static void write_events(const struct tw_instance_info *info) {
    TW_DYNAMIC_INSTANT("fuzz", "told", TW_UINT("instance", info->instance));
    struct tw_packet *packet = tw_packet_begin(info->source, info->instance);
    if (!packet)
        return;
    tw_packet_bytes(packet, 900, info->config, info->config_size);
    tw_packet_end(packet);
    tw_data_source_commit(info->source);
}

static void *on_setup(const struct tw_instance_info *info) {
    (void)info;
    host.n_setups++;
    return malloc(1); /* so that a sanitizer sees one that is lost, or destroyed twice */
}

static void on_start(const struct tw_instance_info *info) {
    host.n_starts++;
    write_events(info);
}

static enum tw_stop_result on_stop(const struct tw_instance_info *info) {
    host.n_stops++;
    write_events(info);
    return TW_STOP_DONE;
}

static void on_destroy(const struct tw_instance_info *info) {
    host.n_destroys++;
    free(info->state);
}

/* The console would print. */
static int allow_session(const struct tw_session_request *request) {
    return !memmem(request->config, request->config_size, "console", strlen("console"));
}

static void start_host(void) {
    host = (struct host){0};
    TW_FUZZ_CHECK(tw_init(&(struct tw_options){.size = sizeof(struct tw_options),
                                               .flags = TW_INIT_NO_SYSTEM_BACKEND,
                                               .attach_mode = TW_ATTACH_OFF,
                                               .shm_bytes = 64 * TW_KIB,
                                               .wait_ms = -1,
                                               .allow_session = allow_session}) == 0);
    const struct tw_data_source_options options = {.size = sizeof options,
                                                   .name = "fuzz",
                                                   .on_setup = on_setup,
                                                   .on_start = on_start,
                                                   .on_flush = write_events,
                                                   .on_clear_state = write_events,
                                                   .on_stop = on_stop,
                                                   .on_destroy = on_destroy};
    static struct tw_data_source *source; /* the shutdown unregisters it */
    TW_FUZZ_CHECK(tw_data_source_register(&source, &options) == 0);
}

static void send_pieces(int fd, struct tw_span input) {
    struct tw_wire_reader reader = tw_wire_reader_of(input);
    for (struct tw_wire_field piece; tw_wire_next(&reader, &piece);) {
        uint32_t prefix = htole32((uint32_t)piece.bytes.size);
        struct iovec parts[] = {{&prefix, piece.number == PIECE_RAW ? 0 : sizeof prefix},
                                {(void *)piece.bytes.data, piece.bytes.size}};
        sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    }
    shutdown(fd, SHUT_WR);
}

/* Whatever it was told, the SDK says only whole frames, and then hangs up. */
static void check_answers(int fd) {
    static uint8_t answer[TW_FRAME_MAX_BYTES];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(fd, answer, sizeof answer))) > 0;) {
        for (struct tw_span rest = tw_span_of(answer, (size_t)size), body; rest.size > 0;) {
            perfetto_Frame frame = {0};
            TW_FUZZ_CHECK(tw_frame_take(&rest, &body) == TW_FRAME_WHOLE);
            TW_FUZZ_CHECK(tw_message_decode(TW_MESSAGE(perfetto_Frame, &frame), body));
            tw_message_release(TW_MESSAGE(perfetto_Frame, &frame));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int ends[2];
    TW_FUZZ_CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
    start_host();
    TW_FUZZ_CHECK(tw_connect(ends[1]) == 0);
    send_pieces(ends[0], tw_span_of(data, size));
    check_answers(ends[0]);
    close(ends[0]);
    TW_FUZZ_CHECK(tw_shutdown() == 0);
    TW_FUZZ_CHECK(host.n_destroys == host.n_setups && host.n_stops == host.n_starts);
    TW_FUZZ_CHECK(host.n_starts <= host.n_setups);
    return 0;
}

/* ---- Seeds ---- */

/* The ids that the SDK gives its requests. */
enum request {
    BIND = 1,
    BIND_OWN,
    INITIALIZE,
    LEDGER,
    COMMANDS,
    SYNC,
};

static void put_binding(struct tw_bytes *out, enum request id, enum tw_port port, bool is_offered) {
    perfetto_Method methods[TW_N_METHODS];
    perfetto_Frame frame = {.has_bind_reply = true, .bind_reply.methods = methods};
    TW_SET(frame, request_id, id);
    TW_SET(frame.bind_reply, success, is_offered);
    TW_SET(frame.bind_reply, service_id, port + 1);
    for (enum tw_method method = 0; is_offered && method < TW_N_METHODS; method++)
        if (tw_method_port(method) == port)
            methods[frame.bind_reply.methods_count++] = (perfetto_Method){
                .has_id = true, .id = method + 1, .name = tw_span_of_text(tw_method_name(method))};
    const size_t piece = tw_wire_begin(out, PIECE_BODY);
    tw_message_encode(out, TW_MESSAGE(perfetto_Frame, &frame));
    tw_wire_end(out, piece);
}

static void put_reply(struct tw_bytes *out, enum request id, struct tw_message result) {
    TW_AUTO_BYTES struct tw_bytes frame = {0};
    const struct tw_open_reply reply = tw_frame_begin_reply(&frame, id, TW_REPLY_MORE);
    tw_message_encode(&frame, result);
    tw_frame_end_reply(&frame, reply);
    tw_wire_put_bytes(
        out, PIECE_BODY,
        tw_span_of(frame.data + TW_FRAME_PREFIX_BYTES, frame.size - TW_FRAME_PREFIX_BYTES));
}

#define PUT_COMMAND(out, kind, ...)                                                                \
    put_reply(out, COMMANDS,                                                                       \
              TW_MESSAGE(perfetto_Command,                                                         \
                         (&(perfetto_Command){.has_##kind = true, .kind = __VA_ARGS__})))

static void put_start(struct tw_bytes *out, uint64_t id, const char *name) {
    TW_AUTO_BYTES struct tw_bytes config = {0};
    tw_wire_put_bytes(&config, TW_CONFIG_NAME, tw_span_of_text(name));
    tw_wire_put_varint(&config, TW_CONFIG_TARGET_BUFFER, 1);
    tw_wire_put_varint(&config, TW_CONFIG_SESSION_ID, 1);
    const size_t selection = tw_wire_begin(&config, TW_CONFIG_TRACK_EVENT);
    tw_wire_put_bytes(&config, 1, tw_span_of_text("*"));   /* disabled */
    tw_wire_put_bytes(&config, 2, tw_span_of_text("fu*")); /* enabled */
    tw_wire_end(&config, selection);
    perfetto_InstanceConfig instance = {.config = tw_bytes_span(&config)};
    TW_SET(instance, new_instance_id, id);
    PUT_COMMAND(out, setup_data_source, instance);
    instance.config = (struct tw_span){0};
    PUT_COMMAND(out, start_data_source, instance);
}

static void add_seed(bool is_our_service) {
    TW_AUTO_BYTES struct tw_bytes seed = {0};
    put_binding(&seed, BIND, TW_PORT_PRODUCER, true);
    put_binding(&seed, BIND_OWN, TW_PORT_OWN_PRODUCER, is_our_service);
    perfetto_InitializeConnectionResponse welcome = {0};
    TW_SET(welcome, using_shmem_provided_by_producer, true);
    put_reply(&seed, INITIALIZE, TW_MESSAGE(perfetto_InitializeConnectionResponse, &welcome));
    tracewire_AttachLedgerResponse ledger = {0};
    TW_SET(ledger, pid, 1);
    if (is_our_service)
        put_reply(&seed, LEDGER, TW_MESSAGE(tracewire_AttachLedgerResponse, &ledger));
    put_start(&seed, 1, "track_event");
    put_start(&seed, 2, "fuzz");
    put_reply(&seed, SYNC, TW_NO_MESSAGE);
    const struct tw_numbers both = {.items = (uint64_t[]){1, 2}, .count = 2};
    PUT_COMMAND(&seed, clear_incremental_state, {.data_source_ids = both});
    PUT_COMMAND(&seed, flush, {.data_source_ids = both, .has_request_id = true, .request_id = 1});
    PUT_COMMAND(&seed, stop_data_source, {.has_instance_id = true, .instance_id = 2});
    put_start(&seed, 3, "fuzz");
    tw_wire_put_bytes(&seed, PIECE_RAW, tw_span_of("\x10\0\0\0", 4)); /* a frame that never ends */

    LLVMFuzzerTestOneInput(seed.data, seed.size);
    TW_FUZZ_CHECK(host.n_starts == 2);
    tw_fuzz_add_seed(tw_bytes_span(&seed));
}

void tw_fuzz_seeds(void) {
    add_seed(true);
    add_seed(false);
}
