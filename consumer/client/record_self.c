/* A program's recording of itself into a file: an in-process consumer that the library owns, under
 * a lock. The service writes the file, so the consumer is idle between the start and the stop. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/config/config.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "consumer/client/in_process.h"
#include "consumer/include/tracewire-consumer.h"
#include "proto/perfetto/config/trace_config.pb.h"
#include "proto/perfetto/service_state.pb.h"

enum {
    BUFFER_KIB = 64 * 1024,
    MAX_BACKLOG_KIB = 2048 * 1024,
    WRITE_PERIOD_MS = 100, /* the shortest that the service takes */
    JOIN_TIMEOUT_MS = 10000,
};

#define ALL_TRACK_EVENTS                                                                           \
    "data_sources { config { name: 'track_event' "                                                 \
    "track_event_config { enabled_categories: '*' } } }"

/* It checks for errors so that exit() from a signal handler does not wait for its own thread. */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct tw_consumer *recording;
static pid_t owner; /* a child has none of the service's threads, so it must leave all this alone */

/* ---- The config ---- */

static bool has(struct tw_span config, uint32_t field) {
    return tw_wire_find(config, field).number != 0;
}

static bool starts_on_trigger(struct tw_span config) {
    const struct tw_span triggers =
        tw_wire_find(config, perfetto_TraceConfig_trigger_config_tag).bytes;
    return tw_wire_find(triggers, perfetto_TraceConfig_TriggerConfig_trigger_mode_tag).value ==
           perfetto_TraceConfig_TriggerConfig_TriggerMode_START_TRACING;
}

static void put_nested(struct tw_bytes *out, uint32_t outer, uint32_t inner, uint64_t value) {
    const size_t begun = tw_wire_begin(out, outer);
    tw_wire_put_varint(out, inner, value);
    tw_wire_end(out, begun);
}

static void put_defaults(struct tw_bytes *out, struct tw_span given) {
    const uint64_t memory_kib =
        (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() / TW_KIB;
    tw_wire_put_varint(out, perfetto_TraceConfig_file_write_period_ms_tag, WRITE_PERIOD_MS);
    tw_wire_put_varint(out, perfetto_TraceConfig_write_flush_mode_tag,
                       perfetto_TraceConfig_WriteFlushMode_WRITE_FLUSH_ENABLED);
    if (!has(given, perfetto_TraceConfig_buffers_tag))
        put_nested(out, perfetto_TraceConfig_buffers_tag,
                   perfetto_TraceConfig_BufferConfig_size_kb_tag, BUFFER_KIB);
    if (!has(given, perfetto_TraceConfig_tracewire_tag) &&
        !tw_wire_find(given, perfetto_TraceConfig_enable_extra_guardrails_tag).value)
        put_nested(out, perfetto_TraceConfig_tracewire_tag,
                   tracewire_SessionOptions_max_backlog_kb_tag,
                   TW_MIN(memory_kib / 4, MAX_BACKLOG_KIB));
}

static int parse(struct tw_bytes *out, const char *text, struct tw_error *error) {
    return text && *text ? tw_config_load_text(tw_span_of_text(text), "config", out, NULL, error)
                         : 0;
}

/* Of a field that comes twice the last counts: defaults go before the user's, and musts after. */
static int build_config(struct tw_bytes *out, const char *text, struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes parsed = {0};
    if (parse(&parsed, text, error) < 0 ||
        (!has(tw_bytes_span(&parsed), perfetto_TraceConfig_data_sources_tag) &&
         parse(&parsed, ALL_TRACK_EVENTS, error) < 0))
        return error->code;
    const struct tw_span given = tw_bytes_span(&parsed);
    put_defaults(out, given);
    tw_bytes_append(out, given.data, given.size);
    tw_wire_put_varint(out, perfetto_TraceConfig_write_into_file_tag, true);
    if (!has(given, perfetto_TraceConfig_trigger_config_tag))
        tw_wire_put_varint(out, perfetto_TraceConfig_deferred_start_tag, true);
    return out->failed ? tw_error_no_memory(error) : 0;
}

/* ---- Starting and stopping ---- */

static int take_failure(const struct tw_consumer *consumer, struct tw_error *error) {
    const struct tw_consumer_result *result = tw_consumer_last_result(consumer);
    return tw_error_set(error, result->code, "%s", result->message);
}

/* The SDK waits for this itself, unless its options say not to or a daemon has worn it out. */
static int await_own_sources(struct tw_consumer *consumer, struct tw_error *error) {
    for (const uint64_t began_ms = tw_monotonic_ms();
         tw_monotonic_ms() - began_ms < JOIN_TIMEOUT_MS; tw_consumer_dispatch(consumer, 1)) {
        if (tw_consumer_get_state(consumer, NULL, NULL) < 0)
            return take_failure(consumer, error);
        if (tw_in_process_check(consumer, error) < 0)
            return error->code;
        const struct tw_consumer_result *state = tw_consumer_last_result(consumer);
        if (has(tw_span_of(state->data, state->data_size), perfetto_ServiceState_data_sources_tag))
            return 0;
    }
    return tw_error_set(error, -ETIMEDOUT,
                        "the SDK did not join the private service; check that none of its "
                        "callbacks is stuck, and do not start a recording from one");
}

static int fail_to_write(const char *path, struct tw_error *error) {
    const int code = -errno;
    return tw_error_set(error, code, "cannot write '%s': %s; %s",
                        tw_printable(tw_span_of_text(path)).text, strerror(-code),
                        tw_remedy(code, "choose another path"));
}

/* An earlier trace is emptied only once the service has accepted the config. */
static int start_session(struct tw_consumer *consumer, const char *path, struct tw_span config,
                         struct tw_error *error) {
    TW_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
    if (fd < 0)
        return fail_to_write(path, error);
    const struct tw_consumer_setup_options session = {.size = sizeof session,
                                                      .config = config.data,
                                                      .config_size = config.size,
                                                      .output_fd = &fd};
    if (tw_consumer_setup(consumer, &session, NULL, NULL) < 0)
        return take_failure(consumer, error);
    if (ftruncate(fd, 0) < 0 && errno != EINVAL) /* which is a pipe or a device */
        return fail_to_write(path, error);
    if (!starts_on_trigger(config) && tw_consumer_start(consumer, NULL, NULL) < 0)
        return take_failure(consumer, error);
    return 0;
}

static int start(const char *path, const char *config_text, struct tw_error *error) {
    static const struct tw_consumer_options options = {
        .size = sizeof options, .backend = TW_CONSUMER_PRIVATE, .flags = TW_CONSUMER_IN_PROCESS};
    if (recording && owner == getpid())
        return tw_error_set(
            error, -EBUSY, "this process records itself already; call tw_consumer_stop_self first");
    if (!path)
        return tw_error_set(error, -EINVAL, "there is no path; name the file to record into");
    TW_AUTO_BYTES struct tw_bytes config = {0};
    if (build_config(&config, config_text, error) < 0)
        return error->code;
    struct tw_consumer *consumer;
    const int rc = tw_consumer_new(&consumer, &options);
    if (rc < 0)
        return tw_error_set(error, rc, "cannot record: %s; %s", strerror(-rc),
                            rc == -EBADF ? "open /dev/null on whichever of 0, 1 and 2 is closed"
                                         : tw_remedy(rc, "raise the process's limits"));
    if (await_own_sources(consumer, error) < 0 ||
        start_session(consumer, path, tw_bytes_span(&config), error) < 0) {
        tw_consumer_free(consumer);
        return error->code;
    }
    recording = consumer;
    owner = getpid();
    return 0;
}

static int stop(struct tw_error *error) {
    if (!recording || owner != getpid())
        return tw_error_set(error, -ENOENT,
                            "this process is not recording itself; call tw_consumer_record_self");
    const int rc = tw_consumer_stop(recording, NULL, NULL) < 0
                       ? take_failure(recording, error)
                       : tw_in_process_check(recording, error);
    tw_consumer_free(recording);
    recording = NULL;
    return rc;
}

/* ---- The calls ---- */

static int enter(struct tw_error *error) {
    if (pthread_mutex_lock(&lock) == 0)
        return 0;
    return tw_error_set(error, -EDEADLK, "called from a signal handler; call it from the program");
}

static int tell(int rc, const struct tw_error *error, char *message, size_t message_size) {
    if (rc < 0 && message)
        snprintf(message, message_size, "%s", error->text);
    return rc;
}

int tw_consumer_record_self(const char *path, const char *config_text, char *message,
                            size_t message_size) {
    struct tw_error error;
    int rc = enter(&error);
    if (rc == 0) {
        rc = start(path, config_text, &error);
        pthread_mutex_unlock(&lock);
    }
    return tell(rc, &error, message, message_size);
}

int tw_consumer_stop_self(char *message, size_t message_size) {
    struct tw_error error;
    int rc = enter(&error);
    if (rc == 0) {
        rc = stop(&error);
        pthread_mutex_unlock(&lock);
    }
    return tell(rc, &error, message, message_size);
}

/* Another thread may have held the lock, and in a new pid namespace the child may have its parent's
 * number. */
static void disown_in_child(void) {
    static const pthread_mutex_t unlocked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    memcpy(&lock, &unlocked, sizeof lock);
    owner = 0;
}

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, disown_in_child);
}

/* Unlike atexit(), this runs after the program's own handlers and destructors, which may trace. */
__attribute__((destructor)) static void stop_at_exit(void) {
    tw_consumer_stop_self(NULL, 0);
}
