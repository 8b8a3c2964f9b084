/* tracewire fleet hosts: who has joined, and how they are. */
#include <inttypes.h>

#include "common/text/units.h"
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/fleet/support/follow.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/moment.h"
#include "consumer/cli/support/print/json.h"
#include "consumer/cli/support/print/table.h"

static const struct tw_usage usage = {
    .name = "fleet hosts",
    .synopsis = "--nats URL [FLAG...]",
    .about = "Lists the hosts that have joined the fleet, with their labels and health.",
    .flags =
        (const struct tw_flag[]){
            TW_FLEET_MATCH_FLAGS,
            {TW_FLAG_JSON, "json", NULL, "Print an array of hosts as JSON"},
            TW_FLEET_LINK_FLAGS,
            {0},
        },
    .examples = "  tracewire fleet hosts --nats nats://bus:4222\n"
                "  tracewire fleet hosts --select role=web --json\n",
};

static json_t *labels_json(const tracewire_FleetAnnouncement *says) {
    json_t *labels = json_object();
    TW_AUTO_BYTES struct tw_bytes key = {0};
    for (size_t i = 0; i < says->labels_count; i++) {
        tw_bytes_clear(&key);
        tw_text_append_printable(&key, says->labels[i].key);
        json_object_setn_new(labels, (const char *)tw_bytes_span(&key).data, key.size,
                             tw_json_text(says->labels[i].value));
    }
    return labels;
}

static json_t *host_json(const struct tw_known_host *host) {
    const tracewire_FleetAnnouncement *says = &host->says;
    json_t *jobs = json_array();
    for (size_t i = 0; i < says->standing_jobs_count; i++)
        tw_json_append(&jobs, tw_json_text(tw_span_of_text(says->standing_jobs[i])));
    return json_pack("{ss ss so so so so so so so so so}", "name", host->name.text, "state",
                     tw_host_state_name(host->state), "labels", labels_json(says), "seen_ns",
                     tw_json_count(host->seen_ns), "version", tw_json_text(says->version),
                     "problem", tw_json_text_or_null(says->problem), "producers",
                     tw_json_count(says->n_producers), "sessions", tw_json_count(says->n_sessions),
                     "pending_uploads", tw_json_count(says->n_pending_uploads), "pending_bytes",
                     tw_json_count(says->pending_bytes), "standing_jobs", jobs);
}

static int print_json(const struct tw_roster *roster) {
    json_t *hosts = json_array();
    for (const struct tw_known_host *host = roster->hosts; host; host = host->hh.next)
        if (host->is_chosen)
            tw_json_append(&hosts, host_json(host));
    return tw_json_print(hosts);
}

static void add_row(struct tw_table *table, const struct tw_known_host *host) {
    const tracewire_FleetAnnouncement *says = &host->says;
    TW_AUTO_BYTES struct tw_bytes jobs = {0};
    TW_AUTO_BYTES struct tw_bytes labels = {0};
    for (size_t i = 0; i < says->standing_jobs_count; i++)
        tw_bytes_printf(&jobs, "%s%s", i ? "," : "", says->standing_jobs[i]);
    for (size_t i = 0; i < says->labels_count; i++)
        tw_bytes_printf(&labels, "%s%.*s=%.*s", i ? " " : "", TW_SPAN_FORMAT(says->labels[i].key),
                        TW_SPAN_FORMAT(says->labels[i].value));
    tw_table_add(table, "%s", host->name.text);
    tw_table_add(table, "%s", tw_host_state_name(host->state));
    tw_table_add(table, "%s", tw_moment_format(true, (int64_t)host->seen_ns).text);
    tw_table_add(table, "%" PRIu32, says->n_producers);
    tw_table_add(table, "%" PRIu32, says->n_pending_uploads);
    tw_table_add_text(table, tw_bytes_span(&jobs));
    tw_table_add_text(table, tw_bytes_span(&labels));
}

static int print_table(const struct tw_roster *roster) {
    static const struct tw_column columns[] = {
        {"NAME", false},   {"STATE", false},    {"SEEN", false},   {"PRODUCERS", true},
        {"UPLOADS", true}, {"STANDING", false}, {"LABELS", false},
    };
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    for (const struct tw_known_host *host = roster->hosts; host; host = host->hh.next) {
        if (host->is_chosen)
            add_row(&table, host);
        if (host->is_chosen && host->state == TW_HOST_UNHEALTHY)
            tw_warn("%s: %s", host->name.text, tw_printable(host->says.problem).text);
    }
    if (!roster->hosts)
        tw_say("The fleet has no hosts; run 'tracewire fleet agent' on each.");
    return tw_table_print(&table);
}

int tw_fleet_command_hosts(int argc, char **argv) {
    struct tw_bus_options link = {0};
    TW_AUTO_SELECTION tracewire_FleetSelector selector = {0};
    bool wants_json = false;
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == TW_FLAG_JSON)
            wants_json = true;
        else if (!tw_fleet_link_apply(&link, key, &arguments) &&
                 !tw_selection_apply(&selector, key, &arguments))
            tw_usage_fail_operand(&arguments);
    }
    tw_fleet_link_check(&link, &usage);

    TW_AUTO_OPERATOR struct tw_operator self = {0};
    TW_AUTO_ROSTER struct tw_roster roster = {0};
    struct tw_error error;
    if (tw_operator_init(&self, &link, &error) < 0 || tw_roster_read(&roster, &self, &error) < 0)
        return tw_fail("%s", error.text);
    if (tw_roster_match(&roster, &selector) == 0 && roster.hosts && !wants_json)
        tw_say("No host matches, of the fleet's %u.", HASH_COUNT(roster.hosts));
    return wants_json ? print_json(&roster) : print_table(&roster);
}
