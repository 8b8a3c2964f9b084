/* A raw stream of bytes on one socket of a service. The first byte chooses the socket, and the
 * second into how many writes the rest is cut. */
#include "common/wire/writer.h"
#include "proto/perfetto/relay_port.pb.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/service/script.h"
#include "tests/fuzz/service/stage.h"

enum {
    MAX_WRITES = 8
};

/* Returns how many requests succeeded. */
static size_t play(struct tw_span input) {
    const enum seat seat = script_byte(&input) % N_SEATS;
    const size_t n_writes = 1 + script_byte(&input) % (size_t)MAX_WRITES;
    const size_t write_bytes = 1 + input.size / n_writes;
    struct stage stage;
    stage_open(&stage);
    for (size_t at = 0; at < input.size; at += write_bytes) {
        stage_send(&stage, seat, tw_span_of(input.data + at, TW_MIN(write_bytes, input.size - at)),
                   -1);
        stage_settle(&stage);
    }
    stage_close(&stage, false);
    return stage.n_successes[seat];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    play(tw_span_of(data, size));
    return 0;
}

/* A call whose only argument is its first field. */
static void put_call(struct tw_bytes *seed, enum tw_method method, struct tw_span field) {
    TW_AUTO_BYTES struct tw_bytes arguments = {0};
    if (field.data)
        tw_wire_put_bytes(&arguments, 1, field);
    stage_put_call(seed, method, tw_bytes_span(&arguments), true);
}

static void add_seed(struct tw_bytes *seed, size_t n_requests) {
    TW_FUZZ_CHECK(play(tw_bytes_span(seed)) == n_requests);
    tw_fuzz_add_seed(tw_bytes_span(seed));
    tw_bytes_clear(seed);
}

void tw_fuzz_seeds(void) {
    const struct tw_span nothing = {0};
    TW_AUTO_BYTES struct tw_bytes seed = {0}, source = {0}, identity = {0}, config = {0};
    tw_wire_put_bytes(&source, perfetto_DataSourceDescriptor_name_tag, tw_span_of_text("source"));
    SCRIPT_BYTES(&seed, SEAT_PRODUCER, 0);
    tw_frame_put_bind(&seed, 1, TW_PORT_PRODUCER);
    tw_frame_put_bind(&seed, 2, TW_PORT_OWN_PRODUCER);
    put_call(&seed, TW_RPC_INITIALIZE_CONNECTION, nothing);
    put_call(&seed, TW_RPC_REGISTER_DATA_SOURCE, tw_bytes_span(&source));
    put_call(&seed, TW_RPC_ACTIVATE_TRIGGERS, tw_span_of_text("trigger"));
    add_seed(&seed, 5);

    SCRIPT_BYTES(&seed, SEAT_RELAY, 2);
    tw_wire_put_bytes(&identity, perfetto_PeerIdentity_machine_id_hint_tag, tw_span_of_text("far"));
    tw_frame_put(&seed, &(perfetto_Frame){.set_peer_identity = tw_bytes_span(&identity)});
    tw_frame_put_bind(&seed, 1, TW_PORT_RELAY);
    put_call(&seed, TW_RPC_INIT_RELAY, tw_span_of_text(""));
    put_call(&seed, TW_RPC_INITIALIZE_CONNECTION, nothing);
    add_seed(&seed, 3);

    SCRIPT_BYTES(&seed, SEAT_CONSUMER, 4);
    stage_put_config(&config, "buffers { size_kb: 4 }");
    tw_frame_put_bind(&seed, 1, TW_PORT_CONSUMER);
    put_call(&seed, TW_RPC_ENABLE_TRACING, tw_bytes_span(&config));
    put_call(&seed, TW_RPC_GET_TRACE_STATS, nothing);
    put_call(&seed, TW_RPC_FREE_BUFFERS, nothing);
    add_seed(&seed, 4);
}
