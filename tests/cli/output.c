/* Where record's file goes, and what a failure leaves. */
#include "tests/cli/rig.h"

static void record_to(const char *path) {
    tw_run_ok("tracewire record -o %s -- cli_emit 10", path);
}

TW_TEST(without_a_name_each_recording_gets_its_own) {
    tw_run_ok("mkdir out && cd out && for i in 1 2 3; do tracewire record -- cli_emit 1; done");
    ck_assert_str_eq(tw_run_ok("ls -A out | grep -c '^cli_emit-[0-9-]*[.]pftrace$'"), "3\n");
    ck_assert_str_eq(tw_run_ok("stat -c %%a out/* | uniq"), "600\n");
}

TW_TEST(a_replaced_file_keeps_its_mode_and_links_to_it_stay_links) {
    tw_run_ok("mkdir a b && echo old >b/real && chmod 664 b/real && ln -s ../b/real a/link &&"
              "ln -s ../b/new a/dangling");
    record_to("a/link");
    record_to("a/dangling");
    ck_assert_uint_eq(tw_count_events("b/real") + tw_count_events("b/new"), 20);
    ck_assert_str_eq(tw_run_ok("stat -c %%a b/real; find a -type f; ls -A b"), "664\nnew\nreal\n");
}

TW_TEST(a_pipe_is_written_directly) {
    tw_run_ok("mkfifo pipe");
    const struct tw_process reader = tw_spawn("cat pipe >trace");
    record_to("pipe");
    tw_wait(reader);
    tw_run_ok("test -p pipe");
    ck_assert_uint_eq(tw_count_events("trace"), 10);
}

static const struct {
    const char *path;
    const char *cause;
} unwritable[] = {
    {"absent/trace", "No such file or directory; create its folder"},
    {".", "Is a directory"},
    {"file/trace", "Not a directory"},
    {"loop", "Too many levels of symbolic links"},
    {"read-only", "Permission denied; the file and its folder must be writable"},
    {"locked/trace", "Permission denied; the file and its folder must be writable"},
};

TW_TEST_ROWS(an_unwritable_output_is_refused_before_the_command_runs, TW_COUNT(unwritable)) {
    tw_run_ok(
        "touch file read-only && ln -s loop loop && mkdir locked && chmod a-w read-only locked");
    const char *without_privilege = geteuid() == 0 ? "setpriv --bounding-set -dac_override" : "";
    const struct tw_outcome outcome = TW_ASSERT_STATUS(
        tw_run("%s tracewire record -o %s -- echo ran", without_privilege, unwritable[row].path),
        1);
    TW_ASSERT_CONTAINS(outcome.err,
                       tw_text("cannot write %s: %s", unwritable[row].path, unwritable[row].cause));
    ck_assert_str_eq(outcome.out, "");
}

static const char *const modes[] = {"", "-b 8mb"};

TW_TEST_ROWS(a_full_disk_leaves_the_old_file_and_nothing_else, TW_COUNT(modes)) {
    if (tw_run("unshare -rm true").status != 0)
        tw_test_skip("a mount namespace");
    const struct tw_outcome outcome =
        tw_run("mkdir disk && unshare -rm sh -c 'mount -t tmpfs -o size=64k none disk &&"
               "echo precious >disk/trace && tracewire record %s -o disk/trace -- cli_emit 100000;"
               "echo $?; ls -A disk; cat disk/trace'",
               modes[row]);
    ck_assert_str_eq(outcome.out, "1\ntrace\nprecious\n");
    TW_ASSERT_CONTAINS(outcome.err, "disk/trace: No space left on device; free some space");
}

TW_TEST(a_limit_on_file_size_is_an_error_and_not_a_crash) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process cli = tw_spawn("ulimit -f 16; exec tracewire record -o trace");
    tw_run_ok("cli_emit 100000");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_wait(cli), 1).err, "ulimit -f");
    tw_stop_daemon(daemon);
}

TW_TEST(a_recording_with_no_source_does_not_replace_a_trace) {
    record_to("trace");
    TW_ASSERT_STATUS(tw_run("tracewire record -o trace -- true"), 1);
    ck_assert_uint_eq(tw_count_events("trace"), 10);
}

TW_TEST(a_killed_recorder_leaves_no_temporary) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("mkdir out");
    tw_signal_and_wait(tw_start_recording("-o out/trace"), SIGKILL);
    ck_assert_str_eq(tw_run_ok("ls -A out"), "");
    tw_stop_daemon(daemon);
}

TW_TEST(the_service_writes_the_file_if_the_config_says_so) {
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "write_into_file: true");
    tw_run_ok("tracewire record -c config -o trace -- cli_emit 10");
    ck_assert_uint_eq(tw_count_events("trace"), 10);
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "write_into_file: true output_path: 'own'");
    TW_ASSERT_STATUS(tw_run("tracewire record -c config -o trace -- cli_emit 5"), 1);
    tw_run_ok("tracewire record -c config -- cli_emit 5");
    ck_assert_uint_eq(tw_count_events("own"), 5);
}

TW_TEST(the_limit_on_file_size_is_an_error_to_every_subcommand) {
    const char *printed =
        tw_run_ok("(ulimit -f 0; tracewire --help >help; echo status $?) 2>&1 | cat");
    TW_ASSERT_CONTAINS(printed, "File too large");
    TW_ASSERT_CONTAINS(printed, "status 1\n");
}
