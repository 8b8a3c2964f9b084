/* One daemon, with producers, consumers and sessions coming and going: for a few rounds, or under
 * --long for ten minutes. One session and one producer stay throughout. */
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/base/random.h"
#include "tests/soak/footprint.h"
#include "tests/soak/lane.h"
#include "tests/support/daemon.h"

enum {
    SHORT_ROUNDS = 4,
    SHORT_ROUND_STEPS = 20,
    LONG_MS = 10 * 60 * 1000,
    LONG_ROUND_STEPS = 250,
    LONG_STEP_US = 20000, /* which keeps it to about a third of a core */
    MAX_ROUNDS = LONG_MS / (LONG_ROUND_STEPS * LONG_STEP_US / 1000) + 1,
    /* For the allocator's whims. A short run is over before the caches have filled. */
    SHORT_SLACK_KIB = 4096,
    LONG_SLACK_KIB = 1024,
    SLACK_MAPPINGS = 8,
};

/* A process that stays, and what it held between rounds. */
struct resident {
    const char *name;
    struct tw_process process;
    struct tw_footprint samples[MAX_ROUNDS];
};

static uint64_t random_state;
static struct tw_soak_totals totals;
static struct tw_lane lanes[TW_N_LANES];

/* The kinds of session take turns, so that even the shortest run has them all. */
static void run_round(unsigned n_steps, useconds_t pause_us) {
    for (unsigned step = 0; step < n_steps; step++) {
        struct tw_lane *lane = &lanes[tw_random_below(&random_state, TW_N_LANES)];
        if (!lane->is_open)
            tw_lane_open(lane, totals.n_sessions % TW_N_KINDS);
        tw_lane_step(lane);
        usleep(pause_us);
    }
    for (size_t i = 0; i < TW_N_LANES; i++)
        if (lanes[i].is_open)
            tw_lane_close(&lanes[i]);
}

static size_t count_in_status(const char *key) {
    json_t *status = json_loads(tw_run_ok("tracewire status --json"), 0, NULL);
    const size_t count = json_array_size(json_object_get(status, key));
    json_decref(status);
    return count;
}

/* Leaves out the stored traces, which retention bounds. */
static long count_state_files(void) {
    return tw_count_files("state/{*,*/*}") - tw_count_files("state/traces/*");
}

static bool has_only_listed_traces(void) {
    const char *n_listed = tw_run_ok("sqlite3 -readonly -cmd '.timeout 60000' state/catalog.db"
                                     " 'SELECT count(*) FROM trace'");
    return strtol(n_listed, NULL, 10) == tw_count_files("state/traces/*");
}

static bool holds_no_more(struct tw_footprint now, struct tw_footprint before) {
    return now.n_descriptors <= before.n_descriptors && now.n_threads <= before.n_threads &&
           now.n_file_mappings <= before.n_file_mappings;
}

static void print_footprint(const struct resident *resident, unsigned round) {
    const struct tw_footprint held = resident->samples[round];
    printf("%s after round %u: %ld descriptors, %ld threads, %ld + %ld mappings, %ld KiB\n",
           resident->name, round + 1, held.n_descriptors, held.n_threads, held.n_file_mappings,
           held.n_other_mappings, held.private_kib);
    fflush(stdout);
}

/* It must give back all that the round made it take. The first round sets the mark. */
static void sample(struct resident *resident, unsigned round) {
    struct tw_footprint *now = &resident->samples[round];
    const uint64_t began_ms = tw_monotonic_ms();
    do {
        *now = tw_measure_footprint(resident->process.pid);
    } while (!holds_no_more(*now, resident->samples[0]) &&
             tw_monotonic_ms() - began_ms < TW_TEST_PATIENCE_MS && usleep(10000) == 0);
    print_footprint(resident, round);
    ck_assert_msg(holds_no_more(*now, resident->samples[0]), "%s has a leak", resident->name);
}

static int compare_memory(const void *left, const void *right) {
    const struct tw_footprint *a = left, *b = right;
    return (int)(a->private_kib - b->private_kib);
}

static struct tw_footprint sort_for_median(struct tw_footprint *samples, unsigned n_samples) {
    qsort(samples, n_samples, sizeof *samples, compare_memory);
    return samples[n_samples / 2];
}

/* The heap rises and falls by a megabyte, and caches fill at first. So this compares the medians of
 * the second and the last quarter of the run. */
static void assert_flat_memory(struct resident *resident, unsigned n_rounds) {
    const long slack_kib = tw_test_is_long() ? LONG_SLACK_KIB : SHORT_SLACK_KIB;
    const unsigned quarter = n_rounds / 4;
    ck_assert_uint_gt(quarter, 0);
    const struct tw_footprint early = sort_for_median(resident->samples + quarter, quarter);
    const struct tw_footprint late =
        sort_for_median(resident->samples + n_rounds - quarter, quarter);
    ck_assert_msg(late.private_kib <= early.private_kib + slack_kib &&
                      late.n_other_mappings <= early.n_other_mappings + SLACK_MAPPINGS,
                  "%s grew from %ld to %ld KiB, and from %ld to %ld mappings", resident->name,
                  early.private_kib, late.private_kib, early.n_other_mappings,
                  late.n_other_mappings);
}

static unsigned churn(struct resident *daemon, struct resident *producer) {
    const bool is_long = tw_test_is_long();
    const uint64_t began_ms = tw_monotonic_ms();
    long n_state_files = 0;
    unsigned round = 0;
    for (; is_long ? tw_monotonic_ms() - began_ms < LONG_MS : round < SHORT_ROUNDS; round++) {
        run_round(is_long ? LONG_ROUND_STEPS : SHORT_ROUND_STEPS, is_long ? LONG_STEP_US : 0);
        TW_WAIT_UNTIL(count_in_status("sessions") == 1 && count_in_status("producers") == 1);
        sample(daemon, round);
        sample(producer, round);
        if (round == 0)
            n_state_files = count_state_files();
        TW_WAIT_UNTIL(count_state_files() <= n_state_files && has_only_listed_traces());
    }
    return round;
}

static void print_totals(struct tw_reported whole, uint64_t began_ms) {
    struct rusage own, children;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    printf("%" PRIu64 " sessions, %" PRIu64 " snapshots, %" PRIu64 " vanished consumers, %" PRIu64
           " producers\n%" PRIu64 " events written, %" PRIu64 " stored, %" PRIu64 " lost\n"
           "%" PRIu64 " s, with %ld s of CPU time\n",
           totals.n_sessions, totals.n_snapshots, totals.n_vanished, totals.n_producers,
           totals.n_events, whole.events, whole.lost_events, (tw_monotonic_ms() - began_ms) / 1000,
           own.ru_utime.tv_sec + own.ru_stime.tv_sec + children.ru_utime.tv_sec +
               children.ru_stime.tv_sec);
    fflush(stdout);
}

TW_TEST(nothing_grows_and_every_event_is_accounted_for) {
    const uint64_t began_ms = tw_monotonic_ms();
    random_state = tw_test_seed();
    for (unsigned i = 0; i < TW_N_LANES; i++)
        lanes[i] = (struct tw_lane){.number = i, .random = &random_state, .totals = &totals};

    struct resident daemon = {"the daemon", .process = tw_start_daemon("--keep-sessions 8")};
    /* Its trace would be gigabytes, so it is read as it comes. */
    ck_assert_int_eq(mkfifo("whole.pftrace", 0600), 0);
    const struct tw_process reader = tw_spawn("exec tracewire report --json - <whole.pftrace");
    const struct tw_process recorder = tw_spawn("exec tracewire record -o - >whole.pftrace");
    TW_WAIT_UNTIL(count_in_status("sessions") == 1);
    struct resident producer = {"the producer", .process = tw_spawn("exec soak-producer")};
    TW_WAIT_UNTIL(tw_has_printed(producer.process, "residing"));

    const unsigned n_rounds = churn(&daemon, &producer);

    const char *n_its_own = TW_ASSERT_STATUS(tw_signal_and_wait(producer.process, SIGTERM), 0).out;
    totals.n_events += strtoull(n_its_own, NULL, 10);
    TW_ASSERT_STATUS(tw_signal_and_wait(recorder, SIGINT), 0);
    const struct tw_reported whole = tw_await_report(reader);
    tw_stop_daemon(daemon.process);
    print_totals(whole, began_ms);

    ck_assert_uint_eq(whole.events + whole.lost_events, totals.n_events);
    ck_assert_uint_eq(whole.undecodable_events, 0);
    if (!*TW_SANITIZE) { /* which holds on to freed memory, and has looked for leaks itself */
        assert_flat_memory(&daemon, n_rounds);
        assert_flat_memory(&producer, n_rounds);
    }
}
