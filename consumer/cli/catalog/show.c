/* tracewire sessions show: all that the catalog knows of one session. */
#include <inttypes.h>

#include "common/config/config.h"
#include "common/text/units.h"
#include "consumer/cli/catalog/actions.h"
#include "consumer/cli/catalog/entry.h"
#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/summary/statistics.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/moment.h"
#include "consumer/cli/support/print/json.h"
#include "consumer/cli/support/print/table.h"

enum {
    FLAG_JSON = TW_FLAG_LONG_ONLY
};

static const struct tw_usage usage = {
    .name = "sessions show",
    .synopsis = "ID [--json]",
    .about = "Shows a session's stored traces, data sources, history, statistics and "
             "config.\n" TW_ABOUT_ID,
    .flags = (const struct tw_flag[]){{FLAG_JSON, "json", NULL, "Print JSON"}, {0}},
    .examples = "  tracewire sessions show 12\n"
                "  tracewire sessions show always --json | jq '.stored_traces[].path'\n",
};

struct description {
    struct tw_span encoded; /* a DescribeSessionResponse */
    tracewire_CatalogSession session;
    struct tw_summary summary;
    struct tw_bytes config; /* as text */
};

static void description_deinit(struct description *description) {
    tw_summary_deinit(&description->summary);
    tw_bytes_deinit(&description->config);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared */
#define FOR_EACH(type, name, description, field)                                                   \
    struct tw_wire_reader field = tw_wire_reader_of((description)->encoded);                       \
    for (type name;                                                                                \
         TW_NEXT_ENTRY(&field, tracewire_DescribeSessionResponse_##field##_tag, type, &name);)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- JSON ---- */

static json_t *list_traces(const struct description *description) {
    json_t *list = json_array();
    FOR_EACH(tracewire_CatalogTrace, trace, description, traces) {
        tw_json_append(
            &list, json_pack("{sI so so so so so so sb}", "id", (json_int_t)trace.id, "kind",
                             tw_json_text(trace.kind), "created_ns",
                             tw_entry_time_json(trace.has_created_ns, trace.created_ns), "bytes",
                             tw_json_count(trace.bytes), "sha256", tw_json_text(trace.sha256),
                             "path", tw_json_text(trace.path), "trigger",
                             tw_json_text_or_null(trace.trigger), "pinned", trace.is_pinned));
    }
    return list;
}

static json_t *list_instances(const struct description *description) {
    json_t *list = json_array();
    FOR_EACH(tracewire_CatalogInstance, instance, description, instances) {
        tw_json_append(
            &list,
            json_pack("{so si so so so so}", "producer", tw_json_text(instance.producer_name),
                      "pid", instance.pid, "uid", tw_json_count(instance.uid), "data_source",
                      tw_json_text(instance.data_source), "started_ns",
                      tw_entry_time_json(instance.has_started_ns, instance.started_ns), "ended_ns",
                      tw_entry_time_json(instance.has_ended_ns, instance.ended_ns)));
    }
    return list;
}

static json_t *list_events(const struct description *description) {
    json_t *list = json_array();
    FOR_EACH(tracewire_CatalogEvent, event, description, events) {
        tw_json_append(&list,
                       json_pack("{sI so so so}", "time_ns", (json_int_t)event.time_ns, "kind",
                                 tw_json_text(event.kind), "name", tw_json_text(event.name),
                                 "detail", tw_json_text(event.detail)));
    }
    return list;
}

static int print_json(const struct description *description) {
    const struct tw_summary *summary = &description->summary;
    json_auto_t *object = tw_entry_json(&description->session);
    json_t *details =
        json_pack("{so so so so so}", "stored_traces", list_traces(description), "instances",
                  list_instances(description), "events", list_events(description), "stats",
                  summary->is_known ? tw_statistics_json(summary) : json_null(), "config",
                  tw_json_text(tw_bytes_span(&description->config)));
    return tw_json_print(json_object_update_new(object, details) == 0 ? json_incref(object) : NULL);
}

/* ---- Text ---- */

static void print_fact(const char *label, struct tw_span value) {
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_text_append_printable(&text, value);
    if (value.size > 0)
        printf("%-9s%.*s\n", label, TW_SPAN_FORMAT(tw_bytes_span(&text)));
}

static void print_facts(const tracewire_CatalogSession *session) {
    printf("Session: %" PRId64 "\n", session->id);
    print_fact("Name:", session->name);
    print_fact("State:", session->state);
    if (tw_entry_is_waiting(session))
        puts("         It " TW_WAITS_FOR_DAEMON "; start tracewired, and it goes on.");
    print_fact("Error:", session->error);
    print_fact("Service:", session->service);
    if (session->owner_name.size > 0)
        printf("Owner:   %s (remote)\n", tw_printable(session->owner_name).text);
    else
        printf("Owner:   uid %" PRIu32 "\n", session->owner_uid);
    print_fact("UUID:", session->uuid);
    print_fact(
        "Created:",
        tw_span_of_text(tw_moment_format(session->has_created_ns, session->created_ns).text));
    print_fact("Length:", tw_span_of_text(tw_entry_length(session).text));
    print_fact("Lost:", tw_span_of_text(tw_entry_losses(session).text));
}

/* Prints nothing if there are no rows. */
static int print_section(const struct tw_table *table) {
    if (table->n_cells == table->n_columns)
        return TW_EXIT_SUCCESS;
    putchar('\n');
    return tw_table_print(table);
}

static int print_traces(const struct description *description) {
    static const struct tw_column columns[] = {
        {"TRACE", true},   {"KIND", false},    {"CREATED", false}, {"SIZE", true},
        {"PINNED", false}, {"TRIGGER", false}, {"PATH", false}};
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    FOR_EACH(tracewire_CatalogTrace, trace, description, traces) {
        tw_table_add(&table, "%" PRId64, trace.id);
        tw_table_add_text(&table, trace.kind);
        tw_table_add(&table, "%s", tw_moment_format(trace.has_created_ns, trace.created_ns).text);
        tw_table_add(&table, "%s", tw_format_size(trace.bytes).text);
        tw_table_add(&table, "%s", trace.is_pinned ? "yes" : "no");
        tw_table_add_text(&table, trace.trigger);
        tw_table_add_text(&table, trace.path);
    }
    return print_section(&table);
}

static int print_instances(const struct description *description) {
    static const struct tw_column columns[] = {{"PRODUCER", false}, {"PID", true},
                                               {"UID", true},       {"DATA SOURCE", false},
                                               {"STARTED", false},  {"ENDED", false}};
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    FOR_EACH(tracewire_CatalogInstance, instance, description, instances) {
        tw_table_add_text(&table, instance.producer_name);
        tw_table_add(&table, "%" PRId32, instance.pid);
        tw_table_add(&table, "%" PRIu32, instance.uid);
        tw_table_add_text(&table, instance.data_source);
        tw_table_add(&table, "%s",
                     tw_moment_format(instance.has_started_ns, instance.started_ns).text);
        tw_table_add(&table, "%s", tw_moment_format(instance.has_ended_ns, instance.ended_ns).text);
    }
    return print_section(&table);
}

static int print_events(const struct description *description) {
    static const struct tw_column columns[] = {
        {"TIME", false}, {"EVENT", false}, {"NAME", false}, {"DETAIL", false}};
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    FOR_EACH(tracewire_CatalogEvent, event, description, events) {
        tw_table_add(&table, "%s", tw_moment_format(event.has_time_ns, event.time_ns).text);
        tw_table_add_text(&table, event.kind);
        tw_table_add_text(&table, event.name);
        tw_table_add_text(&table, event.detail);
    }
    return print_section(&table);
}

static int print_text(const struct description *description) {
    print_facts(&description->session);
    int status = print_traces(description);
    status |= print_instances(description);
    status |= print_events(description);
    if (description->summary.is_known) {
        putchar('\n');
        status |= tw_statistics_print(&description->summary);
    }
    if (description->config.size > 0)
        printf("\nConfig:\n%.*s", TW_SPAN_FORMAT(tw_bytes_span(&description->config)));
    return status;
}

/* ---- The command ---- */

static int show(struct tw_span encoded, bool wants_json) {
    TW_AUTO(description_deinit) struct description description = {.encoded = encoded};
    description.session = tw_lookup_described(encoded);
    const struct tw_span stats =
        tw_wire_find(encoded, tracewire_DescribeSessionResponse_trace_stats_tag).bytes;
    if (stats.size > 0)
        tw_summary_update(&description.summary, stats);
    tw_summary_note_removed(&description.summary, description.session.removed_traces);
    description.summary.is_outdated = tw_entry_is_outdated(&description.session);
    struct tw_error error;
    if (tw_config_print(tw_wire_find(encoded, tracewire_DescribeSessionResponse_config_tag).bytes,
                        &description.config, &error) < 0)
        tw_warn("the session's config cannot be shown: %s", error.text);
    return wants_json ? print_json(&description) : print_text(&description);
}

int tw_sessions_show(int argc, char **argv) {
    const struct tw_lone_operand which =
        tw_usage_parse_lone(&usage, TW_NAME_A_PAST_SESSION, argc, argv);
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_lookup_connect(&consumer, &error) < 0)
        return tw_fail("%s", error.text);
    const int64_t id = tw_lookup_id(consumer, which.text);
    if (id == 0)
        return TW_EXIT_FAILURE;
    if (tw_consumer_describe_session(consumer, id, NULL, NULL) < 0)
        return tw_service_fail(consumer);
    return show(tw_service_answer(consumer), which.has_flag);
}
