/* A program that records itself: through a consumer of its own, and with the one call. */
#include <pthread.h>
#include <signal.h>

#include "tests/client/fixture.h"
#include "tests/support/report.h"

enum {
    N_THREADS = 4,
    EVENTS_PER_THREAD = 25000,
};

static char message[1024];

/* Unlike emit(), it does not wait: the recording must have begun already. */
static void tick(int n_events) {
    for (int i = 0; i < n_events; i++)
        TW_INSTANT("test", "tick");
}

static void *tick_on_thread(void *unused) {
    tick(EVENTS_PER_THREAD);
    return unused;
}

static void tick_on_threads(void) {
    pthread_t threads[N_THREADS];
    for (size_t i = 0; i < N_THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, tick_on_thread, NULL), 0);
    for (size_t i = 0; i < N_THREADS; i++)
        pthread_join(threads[i], NULL);
}

static int try_to_record(const char *path, const char *config) {
    return tw_consumer_record_self(path, config, message, sizeof message);
}

static void record(const char *path, const char *config) {
    ck_assert_msg(try_to_record(path, config) == 0, "%s", message);
}

static void stop(void) {
    ck_assert_msg(tw_consumer_stop_self(message, sizeof message) == 0, "%s", message);
}

static void assert_holds(const char *path, uint64_t n_events) {
    const struct tw_reported report = tw_run_report(path);
    ck_assert_uint_eq(report.events, n_events);
    ck_assert_uint_eq(report.lost_events + report.undecodable_events, 0);
}

TW_TEST(a_private_consumer_has_this_process_as_its_producer) {
    struct tw_consumer_options options = {.size = sizeof options, .flags = TW_CONSUMER_IN_PROCESS};
    ck_assert_int_eq(tw_consumer_new(&consumer, &options), -EINVAL);
    options.backend = TW_CONSUMER_PRIVATE;
    ck_assert_int_eq(tw_consumer_new(&consumer, &options), 0);
    for (int n_events = 1000; n_events < 1002; n_events++) {
        ck_assert_int_eq(set_up(CONFIG, NULL), 0);
        ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
        tick(n_events);
        ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
        ck_assert_uint_eq(count_read(), (size_t)n_events);
        ck_assert_int_eq(tw_consumer_free_session(consumer, NULL, NULL), 0);
    }
    end();
}

TW_TEST(the_file_and_the_daemon_each_get_every_event) {
    begin(OURS);
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    emit(5);
    record("own", NULL);
    tick_on_threads();
    stop();
    tick(6);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    assert_holds("own", (uint64_t)N_THREADS * EVENTS_PER_THREAD);
    ck_assert_uint_eq(count_read(), 5 + N_THREADS * EVENTS_PER_THREAD + 6);
    end();
}

/* More often than the SDK has places for services, and with it told never to wait for one. */
TW_TEST(a_program_records_itself_again_and_again) {
    const struct tw_options options = {
        .size = sizeof options, .wait_ms = -1, .flags = TW_INIT_NO_SYSTEM_BACKEND};
    ck_assert_int_eq(tw_init(&options), 0);
    for (int n_events = 2000; n_events > 0; n_events -= 100) {
        record("own", NULL);
        tick(n_events);
        stop();
        tick(1);
        ck_assert_uint_eq(count_in_file("own"), (size_t)n_events);
    }
}

TW_TEST(a_child_that_lingers_does_not_use_up_the_places_for_services) {
    for (int i = 0; i < 10; i++) {
        record("own", NULL);
        if (fork() == 0)
            for (;;)
                pause();
        tick(10);
        stop();
        ck_assert_uint_eq(count_in_file("own"), 10);
    }
}

TW_TEST(a_small_ring_is_not_overwritten) {
    record("own", "buffers { size_kb: 64 }");
    tick_on_threads();
    stop();
    assert_holds("own", (uint64_t)N_THREADS * EVENTS_PER_THREAD);
}

TW_TEST(a_config_chooses_the_categories) {
    record("own", "data_sources { config { name: 'track_event' "
                  "track_event_config { disabled_categories: 'test' } } }");
    tick(10);
    TW_INSTANT("other", "kept");
    stop();
    assert_holds("own", 1);
}

TW_TEST(a_config_may_wait_for_a_trigger) {
    record("own", "trigger_config { trigger_mode: START_TRACING trigger_timeout_ms: 600000 "
                  "triggers { name: 'go' stop_delay_ms: 600000 } }");
    tick(10);
    ck_assert_int_eq(tw_trigger("go"), 0);
    emit(3);
    stop();
    assert_holds("own", 3);
}

TW_TEST(a_refusal_says_why_and_spares_an_earlier_file) {
    tw_write_file("own", "earlier");
    ck_assert_int_eq(try_to_record("own", "bufers {}"), -EINVAL);
    TW_ASSERT_CONTAINS(message, "config:1:1");
    ck_assert_int_eq(try_to_record("own", "data_sources { config { name: 'x' target_buffer: 9 } }"),
                     -EINVAL);
    TW_ASSERT_CONTAINS(message, "refused");
    ck_assert_int_eq(try_to_record("no/folder", NULL), -ENOENT);
    TW_ASSERT_CONTAINS(message, "no/folder");
    ck_assert_int_eq(tw_consumer_stop_self(NULL, 0), -ENOENT);
    record("other", NULL);
    ck_assert_int_eq(try_to_record("own", NULL), -EBUSY);
    stop();
    close(STDIN_FILENO);
    ck_assert_int_eq(try_to_record("own", NULL), -EBADF);
    ck_assert_str_eq(tw_read_file("own", NULL), "earlier");
}

TW_TEST(stopping_reports_a_full_disk) {
    record("/dev/full", NULL);
    tick(10);
    ck_assert_int_eq(tw_consumer_stop_self(message, sizeof message), -ECONNABORTED);
    TW_ASSERT_CONTAINS(message, strerror(ENOSPC));
}

TW_TEST(the_file_is_whole_at_exit_with_what_exit_handlers_wrote) {
    tw_run_ok("client_recorder own exit");
    assert_holds("own", 1002);
}

TW_TEST(the_file_keeps_up_with_an_idle_program_and_outlives_its_crash) {
    tw_write_file("own", "");
    const struct tw_process program = tw_spawn("exec client_recorder own stay");
    TW_WAIT_UNTIL(count_in_file("own") == 1000);
    tw_signal_and_wait(program, SIGKILL);
    assert_holds("own", 1000);
}

/* ThreadSanitizer does not let the child of a threaded process start a thread. */
#ifndef __SANITIZE_THREAD__
TW_TEST(children_leave_the_recording_alone_and_may_have_their_own) {
    tw_run_ok("ASAN_OPTIONS=detect_leaks=0 client_recorder own fork");
    assert_holds("own", 2000);
    assert_holds("child", 7);
}
#endif
