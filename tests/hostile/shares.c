/* producer_share_percent from end to end. tests/buffer/shares.c has the finer points. */
#include "tests/hostile/rig.h"
#include "tests/hostile/vandal.h"
#include "tests/service/rig/scenario.h"

#define RING "buffers { size_kb: 512 } "
#define DISCARDING "buffers { size_kb: 512 fill_policy: DISCARD } "
#define SHARES "tracewire { producer_share_percent: 10 } "

enum {
    QUIET_BATCH = 300,
    FLOOD_BATCH = 60000 /* more than a lap, and far less than its shared memory */
};

struct pair {
    struct counter quiet, flood;
};

static struct pair start_pair(const char *config) {
    start_session(config);
    return (struct pair){counter_start(QUIET_BATCH), counter_start(FLOOD_BATCH)};
}

static void advance(struct counter *counter) {
    counter_advance(counter);
    tw_run_ok("tracewire flush s");
}

static void write_in_turn(struct pair *pair) {
    advance(&pair->quiet);
    advance(&pair->flood);
}

/* Returns how many chunks the report says that the flood lost. */
static uint64_t assert_is_shared(const char *trace, const struct pair *pair) {
    const struct tw_reported report = assert_is_whole(trace, &pair->quiet);
    const struct count flood = count_of(trace, &pair->flood);
    ck_assert_uint_eq(flood.last, pair->flood.value);
    ck_assert_uint_gt(flood.n_values, FLOOD_BATCH / 5);
    ck_assert_uint_lt(flood.n_values, pair->flood.value);
    ck_assert_uint_eq(tw_reported_pid(report, pair->flood.process.pid).events, flood.n_values);
    ck_assert_uint_eq(tw_reported_loss(report, "buffer_overwritten"), 0);
    const json_t *loss = loss_of(report, pair->flood.process.pid, "over_share");
    ck_assert_ptr_nonnull(loss);
    ck_assert_str_eq(json_string_value(json_object_get(loss, "producer")), "hostile_count");
    return tw_json_number(loss, "count");
}

TW_TEST(without_a_share_a_flood_pushes_the_quiet_out) {
    const struct tw_process daemon = tw_start_daemon("");
    struct pair pair = start_pair(RING);
    write_in_turn(&pair);
    tw_run_ok("tracewire stop s -o trace");
    ck_assert_uint_eq(count_of("trace", &pair.quiet).n_values, 0);
    ck_assert_uint_eq(count_of("trace", &pair.flood).last, pair.flood.value);
    tw_stop_daemon(daemon);
}

TW_TEST(a_share_outlasts_floods_snapshots_a_crash_and_its_process) {
    struct tw_process daemon = tw_start_daemon("");
    struct pair pair = start_pair(RING SHARES);
    write_in_turn(&pair);
    write_in_turn(&pair);
    tw_run_ok("tracewire snapshot s -o snapshot");
    const uint64_t lost_before = assert_is_shared("snapshot", &pair);

    tw_signal_and_wait(daemon, SIGKILL);
    daemon = tw_start_daemon("");
    tw_await_producers(2);
    advance(&pair.quiet);
    tw_signal_and_wait(pair.quiet.process, SIGKILL);
    advance(&pair.flood);
    tw_run_ok("tracewire stop s -o trace");
    ck_assert_uint_gt(assert_is_shared("trace", &pair), lost_before);
    tw_stop_daemon(daemon);
}

TW_TEST_ROWS(a_discarding_buffer_has_room_for_a_latecomer_only_with_shares, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    struct pair pair = start_pair(row ? DISCARDING SHARES : DISCARDING);
    advance(&pair.flood);
    advance(&pair.quiet);
    tw_run_ok("tracewire stop s -o trace");
    ck_assert_uint_eq(count_of("trace", &pair.flood).first, 1);
    if (row)
        ck_assert_ptr_nonnull(
            loss_of(assert_is_whole("trace", &pair.quiet), pair.flood.process.pid, "over_share"));
    else
        ck_assert_uint_eq(count_of("trace", &pair.quiet).n_values, 0);
    tw_stop_daemon(daemon);
}

/* A flood of Perfetto's kind cannot be slowed, so the reader stays behind. If that slowed the quiet
 * one, it would soon have no shared memory left. */
TW_TEST(a_stream_whose_reader_stalls_loses_only_from_the_flood) {
    const struct tw_process daemon = tw_start_daemon("");
    struct consumer *reader =
        consumer_with_session("unique_session_name: 's' buffers { size_kb: 2048 } tracewire { "
                              "producer_share_percent: 25 }"
                              "data_sources { config { name: 'track_event' } }");
    const uint64_t read_id = link_send(reader->link, TW_RPC_READ_TRACE, number_field(1, true), -1);
    setenv("TRACEWIRE_SHM_SIZE", "128kb", 1);
    struct counter quiet = counter_start(3000);
    struct vandal vandal = vandal_start(FLOODS, false, 0);
    for (int i = 0; i < 5; i++) {
        vandal_await(&vandal, 10);
        advance(&quiet);
    }
    consumer_stop(reader);
    TW_AUTO_CLOSE int fd = new_trace_file("trace");
    struct tw_wire_reader replies = tw_wire_reader_of(link_collect(reader->link, read_id));
    for (struct tw_wire_field data; tw_wire_next(&replies, &data);)
        ck_assert_int_eq(write(fd, data.bytes.data, data.bytes.size), (ssize_t)data.bytes.size);
    vandal_end(&vandal);
    ck_assert_ptr_nonnull(loss_of(assert_is_whole("trace", &quiet), getpid(), "over_share"));
    end_scenario(daemon);
}

TW_TEST(a_quiet_producer_of_perfettos_kind_keeps_packets_that_span_chunks) {
    const struct scene scene =
        scene_with(RING SHARES WANT_SOURCE "data_sources { config { name: 'track_event' } }", -1);
    struct counter flood = counter_start(FLOOD_BATCH);
    for (int i = 0; i < 2; i++) {
        writer_put(scene.writer, packet_of(tw_text("%d", i), 10000));
        counter_advance(&flood);
        link_collect(scene.consumer->link, consumer_send_flush(scene.consumer, 0));
    }
    consumer_stop(scene.consumer);
    ck_assert_uint_gt(number_in(bytes_in(consumer_stats(scene.consumer), 1), 3), 0);
    ASSERT_READS(scene.consumer, "0 1");
    scene_end(scene);
}

TW_TEST(config_check_explains_a_share_and_refuses_one_that_cannot_be_kept) {
    static const struct {
        unsigned size_kb, percent;
        const char *refusal;
    } cases[] = {
        {4096, 26, "use at most 25"},
        {511, 25,
         "buffer 1 has size_kb 511, too little to divide into shares of 25%; use at least 512"},
        {3199, 1, "use at least 3200"},
        {3200, 1, NULL},
    };
    for (size_t i = 0; i < TW_COUNT(cases); i++) {
        tw_write_file("config",
                      tw_text("buffers { size_kb: 4096 } buffers { size_kb: %u } " WANT_SOURCE
                              "tracewire { producer_share_percent: %u }",
                              cases[i].size_kb, cases[i].percent));
        if (cases[i].refusal)
            TW_ASSERT_SAYS("tracewire config check config", 1, cases[i].refusal);
        else
            TW_ASSERT_CONTAINS(tw_run_ok("tracewire config check config"), "a share of 32");
    }
}
