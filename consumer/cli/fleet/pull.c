/* tracewire fleet pull and trigger: the traces of a job or an incident, past or made now. */
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/fleet/support/delivery.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/message.h"
#include "consumer/fleet/incident.h"
#include "proto/tracewire/config.pb.h"

static const struct tw_flag flags[] = {TW_FLEET_DELIVERY_FLAGS, TW_FLEET_LINK_FLAGS, {0}};

static const struct tw_usage pull_usage = {
    .name = "fleet pull",
    .synopsis = "ID|NAME --nats URL [FLAG...]",
    .about = "Fetches the traces of a recording or an incident, and waits for those that are on\n"
             "their way. A standing job's name means its latest incident. The exit status is 0 if\n"
             "all hosts delivered, 3 if some did and 1 if none did.",
    .flags = flags,
    .examples = "  tracewire fleet pull slow --nats nats://bus:4222 -o incident.pftrace\n"
                "  tracewire fleet pull 20240131-154502-9f3ac1 --per-host -o traces\n",
};

static const struct tw_usage trigger_usage = {
    .name = "fleet trigger",
    .synopsis = "[NAME] --nats URL [FLAG...]",
    .about =
        "Takes a snapshot on every host of a standing job, as one incident, and prints its id.\n"
        "NAME is the job's, or a trigger that jobs take snapshots on; without it, every\n"
        "standing job is meant. With -o, fetches the incident as 'fleet pull' does.",
    .flags = flags,
    .examples = "  tracewire fleet trigger always --nats nats://bus:4222 -o now.pftrace\n"
                "  tracewire fleet trigger slow-request\n",
};

struct request {
    struct tw_bus_options link;
    const char *name;
    struct tw_delivery delivery;
};

static void request_deinit(struct request *request) {
    tw_delivery_deinit(&request->delivery);
}

static struct request parse(const struct tw_usage *usage, int argc, char **argv) {
    struct request request = {.delivery = tw_delivery_default()};
    struct tw_arguments arguments = tw_arguments_of(usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == TW_ARGUMENT_OPERAND && !request.name)
            request.name = arguments.value;
        else if (!tw_fleet_link_apply(&request.link, key, &arguments) &&
                 !tw_delivery_apply(&request.delivery, key, &arguments))
            tw_usage_fail_operand(&arguments);
    }
    tw_fleet_link_check(&request.link, usage);
    tw_delivery_check(&request.delivery, usage);
    return request;
}

static int fetch(const struct tw_job *job, struct tw_operator *self, struct tw_delivery *delivery) {
    TW_AUTO_ROLL struct tw_roll roll = {.goal = TW_GOAL_DELIVERY};
    struct tw_error error;
    if (tw_roll_resume(&roll, self, job, &error) < 0 || tw_follow_catch_signals(&error) < 0)
        return tw_fail("%s", error.text);
    return tw_delivery_run(delivery, &roll, self, false);
}

int tw_fleet_command_pull(int argc, char **argv) {
    TW_AUTO(request_deinit) struct request request = parse(&pull_usage, argc, argv);
    if (!request.name)
        tw_usage_fail(&pull_usage, "say which job or incident; 'tracewire fleet jobs' lists them");
    TW_AUTO_OPERATOR struct tw_operator self = {0};
    TW_AUTO_HISTORY struct tw_history history = {0};
    const struct tw_job *job;
    struct tw_error error;
    if (tw_operator_init(&self, &request.link, &error) < 0 ||
        tw_history_read(&history, &self, &error) < 0 ||
        tw_history_find(&history, request.name, &job, &error) < 0 ||
        (job->kind == TW_JOB_STANDING &&
         tw_history_find_incident(&history, job, &job, &error) < 0) ||
        tw_delivery_open(&request.delivery, job->id.text, &error) < 0)
        return tw_fail("%s", error.text);
    return fetch(job, &self, &request.delivery);
}

static bool is_meant(const struct tw_job *job, const char *name) {
    if (!tw_job_is_standing(job))
        return false;
    if (!name || tw_span_is(job->order.name, name) || strcmp(job->id.text, name) == 0)
        return true;
    TW_FOR_EACH_FIELD(trigger, tw_config_recorder(job->order.trace_config),
                      tracewire_SessionOptions_FlightRecorder_trigger_tag)
        if (tw_span_is(trigger, name))
            return true;
    return false;
}

static int raise_incident(const struct tw_job *standing, const char *name, struct tw_operator *self,
                          struct tw_job *incident, struct tw_error *error) {
    const tracewire_FleetOrder order = {.kind = tracewire_FleetOrder_Kind_TRIGGER,
                                        .name = standing->order.name,
                                        .trigger = tw_span_of_text(name ? name : "operator")};
    uint64_t sequence;
    if (tw_operator_issue(self, standing->id.text, order, &sequence, error) < 0)
        return error->code;
    *incident = (struct tw_job){.id = tw_bus_incident_id(standing->id.text, sequence),
                                .kind = TW_JOB_INCIDENT,
                                .issued_ns = tw_operator_now_ns(self),
                                .standing = standing};
    return 0;
}

static int trigger(struct request *request, const struct tw_history *history,
                   struct tw_operator *self) {
    size_t n_meant = 0;
    for (const struct tw_job *job = history->jobs; job; job = job->hh.next)
        n_meant += is_meant(job, request->name);
    if (n_meant == 0 && request->name)
        return tw_fail("no standing job is named '%s' or takes snapshots on it; 'tracewire fleet "
                       "jobs' lists them",
                       tw_shown(request->name).text);
    if (n_meant == 0)
        return tw_fail("no standing job is running; begin one with 'tracewire fleet start NAME'");
    const bool fetches = request->delivery.path;
    if (fetches && n_meant > 1)
        return tw_fail("-o takes one incident, and %zu standing jobs are meant; name one", n_meant);
    struct tw_error error;
    if (fetches && tw_delivery_open(&request->delivery, NULL, &error) < 0)
        return tw_fail("%s", error.text);
    struct tw_job incident = {0};
    for (const struct tw_job *job = history->jobs; job; job = job->hh.next) {
        if (!is_meant(job, request->name))
            continue;
        if (raise_incident(job, request->name, self, &incident, &error) < 0)
            return tw_fail("%s", error.text);
        if (!fetches)
            puts(incident.id.text);
    }
    if (!fetches)
        return TW_EXIT_SUCCESS;
    tw_say("Incident %s has begun.", incident.id.text);
    return fetch(&incident, self, &request->delivery);
}

int tw_fleet_command_trigger(int argc, char **argv) {
    TW_AUTO(request_deinit) struct request request = parse(&trigger_usage, argc, argv);
    if (!request.delivery.path &&
        (request.delivery.is_per_host || request.delivery.following.wants_json))
        tw_usage_fail(&trigger_usage, "--per-host and --json are for fetching; add -o");
    TW_AUTO_OPERATOR struct tw_operator self = {0};
    TW_AUTO_HISTORY struct tw_history history = {0};
    struct tw_error error;
    if (tw_operator_init(&self, &request.link, &error) < 0 ||
        tw_history_read(&history, &self, &error) < 0)
        return tw_fail("%s", error.text);
    return trigger(&request, &history, &self);
}
