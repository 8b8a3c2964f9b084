#include "tests/client/fixture.h"

#include <signal.h>

#include "common/ipc/socket.h"
#include "common/wire/trace_fields.h"

struct tw_process daemon_process;
struct tw_consumer *consumer;
struct tw_bytes trace;
struct tw_bytes story;

void tell(void *user, const struct tw_consumer_result *result) {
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

bool story_has(const char *word) {
    tw_consumer_dispatch(consumer, 0);
    return story.size && strstr((const char *)story.data, word);
}

int collect(void *user, const void *data, size_t size) {
    (void)user;
    tw_bytes_append(&trace, data, size);
    return 0;
}

size_t count_events(struct tw_span file) {
    size_t n_events = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(file);
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        n_events += tw_wire_find(packet.bytes, TW_PACKET_TRACK_EVENT).number != 0;
    return n_events;
}

size_t count_in_file(const char *path) {
    size_t size;
    const char *file = tw_read_file(path, &size);
    return count_events(tw_span_of(file, size));
}

size_t count_read(void) {
    trace.size = 0;
    ck_assert_int_eq(tw_consumer_read(consumer, 0, collect, NULL, NULL), 0);
    return count_collected();
}

struct tw_span given(void) {
    const struct tw_consumer_result *result = tw_consumer_last_result(consumer);
    return tw_span_of(result->data, result->data_size);
}

size_t count_collected(void) {
    tw_consumer_dispatch(consumer, 0);
    return count_events(tw_bytes_span(&trace));
}

void start_service(enum service service) {
    if (service != PRIVATE)
        daemon_process = service == OURS ? tw_start_daemon("") : tw_start_traced();
}

void open_consumer(enum service service) {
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

void begin(int service) {
    start_service((enum service)service);
    open_consumer((enum service)service);
}

void end(void) {
    tw_consumer_free(consumer);
    if (daemon_process.pid)
        tw_signal_and_wait(daemon_process, SIGTERM);
}

int set_up(const char *config, tw_consumer_callback *done) {
    const struct tw_consumer_setup_options options = {.size = sizeof options,
                                                      .config_text = config};
    return tw_consumer_setup(consumer, &options, done, "setup");
}

void emit(int n_events) {
    ck_assert_int_eq(tw_init(NULL), 0);
    TW_WAIT_UNTIL(TW_ENABLED("test"));
    for (int i = 0; i < n_events; i++)
        TW_INSTANT("test", "tick");
}
