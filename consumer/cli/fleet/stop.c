/* tracewire fleet stop and cancel: two ways to end a job. */
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/fleet/support/follow.h"
#include "consumer/cli/support/message.h"

static const struct tw_flag flags[] = {TW_FLEET_FOLLOW_FLAGS, TW_FLEET_LINK_FLAGS, {0}};

static const struct tw_usage stop_usage = {
    .name = "fleet stop",
    .synopsis = "NAME|ID --nats URL [FLAG...]",
    .about =
        "Ends a standing job, whose incidents can still be pulled. Given a recording's id, ends\n"
        "it early, and its hosts upload what they have.",
    .flags = flags,
    .examples = "  tracewire fleet stop always --nats nats://bus:4222\n",
};

static const struct tw_usage cancel_usage = {
    .name = "fleet cancel",
    .synopsis = "ID|NAME --nats URL [FLAG...]",
    .about = "Makes the hosts give up a job or an incident, and upload no more of it.",
    .flags = flags,
    .examples = "  tracewire fleet cancel 20240131-154502-9f3ac1 --nats nats://bus:4222\n",
};

static int end_job(const struct tw_job *job, tracewire_FleetOrder_Kind kind,
                   struct tw_operator *self, const struct tw_following *following) {
    const bool cancels = kind == tracewire_FleetOrder_Kind_CANCEL;
    if (!cancels && job->kind == TW_JOB_INCIDENT)
        return tw_fail("%s is an incident; 'tracewire fleet cancel' ends its uploads",
                       job->id.text);
    const struct tw_printable title = tw_printable(
        job->kind == TW_JOB_STANDING ? job->order.name : tw_span_of_text(job->id.text));
    TW_AUTO_ROLL struct tw_roll roll = {.goal = TW_GOAL_END};
    struct tw_error error;
    if (tw_roll_resume(&roll, self, job, &error) < 0)
        return tw_fail("%s", error.text);
    tw_roll_drop_finished(&roll);
    if (!roll.parts && !tw_job_is_standing(job))
        return tw_fail("%s has ended on every host already", title.text);
    const tracewire_FleetOrder order = {.kind = kind, .name = job->order.name};
    if (tw_follow_catch_signals(&error) < 0 ||
        tw_operator_issue(self, job->id.text, order, NULL, &error) < 0)
        return tw_fail("%s", error.text);
    roll.answered_ns = roll.due_ns = tw_operator_now_ns(self);
    if (tw_follow(&roll, self, following, false, &error) < 0)
        return tw_fail("%s", error.text);
    const int status = tw_follow_conclude(&roll, following, NULL);
    tw_say("%s %s on %s.%s", cancels ? "Cancelled" : "Stopped", title.text,
           tw_roll_score(&roll).text,
           status == TW_EXIT_SUCCESS ? "" : " The others follow when they are back.");
    return status;
}

static int run(const struct tw_usage *usage, tracewire_FleetOrder_Kind kind, int argc,
               char **argv) {
    struct tw_bus_options link = {0};
    struct tw_following following = {.wait_ms = TW_DEFAULT_WAIT_MS};
    const char *name = NULL;
    struct tw_arguments arguments = tw_arguments_of(usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == TW_ARGUMENT_OPERAND && !name)
            name = arguments.value;
        else if (!tw_fleet_link_apply(&link, key, &arguments) &&
                 !tw_following_apply(&following, key, &arguments))
            tw_usage_fail_operand(&arguments);
    }
    if (!name)
        tw_usage_fail(usage, "say which job; 'tracewire fleet jobs' lists them");
    tw_fleet_link_check(&link, usage);

    TW_AUTO_OPERATOR struct tw_operator self = {0};
    TW_AUTO_HISTORY struct tw_history history = {0};
    const struct tw_job *job;
    struct tw_error error;
    if (tw_operator_init(&self, &link, &error) < 0 ||
        tw_history_read(&history, &self, &error) < 0 ||
        tw_history_find(&history, name, &job, &error) < 0)
        return tw_fail("%s", error.text);
    return end_job(job, kind, &self, &following);
}

int tw_fleet_command_stop(int argc, char **argv) {
    return run(&stop_usage, tracewire_FleetOrder_Kind_STOP, argc, argv);
}

int tw_fleet_command_cancel(int argc, char **argv) {
    return run(&cancel_usage, tracewire_FleetOrder_Kind_CANCEL, argc, argv);
}
