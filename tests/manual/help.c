/* What is made from the usage tables: versions, suggestions, man pages and completion. */
#include <unistd.h>

#include "tests/manual/page.h"

TW_TEST(every_command_tells_the_version) {
    TW_FOR_EACH_LINE(command, tw_commands()) {
        ck_assert_str_eq(tw_run_ok("%s --version", command), "tracewire " TW_VERSION "\n");
    }
}

TW_TEST(help_finds_an_action) {
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire help sessions get"), "Usage: tracewire sessions get");
}

static const struct {
    const char *typed, *meant;
} slips[] = {
    {"tracewire recrod", "'record'"},
    {"tracewire hlep", "'help'"},
    {"tracewire sessions shwo 1", "'show'"},
    {"tracewire sessions show --jsno", "'--json'"},
    {"tracewire sessions --state finsihed", "'finished'"},
    {"tracewire config encdoe a", "'encode'"},
    {"tracewired --backgruond", "--background"},
    {"tracewire-probes --resovle", "--resolve"},
#if TW_HAS_TLS
    {"tracewire cert isue", "'issue'"},
#endif
};

TW_TEST_ROWS(a_slip_gets_a_suggestion, TW_COUNT(slips)) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s", slips[row].typed), 2).err,
                       tw_text("did you mean %s?", slips[row].meant));
}

TW_TEST(every_man_page_is_sound_and_has_all_the_help) {
    if (tw_run("command -v mandoc").status != 0)
        tw_test_skip("mandoc");
    tw_run_ok("'" TW_SOURCE_DIR "/docs/man/generate' '" TW_BUILD_DIR "/bin' man"
              " && mandoc -T lint -W warning man/* >&2");
    TW_FOR_EACH_LINE(command, tw_text("%stracewired\ntracewire-probes", tw_commands())) {
        /* mandoc makes bold by overstriking. Headings, which end in a colon, are in capitals. */
        const char *page = tw_run_ok(
            "mandoc -T ascii -O width=200 \"man/$(echo %s | tr ' ' -).1\" | sed 's/.\\x08//g'",
            command);
        const char *words =
            tw_run_ok("%s --help | sed '/:$/d; s/^Usage://' | tr ' ' '\\n'", command);
        TW_FOR_EACH_LINE(word, words) {
            ck_assert_msg(strstr(page, word), "the page of %s lacks '%s'", command, word);
        }
    }
}

#define BASH_COMPLETION "/usr/share/bash-completion/bash_completion"

/* Bash gives a completion the line and also its words, which it splits at = and : too. */
static const struct {
    const char *line, *words, *offered;
} completions[] = {
    {"tracewire re", NULL, "record report"},
    {"tracewire help rec", NULL, "record"},
    {"tracewire --rem", NULL, "--remote"},
    {"tracewire --remote status reco", NULL, "record"},
    {"tracewire --remote db1:7400 record --str", "tracewire --remote db1 : 7400 record --str",
     "--strict"},
    {"tracewire sessions s", NULL, "show"},
    {"tracewire sessions get --t", NULL, "--trace"},
    {"tracewire record -c a", NULL, "a b.pftrace a-folder"},
    {"tracewire record --out=a-", "tracewire record --out = a-", "a-folder"},
    {"tracewire record -t a", NULL, ""},
    {"tracewire record -- tracewire-pr", NULL, "tracewire-probes"},
    {"tracewire report a-", NULL, "a-folder"},
    {"tracewire start x --compress z", NULL, "zstd"},
    {"tracewire export a --format s", NULL, "sqlite svg"},
    {"tracewire report --process N", NULL, ""},
    {"tracewire snapshot a", NULL, ""},
    {"tracewired --config-dir a", NULL, "a-folder"},
    {"tracewire-probes --res", NULL, "--resolve"},
};

TW_TEST_ROWS(bash_completes, TW_COUNT(completions)) {
    if (access(BASH_COMPLETION, R_OK) != 0)
        tw_test_skip("bash-completion");
    tw_write_file("complete",
                  ". " BASH_COMPLETION "\n"
                  ". '" TW_SOURCE_DIR "/deploy/completions/tracewire.bash'\n"
                  "COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=($2)\n"
                  "COMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n"
                  "_tracewire\n"
                  "printf '%s\\n' \"${COMPREPLY[@]}\" | LC_ALL=C sort -u | paste -sd ' '\n");
    const char *line = completions[row].line, *words = completions[row].words;
    ck_assert_str_eq(tw_run_ok("mkdir a-folder && touch 'a b.pftrace' && bash complete '%s' '%s'",
                               line, words ? words : line),
                     tw_text("%s\n", completions[row].offered));
}
