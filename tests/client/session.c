/* Whole sessions through the library, against tracewired, traced and a private service. The test
 * is its own producer. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <tracewire-consumer.h>
#include <tracewire.h>

#include "common/base/bytes.h"
#include "common/ipc/socket.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "tests/support/daemon.h"

#define CONFIG "buffers { size_kb: 8192 } data_sources { config { name: 'track_event' } } "

enum service {
    OURS,
    PERFETTOS,
    PRIVATE,
    N_SERVICES
};

static struct tw_process daemon_process;
static struct tw_consumer *consumer;
static struct tw_bytes trace;
static struct tw_bytes story; /* the callbacks, in the order that they ran */

static void tell(void *user, const struct tw_consumer_result *result) {
    tw_bytes_printf(&story, "%s%s ", (const char *)user, result->code < 0 ? "-failed" : "");
}

static void tell_start(void *user, const struct tw_consumer_result *result) {
    (void)user;
    tell("on_start", result);
}

static void tell_stop(void *user, const struct tw_consumer_result *result) {
    (void)user;
    tell("on_stop", result);
}

static void tell_error(void *user, const struct tw_consumer_result *result) {
    (void)user;
    tell("on_error", result);
}

static bool story_has(const char *word) {
    tw_consumer_dispatch(consumer, 0);
    return story.size && strstr((const char *)story.data, word);
}

static int collect(void *user, const void *data, size_t size) {
    (void)user;
    tw_bytes_append(&trace, data, size);
    return 0;
}

static size_t count_events(struct tw_span file) {
    size_t n_events = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(file);
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        n_events += tw_wire_find(packet.bytes, TW_PACKET_TRACK_EVENT).number != 0;
    return n_events;
}

static size_t count_collected(void) {
    tw_consumer_dispatch(consumer, 0);
    return count_events(tw_bytes_span(&trace));
}

static void start_service(enum service service) {
    if (service != PRIVATE)
        daemon_process = service == OURS ? tw_start_daemon("") : tw_start_traced();
}

static void open_consumer(enum service service) {
    const struct tw_consumer_options options = {
        .size = sizeof options,
        .backend = service == PRIVATE ? TW_CONSUMER_PRIVATE : TW_CONSUMER_SYSTEM,
        .flags = TW_CONSUMER_AWAIT_DAEMON,
        .address = service == PRIVATE ? tw_producer_socket_name() : NULL,
        .connect_timeout_ms = TW_TEST_PATIENCE_MS,
        .on_start = tell_start,
        .on_stop = tell_stop,
        .on_error = tell_error,
    };
    ck_assert_int_eq(tw_consumer_new(&consumer, &options), 0);
}

static void begin(int service) {
    start_service((enum service)service);
    open_consumer((enum service)service);
}

static void end(void) {
    tw_consumer_free(consumer);
    if (daemon_process.pid)
        tw_signal_and_wait(daemon_process, SIGTERM);
}

static int set_up(const char *config, tw_consumer_callback *done) {
    const struct tw_consumer_setup_options options = {.size = sizeof options,
                                                      .config_text = config};
    return tw_consumer_setup(consumer, &options, done, "setup");
}

static void emit(int n_events) {
    ck_assert_int_eq(tw_init(NULL), 0);
    TW_WAIT_UNTIL(TW_ENABLED("test"));
    for (int i = 0; i < n_events; i++)
        TW_INSTANT("test", "tick");
}

TW_TEST_ROWS(blocking_calls_record_every_event, N_SERVICES) {
    begin(row);
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    emit(50000);
    ck_assert_int_eq(tw_consumer_flush(consumer, 0, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_read(consumer, 0, collect, NULL, NULL), 0);
    ck_assert_uint_eq(count_collected(), 50000);
    ck_assert_int_eq(tw_consumer_get_stats(consumer, NULL, NULL), 0);
    ck_assert_uint_gt(tw_consumer_last_result(consumer)->data_size, 0);
    ck_assert_str_eq((const char *)story.data, "on_start on_stop ");
    end();
}

TW_TEST_ROWS(calls_made_before_there_is_a_daemon_run_in_order, PRIVATE) {
    open_consumer((enum service)row);
    set_up(CONFIG, tell);
    tw_consumer_flush(consumer, 0, tell, "flush");
    tw_consumer_stop(consumer, tell, "stop");
    tw_consumer_read(consumer, 0, collect, tell, "read");
    ck_assert(!story_has("setup"));
    start_service((enum service)row);
    TW_WAIT_UNTIL(story_has("read"));
    TW_ASSERT_CONTAINS((const char *)story.data, "flush on_stop stop read ");
    TW_ASSERT_CONTAINS((const char *)story.data, "setup ");
    ck_assert_uint_gt(trace.size, 0);
    end();
}

TW_TEST_ROWS(following_delivers_events_while_the_session_runs, N_SERVICES) {
    begin(row);
    ck_assert_int_eq(set_up(CONFIG "flush_period_ms: 100", NULL), 0);
    tw_consumer_read(consumer, TW_CONSUMER_FOLLOW, collect, tell, "read");
    ck_assert_int_eq(tw_consumer_read(consumer, 0, collect, NULL, NULL), -EBUSY);
    emit(1000);
    TW_WAIT_UNTIL(count_collected() == 1000);
    emit(234);
    ck_assert(!story_has("read"));
    tw_consumer_stop(consumer, tell, "stop");
    TW_WAIT_UNTIL(story_has("read "));
    ck_assert_uint_eq(count_collected(), 1234);
    end();
}

TW_TEST_ROWS(a_deferred_session_waits_for_start_and_ends_by_itself, N_SERVICES) {
    begin(row);
    ck_assert_int_eq(set_up(CONFIG "deferred_start: true duration_ms: 20", NULL), 0);
    ck_assert_int_eq(tw_consumer_get_state(consumer, NULL, NULL), 0);
    ck_assert(!story_has("on_start"));
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_wait(consumer, NULL, NULL), 0);
    ck_assert_str_eq((const char *)story.data, "on_start on_stop ");
    end();
}

TW_TEST_ROWS(a_refused_config_leaves_the_consumer_usable, N_SERVICES) {
    begin(row);
    ck_assert_int_eq(tw_consumer_flush(consumer, 0, NULL, NULL), -ENOENT);
    ck_assert_int_eq(set_up("bufers {}", NULL), -EINVAL);
    TW_ASSERT_CONTAINS(tw_consumer_last_result(consumer)->message, "buffers");
    ck_assert_int_eq(set_up(CONFIG "data_sources { config { name: 'x' target_buffer: 7 } }", NULL),
                     -EINVAL);
    TW_ASSERT_CONTAINS(tw_consumer_last_result(consumer)->message, "refused");
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(set_up(CONFIG, NULL), -EBUSY);
    ck_assert(!story_has("on_stop"));
    end();
}

TW_TEST_ROWS(the_service_writes_into_a_passed_file, N_SERVICES) {
    begin(row);
    TW_AUTO_CLOSE int fd = open("trace", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    const struct tw_consumer_setup_options options = {
        .size = sizeof options, .config_text = CONFIG "write_into_file: true", .output_fd = &fd};
    ck_assert_int_eq(tw_consumer_setup(consumer, &options, NULL, NULL), 0);
    emit(777);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    size_t size;
    const char *file = tw_read_file("trace", &size);
    ck_assert_uint_eq(count_events(tw_span_of(file, size)), 777);
    end();
}

TW_TEST(the_death_of_the_daemon_reaches_every_callback) {
    begin(OURS);
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    tw_consumer_read(consumer, TW_CONSUMER_FOLLOW, collect, tell, "read");
    tw_signal_and_wait(daemon_process, SIGKILL);
    ck_assert_int_eq(tw_consumer_wait(consumer, NULL, NULL), -ECONNRESET);
    ck_assert_str_eq((const char *)story.data,
                     "on_start on_error-failed on_stop-failed read-failed ");
    tw_consumer_free(consumer);
}

static int refuse(void *user, const void *data, size_t size) {
    (void)user, (void)data, (void)size;
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), -EDEADLK);
    ck_assert_int_eq(tw_consumer_dispatch(consumer, 0), -EDEADLK);
    return -ENOSPC;
}

TW_TEST(a_sink_cannot_block_on_its_consumer_and_its_failure_ends_the_read) {
    begin(PRIVATE);
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(tw_consumer_read(consumer, TW_CONSUMER_FOLLOW, refuse, NULL, NULL), -ENOSPC);
    end();
}

TW_TEST(the_example_in_the_manual_records) {
    start_service(OURS);
    const struct tw_process example = tw_spawn("exec client_example >trace");
    TW_ASSERT_STATUS(tw_wait(example), 0);
    size_t size;
    const char *file = tw_read_file("trace", &size);
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(file, size));
    struct tw_span last = {0};
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        last = packet.bytes;
    ck_assert(!reader.is_malformed && tw_wire_find(last, TW_PACKET_TRACE_STATS).number);
    end();
}
