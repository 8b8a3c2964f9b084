/* tracewire cert: finds the action and runs it. */
#include "common/base/text.h"
#include "consumer/cli/cert/actions.h"
#include "consumer/cli/support/usage.h"

static const struct action {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} actions[] = {
    {"new-ca", tw_cert_new_ca, "Make an authority"},
    {"issue", tw_cert_issue, "Make the credentials of a daemon or a consumer"},
    {"revoke", tw_cert_revoke, "Put credentials on the revocation list"},
    {"show", tw_cert_show, "List what an authority has issued, or describe credentials"},
};

static void list_actions(FILE *out) {
    fputs("\nActions, each with a --help of its own:\n", out);
    for (size_t i = 0; i < TW_COUNT(actions); i++)
        fprintf(out, "  %-8s %s\n", actions[i].name, actions[i].summary);
}

static const struct tw_usage usage = {
    .name = "cert",
    .synopsis = "ACTION [ARGUMENT...]",
    .about = "Makes the credentials by which daemons and remote consumers know each other.",
    .print_more = list_actions,
    .examples = "  tracewire cert new-ca ca\n"
                "  tracewire cert issue ca db1 -o db1 --host db1.example.com\n"
                "  tracewire cert issue ca laptop -o laptop\n",
};

int tw_command_cert(int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    if (tw_arguments_next(&arguments) == TW_ARGUMENT_END)
        tw_usage_fail(&usage, "say what to do: new-ca, issue, revoke or show");
    const char *names[TW_COUNT(actions)];
    for (size_t i = 0; i < TW_COUNT(actions); i++)
        names[i] = actions[i].name;
    const size_t chosen = tw_arguments_choice(&arguments, "cert", names, TW_COUNT(names));
    return actions[chosen].run(argc - arguments.index + 1, argv + arguments.index - 1);
}
