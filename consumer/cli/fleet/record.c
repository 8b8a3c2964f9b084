/* tracewire fleet record: one timeline from every matching host. */
#include "common/base/clock.h"
#include "common/wire/reader.h"
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/fleet/support/config.h"
#include "consumer/cli/fleet/support/delivery.h"
#include "consumer/cli/support/message.h"

enum {
    FLAG_START_IN = TW_FLAG_AFTER_DELIVERY,
    FLAG_SKIP_DOWN,
    FLAG_DETACH,
};

/* Time for every agent to read the order and measure its clock. */
enum {
    LEAD_MS = 300,
    LEAD_PER_HOST_MS = 3,
};

static const struct tw_usage usage = {
    .name = "fleet record",
    .synopsis = "--nats URL -t DURATION [FLAG...] [GROUP/EVENT...]",
    .about =
        "Records on every matching host from a common moment, and merges the traces. Without\n"
        "-c each host keeps its track events in a ring of 64 MiB. The exit status is 0 if all\n"
        "hosts delivered, 3 if some did and 1 if none did; the others are named.",
    .flags =
        (const struct tw_flag[]){
            TW_FLEET_MATCH_FLAGS,
            TW_FLEET_SAMPLE_FLAGS,
            {FLAG_SKIP_DOWN, "skip-down", NULL, "Leave out hosts that are known not to be up"},
            TW_CONFIG_FLAGS,
            {FLAG_START_IN, "start-in", "DURATION",
             "Start this much later (300ms, and 3ms a host)"},
            {FLAG_DETACH, "detach", NULL, "Print the job's id for 'fleet pull', and do not wait"},
            TW_FLEET_DELIVERY_FLAGS,
            TW_FLEET_LINK_FLAGS,
            {0},
        },
    .examples = "  tracewire fleet record --nats nats://bus:4222 -t 10s -o all.pftrace\n"
                "  tracewire fleet record --select role=web --percent 5 --system -t 30s\n"
                "  tracewire fleet record --host db1,db2 -c io.txtpb --per-host -o traces\n",
};

struct request {
    struct tw_bus_options link;
    tracewire_FleetSelector selector;
    struct tw_config_request config;
    struct tw_delivery delivery;
    bool has_lead, skips_down, detaches;
    uint32_t lead_ms;
};

static void request_deinit(struct request *request) {
    tw_selection_deinit(&request->selector);
    tw_config_request_deinit(&request->config);
    tw_delivery_deinit(&request->delivery);
}

static void parse(struct request *request, int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == FLAG_START_IN) {
            request->has_lead = true;
            request->lead_ms = tw_arguments_duration_ms(&arguments, "--start-in");
        } else if (key == FLAG_SKIP_DOWN) {
            request->skips_down = true;
        } else if (key == FLAG_DETACH) {
            request->detaches = true;
        } else if (!tw_fleet_link_apply(&request->link, key, &arguments) &&
                   !tw_selection_apply(&request->selector, key, &arguments) &&
                   !tw_delivery_apply(&request->delivery, key, &arguments)) {
            tw_config_flags_apply(&request->config, key, &arguments);
        }
    }
    tw_fleet_link_check(&request->link, &usage);
    const struct tw_delivery *delivery = &request->delivery;
    tw_delivery_check(delivery, &usage);
    if (request->detaches &&
        (delivery->path || delivery->is_per_host || delivery->following.wants_json))
        tw_usage_fail(&usage, "--detach fetches nothing; give -o, --per-host and --json to "
                              "'tracewire fleet pull'");
}

static bool is_sampled(const struct request *request) {
    return request->skips_down || request->selector.has_percent || request->selector.has_max_hosts;
}

/* Hosts can apply a selector themselves, but not a sample, which depends on the others. */
static int issue(const struct request *request, tracewire_FleetOrder order, struct tw_roll *roll,
                 struct tw_operator *self, struct tw_error *error) {
    if (tw_roll_publish(roll, self, error) < 0 ||
        (is_sampled(request) && tw_roll_list(roll, &order.hosts, &order.hosts_count, error) < 0))
        return error->code;
    const uint64_t lead_ms = request->has_lead
                                 ? request->lead_ms
                                 : LEAD_MS + (uint64_t)LEAD_PER_HOST_MS * HASH_COUNT(roll->parts);
    TW_SET(order, selector, request->selector);
    TW_SET(order, start_ns, tw_operator_now_ns(self) + lead_ms * TW_NS_PER_MS);
    const int rc = tw_operator_issue(self, roll->capture.text, order, NULL, error);
    free(order.hosts);
    roll->answered_ns = tw_operator_now_ns(self);
    roll->due_ns = TW_MAX(order.start_ns, roll->answered_ns) + order.duration_ms * TW_NS_PER_MS;
    return rc;
}

static int record(struct request *request, tracewire_FleetOrder order) {
    TW_AUTO_ROLL struct tw_roll roll = {.capture = tw_bus_new_job_id(), .goal = TW_GOAL_DELIVERY};
    const char *id = roll.capture.text;
    TW_AUTO_OPERATOR struct tw_operator self = {0};
    TW_AUTO_ROSTER struct tw_roster roster = {0};
    struct tw_error error;
    if (tw_operator_init(&self, &request->link, &error) < 0 ||
        tw_roster_read(&roster, &self, &error) < 0)
        return tw_fail("%s", error.text);
    if (tw_roster_match(&roster, &request->selector) == 0 ||
        (is_sampled(request) && tw_roster_sample(&roster, &request->selector, id) == 0))
        return tw_selection_fail(&roster, &request->selector);
    if ((!request->detaches && tw_delivery_open(&request->delivery, id, &error) < 0) ||
        tw_roll_begin(&roll, &self, &roster, &request->selector, &error) < 0 ||
        tw_follow_catch_signals(&error) < 0 || issue(request, order, &roll, &self, &error) < 0)
        return tw_fail("%s", error.text);
    if (request->detaches) {
        puts(id);
        return TW_EXIT_SUCCESS;
    }
    const unsigned n_hosts = HASH_COUNT(roll.parts);
    tw_say("Job %s is for %u host%s.", id, n_hosts, n_hosts == 1 ? "" : "s");
    return tw_delivery_run(&request->delivery, &roll, &self, true);
}

int tw_fleet_command_record(int argc, char **argv) {
    TW_AUTO(request_deinit)
    struct request request = {.config.is_owned = true, .delivery = tw_delivery_default()};
    parse(&request, argc, argv);
    TW_AUTO_BYTES struct tw_bytes config = {0};
    struct tw_error error;
    if (tw_fleet_config_build(&config, &request.config, &error) < 0)
        return tw_fail("%s", error.text);
    tracewire_FleetOrder order = {.kind = tracewire_FleetOrder_Kind_RECORD,
                                  .trace_config = tw_bytes_span(&config)};
    TW_SET(order, duration_ms,
           tw_wire_find(order.trace_config, perfetto_TraceConfig_duration_ms_tag).value);
    if (order.duration_ms == 0)
        tw_usage_fail(&usage, "say how long to record, as in -t 10s; 'tracewire fleet start' "
                              "records without end");
    return record(&request, order);
}
