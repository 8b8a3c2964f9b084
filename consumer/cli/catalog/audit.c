/* tracewire sessions audit: what was refused, and what remote users did. */
#include <inttypes.h>

#include "consumer/cli/catalog/actions.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/moment.h"
#include "consumer/cli/support/print/json.h"
#include "consumer/cli/support/print/table.h"

enum {
    FLAG_JSON = TW_FLAG_LONG_ONLY,
    FLAG_LIMIT = 'n',
};

static const struct tw_usage usage = {
    .name = "sessions audit",
    .synopsis = "[FLAG...]",
    .about = "Lists what the daemon refused and what remote users did, newest first. For admins.",
    .flags =
        (const struct tw_flag[]){
            {FLAG_JSON, "json", NULL, "Print JSON"},
            {FLAG_LIMIT, "limit", "COUNT", "Only the newest COUNT"},
            {0},
        },
    .examples = "  tracewire sessions audit -n 20\n"
                "  tracewire sessions audit --json | jq '.[] | select(.outcome == \"refused\")'\n",
};

static bool next_entry(struct tw_wire_reader *reader, tracewire_AuditEntry *entry) {
    return TW_NEXT_ENTRY(reader, tracewire_ListAuditResponse_entries_tag, tracewire_AuditEntry,
                         entry);
}

static int print_json(struct tw_wire_reader reader) {
    json_t *entries = json_array();
    for (tracewire_AuditEntry entry; next_entry(&reader, &entry);)
        tw_json_append(
            &entries,
            json_pack("{so so so so so so so so so}", "time_ns", json_integer(entry.time_ns), "uid",
                      entry.has_uid ? json_integer(entry.uid) : json_null(), "name",
                      tw_json_text_or_null(entry.name), "role", tw_json_text_or_null(entry.role),
                      "address", tw_json_text_or_null(entry.address), "action",
                      tw_json_text(entry.action), "outcome", tw_json_text(entry.outcome), "detail",
                      tw_json_text_or_null(entry.detail), "count", tw_json_count(entry.count)));
    return tw_json_print(entries);
}

static int print_table(struct tw_wire_reader reader) {
    static const struct tw_column columns[] = {
        {"TIME", false},   {"UID", true},      {"NAME", false}, {"ADDRESS", false},
        {"ACTION", false}, {"OUTCOME", false}, {"COUNT", true}, {"DETAIL", false},
    };
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    for (tracewire_AuditEntry entry; next_entry(&reader, &entry);) {
        tw_table_add(&table, "%s", tw_moment_format(true, entry.time_ns).text);
        if (entry.has_uid)
            tw_table_add(&table, "%" PRIu32, entry.uid);
        else
            tw_table_add_text(&table, (struct tw_span){0});
        tw_table_add_text(&table, entry.name);
        tw_table_add_text(&table, entry.address);
        tw_table_add_text(&table, entry.action);
        tw_table_add_text(&table, entry.outcome);
        tw_table_add(&table, "%" PRIu64, entry.count);
        tw_table_add_text(&table, entry.detail);
    }
    return tw_table_print(&table);
}

int tw_sessions_audit(int argc, char **argv) {
    bool wants_json = false;
    uint64_t limit = 0;
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == FLAG_JSON)
            wants_json = true;
        else if (key == FLAG_LIMIT)
            limit = tw_arguments_count(&arguments, "--limit");
        else
            tw_usage_fail(&usage, "unexpected argument '%s'; it takes only flags",
                          tw_shown(arguments.value).text);
    }
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_lookup_connect(&consumer, &error) < 0)
        return tw_fail("%s", error.text);
    if (tw_consumer_list_audit(consumer, limit, NULL, NULL) < 0)
        return tw_service_fail(consumer);
    const struct tw_wire_reader reader = tw_wire_reader_of(tw_service_answer(consumer));
    return wants_json ? print_json(reader) : print_table(reader);
}
