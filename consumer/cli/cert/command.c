/* tracewire cert: finds the action and runs it. */
#include "consumer/cli/cert/actions.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/support/usage.h"

static const struct tw_action actions[] = {
    {"new-ca", tw_cert_new_ca, "Make an authority"},
    {"issue", tw_cert_issue, "Make the credentials of a daemon or a consumer"},
    {"revoke", tw_cert_revoke, "Put credentials on the revocation list"},
    {"show", tw_cert_show, "List what an authority has issued, or describe credentials"},
    {0},
};

static const struct tw_usage usage = {
    .name = "cert",
    .synopsis = "ACTION [ARGUMENT...]",
    .about = "Makes the credentials by which daemons and remote consumers know each other.",
    .actions = actions,
    .examples = "  tracewire cert new-ca ca\n"
                "  tracewire cert issue ca db1 -o db1 --host db1.example.com\n"
                "  tracewire cert issue ca laptop -o laptop\n",
};

int tw_command_cert(int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    if (tw_arguments_next(&arguments) == TW_ARGUMENT_END)
        tw_usage_fail(&usage, "say what to do: new-ca, issue, revoke or show");
    return tw_arguments_run_action(&arguments);
}
