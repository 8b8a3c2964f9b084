/* tracewire fleet prune: shortens the jobs stream, which new agents and most commands read whole.
 *
 * Only its front goes, and never a part of a job that matters: which triggers began an incident
 * depends on all of that job's earlier ones. */
#include <inttypes.h>

#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/fleet/link.h"
#include "consumer/cli/support/message.h"
#include "consumer/fleet/bus/jetstream/streams.h"
#include "consumer/fleet/operator/history.h"

static const struct tw_usage usage = {
    .name = "fleet prune",
    .synopsis = "--nats URL [FLAG...]",
    .about =
        "Drops the orders of jobs that ended longer ago than traces are kept, up to the oldest\n"
        "job that did not. Run one at a time.",
    .flags = (const struct tw_flag[]){TW_FLEET_LINK_FLAGS, {0}},
    .examples = "  tracewire fleet prune --nats nats://bus:4222\n",
};

static int prune(struct tw_operator *self, const struct tw_history *history) {
    if (history->n_unreadable > 0)
        return tw_fail("there are orders from a later version, which may still matter; upgrade "
                       "tracewire here");
    struct tw_bus_stream_state reports, jobs;
    struct tw_error error;
    if (tw_bus_stream_state(self->bus, TW_STREAM_REPORTS, &reports, &error) < 0 ||
        tw_bus_stream_state(self->bus, TW_STREAM_JOBS, &jobs, &error) < 0)
        return tw_fail("%s", error.text);
    const uint64_t now_ns = tw_operator_now_ns(self);
    const uint64_t since_ns = reports.max_age_ns ? now_ns - TW_MIN(reports.max_age_ns, now_ns) : 0;
    const struct tw_job *oldest = tw_history_oldest_since(history, since_ns);
    const uint64_t first_kept = oldest ? oldest->sequence : history->last_sequence;
    if (tw_bus_drop_jobs_before(self->bus, first_kept, &error) < 0)
        return tw_fail("%s\nThe fleet may take no orders until this command is run again.",
                       error.text);
    tw_say("Dropped %" PRIu64 " of %" PRIu64 " orders.",
           first_kept - TW_MIN(jobs.first_sequence, first_kept), jobs.n_records);
    if (oldest && tw_job_is_standing(oldest) && oldest->issued_ns <= since_ns)
        tw_say(
            "The standing job '%s' keeps the rest; stop it and start it again to let them expire.",
            tw_printable(oldest->order.name).text);
    return TW_EXIT_SUCCESS;
}

int tw_fleet_command_prune(int argc, char **argv) {
    struct tw_bus_options link = {0};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;)
        if (!tw_fleet_link_apply(&link, key, &arguments))
            tw_usage_fail_operand(&arguments);
    tw_fleet_link_check(&link, &usage);

    TW_AUTO_OPERATOR struct tw_operator self = {0};
    TW_AUTO_HISTORY struct tw_history history = {0};
    struct tw_error error;
    if (tw_operator_init(&self, &link, &error) < 0 || tw_history_read(&history, &self, &error) < 0)
        return tw_fail("%s", error.text);
    return prune(&self, &history);
}
