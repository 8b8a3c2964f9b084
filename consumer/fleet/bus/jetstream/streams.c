#include "consumer/fleet/bus/jetstream/streams.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "consumer/fleet/bus/jetstream/api.h"

#define WEEK_MS (UINT64_C(7) * 24 * 3600 * 1000)

enum {
    DEFAULT_WINDOW_MS = 120000,
    CLUSTER_REPLICAS = 3,
    N_PLACEMENT_TRIES = 30,
};

/* Only announcements and probes, which are soon sent again, ever make way for newer records:
 * otherwise a host could push out what others wrote. */
static const struct shape {
    uint64_t max_age_ms; /* 0 is for ever, as a standing job must be kept */
    int max_per_subject;
    bool holds_captures; /* the user's age limit applies */
} shapes[TW_N_STREAMS] = {
    [TW_STREAM_JOBS] = {0},
    [TW_STREAM_HOSTS] = {.max_age_ms = WEEK_MS, .max_per_subject = 1},
    [TW_STREAM_REPORTS] = {.max_age_ms = WEEK_MS, .holds_captures = true},
    [TW_STREAM_TRACES] = {.max_age_ms = WEEK_MS, .holds_captures = true},
    [TW_STREAM_CLOCK] = {.max_age_ms = 60000},
};

static void set_count(json_t *config, const char *key, uint64_t value) {
    if (value)
        json_object_set_new(config, key, json_integer((json_int_t)TW_MIN(value, INT64_MAX)));
}

static uint64_t ns_of(uint64_t ms) {
    return TW_MIN(ms, INT64_MAX / TW_NS_PER_MS) * TW_NS_PER_MS;
}

static json_t *default_config(enum tw_bus_stream stream) {
    json_t *subjects = json_array();
    for (enum tw_bus_topic topic = 0; topic < TW_N_TOPICS; topic++) {
        const struct tw_bus_address any = tw_bus_address_of(topic, NULL, NULL);
        if (tw_bus_stream_of(topic) == stream)
            json_array_append_new(subjects, json_string(tw_bus_subject_of(&any).text));
    }
    const struct shape *shape = &shapes[stream];
    json_t *config =
        json_pack("{ss so ss ss sb}", "name", tw_bus_stream_name(stream), "subjects", subjects,
                  "storage", "file", "discard", shape->max_per_subject ? "old" : "new",
                  "allow_direct", stream == TW_STREAM_TRACES);
    /* Permissions do not cover a request's reply subject, and to the server's interface for purging
     * and deleting, an acknowledgement that a host has it send there is a valid request. */
    json_object_set_new(config, "deny_purge", json_true());
    json_object_set_new(config, "deny_delete", json_true());
    set_count(config, "num_replicas", CLUSTER_REPLICAS);
    set_count(config, "max_age", ns_of(shape->max_age_ms));
    set_count(config, "max_msgs_per_subject", (uint64_t)shape->max_per_subject);
    set_count(config, "duplicate_window", ns_of(DEFAULT_WINDOW_MS));
    return config;
}

static void apply_limits(json_t *config, enum tw_bus_stream stream,
                         const struct tw_bus_limits *limits) {
    set_count(config, "num_replicas", limits->n_replicas);
    set_count(config, "duplicate_window", ns_of(limits->duplicate_window_ms));
    if (shapes[stream].holds_captures)
        set_count(config, "max_age", ns_of(limits->max_age_ms));
    if (stream == TW_STREAM_TRACES)
        set_count(config, "max_bytes", limits->max_trace_bytes);
    const uint64_t max_age_ns = tw_bus_json_count(config, "max_age");
    if (max_age_ns < tw_bus_json_count(config, "duplicate_window"))
        set_count(config, "duplicate_window", max_age_ns);
}

/* A lone server says that it has no replicas. A cluster that is short of servers is waited for and
 * then reported, since falling back would quietly leave the fleet's data in one copy. */
static int create(struct tw_bus *bus, enum tw_bus_stream stream, const struct tw_bus_limits *limits,
                  struct tw_error *error) {
    TW_AUTO_JSON json_t *config = default_config(stream);
    if (!config)
        return tw_error_no_memory(error);
    apply_limits(config, stream, limits);
    int rc = tw_bus_ask(bus, "CREATE", stream, json_incref(config), NULL, error);
    const struct tw_bus_request unhurried = {.stream = stream, .deadline_ms = UINT64_MAX};
    for (int i = 0; rc == -ERANGE && i < N_PLACEMENT_TRIES; i++)
        if ((rc = tw_bus_pause(bus, &unhurried, error)) == 0)
            rc = tw_bus_ask(bus, "CREATE", stream, json_incref(config), NULL, error);
    if (rc == -EDOM && !limits->n_replicas) {
        set_count(config, "num_replicas", 1);
        rc = tw_bus_ask(bus, "CREATE", stream, json_incref(config), NULL, error);
    }
    return rc;
}

static int update(struct tw_bus *bus, enum tw_bus_stream stream, const json_t *current,
                  const struct tw_bus_limits *limits, struct tw_error *error) {
    TW_AUTO_JSON json_t *config = json_deep_copy(current);
    if (!config)
        return tw_error_no_memory(error);
    apply_limits(config, stream, limits);
    return json_equal(config, current)
               ? 0
               : tw_bus_ask(bus, "UPDATE", stream, json_incref(config), NULL, error);
}

static int ensure(struct tw_bus *bus, enum tw_bus_stream stream, const struct tw_bus_limits *limits,
                  struct tw_error *error) {
    TW_AUTO_JSON json_t *info = NULL;
    int rc = tw_bus_ask(bus, "INFO", stream, NULL, &info, error);
    if (rc == -ENOENT) {
        rc = create(bus, stream, limits, error);
        if (rc == -EPERM && tw_bus_host(bus))
            return tw_error_set(error, -ENOENT,
                                "the fleet's streams do not exist, and a host may not create them; "
                                "run `tracewire fleet init` as an operator");
        if (rc != -EEXIST)
            return rc;
        rc = tw_bus_ask(bus, "INFO", stream, NULL, &info, error); /* somebody else was first */
    }
    return rc < 0 ? rc : update(bus, stream, json_object_get(info, "config"), limits, error);
}

int tw_bus_ensure_streams(struct tw_bus *bus, const struct tw_bus_limits *limits,
                          struct tw_error *error) {
    static const struct tw_bus_limits unchanged;
    int rc = 0;
    for (enum tw_bus_stream stream = 0; stream < TW_N_STREAMS && rc == 0; stream++)
        rc = ensure(bus, stream, limits ? limits : &unchanged, error);
    return rc;
}

int tw_bus_stream_state(struct tw_bus *bus, enum tw_bus_stream stream,
                        struct tw_bus_stream_state *state, struct tw_error *error) {
    TW_AUTO_JSON json_t *info = NULL;
    const int rc = tw_bus_ask(bus, "INFO", stream, NULL, &info, error);
    if (rc < 0)
        return rc;
    const json_t *counts = json_object_get(info, "state");
    *state = (struct tw_bus_stream_state){
        .n_records = tw_bus_json_count(counts, "messages"),
        .n_bytes = tw_bus_json_count(counts, "bytes"),
        .first_sequence = tw_bus_json_count(counts, "first_seq"),
        .last_sequence = tw_bus_json_count(counts, "last_seq"),
        .created_ns = tw_bus_parse_time(tw_bus_json_text(info, "created")),
        .max_age_ns = tw_bus_json_count(json_object_get(info, "config"), "max_age"),
        .n_replicas = (uint32_t)tw_bus_json_count(json_object_get(info, "config"), "num_replicas"),
    };
    snprintf(state->leader, sizeof state->leader, "%s",
             tw_bus_json_text(json_object_get(info, "cluster"), "leader"));
    return 0;
}

/* -1 is no limit. */
static int limit_jobs(struct tw_bus *bus, json_t *config, json_int_t max_record_bytes,
                      json_int_t max_records, struct tw_error *error) {
    if (json_object_set_new(config, "max_msg_size", json_integer(max_record_bytes)) < 0 ||
        json_object_set_new(config, "max_msgs", json_integer(max_records)) < 0)
        return tw_error_no_memory(error);
    return tw_bus_ask(bus, "UPDATE", TW_STREAM_JOBS, json_incref(config), NULL, error);
}

/* The stream refuses purges, but lowering its limit on records drops the oldest. It is closed to
 * new ones first, by a limit on their size, since each would push out one more than was counted. */
int tw_bus_drop_jobs_before(struct tw_bus *bus, uint64_t sequence, struct tw_error *error) {
    TW_AUTO_JSON json_t *info = NULL;
    int rc = tw_bus_ask(bus, "INFO", TW_STREAM_JOBS, NULL, &info, error);
    if (rc < 0)
        return rc;
    json_t *config = json_object_get(info, "config");
    struct tw_bus_stream_state closed = {0};
    rc = limit_jobs(bus, config, 1, -1, error);
    if (rc == 0)
        rc = tw_bus_stream_state(bus, TW_STREAM_JOBS, &closed, error);
    const uint64_t n_kept = closed.last_sequence - sequence + 1;
    if (rc == 0 && sequence > closed.first_sequence && sequence <= closed.last_sequence)
        rc = limit_jobs(bus, config, 1, (json_int_t)n_kept, error);
    const int reopened = limit_jobs(bus, config, -1, -1, rc < 0 ? NULL : error);
    return rc < 0 ? rc : reopened;
}
