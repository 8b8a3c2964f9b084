/* Uploads and downloads through a real daemon and server, with each fault at an exact place. */
#include <fcntl.h>
#include <signal.h>

#include "common/base/random.h"
#include "consumer/fleet/bus/jetstream/api.h"
#include "consumer/fleet/bus/jetstream/streams.h"
#include "consumer/fleet/transfer/chunk.h"
#include "consumer/fleet/transfer/download.h"
#include "consumer/fleet/transfer/upload.h"
#include "tests/fleet_rig/rig.h"
#include "tests/support/daemon.h"

#define STORED "state/traces/0000000000000001-000001-final.pftrace"
#define CHUNKS(n) ((n) * (size_t)TW_CHUNK_MAX_BYTES)
#define ASSERT_CODE(call, code) ck_assert_msg((call) == (code), "not " #code ": %s", error.text)

static struct tw_nats *nats;
static struct tw_bus *bus;
static struct tw_process daemon_process;
static struct tw_error error;
static struct tw_upload upload = {
    .session_id = 1, .host = "web-1", .capture = "job", .checkpoint_path = "checkpoint"};

/* Noise, which makes the largest chunks. */
static void write_noise(const char *path, size_t size, uint64_t seed) {
    FILE *file = fopen(path, "we");
    for (size_t at = 0; at < size; at += sizeof seed)
        fwrite(&(uint64_t){tw_random_next(&seed)}, 1, TW_MIN(sizeof seed, size - at), file);
    ck_assert_int_eq(fclose(file), 0);
}

/* The daemon lists the files that it finds in its state folder. */
static void set_up(size_t trace_bytes) {
    nats = tw_start_nats(1);
    bus = tw_join_bus(nats, NULL);
    tw_make_traces_erasable(bus);
    tw_run_ok("mkdir -p state/traces");
    write_noise(STORED, trace_bytes, tw_test_seed());
    daemon_process = tw_start_daemon("");
    TW_WAIT_UNTIL(tw_run("tracewire sessions show 1").status == 0);
}

static void tear_down(void) {
    tw_bus_free(bus);
    tw_stop_daemon(daemon_process);
}

static int send_rest(void) {
    uint64_t trace_bytes;
    return tw_upload_send(bus, &upload, &trace_bytes, &error);
}

static bool is_below(void *limit, uint64_t uploaded_bytes) {
    return uploaded_bytes < *(const size_t *)limit;
}

static void send_until(size_t n_bytes) {
    upload.on_progress = is_below;
    upload.context = &n_bytes;
    ASSERT_CODE(send_rest(), -ECANCELED);
    upload.on_progress = NULL;
    upload.context = NULL;
}

static uint64_t count_records(enum tw_bus_stream stream) {
    struct tw_bus_stream_state state;
    ASSERT_CODE(tw_bus_stream_state(bus, stream, &state, &error), 0);
    return state.n_records;
}

static void ask_server(const char *verb, json_t *body) {
    ASSERT_CODE(tw_bus_ask(bus, verb, TW_STREAM_TRACES, body, NULL, &error), 0);
}

static void set_limits(struct tw_bus_limits limits) {
    ASSERT_CODE(tw_bus_ensure_streams(bus, &limits, &error), 0);
}

/* It has no spans or arrays to outlive. */
static tracewire_FleetManifest last_manifest(void) {
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    tracewire_FleetManifest manifest = {0};
    ASSERT_CODE(tw_bus_read_last(bus,
                                 tw_bus_address_of(TW_TOPIC_MANIFEST, upload.host, upload.capture),
                                 &record, &error),
                1);
    ASSERT_CODE(tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetManifest, &manifest), &error), 0);
    return manifest;
}

static int download_to(const char *path) {
    const tracewire_FleetManifest manifest = last_manifest();
    TW_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return tw_download_trace(bus, upload.host, upload.capture, &manifest, fd, &error);
}

static void expect_delivery(uint64_t n_chunks_in_stream) {
    ASSERT_CODE(send_rest(), 0);
    ASSERT_CODE(download_to("copy"), 0);
    tw_run_ok("cmp copy " STORED);
    ck_assert_uint_eq(count_records(TW_STREAM_TRACES), n_chunks_in_stream);
}

static const size_t sizes[] = {1, CHUNKS(1), CHUNKS(2) + 1};

TW_TEST_ROWS(a_trace_arrives_whole_and_a_second_call_sends_no_chunk, TW_COUNT(sizes)) {
    set_up(sizes[row]);
    expect_delivery(row == 2 ? 3 : 1);
    expect_delivery(row == 2 ? 3 : 1);
    ASSERT_CODE(download_to("/dev/full"), -EREMOTEIO);
    tear_down();
}

TW_TEST(a_trace_outlasts_retention_and_the_daemon_until_it_is_released) {
    set_up(CHUNKS(2));
    send_until(CHUNKS(1));
    tw_signal_and_wait(daemon_process, SIGKILL);
    ASSERT_CODE(send_rest(), -ECONNREFUSED);
    ASSERT_CODE(
        tw_upload_release(&(struct tw_upload){.session_id = 1, .checkpoint_path = "other"}, &error),
        -ECONNREFUSED);

    daemon_process = tw_start_daemon("--keep-for 1ms");
    expect_delivery(2);
    for (int i = 0; i < 2; i++)
        ASSERT_CODE(tw_upload_release(&upload, &error), 0);
    tw_run_ok("test ! -e checkpoint && test ! -e " STORED);
    ASSERT_CODE(send_rest(), -ENODATA);
    tear_down();
}

static const struct {
    const char *command;
    uint64_t n_chunks;
} mishaps[] = {
    {"cp older checkpoint", 4},
    {"rm checkpoint", 5},
    {"printf x | dd of=checkpoint bs=1 seek=44 conv=notrunc", 5},
    {"rm checkpoint && mkdir checkpoint", 5},
};

TW_TEST_ROWS(a_stale_lost_or_torn_checkpoint_only_repeats_chunks, TW_COUNT(mishaps)) {
    set_up(CHUNKS(2) + 100);
    send_until(CHUNKS(1));
    tw_run_ok("cp checkpoint older");
    send_until(CHUNKS(2));
    tw_run_ok("%s", mishaps[row].command);
    expect_delivery(mishaps[row].n_chunks);
    tear_down();
}

static bool purge_once(void *has_purged, uint64_t uploaded_bytes) {
    if (uploaded_bytes > 0 && !*(bool *)has_purged)
        ask_server("PURGE", NULL);
    *(bool *)has_purged = true;
    return true;
}

TW_TEST(chunks_that_the_stream_has_lost_are_sent_again) {
    set_up(CHUNKS(1) + 100);
    send_until(CHUNKS(1));
    tw_make_traces_erasable(bus);           /* and so anew */
    const tracewire_FleetChunk other = {0}; /* which brings the sequence back to where it was */
    ASSERT_CODE(tw_bus_publish(bus, tw_bus_address_of(TW_TOPIC_CHUNK, "db", "job"),
                               TW_MESSAGE(tracewire_FleetChunk, &other), NULL, &error),
                0);
    expect_delivery(3);

    bool has_purged = false;
    upload.on_progress = purge_once;
    upload.context = &has_purged;
    unlink("checkpoint");
    expect_delivery(3); /* the first attempt's last chunk, and the second's two */
    tear_down();
}

TW_TEST(a_damaged_stored_trace_gets_no_manifest) {
    set_up(CHUNKS(1) + 100);
    send_until(CHUNKS(1));
    write_noise(STORED, CHUNKS(1) + 100, tw_test_seed() + 1);
    ASSERT_CODE(send_rest(), -ENODATA);
    ck_assert_uint_eq(count_records(TW_STREAM_REPORTS), 0);
    tear_down();
}

TW_TEST(a_trace_that_cannot_be_opened_for_a_while_is_not_given_up) {
    set_up(CHUNKS(1) + 100);
    tw_run_ok("mv " STORED " aside && ln -s \"$PWD/loop\" loop && ln -s \"$PWD/loop\" " STORED);
    ASSERT_CODE(send_rest(), -ECONNREFUSED);
    tw_run_ok("rm " STORED " && mv aside " STORED);
    expect_delivery(2);
    tear_down();
}

TW_TEST(a_full_stream_is_named_and_the_upload_goes_on_when_there_is_room) {
    set_up(CHUNKS(3));
    set_limits((struct tw_bus_limits){.max_trace_bytes = CHUNKS(3) / 2});
    ASSERT_CODE(send_rest(), -ENOSPC);
    TW_ASSERT_CONTAINS(error.text, "full");
    set_limits((struct tw_bus_limits){.max_trace_bytes = CHUNKS(4)});
    expect_delivery(3);
    tear_down();
}

/* No load can make it faster. */
TW_TEST(the_cap_holds_from_the_first_byte) {
    set_up(300 * TW_KIB);
    upload.max_bytes_per_s = 1000 * TW_KIB;
    const uint64_t began_ms = tw_monotonic_ms();
    ASSERT_CODE(send_rest(), 0);
    ck_assert_uint_ge(tw_monotonic_ms() - began_ms, 300);
    expect_delivery(2);

    unlink("checkpoint");
    upload.max_bytes_per_s = 1; /* giving up does not wait for the chunk's turn */
    send_until(0);
    tear_down();
}

enum damage {
    DELETED,
    FLIPPED_BIT,
    HUGE_SIZE,
    OTHER_DATA, /* sound in itself */
    N_DAMAGES
};

static void damage_last_chunk(enum damage damage) {
    const struct tw_bus_address address =
        tw_bus_address_of(TW_TOPIC_CHUNK, upload.host, upload.capture);
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    TW_AUTO(tw_chunk_codec_deinit) struct tw_chunk_codec codec = {0};
    tracewire_FleetChunk chunk = {0};
    ASSERT_CODE(tw_bus_read_last(bus, address, &record, &error), 1);
    ASSERT_CODE(tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetChunk, &chunk), &error), 0);
    ask_server("MSG.DELETE", json_pack("{sI}", "seq", (json_int_t)record.sequence));
    if (damage == FLIPPED_BIT)
        ((uint8_t *)chunk.zstd.data)[chunk.zstd.size / 2] ^= 1;
    else if (damage == HUGE_SIZE)
        chunk.size = UINT32_MAX;
    else if (damage == OTHER_DATA)
        ck_assert_int_eq(tw_chunk_pack(&codec, tw_span_of(record.storage.data, chunk.size), &chunk),
                         0);
    if (damage != DELETED)
        ASSERT_CODE(
            tw_bus_publish(bus, address, TW_MESSAGE(tracewire_FleetChunk, &chunk), NULL, &error),
            0);
}

TW_TEST_ROWS(a_bad_chunk_is_named_and_a_sound_repeat_mends_it, N_DAMAGES) {
    static const char *const complaints[N_DAMAGES] = {
        [DELETED] = "chunk 2 of 2 is missing",
        [FLIPPED_BIT] = "chunk 2 of 2 is corrupt",
        [HUGE_SIZE] = "chunk 2 of 2 is corrupt",
        [OTHER_DATA] = "do not match its manifest",
    };
    set_up(CHUNKS(1) + 100);
    send_until(CHUNKS(1));
    tw_run_ok("cp checkpoint older");
    expect_delivery(2);
    damage_last_chunk((enum damage)row);
    ASSERT_CODE(download_to("copy"), -EBADMSG);
    TW_ASSERT_CONTAINS(error.text, complaints[row]);
    if (row != OTHER_DATA) {
        tw_run_ok("cp older checkpoint");
        expect_delivery(row == DELETED ? 2 : 3);
    }
    tear_down();
}
