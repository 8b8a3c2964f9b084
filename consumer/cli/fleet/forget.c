/* tracewire fleet forget: hosts that are gone for good. */
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/fleet/link.h"
#include "consumer/cli/support/message.h"
#include "consumer/fleet/operator/roster.h"

static const struct tw_usage usage = {
    .name = "fleet forget",
    .synopsis = "HOST... --nats URL [FLAG...]",
    .about =
        "Takes hosts that are down off the fleet's list, so that later jobs do not expect them.\n"
        "Pull their incidents first. A host whose agent comes back is listed again.",
    .flags = (const struct tw_flag[]){TW_FLEET_LINK_FLAGS, {0}},
    .examples = "  tracewire fleet forget web6 web7 --nats nats://bus:4222\n",
};

static int choose(struct tw_roster *roster, const char *name) {
    struct tw_known_host *host = tw_roster_find(roster, name);
    if (!host)
        return tw_fail("the fleet has no host '%s'; 'tracewire fleet hosts' lists them",
                       tw_shown(name).text);
    if (host->state == TW_HOST_UP || host->state == TW_HOST_UNHEALTHY)
        return tw_fail("%s would announce itself again; stop its agent first", name);
    host->is_chosen = true;
    return TW_EXIT_SUCCESS;
}

static int forget(const struct tw_bus_options *link, const char *const *names) {
    TW_AUTO_OPERATOR struct tw_operator self = {0};
    TW_AUTO_ROSTER struct tw_roster roster = {0};
    struct tw_error error;
    if (tw_operator_init(&self, link, &error) < 0 || tw_roster_read(&roster, &self, &error) < 0)
        return tw_fail("%s", error.text);
    for (; *names; names++)
        if (choose(&roster, *names) != TW_EXIT_SUCCESS)
            return TW_EXIT_FAILURE;
    for (const struct tw_known_host *host = roster.hosts; host; host = host->hh.next) {
        if (!host->is_chosen)
            continue;
        if (tw_roster_forget(host, &self, &error) < 0)
            return tw_fail("%s", error.text);
        tw_say("Forgot %s.", host->name.text);
    }
    return TW_EXIT_SUCCESS;
}

int tw_fleet_command_forget(int argc, char **argv) {
    TW_AUTO_FREE const char **names = (const char **)calloc((size_t)argc, sizeof *names);
    if (!names)
        return tw_fail("out of memory");
    struct tw_bus_options link = {0};
    size_t n_names = 0;
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;)
        if (!tw_fleet_link_apply(&link, key, &arguments))
            names[n_names++] = arguments.value;
    if (n_names == 0)
        tw_usage_fail(&usage, "say which hosts; 'tracewire fleet hosts' lists them");
    tw_fleet_link_check(&link, &usage);
    return forget(&link, names);
}
