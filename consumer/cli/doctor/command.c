/* tracewire doctor: what works on this machine, and how to fix what does not. */
#include "consumer/cli/commands.h"
#include "consumer/cli/doctor/checks.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/print/json.h"
#include "consumer/cli/support/usage.h"

enum {
    FLAG_JSON = TW_FLAG_LONG_ONLY
};

static const struct tw_usage usage = {
    .name = "doctor",
    .synopsis = "[--json]",
    .about =
        "Says what works on this machine for this user, and how to fix what does not. It changes\n"
        "nothing. The status is 1 if something is broken, but not if it is only limited.",
    .flags = (const struct tw_flag[]){{FLAG_JSON, "json", NULL, "Print JSON"}, {0}},
    .examples = "  tracewire doctor\n"
                "  tracewire doctor --json | jq '.checks[] | select(.verdict != \"ok\")'\n",
};

/* In this order, since the first tells the others what the daemon has. */
static const struct check {
    const char *name;
    tw_check_fn *run;
} checks[] = {
    {"consumer socket", tw_check_consumer_socket},
    {"producer socket", tw_check_producer_socket},
    {"probes", tw_check_probes},
    {"state folder", tw_check_state_folder},
    {"tracefs", tw_check_tracefs},
    {"perf", tw_check_perf},
    {"ptrace", tw_check_ptrace},
    {"clock source", tw_check_clock},
};

static const char *const verdicts[] = {
    [TW_VERDICT_OK] = "ok", [TW_VERDICT_LIMITED] = "limited", [TW_VERDICT_BROKEN] = "broken"};

static void print_finding(const char *name, const struct tw_finding *finding) {
    printf("%-8s %-16s %s\n", verdicts[finding->verdict], name, finding->text);
    if (finding->fix[0])
        printf("%25s %s\n", "fix:", finding->fix);
}

static json_t *describe_finding(const char *name, const struct tw_finding *finding) {
    return json_pack("{ss ss so ss?}", "name", name, "verdict", verdicts[finding->verdict],
                     "finding", tw_json_text(tw_span_of_text(finding->text)), "fix",
                     finding->fix[0] ? finding->fix : NULL);
}

int tw_command_doctor(int argc, char **argv) {
    bool wants_json = false;
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key != FLAG_JSON)
            tw_usage_fail_operand(&arguments);
        wants_json = true;
    }
    struct tw_examination examination = {0};
    json_auto_t *findings = json_array();
    bool is_broken = false;
    for (size_t i = 0; i < TW_COUNT(checks); i++) {
        const struct tw_finding finding = checks[i].run(&examination);
        is_broken |= finding.verdict == TW_VERDICT_BROKEN;
        if (wants_json)
            tw_json_append(&findings, describe_finding(checks[i].name, &finding));
        else
            print_finding(checks[i].name, &finding);
    }
    if (wants_json && tw_json_print(json_pack("{sO}", "checks", findings)) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    return is_broken ? TW_EXIT_FAILURE : TW_EXIT_SUCCESS;
}
