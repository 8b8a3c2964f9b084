/* Help, and command lines that are wrong. */
#include "tests/cli/rig.h"

static const struct {
    const char *arguments;
    int status;
    const char *message;
} mistakes[] = {
    {"", 2, "Subcommands:"},
    {"recrod", 2, "did you mean 'record'?"},
    {"--verison", 2, "did you mean '--version'?"},
    {"status --jsno", 2, "did you mean '--json'?"},
    {"status -json", 2, "did you mean '--json'?"},
    {"status --jso", 2, "did you mean '--json'?"},
    {"status --json=1", 2, "takes no value"},
    {"status \"$(printf 'a\\033b')\"", 2, "unexpected argument 'a\\x1bb'"},
    {"sessions -n -1", 2, "whole number"},
    {"record -o", 2, "needs a value"},
    {"record -o ''", 2, "empty"},
    {"record -t 10", 2, "a number and a unit"},
    {"record -s 64", 2, "a number and a unit"},
    {"record --query", 2, "use 'tracewire status'"},
    {"record --detach=key", 2, "tracewire start NAME"},
    {"record -a app", 2, "--categories"},
    {"record --categories ' ,'", 2, "is empty"},
    {"record --categories 'a,*.io'", 2, "must come last"},
    {"record --categories a -c config", 2, "set enabled_categories"},
    {"record -d -o -", 2, "give -o a file"},
    {"record -d -- true", 2, "in the foreground"},
    {"trigger", 2, "name a trigger"},
    {"trigger ''", 1, "use 1 to 255"},
    {"trigger a", 1, "start tracewired"},
    {"flush", 2, "name a session"},
    {"stats a b", 2, "unexpected argument 'b'"},
    {"stats a", 1, "start tracewired"},
    {"config chek a", 2, "did you mean 'check'?"},
    {"config check", 2, "config check FILE"},
    {"config encode absent", 1, "No such file"},
    {"record -t 100d", 2, "out of range; give it 7d at most"},
    {"start a -t 8d", 2, "out of range; give it 7d at most"},
    {"record -b 64", 2, "a number and a unit"},
    {"record -b 4gb", 2, "less than 4gb"},
    {"record ./app", 2, "put a command after --"},
    {"record --", 2, "no command"},
    {"record -o - -- true", 2, "standard output is the command's"},
    {"record -o /dev/stdout -- true", 2, "standard output is the command's"},
    {"record -c absent", 1, "cannot read the config absent: No such file"},
    {"record -c .", 1, "Is a directory"},
    {"record -c /dev/zero", 1, "/dev/zero"},
    {"record -c - <<E\nbuffers { size_kb: 4 }\nE", 1, "asks for no data source"},
    {"record -c - <<E\nbuffers { size_k: 4 }\nE", 1, "standard input:1:11"},
    {"record", 1, "start tracewired"},
    {"status", 1, "start tracewired"},
    {"--version >/dev/full", 1, "No space left"},
};

TW_TEST_ROWS(a_mistake_is_named_and_leaves_nothing_behind, TW_COUNT(mistakes)) {
    const struct tw_outcome outcome =
        TW_ASSERT_STATUS(tw_run("tracewire %s", mistakes[row].arguments), mistakes[row].status);
    TW_ASSERT_CONTAINS(outcome.err, mistakes[row].message);
    ck_assert_str_eq(outcome.out, "");
    ck_assert_str_eq(tw_run_ok("ls -A | sed '/^[.][0-9]/d'"), "");
}

TW_TEST(every_subcommand_has_help_with_examples) {
    char *names = (char *)tw_run_ok(
        "tracewire --help | sed -n '/^Subcommands/,/^$/s/^  \\([a-z]*\\) .*/\\1/p'");
    TW_ASSERT_CONTAINS(names, "record\n");
    for (const char *name; (name = strsep(&names, "\n")) && name[0];) {
        const char *help = tw_run_ok("tracewire %s --help", name);
        TW_ASSERT_CONTAINS(help, tw_text("Usage: tracewire %s", name));
        TW_ASSERT_CONTAINS(help, "Examples:\n");
        ck_assert_str_eq(tw_run_ok("tracewire help %s", name), help);
    }
    ck_assert_str_eq(tw_run_ok("tracewire --version"), "tracewire " TW_VERSION "\n");
}
