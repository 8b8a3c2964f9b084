/* libtracewire-consumer: records traces from tracewired, from Perfetto's traced, or from a private
 * service in your own process.
 *
 * A consumer is one connection with at most one session at a time. Every operation on it ends in
 * the same two parameters, `done` and `user`:
 *
 *   - With a NULL `done` it blocks, and returns 0 or a negative errno. The whole result is at
 *     tw_consumer_last_result().
 *   - Otherwise it returns 0 at once, and `done` is called exactly once. If it returns a negative
 *     errno instead, which takes running out of memory, `done` is not called.
 *
 * Operations take effect in the order of the calls, and wait until the connection is up. Any of
 * them may fail with -EACCES if the daemon does not allow it, or -EDQUOT if it would pass a quota.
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

/* ---- A program that records itself. Any thread may call these, but no callback of the SDK. ----
 *
 * Both return 0, or a negative errno with its cause and remedy in `message`, which may be NULL. */

/* Records this process into the file at `path`, which it replaces, from the moment that it returns.
 * It needs no daemon, and calls tw_init(NULL). The file is finished when the process exits, and
 * after a crash holds all but the last moment. A forked child is not recorded.
 *
 * `config_text` is NULL or a TraceConfig in text format. Without `data_sources` it records all
 * track events, and it needs no `buffers`. Fails with -EINVAL for the config, -EBUSY during another
 * such recording, -EBADF unless descriptors 0 to 2 are open, or as open() does. */
int tw_consumer_record_self(const char *path, const char *config_text, char *message,
                            size_t message_size);

/* Finishes the file now, after which another recording can begin. Fails with -ENOENT if there is
 * none, and with -ECONNABORTED if it was cut short, as by a full disk. */
int tw_consumer_stop_self(char *message, size_t message_size);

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
    /* This process is a producer of the private service, as well as of any daemon. It calls
     * tw_init(NULL), so call that first to choose options, and waits as that does. Descriptors 0 to
     * 2 must be open (-EBADF). A forked child must neither use nor free the consumer. */
    TW_CONSUMER_IN_PROCESS = 4,
};

struct tw_consumer_options {
    size_t size;      /* sizeof this struct, as you compiled it */
    uint64_t backend; /* an enum tw_consumer_backend */
    uint64_t flags;   /* of enum tw_consumer_flag */
    /* A path or "@name". For a daemon, its consumer socket; NULL finds it as Perfetto does. For a
     * private service, where it listens for producers; NULL for nowhere. */
    const char *address;
    uint64_t connect_timeout_ms; /* 0 for 10 seconds, or through ssh 2 minutes */

    /* Any of these may be NULL. */
    void *user;
    tw_consumer_callback *on_start;  /* every data source of the session has started */
    tw_consumer_callback *on_stop;   /* the session is over; a failure says what cut it short */
    tw_consumer_callback *on_error;  /* the connection failed, and so will every operation */
    tw_consumer_callback *on_events; /* gives ObservableEvents of every kind, as they come */

    /* A daemon on another machine, in place of `address`; NULL for none. One of:
     *
     *   HOST:PORT                     mutual TLS; the first dispatch waits for HOST to be resolved
     *   ssh://[USER@]HOST[:PORT]      starts a child process: $TRACEWIRE_SSH, or else ssh
     *   unencrypted://127.0.0.1:PORT  a forwarded port, on loopback only
     *   a path or "@name"             a forwarded socket
     *
     * Any operation with an `output_fd` then fails with -ENOTSUP. */
    const char *remote;
    const char *credentials; /* for TLS: a folder with ca.pem, cert.pem and key.pem */
    /* The connection fails if a remote daemon is silent for this long; 0 for 15 seconds. */
    uint64_t link_timeout_ms;
};

/* Begins to connect; `options` may be NULL. Fails only for bad options (-EINVAL, -ENOTSUP) or for
 * want of memory or descriptors. A failure to connect goes to `on_error` and to each operation:
 * -ECONNREFUSED if no daemon is there, -EACCES, -ETIMEDOUT, -EPROTO if it breaks the protocol,
 * -EINVAL for a malformed `remote`, and -ECONNRESET if it goes away or falls silent later. */
int tw_consumer_new(struct tw_consumer **out, const struct tw_consumer_options *options);

/* Disconnects, which discards the session unless it was detached. Unfinished operations fail with
 * -ECANCELED. Accepts NULL. */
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

/* Replaces the producer filters of the session's data sources with those of this config, which has
 * no `output_fd`. The rest of it is ignored, and nothing is stopped. Gives warnings as set-up does.
 * Fails with -EINVAL if the config is malformed or the session has ended. */
int tw_consumer_change_config(struct tw_consumer *consumer,
                              const struct tw_consumer_setup_options *options,
                              tw_consumer_callback *done, void *user);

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

/* Discards the session and its unread data, so that the consumer can have another. One that is
 * still running ends at once, and `on_stop` gets -ECANCELED. Waits for a read to finish, but fails
 * with -EBUSY if that follows a session which is still running. */
int tw_consumer_free_session(struct tw_consumer *consumer, tw_consumer_callback *done, void *user);

/* Leaves the session running in the service under `key`, and the consumer without one. `on_stop` is
 * not called, and operations that wait on the session fail with -ECANCELED. Fails with -EEXIST if
 * this user has a session under that key. Treats a read as tw_consumer_free_session() does. */
int tw_consumer_detach(struct tw_consumer *consumer, const char *key, tw_consumer_callback *done,
                       void *user);

/* Asks that the session wait for this process if the daemon is killed and restarted. Gives
 * tracewire.ResumeResponse, whose `key` resumes it and finds it in the catalog. Fails with -ENOTSUP
 * against traced, and with -EINVAL if it could not be resumed; that may still give a key. */
int tw_consumer_keep_session(struct tw_consumer *consumer, tw_consumer_callback *done, void *user);

/* The same, and the session, which may be a clone, also waits for `grace_ms` (an hour at most)
 * whenever the connection is lost or the consumer is freed; so end with
 * tw_consumer_free_session(). After that time the rest of its trace is stored in the catalog,
 * unless it is a clone. Call it before reading. Reads are then checked, and fail the connection
 * with -EBADMSG if bytes were damaged on the way. */
int tw_consumer_hold_session(struct tw_consumer *consumer, uint32_t grace_ms,
                             tw_consumer_callback *done, void *user);

/* ---- Other ways to get a session. With one already, they fail with -EBUSY. ---- */

/* Takes back the session that this user detached under `key`, and gives its TraceConfig. Fails with
 * -ENOENT if there is none. */
int tw_consumer_attach(struct tw_consumer *consumer, const char *key, tw_consumer_callback *done,
                       void *user);

/* Takes back a kept session from a restarted daemon, and gives tracewire.ResumeResponse. The next
 * read goes on from `offset` bytes into all that the session's reads have delivered, so discard
 * what came after those. The session is still kept. Fails with -ENOENT if it is not waiting, or if
 * `offset` would be below `least_offset`, which is for a sink that cannot go back. */
int tw_consumer_resume_session(struct tw_consumer *consumer, uint64_t key, uint64_t least_offset,
                               tw_consumer_callback *done, void *user);

struct tw_consumer_reclaim_options {
    size_t size;
    uint64_t key;
    uint64_t grace_ms;       /* for the next outage; not 0 */
    uint64_t received_bytes; /* all that the session's reads have given to sinks */
    uint64_t least_offset;
};

/* As tw_consumer_resume_session(), for a session that is held. It closes the old connection if the
 * service still has that. `offset` is `received_bytes` unless the daemon was restarted, and the
 * next read goes on with the one that was cut off. */
int tw_consumer_reclaim_session(struct tw_consumer *consumer,
                                const struct tw_consumer_reclaim_options *options,
                                tw_consumer_callback *done, void *user);

struct tw_consumer_clone_options {
    size_t size;
    const char *name; /* the source's unique_session_name, or NULL and: */
    uint64_t id;      /* its id in TracingServiceState */
    /* Needed if the source has write_into_file, and otherwise unused; it is duplicated. */
    const int *output_fd;

    /* What prompted the clone, to be noted in its trace. Unused without a `trigger_name`. */
    const char *trigger_name;
    const char *trigger_producer_name;
    uint64_t trigger_producer_uid;
    uint64_t trigger_boot_time_ns;
    uint64_t trigger_delay_ms;

    /* In place of the source and the trigger: ObservableEvents with a clone_trigger_hit. */
    const void *events;
    size_t events_size;
};

/* Flushes another session and makes a copy of it this consumer's session: one that has ended and is
 * ready to read. Gives CloneSessionResponse; if that has was_write_into_file, the trace went to
 * `output_fd` instead. Fails with -EINVAL if the service refuses, as it does an unknown source. */
int tw_consumer_clone(struct tw_consumer *consumer, const struct tw_consumer_clone_options *options,
                      tw_consumer_callback *done, void *user);

/* ---- Events, for those who would rather ask than be called at `on_events` ---- */

enum tw_consumer_event {
    TW_CONSUMER_EVENT_INSTANCES = 1,     /* a data source is set up, has started or has stopped */
    TW_CONSUMER_EVENT_ALL_STARTED = 2,   /* as for `on_start` */
    TW_CONSUMER_EVENT_CLONE_TRIGGER = 4, /* a trigger asks for a clone */
};

/* From now on keeps the events of these `kinds`, of enum tw_consumer_event, for
 * tw_consumer_next_event(); 0 keeps none. Call it before set-up to miss nothing. */
int tw_consumer_observe(struct tw_consumer *consumer, uint64_t kinds, tw_consumer_callback *done,
                        void *user);

/* Waits for the session's oldest kept event, and gives ObservableEvents with that one alone. Fails
 * with -ENODATA when the session has ended and none is left, and once with -ENOBUFS where events
 * were dropped because 16 MiB of them were waiting. */
int tw_consumer_next_event(struct tw_consumer *consumer, tw_consumer_callback *done, void *user);

/* ---- Any session of this user's, or for root any at all, whoever holds it ----
 *
 * These fail with -ENOENT if there is no such session, and with -ENOTSUP against traced. */

struct tw_consumer_target {
    size_t size;
    const char *name; /* its unique_session_name, or NULL and: */
    uint64_t id;      /* its id in TracingServiceState */
};

/* As tw_consumer_flush(), but a session that is not recording is -ENOENT too. */
int tw_consumer_flush_session(struct tw_consumer *consumer, const struct tw_consumer_target *target,
                              uint32_t timeout_ms, tw_consumer_callback *done, void *user);

/* Gives TraceStats. */
int tw_consumer_get_session_stats(struct tw_consumer *consumer,
                                  const struct tw_consumer_target *target,
                                  tw_consumer_callback *done, void *user);

/* ---- Sessions that the daemon owns, which outlive the consumer and the daemon ----
 *
 * These give tracewire.OwnedSessionResponse. They fail with -EINVAL if the service refuses, and
 * with -ENOTSUP against traced. */

/* Is done once the data sources have started or are overdue. `name` replaces the config's
 * unique_session_name, and there is no `output_fd`. */
int tw_consumer_start_session(struct tw_consumer *consumer, const char *name,
                              const struct tw_consumer_setup_options *options,
                              tw_consumer_callback *done, void *user);

/* Stores a copy of what the session holds in the catalog. The session goes on. */
int tw_consumer_store_snapshot(struct tw_consumer *consumer,
                               const struct tw_consumer_target *target, tw_consumer_callback *done,
                               void *user);

/* The same for a trigger that came elsewhere, at this CLOCK_BOOTTIME of the daemon's machine: the
 * copy reaches back from then by the config's flight_recorder.before_ms. 0 keeps all. */
int tw_consumer_store_snapshot_around(struct tw_consumer *consumer,
                                      const struct tw_consumer_target *target,
                                      uint64_t trigger_boot_time_ns, tw_consumer_callback *done,
                                      void *user);

/* Ends the session and stores its trace. If that cannot be stored, fails with -EREMOTEIO, and the
 * ended session becomes this consumer's to read; it stays with the daemon unless it is freed. So
 * this fails with -EBUSY if the consumer has a session. */
int tw_consumer_stop_session(struct tw_consumer *consumer, const struct tw_consumer_target *target,
                             tw_consumer_callback *done, void *user);

/* ---- Attaching a profiler. Both fail with -ENOTSUP against traced. ---- */

/* Asks a process that is a producer of the service to open its attach server, which it does only if
 * it allows that. Fails with -ENOENT if there is no such producer, and -EPERM for another user's.
 */
int tw_consumer_open_attach_server(struct tw_consumer *consumer, int32_t pid,
                                   tw_consumer_callback *done, void *user);

/* Notes in the catalog how an injection ended: `code` is 0, or a negative errno with a `message`.
 */
int tw_consumer_report_attach(struct tw_consumer *consumer, int32_t pid, const char *library,
                              int code, const char *message, tw_consumer_callback *done,
                              void *user);

/* ---- The service ---- */

/* Activates these triggers, as a producer would, and is done once the service has acted on them.
 * Fails with -ENOTSUP against traced. */
int tw_consumer_fire_triggers(struct tw_consumer *consumer, const char *const *names,
                              size_t n_names, tw_consumer_callback *done, void *user);

/* Gives TracingServiceCapabilities. */
int tw_consumer_get_capabilities(struct tw_consumer *consumer, tw_consumer_callback *done,
                                 void *user);

/* Gives TracingServiceState. */
int tw_consumer_get_state(struct tw_consumer *consumer, tw_consumer_callback *done, void *user);

/* ---- The catalog. Against traced these fail with -ENOTSUP. ----
 *
 * Admins and viewers see every session, and others their own. The ids here are the catalog's, not
 * those in TracingServiceState. Whatever the catalog refuses, an unknown id included, is -EIO;
 * but a stored trace that cannot be read for a cause that may pass, such as a lack of descriptors,
 * is -EBUSY. */

/* A session must pass every filter. NULL and 0 filter nothing. */
struct tw_consumer_list_options {
    size_t size;
    uint64_t limit;
    const char *name;  /* a glob */
    const char *state; /* as in tracewire.CatalogSession */
    int64_t since_ns;  /* these two bound the time of creation, from the Unix epoch */
    int64_t until_ns;
    uint64_t key; /* from tw_consumer_keep_session() */
};

/* Gives tracewire.ListSessionsResponse, newest first. `options` may be NULL. */
int tw_consumer_list_sessions(struct tw_consumer *consumer,
                              const struct tw_consumer_list_options *options,
                              tw_consumer_callback *done, void *user);

/* Gives tracewire.DescribeSessionResponse. */
int tw_consumer_describe_session(struct tw_consumer *consumer, int64_t session_id,
                                 tw_consumer_callback *done, void *user);

/* Copies a stored trace to `sink`, which also gets `user`. A `trace_id` of 0 is the session's parts
 * and final trace as one, or else its newest snapshot. Damage shows only at the end, so trust what
 * the sink got only after a success. */
int tw_consumer_read_stored_trace(struct tw_consumer *consumer, int64_t session_id,
                                  int64_t trace_id, tw_consumer_sink *sink,
                                  tw_consumer_callback *done, void *user);

/* How far the copy of a stored trace has got. It belongs to no consumer. */
struct tw_consumer_download;

/* The ids are as for tw_consumer_read_stored_trace(). Fails only with -ENOMEM. */
int tw_consumer_download_new(struct tw_consumer_download **out, int64_t session_id,
                             int64_t trace_id);

/* Accepts NULL. */
void tw_consumer_download_free(struct tw_consumer_download *download);

/* Copies the rest of the trace to `sink`, and checks its SHA-256 at this end (-EBADMSG). After a
 * lost connection, call it again on a new consumer. `download` must outlive the operation. */
int tw_consumer_continue_download(struct tw_consumer *consumer,
                                  struct tw_consumer_download *download, tw_consumer_sink *sink,
                                  tw_consumer_callback *done, void *user);

/* Makes retention spare a stored trace and its session, across restarts of the daemon. A `trace_id`
 * of 0 is a pin of its own, on all that the session has stored or will. Pins are not counted, so
 * either call can be repeated. They give way 4 GiB past the daemon's limit on bytes. */
int tw_consumer_pin_trace(struct tw_consumer *consumer, int64_t session_id, int64_t trace_id,
                          tw_consumer_callback *done, void *user);

int tw_consumer_unpin_trace(struct tw_consumer *consumer, int64_t session_id, int64_t trace_id,
                            tw_consumer_callback *done, void *user);

/* Deletes a session that has ended, pinned or not, and its stored traces. */
int tw_consumer_remove_session(struct tw_consumer *consumer, int64_t session_id,
                               tw_consumer_callback *done, void *user);

/* Gives tracewire.ListAuditResponse: the newest `limit` entries, or all for 0. For admins only. */
int tw_consumer_list_audit(struct tw_consumer *consumer, uint64_t limit, tw_consumer_callback *done,
                           void *user);

#ifdef __cplusplus
}
#endif

#endif
