/* How listing scales with the catalog. Each sample is what `tracewire sessions` does with no
 * daemon: start a private service, open the catalog, list 20 sessions and stop. The last row starts
 * a daemon instead. Samples of the two sizes alternate, and the medians are compared. */
#include <stdio.h>

#include "tests/catalog/rig.h"

enum {
    FEW = 1000,
    MANY = 100000,
    N_LISTED = 20,
    N_SAMPLES = 101
};

/* A session a second, each with a trace; the oldest are the rare ones, so that a scan would show.
 */
static void fill(int count) {
    enter_private();
    record_session("model");
    leave_private();
    ask("WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < %d)"
        " INSERT INTO session SELECT i, service, 5, i, uuid,"
        " iif(i < 40, 'rare-' || (i %% 2), 'job-' || i), owner_uid, config,"
        " iif(i < 40, iif(i %% 2, 'failed', 'interrupted'), state), NULL,"
        " created_ns - (%d - i) * 1000000000, started_ns, ended_ns, 1, 1, 0, 0, i, 0, 0,"
        " owner_name FROM n, session;"
        "INSERT INTO trace SELECT NULL, id, 'final', 0, created_ns, 1000, hex(zeroblob(32)),"
        " printf('%%016x-000000-final.pftrace', key), NULL FROM session",
        count, count);
    tw_run_ok("mv state state-%d", count);
}

static uint64_t sample_ns(int count, struct tw_span filter, bool uses_daemon) {
    setenv("TRACEWIRE_STATE_DIR", tw_text("state-%d", count), 1);
    const struct tw_span request = JOIN(number_field(1, N_LISTED), filter);
    struct tw_process daemon = {0};
    const uint64_t began_ns = tw_clock_ns(CLOCK_MONOTONIC);
    if (uses_daemon)
        daemon = tw_start_daemon("");
    else
        enter_private();
    const struct tw_span response = call(TW_RPC_LIST_SESSIONS, request);
    leave_private();
    const uint64_t took_ns = tw_clock_ns(CLOCK_MONOTONIC) - began_ns;
    if (uses_daemon)
        tw_stop_daemon(daemon);
    ck_assert_uint_ge(count_in(response, 1), N_LISTED - 1);
    return took_ns;
}

static int compare(const void *a, const void *b) {
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static double median_ms(uint64_t samples[N_SAMPLES]) {
    const size_t middle = N_SAMPLES / 2;
    qsort(samples, N_SAMPLES, sizeof *samples, compare);
    return (double)samples[middle] / 1e6;
}

static void measure(const char *what, struct tw_span filter, bool uses_daemon) {
    uint64_t few[N_SAMPLES], many[N_SAMPLES];
    for (size_t i = 0; i < N_SAMPLES; i++) {
        few[i] = sample_ns(FEW, filter, uses_daemon);
        many[i] = sample_ns(MANY, filter, uses_daemon);
    }
    printf("%-26s %8.2f ms %8.2f ms %6.2f\n", what, median_ms(few), median_ms(many),
           median_ms(many) / median_ms(few));
    fflush(stdout);
}

TW_TEST(listing) {
    fill(FEW);
    fill(MANY);
    printf("%-26s %11d %11d %6s\n", "sessions", FEW, MANY, "ratio");
    measure("newest", NOTHING, false);
    measure("name rare-1", text_field(2, "rare-1"), false);
    measure("name rare-*", text_field(2, "rare-*"), false);
    measure("name job-*", text_field(2, "job-*"), false);
    measure("name *e-1 (no index)", text_field(2, "*e-1"), false);
    measure("state finished", text_field(3, "finished"), false);
    measure("state failed", text_field(3, "failed"), false);
    measure("state interrupted", text_field(3, "interrupted"), false);
    measure("until 10 minutes ago",
            number_field(5, tw_clock_ns(CLOCK_REALTIME) - 600 * TW_NS_PER_S), false);
    measure("newest, from a new daemon", NOTHING, true);
}
