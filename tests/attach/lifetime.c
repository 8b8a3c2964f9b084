/* When the server listens, and what becomes of a profiler. */
#include <signal.h>
#include <string.h>
#include <tracewire-consumer.h>

#include "tests/attach/rig.h"
#include "tests/support/daemon.h"

static void note_code(void *code, const struct tw_consumer_result *result) {
    *(int *)code = result->code;
}

static void ask_to_open(pid_t pid) {
    struct tw_consumer *consumer;
    const struct tw_consumer_options options = {.size = sizeof options};
    ck_assert_int_eq(tw_consumer_new(&consumer, &options), 0);
    int code = 1;
    ck_assert_int_eq(tw_consumer_open_attach_server(consumer, pid, note_code, &code), 0);
    TW_WAIT_UNTIL((tw_consumer_dispatch(consumer, 10), code != 1));
    ck_assert_int_eq(code, 0);
    tw_consumer_free(consumer);
}

/* It follows that the target's tracing thread has obeyed every earlier command. */
static const char *record_briefly(void) {
    const struct tw_outcome outcome =
        TW_ASSERT_STATUS(tw_run("tracewire record -t 10ms -o brief.pftrace"), 0);
    return outcome.err;
}

/* Without connecting, which would count as use. */
static bool has_socket(pid_t pid) {
    return tw_run("grep -q '@tracewire-attach-[0-9]*-%d$' /proc/net/unix", pid).status == 0;
}

static const char *count_entries(pid_t pid, const char *folder) {
    return tw_run_ok("ls /proc/%d/%s | wc -l", pid, folder);
}

static const struct {
    const char *environment;
    enum tw_attach_mode option, expected;
} modes[] = {
    {"", TW_ATTACH_DEFAULT, TW_ATTACH_ON_DEMAND},
    {"", TW_ATTACH_ALWAYS, TW_ATTACH_ALWAYS},
    {"TRACEWIRE_ATTACH=Always", TW_ATTACH_DEFAULT, TW_ATTACH_ALWAYS},
    {"TRACEWIRE_ATTACH=on-demand", TW_ATTACH_ALWAYS, TW_ATTACH_ON_DEMAND},
    {"TRACEWIRE_ATTACH=off", TW_ATTACH_ALWAYS, TW_ATTACH_OFF},
    {"TRACEWIRE_ATTACH=always", TW_ATTACH_OFF, TW_ATTACH_OFF},
    {"TRACEWIRE_ATTACH=of", TW_ATTACH_DEFAULT, TW_ATTACH_OFF},
};

TW_TEST_ROWS(the_option_and_the_variable_choose_the_mode, TW_COUNT(modes)) {
    tw_start_daemon("");
    const pid_t pid = start_target(modes[row].environment, modes[row].option, "60000").pid;
    ck_assert_int_eq(is_listening(pid), modes[row].expected == TW_ATTACH_ALWAYS);
    ask_to_open(pid);
    const bool has_notice = strstr(record_briefly(), "TRACEWIRE_ATTACH was taken as off");
    ck_assert_int_eq(has_notice, row == TW_COUNT(modes) - 1);
    ck_assert_int_eq(is_listening(pid), modes[row].expected != TW_ATTACH_OFF);
}

TW_TEST(a_set_id_program_ignores_the_variable) {
    if (geteuid() != 0)
        tw_test_skip("root");
    const char *prefix = "TRACEWIRE_ATTACH=off setpriv --egid 54321 --keep-groups";
    const pid_t pid = start_target(prefix, TW_ATTACH_ALWAYS, "0").pid;
    TW_WAIT_UNTIL(is_listening(pid));
}

TW_TEST(on_demand_it_closes_when_idle_and_leaves_nothing_behind) {
    tw_start_daemon("");
    const pid_t pid = start_target("", TW_ATTACH_ON_DEMAND, "200").pid;
    const char *n_descriptors = count_entries(pid, "fd");
    const char *handlers = tw_run_ok("grep -E 'Sig(Cgt|Ign)' /proc/%d/status", pid);
    TW_WAIT_UNTIL((ask_to_open(pid), attach_path(pid, RED, "") == 0));
    TW_WAIT_UNTIL(!has_socket(pid));
    ck_assert_int_eq(detach(pid), -ECONNREFUSED);
    ck_assert_str_eq(count_entries(pid, "fd"), n_descriptors);
    ck_assert_str_eq(tw_run_ok("grep -E 'Sig(Cgt|Ign)' /proc/%d/status", pid), handlers);
    ck_assert_int_eq(tw_run("grep -q door /proc/%d/task/*/comm", pid).status, 1);
    TW_WAIT_UNTIL((ask_to_open(pid), detach(pid) == 0));
}

TW_TEST(status_moves_forward_and_each_outcome_is_in_the_catalog_once) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process target = start_listening_target();
    const pid_t pid = target.pid;
    ck_assert_int_eq(detach(pid), -ENOENT);
    ck_assert_int_eq(status_of(pid), TW_ATTACH_NONE_REQUESTED);
    ck_assert_int_eq(attach_path(pid, RED, "fail"), -EDOM);
    TW_ASSERT_CONTAINS(last_error.text, "told to ?fail");
    ck_assert_int_eq(status_of(pid), TW_ATTACH_FAILED);
    ck_assert_int_eq(attach_path(pid, RED, "hello"), 0);
    ck_assert_int_eq(attach_path(pid, GREEN, ""), -EALREADY);
    TW_ASSERT_CONTAINS(last_error.text, "already attached");
    ck_assert_int_eq(detach(pid), 0);
    ck_assert_int_eq(status_of(pid), TW_ATTACH_SUCCEEDED);
    ck_assert_int_eq(attach_path(pid, GREEN, "again"), 0);
    TW_ASSERT_CONTAINS(tw_read_file(target.out_path, NULL),
                       "ready\nloading\nred attached with 'hello'\nred detached\n"
                       "loading\ngreen attached with 'again'\n");

    record_briefly();
    tw_stop_daemon(daemon);
    ck_assert_str_eq(
        tw_run_ok(
            "sqlite3 \"$TRACEWIRE_STATE_DIR\"/catalog.db \"SELECT library, status, error LIKE "
            "'%%told to%%' FROM attach_outcome WHERE pid = %d AND client_uid = %u AND method "
            "= 'server' ORDER BY id\"",
            pid, geteuid()),
        RED "|failed|1\n" RED "|succeeded|\n" GREEN "|succeeded|\n");
}

TW_TEST_ROWS(a_failed_load_names_its_cause_and_allows_another, 4) {
    const char *const cases[][2] = {{"/no/such.so", "No such file"},
                                    {"/", "not a regular file"},
                                    {TW_SOURCE_DIR "/README.md", "invalid ELF header"},
                                    {NO_PROFILER, "does not export tw_profiler_attach"}};
    const pid_t pid = start_listening_target().pid;
    ck_assert_int_eq(attach_path(pid, cases[row][0], ""), -ELIBACC);
    TW_ASSERT_CONTAINS(last_error.text, cases[row][1]);
    ck_assert_int_eq(status_of(pid), TW_ATTACH_FAILED);
    ck_assert_int_eq(attach_path(pid, RED, ""), 0);
}

TW_TEST(each_passed_library_is_itself_and_gets_the_passed_descriptor) {
    const pid_t pid = start_listening_target().pid;
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_eq(attach_copy(pid, RED, ends[1]), 0);
    ck_assert_int_eq(detach(pid), 0);
    ck_assert_int_eq(attach_copy(pid, GREEN, ends[1]), 0);
    ck_assert_int_eq(attach_copy(pid, GREEN, ends[1]), -EALREADY);
    close(ends[1]);
    char said[64] = {0};
    ck_assert_int_gt(read(ends[0], said, sizeof said - 1), 0);
    ck_assert_str_eq(said, "red attached with ''\ngreen attached with ''\n");
    ck_assert_int_eq(read(ends[0], said, 1), 0);
}

TW_TEST(a_slow_library_holds_up_neither_tracing_nor_shutdown_and_is_not_started_late) {
    tw_start_daemon("");
    const struct tw_process target = start_listening_target();
    tw_write_file("hold", "");
    const struct tw_attach_args args = {RED, -1, -1, NULL, 0, 100};
    TW_WAIT_UNTIL((tw_attach_attach(target.pid, TW_ATTACH_DOOR_SDK, &args, &last_error),
                   tw_has_printed(target, "loading")));
    ck_assert_int_eq(last_error.code, -ETIMEDOUT);
    ck_assert_ptr_null(strstr(record_briefly(), "attach-target"));
    kill(target.pid, SIGUSR1);
    TW_WAIT_UNTIL(tw_has_printed(target, "obeyed"));
    ck_assert_int_eq(detach(target.pid), -ECONNREFUSED);
    unlink("hold");
    TW_WAIT_UNTIL(tw_run("grep -q door /proc/%d/task/*/comm", target.pid).status == 1);
    ck_assert(!tw_has_printed(target, "attached"));
}

TW_TEST(a_forked_child_keeps_none_of_its_sockets) {
    const struct tw_process target = start_listening_target();
    const int silent = knock(target.pid);
    kill(target.pid, SIGUSR2);
    TW_WAIT_UNTIL(strcmp(tw_run_ok("grep -c ready %s", target.out_path), "2\n") == 0);
    const char *child =
        tw_run_ok("awk '/ready/ { pid = $1 } END { printf pid }' %s", target.out_path);
    ck_assert_ptr_null(
        strstr(tw_run_ok("ls -l /proc/%s/fd | grep -v ' [012] -> '", child), "socket:"));
    ck_assert(has_socket(target.pid));
    close(silent);
}

TW_TEST(it_listens_again_after_the_host_closes_every_descriptor) {
    const struct tw_process target = start_listening_target();
    kill(target.pid, SIGHUP);
    TW_WAIT_UNTIL(tw_has_printed(target, "obeyed"));
    TW_WAIT_UNTIL(is_listening(target.pid));
    ck_assert_int_eq(attach_path(target.pid, RED, ""), 0);
}
