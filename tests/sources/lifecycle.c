/* A custom data source from its registration to its end. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "tests/sources/rig.h"

/* A letter for each callback, in order. */
static char calls[64];
static atomic_size_t n_calls;
static _Atomic uint64_t stopping;

static void note(char call) {
    calls[n_calls] = call;
    n_calls++;
}

static const char *calls_once_there_are(size_t count) {
    TW_WAIT_UNTIL(n_calls >= count);
    return tw_text("%.*s", (int)count, calls);
}

/* The state is the config's legacy_config. */
static void *on_setup(const struct tw_instance_info *info) {
    note('u');
    return tw_span_to_text(bytes_in(tw_span_of(info->config, info->config_size), 1000));
}

static void on_start(const struct tw_instance_info *info) {
    note('s');
    write_to(info->source, info->instance, info->state);
}

static void on_flush(const struct tw_instance_info *info) {
    note('f');
    write_to(info->source, info->instance, "flushed");
}

static enum tw_stop_result on_stop(const struct tw_instance_info *info) {
    write_to(info->source, info->instance, "stopping");
    stopping = info->instance;
    note('p');
    return info->user ? TW_STOP_LATER : TW_STOP_DONE;
}

static void on_destroy(const struct tw_instance_info *info) {
    free(info->state);
    note('d');
}

static const struct tw_data_source_options noting = {.on_setup = on_setup,
                                                     .on_start = on_start,
                                                     .on_flush = on_flush,
                                                     .on_stop = on_stop,
                                                     .on_destroy = on_destroy};

#define GREETING_CONFIG                                                                            \
    "buffers { size_kb: 256 } data_sources { config { name: '" SOURCE "' legacy_config: 'hi' } }"

TW_TEST_ROWS(callbacks_come_in_order_and_can_write, 2 * TW_N_SERVICE_MAKES) {
    const struct tw_process service = tw_start_service((enum tw_service_make)(row / 2));
    if (row % 2)
        host_init((struct tw_options){0});
    host_register(noting);
    host_init((struct tw_options){0});
    struct consumer *consumer = start_session(GREETING_CONFIG);
    link_collect(consumer->link, consumer_send_flush(consumer, 0));
    ck_assert_str_eq(finish_with_labels(consumer), "hi flushed stopping");
    ck_assert_str_eq(calls_once_there_are(5), "usfpd");
    tw_stop_service(service);
}

TW_TEST_ROWS(a_source_registered_during_a_session_runs_when_the_call_returns, TW_N_SERVICE_MAKES) {
    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    host_init((struct tw_options){0});
    struct consumer *consumer = start_session(PLAIN_CONFIG);
    write_to_all(host_register((struct tw_data_source_options){0}), "first");
    ck_assert_str_eq(finish_with_labels(consumer), "first");
    tw_stop_service(service);
}

TW_TEST_ROWS(a_stop_can_finish_later_on_another_thread, TW_N_SERVICE_MAKES) {
    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    struct tw_data_source_options options = noting;
    options.user = &options;
    struct tw_data_source *source = host_register(options);
    host_init((struct tw_options){0});
    struct consumer *consumer =
        start_session(GREETING_CONFIG "data_source_stop_timeout_ms: " NEVER_MS);
    link_call(consumer->link, TW_RPC_DISABLE_TRACING, NOTHING);
    ck_assert_str_eq(calls_once_there_are(3), "usp");
    ck_assert(!consumer_has_ended(consumer));
    ck_assert_int_eq(write_to(source, stopping, "late"), 0);
    tw_data_source_stopped(source, stopping);
    TW_ASSERT_CONTAINS(finish_with_labels(consumer), "late");
    ck_assert_int_eq(write_to(source, stopping, "too late"), -1);
    tw_stop_service(service);
}

TW_TEST(a_stop_that_is_never_finished_frees_its_slot_at_the_time_out) {
    const struct tw_process daemon = tw_start_daemon("");
    struct tw_data_source_options options = noting;
    options.user = &options;
    host_register(options);
    host_init((struct tw_options){0});
    finish_session(start_session(GREETING_CONFIG "data_source_stop_timeout_ms: 50"));
    ck_assert_str_eq(calls_once_there_are(4), "uspd");
    tw_stop_daemon(daemon);
}

TW_TEST(the_state_outlives_a_packet_that_is_open_when_the_daemon_is_replaced) {
    const struct tw_process daemon = tw_start_daemon("");
    struct tw_data_source *source = host_register(noting);
    host_init((struct tw_options){0});
    start_session(GREETING_CONFIG);
    struct tw_packet *packet = tw_packet_begin(source, tw_data_source_next(source, 0));
    tw_signal_and_wait(daemon, SIGKILL);
    tw_start_stranger();
    TW_WAIT_UNTIL(count_instances(source) == 0);
    for (int i = 0; i < 10000; i++)
        tw_packet_string(packet, 1, tw_packet_instance_state(packet));
    ck_assert_uint_eq(n_calls, 3);
    tw_packet_end(packet);
    ck_assert_str_eq(calls_once_there_are(4), "uspd");
}

TW_TEST(a_packet_that_outstays_its_instance_is_dropped_and_keeps_the_slot) {
    const struct tw_process daemon = tw_start_daemon("");
    struct tw_data_source *source = host_register((struct tw_data_source_options){0});
    host_init((struct tw_options){0});
    struct consumer *consumer =
        start_session(PLAIN_CONFIG "data_source_stop_timeout_ms: " NEVER_MS);
    const uint64_t old = tw_data_source_next(source, 0);
    struct tw_packet *packet = tw_packet_begin(source, old);
    ck_assert_int_eq(tw_shutdown(), -EDEADLK);
    finish_session(consumer);
    consumer = start_session(PLAIN_CONFIG);
    ck_assert_uint_ne(tw_data_source_next(source, 0) % 16, old % 16);
    write_to_all(source, "new");
    ck_assert_int_eq(tw_packet_end(packet), -ETIMEDOUT);
    ck_assert_str_eq(finish_with_labels(consumer), "new");
    ck_assert_int_eq(tw_shutdown(), 0);
    tw_stop_daemon(daemon);
}

static void write_on_start(const struct tw_instance_info *info) {
    write_to(info->source, info->instance, "started");
}

TW_TEST(sources_that_come_and_go_give_their_chunks_back) {
    const struct tw_process daemon = tw_start_daemon("");
    host_init((struct tw_options){.shm_bytes = 256 << 10}); /* 32 chunks */
    struct consumer *consumer =
        start_session("buffers { size_kb: 8192 } data_sources { config { name: '" SOURCE "' } }");
    for (int round = 0; round < 100; round++) {
        struct tw_data_source *source =
            host_register((struct tw_data_source_options){.on_start = write_on_start});
        write_to_all(source, "running");
        tw_data_source_unregister(source);
    }
    ck_assert_uint_eq(count_in(payloads_in(finish_session(consumer), 900), 1), 200);
    tw_stop_daemon(daemon);
}

static void end_life(void *unused) {
    (void)unused;
    TW_END("test");
}

static void *begin_life(void *key) {
    TW_BEGIN("test", "life");
    pthread_setspecific(*(pthread_key_t *)key, key);
    return NULL;
}

TW_TEST(a_slice_may_end_in_a_thread_key_destructor) {
    const struct tw_process daemon = tw_start_daemon("");
    host_init((struct tw_options){0});
    struct consumer *consumer = start_session(TRACK_CONFIG);
    pthread_key_t key;
    pthread_t thread;
    pthread_key_create(&key, end_life);
    pthread_create(&thread, NULL, begin_life, &key);
    pthread_join(thread, NULL);
    ck_assert_uint_eq(finish_with_report(consumer).events, 2);
    tw_stop_daemon(daemon);
}

TW_TEST(a_session_hears_of_a_refused_source_only_while_there_is_no_room) {
    const struct tw_process daemon = tw_start_daemon("");
    host_init((struct tw_options){0});
    struct consumer *running = start_session(TRACK_CONFIG);
    struct tw_data_source *last = NULL, *refused;
    for (int i = 0; i < 64; i++)
        last = host_register((struct tw_data_source_options){.name = tw_text("s%d", i)});
    const struct tw_data_source_options options = {.size = sizeof options, .name = "one more"};
    ck_assert_int_eq(tw_data_source_register(&refused, &options), -ENOSPC);
    TW_WAIT_UNTIL(strstr(notices_of(running), "already had 64"));
    tw_data_source_unregister(last);
    ck_assert_str_eq(notices_of(start_session(TRACK_CONFIG)), "");
    tw_stop_daemon(daemon);
}

/* The descriptors named SOURCE, joined. */
static struct tw_span descriptors_in(struct consumer *consumer) {
    const struct tw_span state = consumer_state(consumer);
    struct tw_span found = NOTHING;
    for (size_t i = 0; i < count_in(state, 2); i++) {
        const struct tw_span descriptor = bytes_in(nth_in(state, 2, i).bytes, 1);
        if (tw_span_is(bytes_in(descriptor, 1), SOURCE))
            found = JOIN(found, descriptor);
    }
    return found;
}

TW_TEST_ROWS(a_source_is_updated_unregistered_and_registered_again, TW_N_SERVICE_MAKES) {
    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    struct tw_data_source_options options = noting;
    const struct tw_span old = text_field(99, "old"), new = text_field(99, "new");
    options.descriptor = old.data;
    options.descriptor_size = old.size;
    struct tw_data_source *source = host_register(options);
    host_init((struct tw_options){0});
    struct consumer *consumer = start_session(GREETING_CONFIG);
    ck_assert_str_eq(text_in(descriptors_in(consumer), 99), "old");
    ck_assert_int_eq(tw_data_source_update(source, "\x0a\x7f", 2), -EINVAL);
    ck_assert_int_eq(tw_data_source_update(source, new.data, new.size), 0);
    ck_assert_str_eq(text_in(descriptors_in(consumer), 99), "new");

    tw_data_source_unregister(source);
    ck_assert_uint_eq(n_calls, 4);
    ck_assert_uint_eq(descriptors_in(consumer).size, 0);
    write_to_all(source, "stale");
    write_to_all(host_register((struct tw_data_source_options){0}), "again");
    const char *labels = finish_with_labels(consumer);
    TW_ASSERT_CONTAINS(labels, "hi stopping");
    TW_ASSERT_CONTAINS(labels, "again");
    ck_assert_ptr_null(strstr(labels, "stale"));
    tw_stop_service(service);
}

static void unregister_self(const struct tw_instance_info *info) {
    note(tw_shutdown() == -EDEADLK ? 's' : '?');
    tw_data_source_unregister(info->source);
    host_register((struct tw_data_source_options){.name = "successor"});
}

TW_TEST(a_callback_may_call_back_into_the_library) {
    const struct tw_process daemon = tw_start_daemon("");
    host_register(
        (struct tw_data_source_options){.on_start = unregister_self, .on_destroy = on_destroy});
    host_init((struct tw_options){0});
    struct consumer *consumer = start_session(PLAIN_CONFIG);
    ck_assert_str_eq(calls_once_there_are(2), "sd");
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "successor"));
    finish_session(consumer);
    tw_stop_daemon(daemon);
}

TW_TEST(sixty_four_sources_run_sixteen_times_each_and_the_consumer_hears_of_the_limits) {
    const struct tw_process daemon = tw_start_daemon("");
    host_init((struct tw_options){0});
    struct tw_data_source *sources[64], *refused;
    const char *config = "buffers { size_kb: 1024 }";
    for (size_t i = 0; i < TW_COUNT(sources); i++) {
        sources[i] = host_register((struct tw_data_source_options){.name = tw_text("s%zu", i)});
        config = tw_text("%s data_sources { config { name: 's%zu' } }", config, i);
    }
    struct tw_data_source_options options = {.size = sizeof options, .name = "s0"};
    ck_assert_int_eq(tw_data_source_register(&refused, &options), -EEXIST);
    options.name = "one more";
    ck_assert_int_eq(tw_data_source_register(&refused, &options), -ENOSPC);

    struct consumer *consumers[17];
    for (size_t i = 0; i < TW_COUNT(consumers); i++)
        consumers[i] = start_session(config);
    for (size_t i = 0; i < TW_COUNT(sources); i++)
        write_to_all(sources[i], "x");
    TW_ASSERT_CONTAINS(notices_of(consumers[0]), "already had 64");
    TW_ASSERT_CONTAINS(notices_of(consumers[16]), "already runs for 16 sessions");
    ck_assert_uint_eq(number_in(bytes_in(bytes_in(consumer_stats(consumers[16]), 8400), 4), 2), 0);
    for (size_t i = 0; i < TW_COUNT(consumers); i++)
        ck_assert_uint_eq(count_in(payloads_in(finish_session(consumers[i]), 900), 1),
                          i < 16 ? 64 : 0);
    tw_stop_daemon(daemon);
}

static atomic_bool is_over;

static void *write_until_over(void *source) {
    while (!is_over) {
        for (uint64_t instance = 0; (instance = tw_data_source_next(source, instance));) {
            struct tw_packet *packet = tw_packet_begin(source, instance);
            if (!packet)
                continue;
            tw_packet_open(packet, 900);
            tw_packet_string(packet, 1, tw_packet_instance_state(packet));
            tw_packet_end(packet);
        }
        usleep(20);
    }
    return NULL;
}

static void *copy_greeting(const struct tw_instance_info *info) {
    return tw_span_to_text(bytes_in(tw_span_of(info->config, info->config_size), 1000));
}

static void free_state(const struct tw_instance_info *info) {
    free(info->state);
}

TW_TEST(sessions_come_and_go_under_writers_that_use_their_state) {
    const struct tw_process daemon = tw_start_daemon("");
    struct tw_data_source *source = host_register(
        (struct tw_data_source_options){.on_setup = copy_greeting, .on_destroy = free_state});
    host_init((struct tw_options){0});
    pthread_t threads[8];
    for (size_t i = 0; i < TW_COUNT(threads); i++)
        pthread_create(&threads[i], NULL, write_until_over, source);
    for (unsigned round = 0; round < tw_test_repetitions(300); round++) {
        struct consumer *consumer =
            start_session(tw_text("buffers { size_kb: 256 } data_sources { config { name: '" SOURCE
                                  "' legacy_config: '%u' } }",
                                  round));
        struct tw_span written;
        TW_WAIT_UNTIL((link_collect(consumer->link, consumer_send_flush(consumer, 0)),
                       (written = payloads_in(consumer_read(consumer), 900)).size > 0));
        ck_assert_str_eq(text_in(nth_in(written, 1, 0).bytes, 1), tw_text("%u", round));
        finish_session(consumer);
    }
    is_over = true;
    for (size_t i = 0; i < TW_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    tw_stop_daemon(daemon);
}

#ifndef __SANITIZE_THREAD__ /* which cannot follow a child that starts a thread */
TW_TEST(a_forked_child_writes_at_once_under_its_own_pid) {
    const struct tw_process daemon = tw_start_daemon("");
    struct tw_data_source *source = host_register((struct tw_data_source_options){0});
    host_init((struct tw_options){0});
    struct consumer *consumer = start_session(PLAIN_CONFIG);
    write_to_all(source, "parent");
    const pid_t child = fork();
    if (child == 0) {
        write_to_all(source, "child");
        _exit(0);
    }
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    const struct tw_span trace = finish_session(consumer);
    ck_assert_uint_eq(count_in(payloads_in(trace, 900), 1), 2);
    ck_assert_uint_eq(number_in(packet_labelled(trace, "child"), 79), (uint64_t)child);
    tw_stop_daemon(daemon);
}
#endif

TW_TEST(the_manuals_example_records_its_event) {
    tw_run_ok("awk '/^```$/ { exit } on; /^```c/ { on = 1 }' '" TW_SOURCE_DIR
              "/docs/sdk/data-sources.md' >hello.c"
              " && cc -Wall -Werror %s hello.c -I'" TW_SOURCE_DIR
              "/producer/include' -L'" TW_BUILD_DIR "/lib'"
              " -Wl,-rpath,'" TW_BUILD_DIR "/lib' -ltracewire -o hello"
              " && awk 'on && /^```$/ { exit } on; /^```sh/ { on = 1 }' '" TW_SOURCE_DIR
              "/docs/sdk/data-sources.md' | sh -e",
              TW_SANITIZE[0] ? "-fsanitize=" TW_SANITIZE : "");
    ck_assert_uint_eq(tw_reported_count(tw_run_report("hello.pftrace"), "hello"), 1);
}
