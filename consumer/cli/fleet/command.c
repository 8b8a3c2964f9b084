/* tracewire fleet: finds the action and runs it. */
#include "consumer/cli/commands.h"
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/support/usage.h"

static const struct tw_action actions[] = {
    {"hosts", tw_fleet_command_hosts, "List the hosts, with their labels and health"},
    {"record", tw_fleet_command_record, "Record on every matching host, and merge the traces"},
    {"start", tw_fleet_command_start, "Start a standing flight recorder"},
    {"trigger", tw_fleet_command_trigger,
     "Take a snapshot of a standing recorder on all its hosts"},
    {"stop", tw_fleet_command_stop, "End a standing recorder"},
    {"jobs", tw_fleet_command_jobs, "List recordings, standing jobs and incidents"},
    {"pull", tw_fleet_command_pull, "Fetch the traces of a recording or an incident"},
    {"cancel", tw_fleet_command_cancel, "Make the hosts give up a job or an incident"},
    {"forget", tw_fleet_command_forget, "Stop expecting hosts that are gone for good"},
    {"prune", tw_fleet_command_prune, "Drop the orders of jobs whose traces have expired"},
    {"agent", tw_fleet_command_agent, "Join this host's daemon to a fleet"},
    {"init", tw_fleet_command_init, "Make the fleet's streams, or change their limits"},
    {0},
};

static const struct tw_usage usage = {
    .name = "fleet",
    .synopsis = "ACTION [ARGUMENT...]",
    .about = "Records on many hosts at once, through NATS JetStream, as one aligned timeline.",
    .actions = actions,
    .examples = "  tracewire fleet agent --nats nats://bus:4222 --name web1 --label role=web\n"
                "  tracewire fleet hosts --nats nats://bus:4222\n"
                "  tracewire fleet record --nats nats://bus:4222 -t 10s -o all.pftrace\n",
};

int tw_command_fleet(int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    if (tw_arguments_next(&arguments) == TW_ARGUMENT_END)
        tw_usage_fail(&usage, "say what to do, such as hosts, record or agent");
    return tw_arguments_run_action(&arguments);
}
