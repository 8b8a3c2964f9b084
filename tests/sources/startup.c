/* Start-up tracing: events from before there is a service, or a session. */
#include <pthread.h>

#include "tests/sources/rig.h"

enum {
    LONG_MS = 600000
};

static void write_slices(int count) {
    for (int i = 0; i < count; i++) {
        TW_SLICE("test", "work");
    }
}

static pthread_barrier_t barrier;

static void *write_then_idle(void *unused) {
    TW_INSTANT("test", "idle");
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

static struct consumer *await_adoption(const char *config) {
    struct consumer *consumer = consumer_open();
    TW_WAIT_UNTIL(count_in(consumer_state(consumer), 2) > 0);
    return start_session(config);
}

TW_TEST_ROWS(the_first_session_gets_them_with_their_slices_whole, TW_N_SERVICE_MAKES) {
    host_init((struct tw_options){.startup_ms = LONG_MS});
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, write_then_idle, NULL);
    pthread_barrier_wait(&barrier);
    TW_BEGIN("test", "main");
    write_slices(5000);

    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    struct consumer *consumer = await_adoption(TRACK_CONFIG);
    write_slices(5000);
    TW_END("test");
    const struct tw_reported report = finish_with_report(consumer);
    ck_assert_uint_eq(report.events, 20003);
    tw_assert_rows("SELECT name, depth, count(*), min(dur) >= 0 FROM slice GROUP BY 1, 2",
                   "idle,0,1,1\nmain,0,1,1\nwork,1,10000,1");
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    tw_stop_service(service);
}

TW_TEST(what_did_not_fit_meanwhile_is_counted) {
    host_init((struct tw_options){.startup_ms = LONG_MS, .shm_bytes = 64 * TW_KIB});
    write_slices(20000);
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_reported report = finish_with_report(await_adoption(TRACK_CONFIG));
    ck_assert_uint_gt(report.lost_events, 30000);
    ck_assert_uint_eq(report.events + report.lost_events, 40000);
    tw_stop_daemon(daemon);
}

TW_TEST(a_session_that_leaves_one_of_their_categories_out_does_not_get_them) {
    const struct tw_process daemon = tw_start_daemon("");
    host_init((struct tw_options){.startup_ms = LONG_MS});
    TW_INSTANT("secret", "early");
    struct consumer *narrow =
        start_session("buffers { size_kb: 64 } data_sources { config { name: 'track_event'"
                      " track_event_config { disabled_categories: 'secret' } } }");
    TW_INSTANT("test", "later");
    ck_assert_uint_eq(finish_with_report(narrow).events, 1);
    ck_assert_uint_eq(finish_with_report(start_session(TRACK_CONFIG)).events, 2);
    tw_stop_daemon(daemon);
}

TW_TEST_ROWS(with_no_session_in_time_they_go_and_leave_their_memory_free, TW_N_SERVICE_MAKES) {
    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    host_init((struct tw_options){.startup_ms = 300, .shm_bytes = 64 * TW_KIB});
    write_slices(20000);
    TW_WAIT_UNTIL(!TW_ENABLED("test"));
    struct consumer *consumer = start_session(TRACK_CONFIG);
    write_slices(1000);
    const struct tw_reported report = finish_with_report(consumer);
    ck_assert_uint_eq(report.events, 2000);
    ck_assert_uint_eq(report.lost_events, 0);
    tw_stop_service(service);
}
