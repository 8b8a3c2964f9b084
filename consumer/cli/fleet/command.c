/* tracewire fleet: finds the action and runs it. */
#include "consumer/cli/commands.h"
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/support/usage.h"

#pragma weak tw_fleet_command_agent

static const struct action {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} actions[] = {
    {"agent", tw_fleet_command_agent, "Join this host's daemon to a fleet"},
};

static void list_actions(FILE *out) {
    fputs("\nActions, each with a --help of its own:\n", out);
    for (size_t i = 0; i < TW_COUNT(actions); i++)
        fprintf(out, "  %-8s %s\n", actions[i].name, actions[i].summary);
}

static const struct tw_usage usage = {
    .name = "fleet",
    .synopsis = "ACTION [ARGUMENT...]",
    .about = "Records on many hosts at once, through NATS JetStream, as one aligned timeline.",
    .print_more = list_actions,
    .examples = "  tracewire fleet agent --nats nats://bus:4222 --name web1 --label role=web\n"
                "  tracewire fleet hosts --nats nats://bus:4222\n"
                "  tracewire fleet record --nats nats://bus:4222 -t 10s -o all.pftrace\n",
};

int tw_command_fleet(int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    if (tw_arguments_next(&arguments) == TW_ARGUMENT_END)
        tw_usage_fail(&usage, "say what to do, such as hosts, record or agent");
    const char *names[TW_COUNT(actions)];
    for (size_t i = 0; i < TW_COUNT(actions); i++)
        names[i] = actions[i].name;
    const size_t chosen = tw_arguments_choice(&arguments, "fleet", names, TW_COUNT(names));
    return actions[chosen].run(argc - arguments.index + 1, argv + arguments.index - 1);
}
