/* tracewire sessions: the catalog of recordings. */
#include <errno.h>
#include <inttypes.h>

#include "common/base/clock.h"
#include "common/base/units.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/support/json.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/service.h"
#include "consumer/cli/support/table.h"
#include "consumer/cli/support/usage.h"
#include "proto/tracewire/catalog.pb.h"
#include "proto/tracewire/ports.pb.h"

enum {
    FLAG_JSON = TW_FLAG_LONG_ONLY,
    FLAG_LIMIT = 'n',
};

static const struct tw_usage usage = {
    .name = "sessions",
    .synopsis = "[--json] [-n COUNT]",
    .about = "Lists past and present recordings, newest first. Needs no daemon.",
    .flags = (const struct tw_flag[]){{FLAG_JSON, "json", NULL, "Print JSON"},
                                      {FLAG_LIMIT, "limit", "COUNT", "List only the newest COUNT"},
                                      {0}},
    .examples = "  tracewire sessions -n 10\n"
                "  tracewire sessions --json | jq '.[] | select(.lost_events > 0)'\n",
};

static bool next_session(struct tw_wire_reader *reader, tracewire_CatalogSession *session) {
    return TW_NEXT_ENTRY(reader, tracewire_ListSessionsResponse_sessions_tag,
                         tracewire_CatalogSession, session);
}

static json_t *describe_time(bool is_reached, int64_t ns) {
    return is_reached ? json_integer(ns) : json_null();
}

static json_t *describe(const tracewire_CatalogSession *session) {
    const struct {
        const char *key;
        json_t *value;
    } members[] = {
        {"id", json_integer(session->id)},
        {"name", tw_json_text(session->name)},
        {"state", tw_json_text(session->state)},
        {"owner_uid", json_integer(session->owner_uid)},
        {"uuid", tw_json_text(session->uuid)},
        {"service", tw_json_text(session->service)},
        {"created_ns", describe_time(session->has_created_ns, session->created_ns)},
        {"started_ns", describe_time(session->has_started_ns, session->started_ns)},
        {"ended_ns", describe_time(session->has_ended_ns, session->ended_ns)},
        {"producers", tw_json_count(session->producers)},
        {"bytes_written", tw_json_count(session->bytes_written)},
        {"lost_events", tw_json_count(session->dropped_events)},
        {"lost_chunks", tw_json_count(session->lost_chunks)},
        {"error", session->error.size ? tw_json_text(session->error) : json_null()},
    };
    json_auto_t *object = json_object();
    bool is_whole = true;
    for (size_t i = 0; i < TW_COUNT(members); i++)
        is_whole &= json_object_set_new(object, members[i].key, members[i].value) == 0;
    return is_whole ? json_incref(object) : NULL;
}

static int print_json(struct tw_span list) {
    json_t *sessions = json_array();
    struct tw_wire_reader reader = tw_wire_reader_of(list);
    for (tracewire_CatalogSession session; next_session(&reader, &session);)
        tw_json_append(&sessions, describe(&session));
    return tw_json_print(sessions);
}

static void add_time(struct tw_table *table, int64_t ns) {
    const time_t seconds = (time_t)(ns / (int64_t)TW_NS_PER_S);
    struct tm local;
    char text[32] = "";
    if (localtime_r(&seconds, &local))
        strftime(text, sizeof text, "%F %T", &local);
    tw_table_add(table, "%s", text);
}

static void add_losses(struct tw_table *table, const tracewire_CatalogSession *session) {
    if (session->dropped_events && session->lost_chunks)
        tw_table_add(table, "%" PRIu64 " events, %" PRIu64 " chunks", session->dropped_events,
                     session->lost_chunks);
    else if (session->dropped_events)
        tw_table_add(table, "%" PRIu64 " events", session->dropped_events);
    else if (session->lost_chunks)
        tw_table_add(table, "%" PRIu64 " chunks", session->lost_chunks);
    else
        tw_table_add(table, "-");
}

static void add_row(struct tw_table *table, const tracewire_CatalogSession *session) {
    const bool has_length = session->has_started_ns && session->ended_ns > session->started_ns;
    const uint64_t length_ns = (uint64_t)session->ended_ns - (uint64_t)session->started_ns;
    tw_table_add(table, "%" PRId64, session->id);
    tw_table_add_text(table, session->name);
    tw_table_add_text(table, session->state);
    add_time(table, session->created_ns);
    tw_table_add(table, "%s", has_length ? tw_format_duration(length_ns).text : "");
    tw_table_add(table, "%s", tw_format_size(session->bytes_written).text);
    tw_table_add(table, "%" PRIu64, session->producers);
    add_losses(table, session);
}

static int print_table(struct tw_span list) {
    static const struct tw_column columns[] = {
        {"ID", true},     {"NAME", false}, {"STATE", false},    {"CREATED", false},
        {"LENGTH", true}, {"SIZE", true},  {"PRODUCERS", true}, {"LOST", false},
    };
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    struct tw_wire_reader reader = tw_wire_reader_of(list);
    for (tracewire_CatalogSession session; next_session(&reader, &session);)
        add_row(&table, &session);
    return tw_table_print(&table);
}

static uint64_t parse_limit(const char *text) {
    const uint64_t limit = text[strspn(text, "0123456789")] ? 0 : strtoull(text, NULL, 10);
    if (limit == 0)
        tw_usage_fail(&usage, "--limit takes a whole number above 0");
    return limit;
}

static int list(struct tw_consumer_options where, const struct tw_consumer_list_options *options,
                bool wants_json) {
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_service_open(&consumer, where, &error) < 0)
        return tw_fail("%s", error.text);
    const int rc = tw_consumer_list_sessions(consumer, options, NULL, NULL);
    /* With no tracewired there, a private service reads the same catalog. */
    if (where.backend == TW_CONSUMER_SYSTEM && (rc == -ECONNREFUSED || rc == -ENOTSUP))
        return list((struct tw_consumer_options){.backend = TW_CONSUMER_PRIVATE,
                                                 .flags = TW_CONSUMER_CATALOG},
                    options, wants_json);
    if (rc < 0)
        return tw_service_fail(consumer);
    const struct tw_span sessions = tw_result_span(tw_consumer_last_result(consumer));
    return wants_json ? print_json(sessions) : print_table(sessions);
}

int tw_command_sessions(int argc, char **argv) {
    bool wants_json = false;
    struct tw_consumer_list_options options = {.size = sizeof options};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == FLAG_JSON)
            wants_json = true;
        else if (key == FLAG_LIMIT)
            options.limit = parse_limit(arguments.value);
        else
            tw_usage_fail_operand(&arguments);
    }
    return list((struct tw_consumer_options){0}, &options, wants_json);
}
