/* tracewire status: who is connected to the daemon, and what it is recording. */
#include <inttypes.h>

#include "common/base/clock.h"
#include "common/text/units.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/live/metrics.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/print/json.h"
#include "consumer/cli/support/print/table.h"
#include "consumer/cli/support/usage.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "proto/perfetto/service_state.pb.h"

enum {
    FLAG_JSON = TW_FLAG_LONG_ONLY,
    FLAG_PROMETHEUS,
};

static const struct tw_usage usage = {
    .name = "status",
    .synopsis = "[--json | --prometheus]",
    .about = "Shows the daemon's producers, their data sources and categories, and its sessions.",
    .flags =
        (const struct tw_flag[]){
            {FLAG_JSON, "json", NULL, "Print JSON"},
            {FLAG_PROMETHEUS, "prometheus", NULL,
             "Print the daemon's counters in Prometheus' text format"},
            {0},
        },
    .examples = "  tracewire status\n"
                "  tracewire status --json | jq '.producers[].name'\n"
                "  tracewire status --prometheus > tracewire.prom\n",
};

/* ---- The state as JSON, from which the tables are made too ---- */

static json_t *name_category(struct tw_span category) {
    return tw_json_text(tw_wire_find(category, perfetto_TrackEventCategory_name_tag).bytes);
}

static json_t *detail_category(struct tw_span category) {
    json_t *tags = json_array();
    TW_FOR_EACH_FIELD(tag, category, perfetto_TrackEventCategory_tags_tag)
        tw_json_append(&tags, tw_json_text(tag));
    const struct tw_span description =
        tw_wire_find(category, perfetto_TrackEventCategory_description_tag).bytes;
    return json_pack("{so so so}", "name", name_category(category), "tags", tags, "description",
                     tw_json_text(description));
}

static json_t *list_categories(struct tw_span descriptor, json_t *(*describe_one)(struct tw_span)) {
    json_t *list = json_array();
    const struct tw_span track_event =
        tw_wire_find(descriptor, perfetto_DataSourceDescriptor_track_event_descriptor_tag).bytes;
    TW_FOR_EACH_FIELD(category, track_event, perfetto_TrackEventDescriptor_available_categories_tag)
        tw_json_append(&list, describe_one(category));
    return list;
}

static json_t *describe_sources(struct tw_span state) {
    json_t *sources = json_array();
    struct tw_wire_reader reader = tw_wire_reader_of(state);
    for (perfetto_DataSourceState source; TW_NEXT_ENTRY(
             &reader, perfetto_ServiceState_data_sources_tag, perfetto_DataSourceState, &source);) {
        const struct tw_span name =
            tw_wire_find(source.ds_descriptor, perfetto_DataSourceDescriptor_name_tag).bytes;
        tw_json_append(&sources, json_pack("{so si so so}", "name", tw_json_text(name),
                                           "producer_id", source.producer_id, "categories",
                                           list_categories(source.ds_descriptor, name_category),
                                           "category_details",
                                           list_categories(source.ds_descriptor, detail_category)));
    }
    return sources;
}

static json_t *describe_producers(struct tw_span state) {
    json_t *producers = json_array();
    struct tw_wire_reader reader = tw_wire_reader_of(state);
    for (perfetto_ProducerState producer; TW_NEXT_ENTRY(
             &reader, perfetto_ServiceState_producers_tag, perfetto_ProducerState, &producer);)
        tw_json_append(&producers,
                       json_pack("{si so si so so so so s[]}", "id", producer.id, "name",
                                 tw_json_text(producer.name), "pid", producer.pid, "uid",
                                 tw_json_count((uint32_t)producer.uid), "sdk_version",
                                 tw_json_text(producer.sdk_version), "machine_id",
                                 tw_json_count(producer.machine_id), "machine_name",
                                 tw_json_text(producer.machine_name), "data_sources"));
    return producers;
}

static json_t *describe_session(const perfetto_SessionState *session) {
    uint64_t buffer_bytes = 0;
    for (size_t i = 0; i < session->buffer_size_kb.count; i++)
        buffer_bytes += session->buffer_size_kb.items[i] * TW_KIB;
    return json_pack("{so so so so so so so so sb}", "id", tw_json_count(session->id), "name",
                     tw_json_text(session->unique_session_name), "state",
                     tw_json_text(session->state), "owner_uid",
                     session->owner_name.size ? json_null()
                                              : tw_json_count((uint32_t)session->consumer_uid),
                     "owner_name", tw_json_text_or_null(session->owner_name), "buffer_bytes",
                     tw_json_count(buffer_bytes), "duration_ms",
                     tw_json_count(session->duration_ms), "data_source_instances",
                     tw_json_count(session->num_data_sources), "daemon_owned", session->is_owned);
}

static json_t *describe_sessions(struct tw_span state) {
    json_t *sessions = json_array();
    struct tw_wire_reader reader = tw_wire_reader_of(state);
    for (perfetto_SessionState session;
         TW_NEXT_ENTRY(&reader, perfetto_ServiceState_tracing_sessions_tag, perfetto_SessionState,
                       &session);) {
        tw_json_append(&sessions, describe_session(&session));
        tw_message_release(TW_MESSAGE(perfetto_SessionState, &session));
    }
    return sessions;
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static int64_t number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

/* A map from each producer's id, as bytes, to the producer. NULL without memory. */
static json_t *index_producers(const json_t *status) {
    json_auto_t *by_id = json_object();
    size_t i;
    json_t *producer;
    json_array_foreach(json_object_get(status, "producers"), i, producer) {
        const int64_t id = number_at(producer, "id");
        if (json_object_setn_nocheck(by_id, (const char *)&id, sizeof id, producer) < 0)
            return NULL;
    }
    return json_incref(by_id);
}

static json_t *producer_of(const json_t *by_id, const json_t *source) {
    const int64_t id = number_at(source, "producer_id");
    return json_object_getn(by_id, (const char *)&id, sizeof id);
}

/* Lists each data source's name under its producer. */
static bool link_sources(const json_t *status) {
    json_auto_t *by_id = index_producers(status);
    size_t i;
    json_t *source;
    json_array_foreach(json_object_get(status, "data_sources"), i, source) {
        json_t *names = json_object_get(producer_of(by_id, source), "data_sources");
        if (names && json_array_append(names, json_object_get(source, "name")) < 0)
            return false;
    }
    return by_id != NULL;
}

static json_t *describe(struct tw_span state) {
    const struct tw_span version =
        tw_wire_find(state, perfetto_ServiceState_tracing_service_version_tag).bytes;
    json_auto_t *status = json_pack("{so so so so}", "service", tw_json_text(version), "producers",
                                    describe_producers(state), "data_sources",
                                    describe_sources(state), "sessions", describe_sessions(state));
    return link_sources(status) ? json_incref(status) : NULL;
}

/* ---- Tables ---- */

static void add_names(struct tw_table *table, const json_t *names) {
    TW_AUTO_BYTES struct tw_bytes list = {0};
    for (size_t i = 0; i < json_array_size(names); i++)
        tw_bytes_printf(&list, "%s%s", i ? ", " : "", json_string_value(json_array_get(names, i)));
    tw_table_add_text(table, tw_bytes_span(&list));
}

static int print_producers(const json_t *producers) {
    static const struct tw_column columns[] = {{"PRODUCER", false},
                                               {"PID", true},
                                               {"UID", true},
                                               {"DATA SOURCES", false},
                                               {"MACHINE", true}};
    bool has_machines = false;
    for (size_t i = 0; i < json_array_size(producers); i++)
        has_machines |= number_at(json_array_get(producers, i), "machine_id") != 0;
    if (json_array_size(producers) == 0) {
        puts("No producer is connected.");
        return TW_EXIT_SUCCESS;
    }
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns) - !has_machines);
    for (size_t i = 0; i < json_array_size(producers); i++) {
        const json_t *producer = json_array_get(producers, i);
        tw_table_add_text(&table, tw_span_of_text(text_at(producer, "name")));
        tw_table_add(&table, "%" PRId64, number_at(producer, "pid"));
        tw_table_add(&table, "%" PRId64, number_at(producer, "uid"));
        add_names(&table, json_object_get(producer, "data_sources"));
        if (has_machines)
            tw_table_add(&table, "%" PRId64, number_at(producer, "machine_id"));
    }
    return tw_table_print(&table);
}

static void add_categories(struct tw_table *table, const json_t *producer, const json_t *details) {
    for (size_t i = 0; i < json_array_size(details); i++) {
        const json_t *category = json_array_get(details, i);
        tw_table_add_text(table, tw_span_of_text(text_at(producer, "name")));
        tw_table_add(table, "%" PRId64, number_at(producer, "pid"));
        tw_table_add_text(table, tw_span_of_text(text_at(category, "name")));
        add_names(table, json_object_get(category, "tags"));
        tw_table_add_text(table, tw_span_of_text(text_at(category, "description")));
    }
}

/* Prints nothing if there are none. */
static int print_categories(const json_t *status) {
    static const struct tw_column columns[] = {{"PRODUCER", false},
                                               {"PID", true},
                                               {"CATEGORY", false},
                                               {"TAGS", false},
                                               {"DESCRIPTION", false}};
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    json_auto_t *by_id = index_producers(status);
    size_t i, n_categories = 0;
    const json_t *source;
    json_array_foreach(json_object_get(status, "data_sources"), i, source) {
        const json_t *details = json_object_get(source, "category_details");
        add_categories(&table, producer_of(by_id, source), details);
        n_categories += json_array_size(details);
    }
    if (n_categories == 0)
        return TW_EXIT_SUCCESS;
    putchar('\n');
    return tw_table_print(&table);
}

static int print_sessions(const json_t *sessions) {
    static const struct tw_column columns[] = {
        {"SESSION", true}, {"NAME", false},    {"STATE", false},    {"USER", true},
        {"BUFFERS", true}, {"DURATION", true}, {"INSTANCES", true}, {"OWNER", false},
    };
    if (json_array_size(sessions) == 0) {
        puts("There is no session.");
        return TW_EXIT_SUCCESS;
    }
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *session = json_array_get(sessions, i);
        const uint64_t duration_ns = (uint64_t)number_at(session, "duration_ms") * TW_NS_PER_MS;
        tw_table_add(&table, "%" PRId64, number_at(session, "id"));
        tw_table_add_text(&table, tw_span_of_text(text_at(session, "name")));
        tw_table_add_text(&table, tw_span_of_text(text_at(session, "state")));
        if (text_at(session, "owner_name"))
            tw_table_add_text(&table, tw_span_of_text(text_at(session, "owner_name")));
        else
            tw_table_add(&table, "%" PRId64, number_at(session, "owner_uid"));
        tw_table_add(&table, "%s",
                     tw_format_size((uint64_t)number_at(session, "buffer_bytes")).text);
        tw_table_add(&table, "%s", duration_ns ? tw_format_duration(duration_ns).text : "");
        tw_table_add(&table, "%" PRId64, number_at(session, "data_source_instances"));
        tw_table_add(&table, "%s",
                     json_is_true(json_object_get(session, "daemon_owned")) ? "daemon" : "client");
    }
    return tw_table_print(&table);
}

static int print_tables(const json_t *status) {
    if (!status)
        return tw_fail("out of memory for the daemon's state");
    printf("Service: %s\n\n", tw_shown(text_at(status, "service")).text);
    if (print_producers(json_object_get(status, "producers")) != TW_EXIT_SUCCESS ||
        print_categories(status) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    putchar('\n');
    return print_sessions(json_object_get(status, "sessions"));
}

int tw_command_status(int argc, char **argv) {
    bool wants_json = false, wants_metrics = false;
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == TW_ARGUMENT_OPERAND)
            tw_usage_fail_operand(&arguments);
        wants_json |= key == FLAG_JSON;
        wants_metrics |= key == FLAG_PROMETHEUS;
    }
    if (wants_json && wants_metrics)
        tw_usage_fail(&usage, "give either --json or --prometheus");
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_service_open(&consumer, (struct tw_consumer_options){0}, &error) < 0)
        return tw_fail("%s", error.text);
    if (tw_consumer_get_state(consumer, NULL, NULL) < 0)
        return tw_service_fail(consumer);
    const struct tw_span state = tw_service_answer(consumer);
    if (wants_metrics)
        return tw_metrics_print(state);
    json_auto_t *status = describe(state);
    return wants_json ? tw_json_print(json_incref(status)) : print_tables(status);
}
