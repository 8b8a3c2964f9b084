/* tracewire fleet jobs: recordings, standing jobs and incidents, or the hosts of one. */
#include <inttypes.h>

#include "common/text/units.h"
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/fleet/support/follow.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/moment.h"
#include "consumer/cli/support/print/json.h"
#include "consumer/cli/support/print/table.h"

static const struct tw_usage usage = {
    .name = "fleet jobs",
    .synopsis = "[ID|NAME] --nats URL [FLAG...]",
    .about =
        "Lists recordings, standing jobs and incidents, oldest first. Given one, shows how far\n"
        "each of its hosts has got.",
    .flags =
        (const struct tw_flag[]){
            {TW_FLAG_JSON, "json", NULL, "Print JSON"},
            TW_FLEET_LINK_FLAGS,
            {0},
        },
    .examples = "  tracewire fleet jobs --nats nats://bus:4222\n"
                "  tracewire fleet jobs 20240131-154502-9f3ac1\n",
};

/* A host's order may claim anything, so its name is taken from the subject. */
static struct tw_span issuer_of(const struct tw_job *job) {
    return job->raised_by.text[0] ? tw_span_of_text(job->raised_by.text) : job->order.issued_by;
}

static struct tw_span name_of(const struct tw_job *job) {
    return (job->standing ? job->standing : job)->order.name;
}

static json_t *job_json(const struct tw_job *job, uint64_t now_ns) {
    return json_pack("{ss ss ss so so so so}", "id", job->id.text, "kind", tw_job_kind_name(job),
                     "state", tw_job_state_name(job, now_ns), "name",
                     tw_json_text_or_null(name_of(job)), "trigger",
                     tw_json_text_or_null(job->order.trigger), "issued_ns",
                     tw_json_count(job->issued_ns), "issued_by", tw_json_text(issuer_of(job)));
}

static int list_as_json(const struct tw_history *history, uint64_t now_ns) {
    json_t *jobs = json_array();
    for (const struct tw_job *job = history->jobs; job; job = job->hh.next)
        tw_json_append(&jobs, job_json(job, now_ns));
    return tw_json_print(jobs);
}

static int list_as_table(const struct tw_history *history, uint64_t now_ns) {
    static const struct tw_column columns[] = {
        {"ID", false},     {"KIND", false}, {"STATE", false},   {"NAME", false},
        {"ISSUED", false}, {"BY", false},   {"TRIGGER", false},
    };
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    for (const struct tw_job *job = history->jobs; job; job = job->hh.next) {
        tw_table_add(&table, "%s", job->id.text);
        tw_table_add(&table, "%s", tw_job_kind_name(job));
        tw_table_add(&table, "%s", tw_job_state_name(job, now_ns));
        tw_table_add_text(&table, name_of(job));
        tw_table_add(&table, "%s", tw_moment_format(true, (int64_t)job->issued_ns).text);
        tw_table_add_text(&table, issuer_of(job));
        tw_table_add_text(&table, job->order.trigger);
    }
    return tw_table_print(&table);
}

static int print_hosts(const struct tw_roll *roll) {
    static const struct tw_column columns[] = {
        {"HOST", false}, {"STATE", false}, {"SIZE", true}, {"DETAIL", false}};
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    for (const struct tw_part *part = roll->parts; part; part = part->hh.next) {
        const bool is_waited_for = part->phase < TW_PART_DELIVERED && part->absence;
        tw_table_add(&table, "%s", part->host.text);
        tw_table_add(&table, "%s", tw_part_phase_name(part->phase));
        tw_table_add(&table, "%s", part->trace_bytes ? tw_format_size(part->trace_bytes).text : "");
        tw_table_add_text(&table, tw_span_of_text(is_waited_for ? part->absence : part->detail));
    }
    return tw_table_print(&table);
}

static int show(const struct tw_history *history, const char *name, struct tw_operator *self,
                bool wants_json) {
    TW_AUTO_ROLL struct tw_roll roll = {0};
    const struct tw_job *job;
    struct tw_error error;
    if (tw_history_find(history, name, &job, &error) < 0 ||
        tw_roll_resume(&roll, self, job, &error) < 0)
        return tw_fail("%s", error.text);
    if (!wants_json)
        return print_hosts(&roll);
    json_t *json = job_json(job, tw_operator_now_ns(self));
    if (json_object_set_new(json, "hosts", tw_roll_json(&roll)) == 0)
        return tw_json_print(json);
    json_decref(json);
    return tw_json_print(NULL);
}

int tw_fleet_command_jobs(int argc, char **argv) {
    struct tw_bus_options link = {0};
    const char *name = NULL;
    bool wants_json = false;
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == TW_FLAG_JSON)
            wants_json = true;
        else if (key == TW_ARGUMENT_OPERAND && !name)
            name = arguments.value;
        else if (!tw_fleet_link_apply(&link, key, &arguments))
            tw_usage_fail_operand(&arguments);
    }
    tw_fleet_link_check(&link, &usage);

    TW_AUTO_OPERATOR struct tw_operator self = {0};
    TW_AUTO_HISTORY struct tw_history history = {0};
    struct tw_error error;
    if (tw_operator_init(&self, &link, &error) < 0 || tw_history_read(&history, &self, &error) < 0)
        return tw_fail("%s", error.text);
    if (history.n_unreadable > 0)
        tw_warn("orders from a later version are left out (%" PRIu64 "); upgrade tracewire here",
                history.n_unreadable);
    if (name)
        return show(&history, name, &self, wants_json);
    return (wants_json ? list_as_json : list_as_table)(&history, tw_operator_now_ns(&self));
}
