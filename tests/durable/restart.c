/* What each kind of session makes of its daemon's death. */
#include "tests/durable/rig.h"

static unsigned count_through_five_crashes(struct tw_process *daemon) {
    const unsigned last = tw_test_repetitions(6000);
    const struct tw_process counter = tw_start_counting(last, 1000);
    for (unsigned kill = 1; kill <= 5; kill++) {
        tw_await_value(counter, kill * last / 6);
        tw_kill_daemon(*daemon);
        tw_await_value(counter, kill * last / 6 + last / 20);
        *daemon = tw_start_daemon("");
    }
    ck_assert_uint_eq(tw_await_count(counter), last);
    return last;
}

TW_TEST(an_owned_session_has_each_value_once_after_five_crashes) {
    struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start always");
    const unsigned last = count_through_five_crashes(&daemon);
    tw_run_ok("tracewire stop always -o trace");
    tw_assert_counts_to("trace", last);
    ck_assert_str_eq(tw_ask_catalog("SELECT name, state, producers FROM session"),
                     "always|finished|1\n");
    ck_assert_str_eq(tw_run_ok("ls " TW_BUFFERS), "ids\n");
    if (tw_has_reader())
        ck_assert_str_eq(
            tw_query_clean(
                "trace",
                "SELECT count(*), count(DISTINCT value), cast(max(value) AS int) FROM counter"),
            tw_text("%u,%u,%u", last, last, last));
    tw_stop_daemon(daemon);
}

TW_TEST_ROWS(a_running_record_completes_its_file, 2) {
    struct tw_process daemon = tw_start_daemon("");
    const struct tw_process recording = tw_start_recording(row ? "-o trace -b 4mb" : "-o trace");
    const unsigned last = count_through_five_crashes(&daemon);
    TW_ASSERT_STATUS(tw_signal_and_wait(recording, SIGINT), 0);
    tw_assert_counts_to("trace", last);
    tw_stop_daemon(daemon);
}

TW_TEST_ROWS(a_detached_session_goes_on, 2) {
    tw_require_perfetto();
    struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config", tw_text(TW_TRACK_EVENT_CONFIG "write_into_file: true %s",
                                    row ? "file_write_period_ms: 100" : ""));
    tw_run_ok("tracewire config encode config | perfetto -c - -o trace --detach=key");
    const unsigned last = count_through_five_crashes(&daemon);
    tw_run_ok("perfetto --attach=key --stop");
    tw_assert_counts_to("trace", last);
    tw_stop_daemon(daemon);
}

TW_TEST(an_owned_session_outlives_a_clean_restart) {
    struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start always");
    const struct tw_process counter = tw_start_counting(UINT32_MAX, 50000);
    tw_await_value(counter, 2000);
    tw_stop_daemon(daemon);
    daemon = tw_start_daemon("");
    kill(counter.pid, SIGUSR1);
    const unsigned last = tw_await_count(counter);
    tw_run_ok("tracewire stop always -o trace");
    tw_assert_counts_to("trace", last);
    tw_stop_daemon(daemon);
}

TW_TEST(a_session_whose_consumer_is_gone_is_stored_as_interrupted) {
    struct tw_process daemon = tw_start_daemon("");
    const struct tw_process recording = tw_start_recording("-o trace -b 4mb");
    tw_await_count(tw_start_counting(3000, 100000));
    tw_kill_daemon(daemon);
    tw_signal_and_wait(recording, SIGKILL);
    daemon = tw_start_daemon("");
    ck_assert_str_eq(tw_newest_state(), "interrupted");
    tw_run_ok("tracewire sessions get 1 -o saved");
    tw_assert_counts_to("saved", 3000);
    tw_stop_daemon(daemon);
}

TW_TEST(a_crash_while_a_session_is_being_interrupted_spares_its_file) {
    struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config", TW_TRACK_EVENT_CONFIG
                  "write_into_file: true file_write_period_ms: 100 flush_timeout_ms: 60000");
    const struct tw_process recording = tw_start_recording("-c config -o trace");
    const struct tw_process counter = tw_start_counting(3000, 100000);
    tw_await_count(counter);
    TW_WAIT_UNTIL(tw_run("find . -maxdepth 1 -name '.*' -size +30k | grep -q .").status == 0);
    kill(recording.pid, SIGSTOP);
    daemon = tw_crash_and_restart(daemon);
    tw_await_producers(1);
    kill(counter.pid, SIGSTOP); /* so that the last flush does not end */
    tw_signal_and_wait(recording, SIGKILL);
    TW_WAIT_UNTIL(tw_run("tracewire stats 1").status != 0);
    tw_kill_daemon(daemon);
    kill(counter.pid, SIGCONT);
    daemon = tw_start_daemon("");
    ck_assert_str_eq(tw_newest_state(), "interrupted");
    tw_run_ok("tracewire sessions get 1 -o rest && cat $(find . -maxdepth 1 -name '.*' -size +30k) "
              "rest >whole");
    tw_assert_counts_to("whole", 3000);
    tw_stop_daemon(daemon);
}

TW_TEST(a_deadline_that_passed_in_the_outage_still_waits_for_the_producers) {
    struct tw_process daemon = tw_start_daemon("");
    const struct tw_process counter = tw_spawn("exec durable_count 1500 1000");
    tw_await_producers(1);
    tw_run_ok("tracewire start brief -t 1s");
    tw_await_value(counter, 10);
    tw_kill_daemon(daemon);
    tw_await_count(counter);
    daemon = tw_start_daemon("");
    TW_WAIT_UNTIL(strcmp(tw_newest_state(), "finished") == 0);
    tw_run_ok("tracewire sessions get brief -o trace");
    tw_assert_counts_to("trace", 1500);
    tw_stop_daemon(daemon);
}

TW_TEST(a_producer_that_ends_in_the_outage_is_named) {
    struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start always");
    const struct tw_process counter = tw_start_counting(100, 100000);
    tw_await_count(counter);
    tw_run_ok("tracewire flush always");
    tw_kill_daemon(daemon);
    tw_signal_and_wait(counter, SIGKILL);
    daemon = tw_start_daemon("");
    TW_ASSERT_SAYS("tracewire stop always -o trace", 0,
                   tw_text("pid %d ended while the daemon was down", counter.pid));
    tw_assert_counts_to("trace", 100);
    tw_stop_daemon(daemon);
}

TW_TEST(perfettos_producer_rejoins_as_a_new_instance) {
    tw_require_perfetto();
    struct tw_process daemon = tw_start_daemon("");
    tw_write_file(
        "config",
        "buffers { size_kb: 1024 } data_sources { config { name: 'linux.system_info' } }");
    /* In a mount namespace without tracefs, which it would otherwise reset. */
    if (tw_run("unshare -rm true").status != 0)
        tw_test_skip("user namespaces");
    tw_spawn("exec unshare -rm sh -c 'mount -t tmpfs none /sys/kernel && exec traced_probes'");
    tw_await_producers(1);
    tw_run_ok("tracewire start always -c config && tracewire flush always");
    daemon = tw_crash_and_restart(daemon);
    tw_await_producers(1);
    TW_WAIT_UNTIL(
        strcmp(tw_run_ok("tracewire stats always --json | grep -c 'instances_started.: 2' || true"),
               "1\n") == 0);
    tw_run_ok("tracewire stop always -o trace");
    enum {
        CPU_INFO = 67
    };
    ck_assert_uint_eq(tw_count_packets("trace", CPU_INFO), 2);
    tw_stop_daemon(daemon);
}

TW_TEST(buffers_on_disk_are_stored_after_a_reboot) {
    setenv("TRACEWIRE_RUNTIME_DIR", "runtime", true);
    struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start lost && tracewire start kept --storage disk");
    tw_await_count(tw_start_counting(1000, 100000));
    tw_run_ok("tracewire flush kept");
    tw_kill_daemon(daemon);
    tw_run_ok("rm -r runtime");
    daemon = tw_start_daemon("");
    tw_run_ok("tracewire sessions get kept -o trace");
    tw_assert_counts_to("trace", 1000);
    ck_assert_str_eq(tw_ask_catalog("SELECT state FROM session"), "interrupted\ninterrupted\n");
    TW_ASSERT_STATUS(tw_run("tracewire sessions get lost -o none"), 1);
    tw_stop_daemon(daemon);
}

TW_TEST(a_second_daemon_on_the_same_state_folder_is_refused) {
    const struct tw_process daemon = tw_start_daemon("");
    TW_ASSERT_SAYS("PERFETTO_PRODUCER_SOCK_NAME=p2 PERFETTO_CONSUMER_SOCK_NAME=c2 tracewired", 1,
                   "another tracing service is running on the state folder");
    tw_run_ok("tracewire start always");
    tw_stop_daemon(daemon);
}
