#include "tests/soak/lane.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <tracewire-consumer.h>

#include "common/base/random.h"

enum {
    MAX_SLICES = 4000 /* of one writer */
};

#define ROOMY "buffers { size_kb: 8192 }"

static const struct {
    const char *name;
    const char *config;
    bool is_owned;
    bool keeps_events; /* in its buffer, where a snapshot finds them */
} kinds[TW_N_KINDS] = {
    [TW_KIND_STREAMED] = {"streamed",
                          .config =
                              "buffers { size_kb: 1024 } tracewire { max_backlog_kb: 65536 }"},
    [TW_KIND_INTO_FILE] = {"file",
                           .config = ROOMY "write_into_file: true file_write_period_ms: 100"},
    [TW_KIND_ROTATED] = {"rotated",
                         ROOMY "tracewire { rotation { size_kb: 128 } } compression { zstd {} }",
                         .is_owned = true},
    [TW_KIND_RING] = {"ring", ROOMY, .keeps_events = true},
    [TW_KIND_WRAPPING_RING] = {"wrapping", "buffers { size_kb: 64 }", .keeps_events = true},
    [TW_KIND_SHARED_RING] = {"shared",
                             "buffers { size_kb: 512 } tracewire { producer_share_percent: 10 }",
                             .keeps_events = true},
    [TW_KIND_DETACHED] = {"detached", ROOMY, .keeps_events = true},
    [TW_KIND_NAMED] = {"named", ROOMY, .is_owned = true, .keeps_events = true},
};

/* A blocking operation that must succeed. */
#define CALL(consumer, operation, ...)                                                             \
    ck_assert_msg(operation(consumer, ##__VA_ARGS__, NULL, lane) == 0, "%s: %s", lane->name,       \
                  tw_consumer_last_result(consumer)->message)

static unsigned choose(const struct tw_lane *lane, unsigned n_choices) {
    return (unsigned)tw_random_below(lane->random, n_choices);
}

static const char *trace_path(const struct tw_lane *lane) {
    return tw_text("lane%u.pftrace", lane->number);
}

static struct tw_consumer *connect_consumer(void) {
    struct tw_consumer *consumer;
    const struct tw_consumer_options options = {.size = sizeof options,
                                                .connect_timeout_ms = TW_TEST_PATIENCE_MS};
    ck_assert_int_eq(tw_consumer_new(&consumer, &options), 0);
    return consumer;
}

static void disconnect(struct tw_lane *lane) {
    tw_consumer_free(lane->consumer);
    lane->consumer = NULL;
}

static int refuse_data(void *user, const void *data, size_t size) {
    (void)user, (void)data, (void)size;
    return -EPIPE;
}

static int save_data(void *user, const void *data, size_t size) {
    const struct tw_lane *lane = user;
    return !lane->is_vanishing && fwrite(data, 1, size, lane->trace) == size ? 0 : -EPIPE;
}

static void stop_following(void *user, const struct tw_consumer_result *result) {
    struct tw_lane *lane = user;
    ck_assert_msg(result->code == 0 || lane->is_vanishing, "%s: %s", lane->name, result->message);
    lane->is_following = false;
}

static void open_as_consumer(struct tw_lane *lane, const char *config) {
    const int fd = fileno(lane->trace);
    const struct tw_consumer_setup_options setup = {
        .size = sizeof setup,
        .config_text = tw_text("unique_session_name: '%s' %s", lane->name, config),
        .output_fd = lane->kind == TW_KIND_INTO_FILE ? &fd : NULL};
    lane->consumer = connect_consumer();
    CALL(lane->consumer, tw_consumer_setup, &setup);
    CALL(lane->consumer, tw_consumer_start);
    if (lane->kind == TW_KIND_STREAMED) {
        lane->is_following = true;
        ck_assert_int_eq(
            tw_consumer_read(lane->consumer, TW_CONSUMER_FOLLOW, save_data, stop_following, lane),
            0);
    } else if (lane->kind == TW_KIND_DETACHED) {
        CALL(lane->consumer, tw_consumer_detach, lane->name);
        disconnect(lane);
    }
}

void tw_lane_open(struct tw_lane *lane, enum tw_session_kind kind) {
    *lane = (struct tw_lane){
        .random = lane->random,
        .totals = lane->totals,
        .number = lane->number,
        .is_open = true,
        .kind = kind,
        .name = tw_text("%s-%" PRIu64, kinds[kind].name, ++lane->totals->n_sessions),
        .trace = fopen(trace_path(lane), "we")};
    ck_assert_ptr_nonnull(lane->trace);
    const char *config = tw_text("%s flush_timeout_ms: %d data_sources { config {"
                                 " name: 'track_event' track_event_config {"
                                 " disabled_categories: '*' enabled_categories: 'lane%u' } } }",
                                 kinds[kind].config, TW_TEST_PATIENCE_MS, lane->number);
    if (kinds[kind].is_owned)
        tw_run_ok("echo \"%s\" | tracewire start %s -c -", config, lane->name);
    else
        open_as_consumer(lane, config);
}

/* A third of them have too little memory for their bursts. */
static void start_producer(struct tw_lane *lane) {
    const enum tw_fate fate = choose(lane, TW_N_FATES);
    const unsigned n_slices = 1 + choose(lane, MAX_SLICES);
    const uint64_t n_events = UINT64_C(2) * n_slices * tw_count_writers(fate);
    lane->fates[lane->n_started] = fate;
    lane->producers[lane->n_started++] =
        tw_spawn("TRACEWIRE_SHM_SIZE=%s exec soak-producer %u %d %u",
                 choose(lane, 3) ? "16mb" : "64kb", lane->number, fate, n_slices);
    lane->n_events += n_events;
    lane->totals->n_events += n_events;
    lane->totals->n_producers += fate == TW_FATE_FORKS ? tw_count_writers(fate) : 1;
}

static void await_producers(struct tw_lane *lane) {
    for (; lane->n_ended < lane->n_started; lane->n_ended++)
        TW_ASSERT_STATUS(tw_wait(lane->producers[lane->n_ended]),
                         lane->fates[lane->n_ended] == TW_FATE_IS_KILLED ? 128 + SIGKILL : 0);
}

/* A ring counts what it overwrites in chunks, so there a shortfall need only be owned up to. */
static void account_for_events(const struct tw_lane *lane, const char *path) {
    const struct tw_reported report = tw_run_report(path);
    const uint64_t n_known = report.events + report.lost_events;
    const bool has_wrapped =
        (lane->kind == TW_KIND_WRAPPING_RING || lane->kind == TW_KIND_SHARED_RING) &&
        tw_reported_loss(report, "buffer_overwritten") + tw_reported_loss(report, "over_share") > 0;
    ck_assert_msg(has_wrapped ? n_known <= lane->n_events : n_known == lane->n_events,
                  "%s, in %s: %" PRIu64 " written, but %" PRIu64 " stored and %" PRIu64 " lost",
                  lane->name, path, lane->n_events, report.events, report.lost_events);
    ck_assert_uint_eq(report.undecodable_events, 0);
}

static void abandon_snapshot(struct tw_lane *lane) {
    struct tw_consumer *consumer = connect_consumer();
    const struct tw_consumer_clone_options source = {.size = sizeof source, .name = lane->name};
    CALL(consumer, tw_consumer_clone, &source);
    ck_assert_int_eq(tw_consumer_read(consumer, 0, refuse_data, NULL, NULL), -EPIPE);
    tw_consumer_free(consumer);
    lane->totals->n_vanished++;
}

static void take_snapshot(struct tw_lane *lane) {
    lane->totals->n_snapshots++;
    if (choose(lane, 3) == 0) {
        abandon_snapshot(lane);
    } else if (kinds[lane->kind].is_owned && choose(lane, 2)) {
        tw_run_ok("tracewire snapshot %s", lane->name);
    } else {
        await_producers(lane);
        tw_run_ok("tracewire snapshot %s -o snapshot.pftrace", lane->name);
        account_for_events(lane, "snapshot.pftrace");
    }
}

void tw_lane_step(struct tw_lane *lane) {
    if (lane->is_following)
        ck_assert_int_eq(tw_consumer_dispatch(lane->consumer, 0), 0);
    const unsigned choice = choose(lane, 8);
    if (lane->n_started == TW_LANE_MAX_PRODUCERS || (lane->n_started > 0 && choice == 0))
        tw_lane_close(lane);
    else if (lane->n_started > 0 && choice <= 2 && kinds[lane->kind].keeps_events)
        take_snapshot(lane);
    else if (choice == 3)
        tw_run_ok("tracewire flush %s", lane->name);
    else
        start_producer(lane);
}

/* Its session is still running, and so may its producers be. */
static void vanish(struct tw_lane *lane) {
    lane->is_vanishing = true;
    lane->totals->n_vanished++;
    if (kinds[lane->kind].keeps_events)
        ck_assert_int_eq(tw_consumer_read(lane->consumer, 0, refuse_data, NULL, NULL), -EPIPE);
}

static void stop_and_read(struct tw_lane *lane) {
    await_producers(lane);
    CALL(lane->consumer, tw_consumer_stop);
    while (lane->is_following)
        ck_assert_int_eq(tw_consumer_dispatch(lane->consumer, -1), 0);
    if (kinds[lane->kind].keeps_events)
        CALL(lane->consumer, tw_consumer_read, 0, save_data);
}

static void close_as_consumer(struct tw_lane *lane) {
    if (lane->kind == TW_KIND_DETACHED) {
        lane->consumer = connect_consumer();
        CALL(lane->consumer, tw_consumer_attach, lane->name);
    }
    if (choose(lane, 4) == 0)
        vanish(lane);
    else
        stop_and_read(lane);
    disconnect(lane);
}

void tw_lane_close(struct tw_lane *lane) {
    if (!kinds[lane->kind].is_owned)
        close_as_consumer(lane);
    await_producers(lane);
    ck_assert_int_eq(fclose(lane->trace), 0);
    if (kinds[lane->kind].is_owned)
        tw_run_ok("tracewire stop %s -o %s", lane->name, trace_path(lane));
    if (!lane->is_vanishing)
        account_for_events(lane, trace_path(lane));
    lane->is_open = false;
}
