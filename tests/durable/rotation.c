/* Long recordings, stored in parts. */
#include "tests/durable/rig.h"

static long count_parts(void) {
    return strtol(tw_ask_catalog("SELECT count(*) FROM trace"), NULL, 10);
}

static void await_parts(long count) {
    TW_WAIT_UNTIL(count_parts() >= count);
}

TW_TEST_ROWS(parts_load_alone_and_hold_each_event_once, 2) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start long -b 8mb %s",
              row ? "--rotate-size 100kb" : "--rotate-every 100ms");
    const struct tw_process counter = tw_start_counting(UINT32_MAX, row ? 100000 : 1000);
    await_parts(3);
    kill(counter.pid, SIGUSR1);
    const unsigned last = tw_await_count(counter);
    tw_run_ok("tracewire stop long -o whole");
    ck_assert_uint_ge(tw_assert_parts_count_to("long", last), 4);
    tw_assert_counts_to("whole", last);
    if (row)
        ck_assert_str_eq(
            tw_ask_catalog("SELECT min(bytes) >= 102400 FROM trace WHERE kind = 'part'"), "1\n");
    tw_stop_daemon(daemon);
}

TW_TEST(a_part_can_end_while_its_writer_is_frozen) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start long --rotate-every 100ms");
    const struct tw_process counter = tw_start_counting(UINT32_MAX, 1000);
    kill(counter.pid, SIGSTOP);
    await_parts(count_parts() + 2);
    kill(counter.pid, SIGCONT);
    await_parts(count_parts() + 1);
    kill(counter.pid, SIGUSR1);
    const unsigned last = tw_await_count(counter);
    tw_run_ok("tracewire stop long");
    tw_assert_parts_count_to("long", last);
    tw_stop_daemon(daemon);
}

TW_TEST(a_compressed_part_loads_alone_in_perfettos_reader) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start long --rotate-every 100ms --compress deflate");
    const struct tw_process counter = tw_start_counting(UINT32_MAX, 5000);
    await_parts(3);
    kill(counter.pid, SIGUSR1);
    const unsigned last = tw_await_count(counter);
    tw_run_ok("tracewire stop long -o whole");
    ck_assert_uint_eq(tw_run_report("whole").events, last);
    tw_run_ok("tracewire sessions get long -o part --trace %s",
              tw_ask_catalog(
                  "SELECT id FROM trace WHERE kind = 'part' ORDER BY id < 2, bytes DESC LIMIT 1"));
    ck_assert_uint_eq(tw_count_events("part"), 0); /* in the clear */
    const struct tw_reported part = tw_run_report("part");
    ck_assert_uint_gt(part.events, 0);
    if (tw_has_reader())
        ck_assert_uint_eq(
            strtoull(tw_query_clean("part", "SELECT count(*) FROM counter"), NULL, 10),
            part.events);
    tw_stop_daemon(daemon);
}
