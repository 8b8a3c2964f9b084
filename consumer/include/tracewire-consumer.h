/* libtracewire-consumer: records traces from tracewired, from Perfetto's traced, or from a private
 * service in your own process.
 *
 * A consumer is one connection with at most one session. Every operation on it ends in the same
 * two parameters, `done` and `user`:
 *
 *   - With a NULL `done` it blocks, and returns 0 or a negative errno. The whole result is at
 *     tw_consumer_last_result().
 *   - Otherwise it returns 0 at once, and `done` is called exactly once. If it returns a negative
 *     errno instead, which takes running out of memory, `done` is not called.
 *
 * Operations take effect in the order of the calls, and wait until the connection is up.
 *
 * A consumer has no thread. It works, and runs callbacks, only inside tw_consumer_dispatch(), a
 * blocking operation or tw_consumer_free(). Use it from one thread at a time. A callback may begin
 * operations, but may not block (-EDEADLK), dispatch (-EDEADLK) or free the consumer.
 *
 * Arguments are copied. Messages are encoded protobuf, named here as in Perfetto's schema.
 * Everything here was added in version 0.1. */
#ifndef TRACEWIRE_CONSUMER_H
#define TRACEWIRE_CONSUMER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct tw_consumer;

/* The library's own, and lent until the callback returns. Later versions may append fields. */
struct tw_consumer_result {
    int code;            /* 0 or a negative errno */
    const char *message; /* a failure's cause and remedy, safe to print; never NULL */
    const void *data;    /* what the operation gives, if anything */
    size_t data_size;
};

typedef void tw_consumer_callback(void *user, const struct tw_consumer_result *result);

/* ---- The connection ---- */

enum tw_consumer_backend {
    TW_CONSUMER_SYSTEM = 0, /* a daemon */
    TW_CONSUMER_PRIVATE =
        1, /* a service on threads of this process, which ends with the consumer */
};

enum tw_consumer_flag {
    /* If no daemon is there, keep trying until the connection's timeout. */
    TW_CONSUMER_AWAIT_DAEMON = 1,
    /* The private service keeps its sessions in the catalog. */
    TW_CONSUMER_CATALOG = 2,
};

struct tw_consumer_options {
    size_t size;      /* sizeof this struct, as you compiled it */
    uint64_t backend; /* an enum tw_consumer_backend */
    uint64_t flags;   /* of enum tw_consumer_flag */
    /* A path or "@name". For a daemon, its consumer socket; NULL finds it as Perfetto does. For a
     * private service, where it listens for producers; NULL for nowhere. */
    const char *address;
    uint64_t connect_timeout_ms; /* 0 for 10 seconds */

    /* Any of these may be NULL. */
    void *user;
    tw_consumer_callback *on_start;  /* every data source of the session has started */
    tw_consumer_callback *on_stop;   /* the session is over; a failure says what cut it short */
    tw_consumer_callback *on_error;  /* the connection failed, and so will every operation */
    tw_consumer_callback *on_events; /* gives ObservableEvents */
};

/* Begins to connect; `options` may be NULL. Fails only for bad options (-EINVAL, -ENOTSUP) or for
 * want of memory or descriptors. A failure to connect goes to `on_error` and to each operation:
 * -ECONNREFUSED if no daemon is there, -EACCES, -ETIMEDOUT, -EPROTO if it breaks the protocol,
 * and -ECONNRESET if it goes away later. */
int tw_consumer_new(struct tw_consumer **out, const struct tw_consumer_options *options);

/* Disconnects, which discards the session. Unfinished operations fail with -ECANCELED.
 * Accepts NULL. */
void tw_consumer_free(struct tw_consumer *consumer);

/* For an event loop: readable whenever tw_consumer_dispatch() has work. It never changes, and
 * stays the consumer's. */
int tw_consumer_fd(const struct tw_consumer *consumer);

/* Waits up to `timeout_ms` (-1 for no limit) for work or a signal, then does a bounded amount.
 * Returns 0, or the code with which the connection failed. */
int tw_consumer_dispatch(struct tw_consumer *consumer, int timeout_ms);

/* The result of the latest blocking operation, lent until the next one. */
const struct tw_consumer_result *tw_consumer_last_result(const struct tw_consumer *consumer);

/* ---- The session. Without one, all but set-up fail with -ENOENT. ---- */

struct tw_consumer_setup_options {
    size_t size;
    const char *config_text; /* a TraceConfig in text format, or NULL and: */
    const void *config;      /* an encoded one */
    size_t config_size;
    const int *output_fd; /* the file for a config with write_into_file; it is duplicated */
};

/* Creates the session, which begins to record unless its config has deferred_start or a start
 * trigger. Gives the warnings about a text config, as lines. Fails with -EINVAL if the config is
 * malformed or the service refuses it, and with -EBUSY if there is a session already. */
int tw_consumer_setup(struct tw_consumer *consumer, const struct tw_consumer_setup_options *options,
                      tw_consumer_callback *done, void *user);

/* Starts a deferred session. For any session, is done once every data source has started, so that
 * what happens next is in the trace. Fails with -ECANCELED if the session ends first. */
int tw_consumer_start(struct tw_consumer *consumer, tw_consumer_callback *done, void *user);

/* Makes producers hand over what they hold. A `timeout_ms` of 0 is the config's. Fails with
 * -ETIMEDOUT if a producer did not answer or the session is not recording. */
int tw_consumer_flush(struct tw_consumer *consumer, uint32_t timeout_ms, tw_consumer_callback *done,
                      void *user);

/* Flushes and ends the session, if it has not ended. Its data stays readable. */
int tw_consumer_stop(struct tw_consumer *consumer, tw_consumer_callback *done, void *user);

/* Is done when the session has ended, for whatever reason, with the result that `on_stop` gets. */
int tw_consumer_wait(struct tw_consumer *consumer, tw_consumer_callback *done, void *user);

/* Takes the next piece of a trace file, cut anywhere. Returns 0, or a negative errno with which
 * the connection then fails. Nothing is queued: a slow sink slows the service's sending. */
typedef int tw_consumer_sink(void *user, const void *data, size_t size);

enum tw_consumer_read_flag {
    /* Go on reading as data comes, until the session has ended and is drained. */
    TW_CONSUMER_FOLLOW = 1,
};

/* Moves what the buffers hold to `sink`, which also gets `user`. Fails with -EBUSY during another
 * read. */
int tw_consumer_read(struct tw_consumer *consumer, uint64_t flags, tw_consumer_sink *sink,
                     tw_consumer_callback *done, void *user);

/* Gives TraceStats. */
int tw_consumer_get_stats(struct tw_consumer *consumer, tw_consumer_callback *done, void *user);

/* ---- The service ---- */

/* Gives TracingServiceState. */
int tw_consumer_get_state(struct tw_consumer *consumer, tw_consumer_callback *done, void *user);

struct tw_consumer_list_options {
    size_t size;
    uint64_t limit; /* 0 for all */
};

/* Gives tracewire.ListSessionsResponse: the catalog, newest first. `options` may be NULL. Fails
 * with -ENOTSUP against traced. */
int tw_consumer_list_sessions(struct tw_consumer *consumer,
                              const struct tw_consumer_list_options *options,
                              tw_consumer_callback *done, void *user);

#ifdef __cplusplus
}
#endif

#endif
