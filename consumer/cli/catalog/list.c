/* tracewire sessions: lists the catalog of recordings, or passes on to an action. */
#include <inttypes.h>

#include "common/text/units.h"
#include "consumer/cli/catalog/actions.h"
#include "consumer/cli/catalog/entry.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/moment.h"
#include "consumer/cli/support/print/json.h"
#include "consumer/cli/support/print/table.h"

enum {
    FLAG_JSON = TW_FLAG_LONG_ONLY,
    FLAG_NAME,
    FLAG_STATE,
    FLAG_SINCE,
    FLAG_UNTIL,
    FLAG_ALL = 'a',
    FLAG_LIMIT = 'n',
};

enum {
    TERMINAL_LIMIT = 20
};

static const struct tw_action actions[] = {
    {"show", tw_sessions_show, "Show a session's config, history, statistics and traces"},
    {"get", tw_sessions_get, "Copy a session's stored trace to a file"},
    {"rm", tw_sessions_remove, "Delete sessions and their traces"},
    {"audit", tw_sessions_audit, "List what was refused, and what remote users did"},
    {0},
};

static const char *const states[] = {"configured", "recording", "stopping",
                                     "finished",   "failed",    "interrupted"};

static const struct tw_usage usage = {
    .name = "sessions",
    .synopsis =
        "[FLAG...]\n       tracewire sessions show|get|rm ID\n       tracewire sessions audit",
    .about = "Lists past and present recordings, newest first. Needs no daemon.",
    .actions = actions,
    .flags =
        (const struct tw_flag[]){
            {FLAG_JSON, "json", NULL, "Print JSON"},
            {FLAG_NAME, "name", "GLOB", "Only those with such a name"},
            {FLAG_STATE, "state", "STATE", "Only those in this state, such as interrupted"},
            {FLAG_SINCE, "since", "TIME", "Only those created since, such as 2h or 2024-02-29"},
            {FLAG_UNTIL, "until", "TIME", "Only those created until, such as '2024-02-29 15:30'"},
            {FLAG_LIMIT, "limit", "COUNT", "Only the newest COUNT; a table on a terminal has 20"},
            {FLAG_ALL, "all", NULL, "No limit, even on a terminal"},
            {0},
        },
    .examples = "  tracewire sessions --name 'web*' --since 1d\n"
                "  tracewire sessions --json | jq '.[] | select(.lost_events > 0)'\n"
                "  tracewire sessions get 12 -o crash.pftrace\n",
};

static int print_json(struct tw_span list) {
    json_t *sessions = json_array();
    struct tw_wire_reader reader = tw_wire_reader_of(list);
    for (tracewire_CatalogSession session; tw_lookup_next(&reader, &session);)
        tw_json_append(&sessions, tw_entry_json(&session));
    return tw_json_print(sessions);
}

static void add_row(struct tw_table *table, const tracewire_CatalogSession *session) {
    tw_table_add(table, "%" PRId64, session->id);
    tw_table_add_text(table, session->name);
    if (tw_entry_is_waiting(session))
        tw_table_add(table, "interrupted, resumable");
    else
        tw_table_add_text(table, session->state);
    tw_table_add(table, "%s", tw_moment_format(session->has_created_ns, session->created_ns).text);
    tw_table_add(table, "%s", tw_entry_length(session).text);
    tw_table_add(table, "%s", tw_format_size(session->bytes_written).text);
    tw_table_add(table, "%" PRIu64, session->producers);
    tw_table_add(table, "%" PRIu64, session->traces);
    tw_table_add(table, "%s", tw_entry_losses(session).text);
}

static int print_table(struct tw_span list, uint64_t max_rows) {
    static const struct tw_column columns[] = {
        {"ID", true},   {"NAME", false},     {"STATE", false}, {"CREATED", false}, {"LENGTH", true},
        {"SIZE", true}, {"PRODUCERS", true}, {"TRACES", true}, {"LOST", false},
    };
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    struct tw_wire_reader reader = tw_wire_reader_of(list);
    tracewire_CatalogSession session;
    bool has_waiting = false;
    for (uint64_t n_rows = 0; n_rows < max_rows && tw_lookup_next(&reader, &session); n_rows++) {
        add_row(&table, &session);
        has_waiting |= tw_entry_is_waiting(&session);
    }
    const int status = tw_table_print(&table);
    if (has_waiting)
        tw_say("A resumable session " TW_WAITS_FOR_DAEMON "; start tracewired, and it goes on.");
    if (tw_lookup_next(&reader, &session))
        tw_say("There are older sessions; --all lists them too.");
    return status;
}

struct request {
    struct tw_consumer_list_options filter;
    bool wants_json;
    bool wants_all;
};

static struct tw_moment parse_moment(const char *text, const char *flag) {
    struct tw_moment moment;
    if (!tw_moment_parse(text, &moment))
        tw_usage_fail(&usage,
                      "%s: '%s' is no time; give one ago, such as 90m or 7d, or a date, such as "
                      "2024-02-29 or '2024-02-29 15:30'",
                      flag, tw_shown(text).text);
    return moment;
}

static void apply(struct request *request, int key, const struct tw_arguments *arguments) {
    struct tw_consumer_list_options *filter = &request->filter;
    switch (key) {
    case FLAG_JSON:
        request->wants_json = true;
        break;
    case FLAG_NAME:
        filter->name = arguments->value;
        break;
    case FLAG_STATE:
        filter->state = states[tw_arguments_choice(arguments, "--state", states, TW_COUNT(states))];
        break;
    case FLAG_SINCE:
        filter->since_ns = parse_moment(arguments->value, "--since").first_ns;
        break;
    case FLAG_UNTIL:
        filter->until_ns = parse_moment(arguments->value, "--until").last_ns;
        break;
    case FLAG_LIMIT:
        filter->limit = tw_arguments_count(arguments, "--limit");
        break;
    case FLAG_ALL:
        request->wants_all = true;
        break;
    default:
        tw_usage_fail(&usage,
                      "unexpected argument '%s'; the actions are audit, show, get and rm, and they "
                      "come first",
                      tw_shown(arguments->value).text);
    }
    if (filter->until_ns && filter->since_ns > filter->until_ns)
        tw_usage_fail(&usage, "--since is later than --until; swap them");
}

static int list(struct request request) {
    const bool is_cut =
        !request.filter.limit && !request.wants_all && !request.wants_json && isatty(STDOUT_FILENO);
    if (is_cut)
        request.filter.limit = TERMINAL_LIMIT + 1; /* to learn whether there are more */
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_lookup_connect(&consumer, &error) < 0)
        return tw_fail("%s", error.text);
    if (tw_consumer_list_sessions(consumer, &request.filter, NULL, NULL) < 0)
        return tw_service_fail(consumer);
    const struct tw_span sessions = tw_service_answer(consumer);
    tw_lookup_warn_if_behind(sessions, "this list may be out of date");
    return request.wants_json ? print_json(sessions)
                              : print_table(sessions, is_cut ? TERMINAL_LIMIT : UINT64_MAX);
}

int tw_command_sessions(int argc, char **argv) {
    struct request request = {.filter.size = sizeof request.filter};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == TW_ARGUMENT_OPERAND && arguments.index == 2)
            return tw_arguments_run_action(&arguments);
        apply(&request, key, &arguments);
    }
    return list(request);
}
