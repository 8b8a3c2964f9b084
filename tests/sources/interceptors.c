/* Packets that a config routes to a callback in the process. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "tests/sources/rig.h"

struct counts {
    atomic_size_t n_events, n_threads, n_test_bytes;
};

static struct counts counts;
static atomic_bool is_destroyed;

static void *on_setup(const struct tw_instance_info *info) {
    return info->user;
}

static void on_packet(const struct tw_intercepted *intercepted) {
    struct counts *state = intercepted->state;
    bool *has_met_thread = intercepted->thread_state;
    const struct tw_span packet = tw_span_of(intercepted->packet, intercepted->packet_size);
    state->n_threads += !*has_met_thread;
    *has_met_thread = true;
    state->n_events += bytes_in(packet, 11).data != NULL;
    state->n_test_bytes += bytes_in(packet, 900).size;
}

static void on_destroy(const struct tw_instance_info *info) {
    is_destroyed = info->state == &counts;
}

static void register_counter(void) {
    const struct tw_interceptor_options options = {.size = sizeof options,
                                                   .name = "counter",
                                                   .thread_state_bytes = sizeof(bool),
                                                   .user = &counts,
                                                   .on_packet = on_packet,
                                                   .on_setup = on_setup,
                                                   .on_destroy = on_destroy};
    ck_assert_int_eq(tw_interceptor_register(&options), 0);
    ck_assert_int_eq(tw_interceptor_register(&options), -EEXIST);
}

static const char *intercepting(const char *source, const char *interceptor) {
    return tw_text("buffers { size_kb: 1024 } data_sources { config { name: '%s'"
                   " interceptor_config { name: '%s' } } }",
                   source, interceptor);
}

static void *write_slices(void *unused) {
    for (int i = 0; i < 2000; i++) {
        TW_SLICE("test", "work");
    }
    return unused;
}

TW_TEST_ROWS(track_events_reach_it_at_once_and_only_other_sessions_buffers, TW_N_SERVICE_MAKES) {
    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    register_counter();
    host_init((struct tw_options){0});
    struct consumer *intercepted = start_session(intercepting("track_event", "counter"));
    TW_INSTANT("test", "first");
    ck_assert_uint_eq(counts.n_events, 1);
    write_slices(NULL);
    struct consumer *ordinary = start_session(TRACK_CONFIG);
    pthread_t thread;
    ck_assert(pthread_create(&thread, NULL, write_slices, NULL) == 0 &&
              pthread_join(thread, NULL) == 0);
    ck_assert_uint_eq(counts.n_events, 8001);
    ck_assert_uint_eq(counts.n_threads, 2);
    ck_assert_uint_eq(finish_with_report(intercepted).events, 0);
    ck_assert(is_destroyed);
    ck_assert_uint_eq(finish_with_report(ordinary).events, 4000);
    tw_stop_service(service);
}

TW_TEST(a_custom_sources_packet_reaches_it_whole_however_large) {
    const struct tw_process daemon = tw_start_daemon("");
    host_init((struct tw_options){.shm_bytes = 32 * TW_KIB});
    register_counter();
    struct tw_data_source *source = host_register((struct tw_data_source_options){0});
    struct consumer *consumer = start_session(intercepting(SOURCE, "counter"));
    static const uint8_t block[TW_MIB];
    for (int i = 0; i < 70; i++) {
        struct tw_packet *packet = tw_packet_begin(source, tw_data_source_next(source, 0));
        tw_packet_open(packet, 900);
        tw_packet_append(packet, block, sizeof block);
        ck_assert_int_eq(tw_packet_end(packet), 0);
    }
    struct tw_packet *packet = tw_packet_begin(source, tw_data_source_next(source, 0));
    for (int i = 0; i < 70; i++)
        tw_packet_bytes(packet, 900, block, sizeof block);
    ck_assert_int_eq(tw_packet_end(packet), -EMSGSIZE);
    ck_assert_uint_eq(counts.n_test_bytes, 70 * TW_MIB);
    ck_assert_str_eq(finish_with_labels(consumer), "");
    tw_stop_daemon(daemon);
}

TW_TEST(an_unknown_one_records_nothing_and_says_so) {
    const struct tw_process daemon = tw_start_daemon("");
    host_init((struct tw_options){0});
    struct consumer *consumer = start_session(intercepting("track_event", "absent"));
    ck_assert(!TW_ENABLED("test"));
    TW_ASSERT_CONTAINS(notices_of(consumer), "no interceptor of that name");
    finish_session(consumer);
    tw_stop_daemon(daemon);
}
