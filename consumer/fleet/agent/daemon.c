#include "consumer/fleet/agent/daemon.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "common/wire/message.h"
#include "common/wire/reader.h"
#include "proto/tracewire/catalog.pb.h"
#include "proto/tracewire/owned.pb.h"

void tw_daemon_deinit(struct tw_daemon *daemon) {
    tw_consumer_free(daemon->consumer);
    daemon->consumer = NULL;
}

static int ensure_connection(struct tw_daemon *daemon, struct tw_error *error) {
    if (daemon->consumer && tw_consumer_dispatch(daemon->consumer, 0) < 0)
        tw_daemon_deinit(daemon);
    const int rc = daemon->consumer ? 0 : tw_consumer_new(&daemon->consumer, NULL);
    return rc < 0 ? tw_error_set(error, -EAGAIN, "cannot connect to the daemon: %s", strerror(-rc))
                  : 0;
}

static struct tw_span answer_of(const struct tw_daemon *daemon) {
    const struct tw_consumer_result *result = tw_consumer_last_result(daemon->consumer);
    return tw_span_of(result->data, result->data_size);
}

/* Tells a refusal, which is final, from a lost connection. */
static int check(struct tw_daemon *daemon, int rc, struct tw_error *error) {
    if (rc == 0)
        return 0;
    const bool is_lost = tw_consumer_dispatch(daemon->consumer, 0) < 0;
    return tw_error_set(error, is_lost ? -EAGAIN : rc, "%s",
                        tw_consumer_last_result(daemon->consumer)->message);
}

/* From the catalog's wall clock. 0 for any time before this boot. */
static uint64_t since_boot_ns(int64_t wall_ns) {
    const int64_t boot_ns = (int64_t)(tw_clock_ns(CLOCK_REALTIME) - tw_clock_ns(CLOCK_BOOTTIME));
    return wall_ns > boot_ns ? (uint64_t)wall_ns - (uint64_t)boot_ns : 0;
}

static bool is_live(const tracewire_CatalogSession *entry) {
    return entry->is_resumable || tw_span_is(entry->state, "configured") ||
           tw_span_is(entry->state, "recording") || tw_span_is(entry->state, "stopping");
}

int tw_daemon_find(struct tw_daemon *daemon, const char *name, struct tw_daemon_session *session,
                   struct tw_error *error) {
    const struct tw_consumer_list_options options = {
        .size = sizeof options, .limit = 1, .name = name};
    int rc = ensure_connection(daemon, error);
    if (rc == 0)
        rc =
            check(daemon, tw_consumer_list_sessions(daemon->consumer, &options, NULL, NULL), error);
    if (rc < 0)
        return rc;
    tracewire_CatalogSession entry = {0};
    const struct tw_span encoded =
        tw_wire_find(answer_of(daemon), tracewire_ListSessionsResponse_sessions_tag).bytes;
    if (!tw_message_decode(TW_MESSAGE(tracewire_CatalogSession, &entry), encoded))
        return tw_error_set(error, -EPROTO, "the daemon's list of sessions is malformed");

    *session = (struct tw_daemon_session){.id = entry.id,
                                          .is_live = is_live(&entry),
                                          .is_of_this_boot = since_boot_ns(entry.created_ns) > 0,
                                          .n_traces = entry.traces,
                                          .n_traces_ever = entry.traces + entry.removed_traces,
                                          .trace_bytes = entry.trace_bytes,
                                          .n_producers = entry.producers};
    snprintf(session->error, sizeof session->error, "%.*s", TW_SPAN_FORMAT(entry.error));
    return 0;
}

static int describe(struct tw_daemon *daemon, int64_t session_id, struct tw_error *error) {
    const int rc = ensure_connection(daemon, error);
    return rc < 0 ? rc
                  : check(daemon,
                          tw_consumer_describe_session(daemon->consumer, session_id, NULL, NULL),
                          error);
}

int tw_daemon_next_triggered(struct tw_daemon *daemon, int64_t session_id, int64_t trace_id,
                             struct tw_daemon_trace *trace, struct tw_error *error) {
    const int rc = describe(daemon, session_id, error);
    if (rc < 0)
        return rc;
    *trace = (struct tw_daemon_trace){.session_id = session_id};
    struct tw_wire_reader reader = tw_wire_reader_of(answer_of(daemon));
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        tracewire_CatalogTrace entry = {0};
        if (field.number != tracewire_DescribeSessionResponse_traces_tag ||
            !tw_message_decode(TW_MESSAGE(tracewire_CatalogTrace, &entry), field.bytes) ||
            entry.trigger.size == 0 || entry.id <= trace_id ||
            (trace->id != 0 && entry.id > trace->id))
            continue;
        trace->id = entry.id;
        trace->bytes = entry.bytes;
        trace->stored_boot_ns = since_boot_ns(entry.created_ns);
        snprintf(trace->trigger, sizeof trace->trigger, "%.*s", TW_SPAN_FORMAT(entry.trigger));
    }
    return 0;
}

int tw_daemon_start(struct tw_daemon *daemon, const char *name, struct tw_span config,
                    struct tw_error *error) {
    const struct tw_consumer_setup_options options = {
        .size = sizeof options, .config = config.data, .config_size = config.size};
    const int rc = ensure_connection(daemon, error);
    return rc < 0 ? rc
                  : check(daemon,
                          tw_consumer_start_session(daemon->consumer, name, &options, NULL, NULL),
                          error);
}

int tw_daemon_stop(struct tw_daemon *daemon, const char *name, struct tw_error *error) {
    const struct tw_consumer_target target = {.size = sizeof target, .name = name};
    int rc = ensure_connection(daemon, error);
    if (rc == 0)
        rc = check(daemon, tw_consumer_stop_session(daemon->consumer, &target, NULL, NULL), error);
    if (rc == -EREMOTEIO)
        tw_daemon_deinit(daemon); /* which leaves the unstored session with the daemon */
    return rc == -ENOENT ? 0 : rc;
}

int tw_daemon_snapshot(struct tw_daemon *daemon, const char *name, uint64_t trigger_boot_ns,
                       struct tw_daemon_trace *trace, struct tw_error *error) {
    const struct tw_consumer_target target = {.size = sizeof target, .name = name};
    int rc = ensure_connection(daemon, error);
    if (rc == 0)
        rc = check(daemon,
                   tw_consumer_store_snapshot_around(daemon->consumer, &target, trigger_boot_ns,
                                                     NULL, NULL),
                   error);
    if (rc < 0)
        return rc;
    tracewire_OwnedSessionResponse response = {0};
    if (!tw_message_decode(TW_MESSAGE(tracewire_OwnedSessionResponse, &response),
                           answer_of(daemon)) ||
        response.catalog_trace_id == 0)
        return tw_error_set(error, -EIO, "the daemon stored no snapshot; see its log");
    *trace = (struct tw_daemon_trace){.session_id = response.catalog_session_id,
                                      .id = response.catalog_trace_id};
    return 0;
}

bool tw_daemon_pin(struct tw_daemon *daemon, int64_t session_id, int64_t trace_id) {
    return ensure_connection(daemon, NULL) == 0 &&
           tw_consumer_pin_trace(daemon->consumer, session_id, trace_id, NULL, NULL) == 0;
}

int tw_daemon_has_pin(struct tw_daemon *daemon, int64_t session_id, struct tw_error *error) {
    const int rc = describe(daemon, session_id, error);
    if (rc < 0)
        return rc;
    struct tw_wire_reader reader = tw_wire_reader_of(answer_of(daemon));
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == tracewire_DescribeSessionResponse_traces_tag &&
            tw_wire_find(field.bytes, tracewire_CatalogTrace_is_pinned_tag).value)
            return 1;
    return 0;
}

int tw_daemon_get_state(struct tw_daemon *daemon, struct tw_span *state, struct tw_error *error) {
    int rc = ensure_connection(daemon, error);
    if (rc == 0)
        rc = check(daemon, tw_consumer_get_state(daemon->consumer, NULL, NULL), error);
    if (rc == 0)
        *state = answer_of(daemon);
    return rc;
}
