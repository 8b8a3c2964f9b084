/* A detached session loses nothing when its daemon is killed and started again. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/rejoin/rig.h"

enum {
    N_THREADS = 8
};

static void write_slices(unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        TW_SLICE("test", "work");
    }
}

TW_TEST_ROWS(events_before_during_and_after_an_outage_are_each_kept_once, 2) {
    struct tw_process daemon = start_detached(TRACK_CONFIG);
    host_init((struct tw_options){0});
    TW_BEGIN("test", "throughout");
    write_slices(10000);
    tw_signal_and_wait(daemon, row == 0 ? SIGKILL : SIGTERM);
    write_slices(20000);
    ck_assert_int_eq(tw_trigger("unheard"), -ENOTCONN);
    host_init((struct tw_options){0});
    daemon = restart();
    write_slices(5000);
    TW_END("test");

    const struct tw_reported report = finish_with_report(attach());
    tw_stop_daemon(daemon);
    ck_assert_uint_eq(report.events, 2 * 35001);
    ck_assert_uint_eq(report.lost_events, 0);
    if (row == 0)
        tw_assert_rows("SELECT name, depth, count(*) FROM slice WHERE dur >= 0 GROUP BY 1, 2",
                       "throughout,0,1\nwork,1,35000");
}

/* The second round shows that the memory was given back, and that no drop is counted twice. */
TW_TEST(what_overflows_the_memory_is_counted_exactly) {
    struct tw_process daemon = start_detached(TRACK_CONFIG);
    host_init((struct tw_options){.shm_bytes = 64 << 10});
    for (int round = 0; round < 2; round++) {
        tw_signal_and_wait(daemon, SIGKILL);
        for (int i = 0; i < 50000; i++) {
            if (round == 0)
                TW_INSTANT("test", "first");
            else
                TW_INSTANT("test", "second");
        }
        daemon = restart();
    }
    const struct tw_reported report = finish_with_report(attach());
    tw_stop_daemon(daemon);
    ck_assert_uint_gt(tw_reported_count(report, "first"), 1000);
    ck_assert_uint_gt(tw_reported_count(report, "second"), 1000);
    ck_assert_uint_gt(report.lost_events, 50000);
    ck_assert_uint_eq(tw_reported_loss(report, "shared_memory_full"), report.lost_events);
    ck_assert_uint_eq(report.events + report.lost_events, 100000);
}

static atomic_int n_callbacks;

static void count_call(const struct tw_instance_info *info) {
    (void)info;
    n_callbacks++;
}

static struct tw_data_source *register_counting(void) {
    return host_register(
        (struct tw_data_source_options){.on_start = count_call, .on_destroy = count_call});
}

/* A packet of several chunks is open across the restart. */
TW_TEST(a_data_source_is_not_told_and_keeps_its_instance) {
    struct tw_process daemon = start_detached(PLAIN_CONFIG);
    struct tw_data_source *source = register_counting();
    host_init((struct tw_options){0});
    const uint64_t instance = tw_data_source_next(source, 0);
    write_to(source, instance, "before");
    tw_signal_and_wait(daemon, SIGKILL);
    write_to(source, instance, "during");

    const struct tw_span payload = bytes_in(packet_of("across", 40000), 900);
    struct tw_packet *packet = tw_packet_begin(source, instance);
    tw_packet_bytes(packet, 900, payload.data, payload.size);
    daemon = restart();
    ck_assert_int_eq(tw_packet_end(packet), 0);
    write_to(source, instance, "after");
    ck_assert_int_eq(n_callbacks, 1);
    ck_assert_str_eq(finish_with_labels(attach()), "before during across after");
    TW_WAIT_UNTIL(n_callbacks == 2);
    tw_stop_daemon(daemon);
}

TW_TEST(a_source_that_is_unregistered_in_the_outage_keeps_its_packets) {
    struct tw_process daemon = start_detached(PLAIN_CONFIG);
    struct tw_data_source *source = register_counting();
    host_init((struct tw_options){0});
    tw_signal_and_wait(daemon, SIGKILL);
    write_to_all(source, "last");
    tw_data_source_unregister(source);
    daemon = restart();
    struct consumer *consumer = attach();
    ck_assert_ptr_null(strstr(notices_of(consumer), "not recorded"));
    ck_assert_str_eq(finish_with_labels(consumer), "last");
    tw_stop_daemon(daemon);
}

TW_TEST(an_instance_stops_if_its_session_is_not_resumed) {
    struct tw_process daemon = tw_start_daemon("");
    register_counting();
    host_init((struct tw_options){0});
    start_session(PLAIN_CONFIG);
    tw_signal_and_wait(daemon, SIGKILL);
    TW_WAIT_UNTIL(tw_trigger("unheard") == -ENOTCONN);
    ck_assert_int_eq(n_callbacks, 1);
    daemon = restart();
    TW_WAIT_UNTIL(n_callbacks == 2);
    tw_stop_daemon(daemon);
}

/* Its first session has the same ids as the one that was lost. */
TW_TEST_ROWS(another_service_gets_nothing_that_was_meant_for_the_last, TW_N_SERVICE_MAKES) {
    struct tw_process service = start_detached(PLAIN_CONFIG);
    struct tw_data_source *source = register_counting();
    host_init((struct tw_options){0});
    tw_signal_and_wait(service, SIGKILL);
    write_to_all(source, "secret");
    tw_data_source_commit(source);

    service = row == TW_OUR_SERVICE ? tw_start_stranger() : tw_start_traced();
    struct consumer *consumer = consumer_with_session(PLAIN_CONFIG);
    TW_WAIT_UNTIL(n_callbacks == 3);
    write_to_all(source, "new");
    ck_assert_str_eq(finish_with_labels(consumer), "new");
    tw_stop_service(service);
}

static atomic_bool is_over;
static atomic_uint n_written;

static void *write_until_over(void *unused) {
    while (!is_over) {
        write_slices(100);
        n_written += 100;
        usleep(1000);
    }
    return unused;
}

/* Two kills in three do not wait for the hand-over, and so fall before or within it. */
TW_TEST(many_threads_lose_and_repeat_nothing_over_many_kills) {
    struct tw_process daemon = start_detached(
        "buffers { size_kb: 262144 } data_sources { config { name: 'track_event' } }");
    host_init((struct tw_options){.shm_bytes = 128 << 20});
    pthread_t threads[N_THREADS];
    for (size_t i = 0; i < N_THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, write_until_over, NULL), 0);
    for (unsigned i = 0; i < tw_test_repetitions(60); i++) {
        const unsigned goal = n_written + 7000;
        TW_WAIT_UNTIL(n_written >= goal);
        tw_signal_and_wait(daemon, SIGKILL);
        daemon = i % 3 == 2 ? restart() : tw_start_daemon("");
    }
    is_over = true;
    for (size_t i = 0; i < N_THREADS; i++)
        pthread_join(threads[i], NULL);

    const struct tw_reported report = finish_with_report(attach());
    tw_stop_daemon(daemon);
    ck_assert_uint_eq(report.lost_events, 0);
    ck_assert_uint_eq(report.events, 2 * (uint64_t)n_written);
    ck_assert_uint_eq(tw_reported_pid(report, getpid()).n_threads, N_THREADS);
}
