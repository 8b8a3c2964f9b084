/* --remote ssh://HOST and tracewire bridge, through OpenSSH. */
#include "tests/cli/rig.h"
#include "tests/remote/sshd.h"

/* This side has no daemon's socket, so only the bridge can lead to one. */
#define ELSEWHERE "env PERFETTO_CONSUMER_SOCK_NAME=absent tracewire "
#define THROUGH_SSH ELSEWHERE "--remote ssh://db1.invalid "

TW_TEST(a_recording_survives_the_ctrl_c_that_ends_it) {
    tw_set_up_ssh();
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process cli = tw_spawn("exec setsid " THROUGH_SSH "record -b 8mb -o trace");
    TW_WAIT_UNTIL(tw_has_printed(cli, "Recording to"));
    tw_start_emitter(5000);
    ck_assert_int_eq(kill(-cli.pid, SIGINT), 0); /* the whole group, as from a terminal */
    const char *said = TW_ASSERT_STATUS(tw_wait(cli), 0).err;
    ck_assert_msg(!strstr(said, "lost the connection"), "%s", said);
    ck_assert_uint_eq(tw_count_events("trace"), 5000);
    tw_stop_emitters();
    tw_stop_daemon(daemon);
}

TW_TEST(a_refused_login_is_quoted) {
    tw_set_up_ssh();
    tw_run_ok("cp host.key.pub user.key.pub");
    const char *said = TW_ASSERT_STATUS(tw_run(THROUGH_SSH "status"), 1).err;
    TW_ASSERT_CONTAINS(said, "check that ssh alone can log in there");
    TW_ASSERT_CONTAINS(said, "Permission denied");
}

TW_TEST(the_far_end_says_that_it_has_no_daemon) {
    tw_set_up_ssh();
    TW_ASSERT_SAYS(THROUGH_SSH "sessions", 1, "start tracewired");
}

/* ---- With stand-ins for ssh ---- */

static void stand_in(const char *script) {
    tw_write_file("stand-in", script);
    setenv("TRACEWIRE_SSH", "sh stand-in", true);
}

static const struct {
    const char *remote, *arguments;
} spellings[] = {
    {"ssh://db1", "-T|--|db1|tracewire|bridge|"},
    {"ssh://ann@corp@db-1.example:2222/",
     "-T|-l|ann@corp|-p|2222|--|db-1.example|tracewire|bridge|"},
    {"ssh://[::1]:22", "-T|-p|22|--|::1|tracewire|bridge|"},
};

TW_TEST_ROWS(each_part_is_an_argument_of_its_own, TW_COUNT(spellings)) {
    stand_in("printf '%s|' \"$@\" > arguments");
    TW_ASSERT_STATUS(tw_run("tracewire --remote '%s' status", spellings[row].remote), 1);
    ck_assert_str_eq(tw_read_file("arguments", NULL), spellings[row].arguments);
}

TW_TEST(a_name_is_never_an_option_or_shell_text) {
    static const char *const names[] = {
        "-oProxyCommand=x", "-v@db1", "ann@-v",  "[-v]",     "db1;x", "$(x)", "`x`@db1",
        "db1 -v",           "db1\nx", "db1:-22", "db1:22;x", "[a;x]", "@db1", "",
    };
    stand_in("touch ran");
    for (size_t i = 0; i < TW_COUNT(names); i++)
        TW_ASSERT_SAYS(tw_text("tracewire --remote 'ssh://%s' status", names[i]), 2,
                       "cannot use the remote");
    ck_assert_int_lt(access("ran", F_OK), 0);
}

TW_TEST(what_ssh_says_cannot_drive_the_terminal) {
    stand_in("printf 'first\\r\\n\\033[2Jsecond' >&2; exit 255");
    TW_ASSERT_SAYS(THROUGH_SSH "status", 1, ":\n  first\n  \\x1b[2Jsecond");
}

TW_TEST(a_missing_program_is_named) {
    setenv("TRACEWIRE_SSH", "./no-ssh", true);
    TW_ASSERT_SAYS(THROUGH_SSH "status", 1, "it takes ssh here, and tracewire in the PATH there");
}

TW_TEST(a_talkative_shell_is_named) {
    stand_in("echo Welcome; exec cat > /dev/null");
    TW_ASSERT_SAYS(THROUGH_SSH "status", 1, "start-up files there print nothing");
}

TW_TEST(no_child_is_left_behind) {
    const struct tw_process daemon = tw_start_daemon("");
    stand_in("echo $$ > pid; trap '' HUP; tracewire bridge; exec sleep 600");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire --remote ssh://db1 status"), "tracewire");
    ck_assert_int_ne(tw_run("kill -0 $(cat pid)").status, 0);
    tw_stop_daemon(daemon);
}
