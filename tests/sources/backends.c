/* Several services at once, the host's policy, and shutting down. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <tracewire-embed.h>

#include "tests/sources/rig.h"

static struct consumer *record_in_process(struct tw_embed **embed) {
    ck_assert_int_eq(tw_embed_start(embed, NULL, NULL, 0), 0);
    struct consumer *consumer = tw_test_keep(calloc(1, sizeof *consumer));
    consumer->link = link_adopt(tw_embed_connect_consumer(*embed), TW_PORT_CONSUMER);
    consumer_enable(consumer, TRACK_CONFIG, -1);
    ck_assert_int_eq(tw_connect(tw_embed_connect_producer(*embed)), 0);
    return consumer;
}

static int allow_in_process_only(const struct tw_session_request *request) {
    *(_Atomic uint64_t *)request->user = request->session_id;
    return request->backend == TW_BACKEND_IN_PROCESS &&
           strcmp(request->data_source, "track_event") == 0;
}

TW_TEST(the_policy_refuses_the_daemons_session_and_the_consumer_is_told) {
    const struct tw_process daemon = tw_start_daemon("");
    static _Atomic uint64_t session_id;
    host_init((struct tw_options){.allow_session = allow_in_process_only, .user = &session_id});
    struct consumer *outside = start_session(TRACK_CONFIG);
    ck_assert(session_id == 1 && !TW_ENABLED("test"));
    struct tw_embed *embed;
    struct consumer *inside = record_in_process(&embed);
    TW_INSTANT("test", "private");
    TW_ASSERT_CONTAINS(notices_of(outside), "policy refuses this session");
    ck_assert_uint_eq(finish_with_report(outside).events, 0);
    ck_assert_uint_eq(finish_with_report(inside).events, 1);
    tw_embed_stop(embed);
    tw_stop_daemon(daemon);
}

TW_TEST(without_the_system_backend_the_daemon_never_hears_of_the_process) {
    const struct tw_process daemon = tw_start_daemon("");
    ck_assert_int_eq(tw_connect(dup(0)), -ENOTCONN);
    host_init((struct tw_options){.flags = TW_INIT_NO_SYSTEM_BACKEND});
    for (int i = 0; i < 20; i++) { /* more than there are slots for */
        struct tw_embed *embed;
        struct consumer *inside = record_in_process(&embed);
        TW_INSTANT("test", "private");
        ck_assert_uint_eq(count_in(payloads_in(finish_session(inside), 11), 1), 1);
        tw_embed_stop(embed);
    }
    ck_assert_uint_eq(count_in(consumer_state(consumer_open()), 1), 0);
    tw_stop_daemon(daemon);
}

static long count_of(const char *command) {
    return strtol(tw_run("cd /proc/%d && %s", getpid(), command).out, NULL, 10);
}

#define MAPPINGS "grep -c memfd:tracewire maps"

TW_TEST(a_dead_connections_memory_goes_when_its_last_writer_leaves) {
    struct tw_process daemon = tw_start_daemon("");
    host_init((struct tw_options){0});
    start_session(TRACK_CONFIG);
    TW_INSTANT("test", "old");
    tw_signal_and_wait(daemon, SIGKILL);
    daemon = tw_start_stranger();
    TW_WAIT_UNTIL(!TW_ENABLED("test"));
    struct consumer *consumer = consumer_with_session(TRACK_CONFIG);
    TW_WAIT_UNTIL(TW_ENABLED("test"));
    ck_assert_int_eq(count_of(MAPPINGS), 4);
    TW_INSTANT("test", "new");
    ck_assert_int_eq(count_of(MAPPINGS), 2);
    ck_assert_uint_eq(finish_with_report(consumer).events, 1);
    tw_stop_daemon(daemon);
}

static atomic_int n_destroyed;

static void count_destroyed(const struct tw_instance_info *info) {
    (void)info;
    n_destroyed++;
}

TW_TEST_ROWS(shutdown_releases_everything_keeps_the_events_and_init_works_again,
             TW_N_SERVICE_MAKES) {
    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    struct consumer *consumer = start_session(TRACK_CONFIG WANT_SOURCE);
    const long n_descriptors = count_of("ls fd | wc -l");
    ck_assert_int_eq(tw_shutdown(), 0);
    for (int round = 1; round <= 10; round++) {
        host_init((struct tw_options){0});
        write_to_all(host_register((struct tw_data_source_options){.on_destroy = count_destroyed}),
                     "x");
        TW_INSTANT("test", "during");
        ck_assert_int_eq(tw_shutdown(), 0);
        TW_INSTANT("test", "after");
        ck_assert_int_eq(n_destroyed, round);
    }
    ck_assert_int_eq(count_of("ls fd | wc -l"), n_descriptors);
    ck_assert_int_eq(count_of(MAPPINGS), 0);
    TW_WAIT_UNTIL(count_of("cat task/*/comm | grep -cx tracewire") == 0);
    ck_assert_int_eq(tw_trigger("nobody"), -ENOTCONN);
    ck_assert_uint_eq(finish_with_report(consumer).events, 10);
    ck_assert_uint_eq(count_in(payloads_in(file_content("t.pftrace"), 900), 1), 10);
    tw_stop_service(service);
}

#ifdef __SANITIZE_THREAD__
/* A shutdown maps zeros over the memory that writers may still be using, which is what makes them
 * harmless. The kernel does that atomically, but ThreadSanitizer takes it for a plain write. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void) {
    return "race:tw_arbiter_disown\n";
}
#endif

static atomic_bool is_over;

static void *trace_until_over(void *unused) {
    while (!is_over) {
        TW_SLICE("test", "work");
        usleep(10);
    }
    return unused;
}

TW_TEST(other_threads_may_trace_through_shutdown_and_init) {
    const struct tw_process daemon = tw_start_daemon("");
    struct consumer *consumer = start_session(TRACK_CONFIG);
    pthread_t threads[4];
    for (size_t i = 0; i < TW_COUNT(threads); i++)
        pthread_create(&threads[i], NULL, trace_until_over, NULL);
    const unsigned n_rounds = tw_test_repetitions(500);
    for (unsigned round = 0; round < n_rounds; round++) {
        host_init((struct tw_options){0});
        TW_INSTANT("test", "round");
        ck_assert_int_eq(tw_shutdown(), 0);
    }
    ck_assert_int_eq(count_of(MAPPINGS), 0);
    is_over = true;
    for (size_t i = 0; i < TW_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    const struct tw_reported report = finish_with_report(consumer);
    ck_assert_uint_eq(tw_reported_count(report, "round"), n_rounds);
    ck_assert_uint_eq(report.undecodable_events, 0);
    tw_stop_daemon(daemon);
}
