/* A busy daemon is killed at random moments: while it takes commits, streams, rotates, stores
 * snapshots and writes its catalog, and while it recovers from the last time. */
#include <poll.h>

#include "common/base/random.h"
#include "tests/durable/rig.h"

enum {
    LONGEST_LIFE_MS = 150
};

static void check_listed_traces(void) {
    ck_assert_str_eq(tw_ask_catalog("PRAGMA integrity_check"), "ok\n");
    char *rows = (char *)tw_ask_catalog("SELECT session_id, id FROM trace WHERE kind = 'snapshot'");
    ck_assert_str_ne(rows, "");
    for (char *row; (row = strsep(&rows, "\n")) && *row;) {
        const char *session = strsep(&row, "|");
        tw_run_ok("tracewire sessions get %s --trace %s -o one", session, row);
        unsigned first;
        tw_read_run("one", &first);
    }
}

TW_TEST(no_kill_loses_or_repeats_an_event_or_harms_the_catalog) {
    struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start parts --rotate-size 64kb --rotate-every 200ms");
    tw_run_ok("tracewire start ring -b 256kb --snapshot-on now --min-interval 1ms");
    const struct tw_process recording = tw_start_recording("-o streamed");
    const struct tw_process counter = tw_start_counting(UINT32_MAX, 20000);
    const struct tw_process asker = tw_spawn("until test -e enough; do tracewire trigger now; "
                                             "tracewire snapshot ring -o copy; done 2>/dev/null");
    uint64_t random = tw_test_seed();
    for (unsigned i = 0; i < tw_test_repetitions(200); i++) {
        poll(NULL, 0, (int)tw_random_below(&random, LONGEST_LIFE_MS)); /* the random moment */
        daemon = tw_crash_and_restart(daemon);
        if (i % 10 == 0) /* or the recording might never get to resume */
            tw_run_ok("tracewire snapshot ring");
    }
    tw_write_file("enough", "");
    tw_wait(asker);
    kill(counter.pid, SIGUSR1);
    const unsigned last = tw_await_count(counter);

    TW_ASSERT_STATUS(tw_signal_and_wait(recording, SIGINT), 0);
    tw_assert_counts_to("streamed", last);
    tw_run_ok("tracewire stop parts");
    ck_assert_uint_gt(tw_assert_parts_count_to("parts", last), 1);
    check_listed_traces();
    tw_stop_daemon(daemon);
}
