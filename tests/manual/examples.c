/* The manual's examples, taken from its pages as they stand. The whole programs in
 * docs/sdk/data-sources.md and docs/sdk/consumer-library.md are run beside their features' tests.
 */
#include "tests/manual/page.h"
#include "tests/support/daemon.h"
#include "tests/support/report.h"

#define INCLUDES "-I'" TW_SOURCE_DIR "/producer/include' -I'" TW_SOURCE_DIR "/consumer/include'"

/* Runs the page's first commands that have `part`. pkg-config finds the build's SDK. */
static const char *run_commands(const char *page, const char *part) {
    const char *commands;
    for (unsigned n = 0; (commands = tw_page_block(page, "sh", n)) && !strstr(commands, part);)
        n++;
    ck_assert_msg(commands, "%s has no commands with '%s'", page, part);
    tw_write_file("commands", commands);
    tw_write_file("tracewire.pc", "Name: tracewire\nDescription: -\nVersion: " TW_VERSION "\n"
                                  "Cflags: -Wall -Wextra -Werror " TW_SANITIZE " " INCLUDES "\n"
                                  "Libs: -L" TW_BUILD_DIR "/lib -Wl,-rpath," TW_BUILD_DIR "/lib "
                                  "-ltracewire\n");
    return tw_run_ok("PKG_CONFIG_PATH=. sh -e commands");
}

static const struct {
    const char *page;
    uint64_t count;
} programs[] = {{"README.md", 100}, {"docs/sdk.md", 1}};

TW_TEST_ROWS(a_first_program_is_built_recorded_and_reported, TW_COUNT(programs)) {
    tw_write_file("app.c", tw_page_block(programs[row].page, "c", 0));
    TW_ASSERT_CONTAINS(run_commands(programs[row].page, "cc app.c"), "query");
    ck_assert_uint_eq(tw_reported_count(tw_run_report("app.pftrace"), "query"),
                      programs[row].count);
}

TW_TEST(the_profiler_builds_with_its_entry_points) {
    static const char page[] = "docs/sources/attach-server.md";
    tw_write_file("mine.c", tw_page_block(page, "c", 0));
    run_commands(page, "libmine.so");
    ck_assert_str_eq(tw_run_ok("nm -D --defined-only libmine.so | grep -o 'tw_.*'"),
                     "tw_profiler_attach\ntw_profiler_detach\n");
}

/* What the fragments take for granted. */
static const char surroundings[] =
    "#include <errno.h>\n#include <stdatomic.h>\n#include <unistd.h>\n"
    "#include <tracewire.h>\n#include <tracewire-consumer.h>\n"
    "const char *statement, *header;\n"
    "struct { const char *category, *name; uint64_t id; } *plugin, *hook, *r;\n"
    "struct tw_data_source *source;\n"
    "struct tw_consumer *owner, *cloner;\n"
    "struct tw_consumer_options options;\n"
    "struct tw_consumer_setup_options session;\n"
    "int save(void *, const void *, size_t), write_to_file(void *, const void *, size_t);\n"
    "void *file, *next_file(void);\n"
    "int64_t session_id;\n";

TW_TEST(every_fragment_of_c_compiles) {
    const char *source = surroundings, *block;
    unsigned n_fragments = 0;
    TW_FOR_EACH_LINE(page, tw_pages()) {
        for (unsigned n = 0; (block = tw_page_block(page, "c", n)); n++) {
            if (strstr(block, "#include"))
                continue;
            const char *located = tw_text("#line 1 \"%s, C block %u\"\n%s", page, n + 1, block);
            source =
                strncmp(block, "static ", 7) == 0
                    ? tw_text("%s%s", source, located)
                    : tw_text("%sint f%u(void) {\n%s return 0; }\n", source, n_fragments, located);
            n_fragments++;
        }
    }
    ck_assert_uint_gt(n_fragments, 0);
    tw_write_file("fragments.c", source);
    tw_run_ok("cc -fsyntax-only -Werror " INCLUDES " fragments.c");
}

TW_TEST(every_config_is_accepted) {
    unsigned n_configs = 0;
    const char *block;
    TW_FOR_EACH_LINE(page, tw_pages()) {
        for (unsigned n = 0; (block = tw_page_block(page, "textproto", n)); n++, n_configs++) {
            /* An excerpt leaves out the buffer. */
            tw_write_file("config",
                          tw_text("%s%s", block,
                                  strstr(block, "buffers {") ? "" : "buffers { size_kb: 64 }"));
            const struct tw_outcome outcome = tw_run("tracewire config check config");
            ck_assert_msg(outcome.status == 0, "%s: %s", page, outcome.err);
        }
    }
    ck_assert_uint_gt(n_configs, 0);
}

/* Most examples need other hosts, or a process that is not here. With --help at their end they are
 * parsed, values included, and not carried out. */
static unsigned check_command_lines(const char *where, const char *text) {
    static const char *const ends[] = {" -- ", " #", " |", " >", " <", " &", " \\", ";"};
    unsigned n_checked = 0;
    TW_FOR_EACH_LINE(line, text) {
        line += strspn(line, " ");
        line += strncmp(line, "sudo ", 5) == 0 ? 5 : 0;
        if (strncmp(line, "tracewire ", 10) != 0)
            continue;
        for (size_t i = 0; i < TW_COUNT(ends); i++) {
            char *end = strstr(line, ends[i]);
            if (end)
                *end = '\0';
        }
        const struct tw_outcome outcome = tw_run("tracewire %s --help", line + 10);
        ck_assert_msg(outcome.status == 0 || strstr(outcome.err, "build lacks"), "%s: %s: %s",
                      where, line, outcome.err);
        n_checked++;
    }
    return n_checked;
}

TW_TEST(every_command_line_in_the_manual_parses) {
    unsigned n_checked = 0;
    const char *block;
    TW_FOR_EACH_LINE(page, tw_pages()) {
        for (unsigned n = 0; (block = tw_page_block(page, "sh", n)); n++)
            n_checked += check_command_lines(page, block);
    }
    ck_assert_uint_gt(n_checked, 0);
}

TW_TEST(every_command_has_examples_that_parse) {
    TW_FOR_EACH_LINE(command, tw_commands()) {
        const char *examples = strstr(tw_run_ok("%s --help", command), "\nExamples:\n");
        ck_assert_msg(examples && strstr(examples, command), "%s has no example", command);
        check_command_lines(command, examples);
    }
}

TW_TEST(the_flight_recorder_stores_a_snapshot_that_the_queries_find) {
    static const char page[] = "docs/flight-recorder.md";
    tw_write_file("flight.cfg", tw_page_block(page, "textproto", 0));
    const struct tw_process daemon = tw_start_daemon("");
    TW_ASSERT_CONTAINS(run_commands(page, "flight.cfg"), "flight");
    tw_run_ok("tracewire stop flight"); /* takes the pending snapshot at once */
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire sessions show flight --json"), "\"snapshot\""));
    tw_stop_daemon(daemon);

    if (tw_run("command -v sqlite3").status != 0)
        tw_test_skip("sqlite3");
    tw_write_file("queries", tw_page_block("docs/reference/catalog.md", "sql", 0));
    TW_ASSERT_CONTAINS(tw_run_ok("sqlite3 -bail \"$TRACEWIRE_STATE_DIR/catalog.db\" <queries"),
                       "slow-request|1|");
}

#if TW_HAS_TLS
TW_TEST(the_credentials_for_remote_use_are_made) {
    run_commands("docs/remote.md", "new-ca");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire cert show db1"), "db1.example.com");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire cert show laptop"), "recorder");
}
#endif
