/* The SDK as services and sessions come and go. Most of these trace the test's own process. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <tracewire.h>

#include "tests/sdk/rig.h"

static void init(void) {
    const struct tw_options options = {.size = sizeof options, .wait_ms = TW_TEST_PATIENCE_MS};
    ck_assert_int_eq(tw_init(&options), 0);
}

/* Spins, to write as soon as possible after the category comes on. */
static void record_one_instant(void) {
    const struct tw_process recorder = tw_spawn("exec tracewire record -o t.pftrace");
    const uint64_t deadline_ms = tw_monotonic_ms() + TW_TEST_PATIENCE_MS;
    while (!TW_ENABLED("test") && tw_monotonic_ms() < deadline_ms)
        continue;
    TW_INSTANT("test", "first");
    tw_stop_recording(recorder);
    ck_assert(!TW_ENABLED("test"));
    ck_assert_uint_eq(tw_run_report("t.pftrace").events, 1);
}

TW_TEST(with_no_service_the_program_runs_as_usual) {
    int n_evaluated = 0;
    TW_INSTANT("test", "before tw_init", TW_INT("n", n_evaluated++));
    ck_assert_int_eq(tw_trigger("early"), -ENOTCONN);
    const uint64_t began_ms = tw_monotonic_ms();
    init();
    init();
    ck_assert_uint_lt(tw_monotonic_ms() - began_ms, TW_TEST_PATIENCE_MS);

    errno = EDOM;
    TW_SLICE("test", "slice", TW_INT("n", n_evaluated++));
    TW_COUNTER("test", "counter", n_evaluated++);
    const int rc = tw_trigger("nobody");
    const int errno_after = errno;
    ck_assert_int_eq(rc, -ENOTCONN);
    ck_assert_int_eq(errno_after, EDOM);
    ck_assert_int_eq(n_evaluated, 0);
    ck_assert(!TW_ENABLED("test"));
}

TW_TEST(categories_show_in_the_status_once_they_have_run) {
    const struct tw_process daemon = tw_start_daemon("");
    ck_assert(!TW_ENABLED("before"));
    init();
    ck_assert(!TW_ENABLED("after"));
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status --json"), "\"after\""));
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire status --json"), "\"before\"");
    tw_stop_daemon(daemon);
}

TW_TEST(bad_options_are_refused_and_good_ones_work_afterwards) {
    struct {
        struct tw_options known;
        uint64_t newer;
    } options = {.known.size = sizeof options, .newer = 1};
    ck_assert_int_eq(tw_init(&options.known), -ENOTSUP);
    options.newer = 0;
    options.known.shm_bytes = 1;
    ck_assert_int_eq(tw_init(&options.known), -EINVAL);
    options.known.shm_bytes = 100000;
    ck_assert_int_eq(tw_init(&options.known), 0);
    ck_assert_int_eq(tw_trigger(""), -EINVAL);
}

TW_TEST(tw_init_gives_up_on_a_service_that_does_not_answer) {
    const struct tw_process daemon = tw_start_daemon("");
    kill(daemon.pid, SIGSTOP);
    ck_assert_int_eq(
        tw_init(&(struct tw_options){.size = sizeof(struct tw_options), .wait_ms = 50}), 0);
    kill(daemon.pid, SIGCONT);
    record_one_instant();
    tw_stop_daemon(daemon);
}

TW_TEST(once_tw_enabled_is_true_the_next_event_is_recorded) {
    const struct tw_process daemon = tw_start_daemon("");
    init();
    for (unsigned i = 0; i < tw_test_repetitions(100); i++)
        record_one_instant();
    tw_stop_daemon(daemon);
}

TW_TEST(it_finds_a_service_that_starts_late_and_one_that_restarts) {
    init();
    struct tw_process daemon = tw_start_daemon("");
    record_one_instant();

    const struct tw_process recorder = tw_spawn("exec tracewire record -o doomed.pftrace");
    TW_WAIT_UNTIL(TW_ENABLED("test"));
    TW_BEGIN("test", "outlives the service");
    tw_signal_and_wait(daemon, SIGKILL);
    tw_signal_and_wait(recorder, SIGKILL);

    daemon = tw_start_stranger();
    TW_WAIT_UNTIL(!TW_ENABLED("test"));
    record_one_instant();
    tw_stop_daemon(daemon);
}

static size_t count_started_sessions(void) {
    json_t *status = json_loads(tw_run_ok("tracewire status --json"), 0, NULL);
    const json_t *sessions = json_object_get(status, "sessions");
    size_t n_started = 0;
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *state = json_object_get(json_array_get(sessions, i), "state");
        n_started += strcmp(json_string_value(state), "STARTED") == 0;
    }
    json_decref(status);
    return n_started;
}

TW_TEST(sixteen_sessions_record_at_once_and_the_next_is_told) {
    const struct tw_process daemon = tw_start_daemon("");
    struct tw_process recorders[17];
    for (int i = 0; i < 17; i++)
        recorders[i] = tw_spawn("exec tracewire record -b 256kb -o %d.pftrace", i);
    TW_WAIT_UNTIL(count_started_sessions() == 17);
    (void)tw_run_ok("sdk-workload slices 1000");

    int n_whole = 0;
    int n_told = 0;
    for (int i = 0; i < 17; i++) {
        n_told += strstr(tw_signal_and_wait(recorders[i], SIGINT).err, "16 sessions") != NULL;
        n_whole += tw_run_report(tw_text("%d.pftrace", i)).events == 2000;
    }
    tw_stop_daemon(daemon);
    ck_assert_int_eq(n_whole, 16);
    ck_assert_int_eq(n_told, 1);
}

static atomic_bool is_finished;

static void *write_until_finished(void *unused) {
    while (!is_finished) {
        TW_SLICE("test", "outer", TW_STR("text", "some"));
        for (int i = 0; i < 20; i++) {
            TW_SLICE("other", "inner");
        }
        usleep(100);
    }
    return unused;
}

TW_TEST(sessions_start_and_stop_while_threads_write) {
    const struct tw_process daemon = tw_start_daemon("");
    init();
    pthread_t threads[4];
    for (size_t i = 0; i < TW_COUNT(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, write_until_finished, NULL), 0);
    for (unsigned i = 0; i < tw_test_repetitions(50); i++) {
        (void)tw_run_ok("tracewire record -t 50ms -o t.pftrace");
        const struct tw_reported report = tw_run_report("t.pftrace");
        ck_assert_uint_eq(report.undecodable_events + report.lost_events, 0);
        ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), 0);
    }
    is_finished = true;
    for (size_t i = 0; i < TW_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    tw_stop_daemon(daemon);
}

TW_TEST(the_config_chooses_categories_and_can_hide_arguments) {
    tw_write_file("c.pbtxt", "buffers { size_kb: 256 } data_sources { config {"
                             " name: 'track_event' track_event_config {"
                             " enabled_categories: ['test', 'net*'] filter_debug_annotations: true"
                             " disabled_categories: ['*', 'net'] } } }");
    (void)tw_run_ok("tracewire record -c c.pbtxt -o t.pftrace -- sdk-workload categories");
    ck_assert_uint_eq(tw_run_report("t.pftrace").events, 2);
    tw_assert_rows("SELECT category, name, extract_arg(arg_set_id, 'debug.secret') IS NULL"
                   " FROM slice",
                   "net.io,net.io,1\ntest,test,1");
}

TW_TEST(timestamps_never_go_back_and_stay_within_two_microseconds_of_boottime) {
    const unsigned n_events = tw_test_repetitions(100000);
    (void)tw_run_ok("tracewire record -o t.pftrace -- sdk-workload timestamps %u", n_events / 2);
    ck_assert_uint_eq(tw_run_report("t.pftrace").events, n_events);
    tw_assert_rows("SELECT count(*), sum(ts < ns - 2000), sum(ts > next_ns + 2000),"
                   " sum(ts > next_ts) FROM (SELECT ts, ns, lead(ns) OVER w AS next_ns,"
                   " lead(ts) OVER w AS next_ts FROM (SELECT ts, name,"
                   " extract_arg(arg_set_id, 'debug.i') AS i,"
                   " extract_arg(arg_set_id, 'debug.ns') AS ns FROM slice)"
                   " WINDOW w AS (ORDER BY i, name DESC))",
                   tw_text("%u,0,0,0", n_events));
}

TW_TEST(a_trigger_stops_a_session) {
    const struct tw_process service = tw_start_traced();
    tw_write_file("c.pbtxt", "buffers { size_kb: 256 }"
                             " data_sources { config { name: 'track_event' } }"
                             " trigger_config { trigger_mode: STOP_TRACING"
                             " trigger_timeout_ms: 600000 triggers { name: 'slow' } }");
    const struct tw_process recorder = tw_start_recording("-c c.pbtxt");
    init();
    TW_INSTANT("test", "the cause");
    ck_assert_int_eq(tw_trigger("slow"), 0);
    TW_ASSERT_STATUS(tw_wait(recorder), 0);
    tw_stop_service(service);
    ck_assert_uint_eq(tw_reported_count(tw_run_report("t.pftrace"), "the cause"), 1);
}
