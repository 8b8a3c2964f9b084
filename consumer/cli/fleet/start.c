/* tracewire fleet start: a standing flight recorder, which hosts that join later pick up. */
#include "common/wire/reader.h"
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/fleet/support/config.h"
#include "consumer/cli/fleet/support/follow.h"
#include "consumer/cli/support/message.h"
#include "consumer/fleet/incident.h"

enum {
    FLAG_SPREAD = TW_FLAG_AFTER_FOLLOW,
};

static const struct tw_usage usage = {
    .name = "fleet start",
    .synopsis = "NAME --nats URL [FLAG...] [GROUP/EVENT...]",
    .about =
        "Keeps the latest events in a ring on every matching host, including those that join\n"
        "later, until 'fleet stop'. Nothing leaves a host before an incident: 'fleet trigger',\n"
        "or with --spread a trigger on any one host.",
    .flags =
        (const struct tw_flag[]){
            TW_FLEET_MATCH_FLAGS,
            TW_FLEET_SAMPLE_FLAGS,
            TW_CONFIG_FLAGS,
            TW_SNAPSHOT_FLAGS,
            {FLAG_SPREAD, "spread", NULL,
             "One host's snapshot makes all take one, as one incident"},
            {TW_FLAG_MIN_INTERVAL, "min-interval", "DURATION",
             "A trigger this soon after an incident begins no other (1m)"},
            TW_FLEET_FOLLOW_FLAGS,
            TW_FLEET_LINK_FLAGS,
            {0},
        },
    .examples =
        "  tracewire fleet start always --nats nats://bus:4222 -b 32mb\n"
        "  tracewire fleet start slow --select role=web --snapshot-on slow-request --spread\n",
};

struct request {
    struct tw_bus_options link;
    const char *name;
    struct tw_config_request config;
    struct tw_following following;
    tracewire_FleetOrder order;
};

static void request_deinit(struct request *request) {
    tw_selection_deinit(&request->order.selector);
    tw_config_request_deinit(&request->config);
}

static void apply(struct request *request, int key, const struct tw_arguments *arguments) {
    if (key == FLAG_SPREAD)
        TW_SET(request->order, spreads_triggers, true);
    else if (!tw_fleet_link_apply(&request->link, key, arguments) &&
             !tw_selection_apply(&request->order.selector, key, arguments) &&
             !tw_following_apply(&request->following, key, arguments))
        tw_config_flags_apply(&request->config, key, arguments);
}

static void parse(struct request *request, int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == TW_ARGUMENT_OPERAND && !request->name)
            request->name = arguments.value;
        else
            apply(request, key, &arguments);
    }
    struct tw_error error;
    if (!request->name)
        tw_usage_fail(&usage, "give the standing job a name");
    if (tw_bus_check_name(request->name, "job name", &error) < 0)
        tw_usage_fail(&usage, "%s", error.text);
    tw_fleet_link_check(&request->link, &usage);
}

/* A config file may say all that the flags can, so the finished config is what is checked. */
static void complete_order(struct request *request, struct tw_span config) {
    tracewire_FleetOrder *order = &request->order;
    order->kind = tracewire_FleetOrder_Kind_START;
    order->name = tw_span_of_text(request->name);
    order->trace_config = config;
    order->has_selector = true;
    if (tw_wire_find(config, perfetto_TraceConfig_duration_ms_tag).value > 0)
        tw_usage_fail(&usage, "a standing job runs until 'tracewire fleet stop'; drop -t or "
                              "duration_ms, or use 'tracewire fleet record'");
    const struct tw_span recorder = tw_config_recorder(config);
    if (order->spreads_triggers && !tw_wire_find(recorder, TW_RECORDER_TAG(trigger)).number &&
        !tw_wire_find(recorder, TW_RECORDER_TAG(on_producer_death)).value)
        tw_usage_fail(&usage, "--spread has nothing to spread; add --snapshot-on TRIGGER or "
                              "--snapshot-on-crash");
    const struct tw_wire_field interval = tw_wire_find(recorder, TW_RECORDER_TAG(min_interval_ms));
    if (interval.number)
        TW_SET(*order, incident_interval_ms, interval.value);
}

static int check_name_is_free(const char *name, struct tw_operator *self, struct tw_error *error) {
    TW_AUTO_HISTORY struct tw_history history = {0};
    if (tw_history_read(&history, self, error) < 0)
        return error->code;
    const struct tw_job *job;
    if (tw_history_find(&history, name, &job, NULL) == 0 && tw_job_is_standing(job))
        return tw_error_set(error, -EEXIST,
                            "'%s' is running already; end it with 'tracewire fleet stop %s', or "
                            "choose another name",
                            name, name);
    return 0;
}

/* With a percentage each host draws its own lot, so that one that joins later can. A maximum can
 * hold only if the hosts are fixed now. */
static int issue(tracewire_FleetOrder order, struct tw_roll *roll, struct tw_operator *self,
                 struct tw_error *error) {
    TW_AUTO_FREE char **fixed = NULL;
    if (order.selector.has_max_hosts) {
        if (tw_roll_list(roll, &fixed, &order.selector.hosts_count, error) < 0)
            return error->code;
        order.selector.hosts = fixed;
        order.selector.has_percent = false;
    }
    const int rc = tw_operator_issue(self, roll->capture.text, order, NULL, error);
    roll->answered_ns = roll->due_ns = tw_operator_now_ns(self);
    return rc;
}

static int start(const struct request *request) {
    const tracewire_FleetSelector *selector = &request->order.selector;
    TW_AUTO_ROLL struct tw_roll roll = {.capture = tw_bus_new_job_id(), .goal = TW_GOAL_RUNNING};
    TW_AUTO_OPERATOR struct tw_operator self = {0};
    TW_AUTO_ROSTER struct tw_roster roster = {0};
    struct tw_error error;
    if (tw_operator_init(&self, &request->link, &error) < 0 ||
        check_name_is_free(request->name, &self, &error) < 0 ||
        tw_roster_read(&roster, &self, &error) < 0)
        return tw_fail("%s", error.text);
    tw_roster_match(&roster, selector);
    if (!selector->has_max_hosts)
        tw_roster_draw(&roster, selector, roll.capture.text);
    else if (tw_roster_sample(&roster, selector, roll.capture.text) == 0)
        return tw_selection_fail(&roster, selector);
    if (tw_roll_begin(&roll, &self, &roster, selector, &error) < 0 ||
        tw_follow_catch_signals(&error) < 0 || issue(request->order, &roll, &self, &error) < 0 ||
        tw_follow(&roll, &self, &request->following, false, &error) < 0)
        return tw_fail("%s", error.text);
    const int status = tw_follow_conclude(&roll, &request->following, NULL);
    if (!roll.parts)
        tw_warn("no host matches yet; 'tracewire fleet hosts' shows their names and labels");
    tw_say("Started '%s' on %s. It stands%s until 'tracewire fleet stop %s'.", request->name,
           tw_roll_score(&roll).text, selector->has_max_hosts ? "" : ", for later hosts too,",
           request->name);
    return status;
}

int tw_fleet_command_start(int argc, char **argv) {
    TW_AUTO(request_deinit)
    struct request request = {.config.is_owned = true, .following.wait_ms = TW_DEFAULT_WAIT_MS};
    parse(&request, argc, argv);
    TW_AUTO_BYTES struct tw_bytes config = {0};
    struct tw_error error;
    if (tw_fleet_config_build(&config, &request.config, &error) < 0)
        return tw_fail("%s", error.text);
    complete_order(&request, tw_bytes_span(&config));
    return start(&request);
}
