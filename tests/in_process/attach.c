/* `tracewire attach` and `detach`, on processes that the tests start. */
#include "tests/in_process/rig.h"

static const struct {
    const char *arguments, *says;
} bad_usages[] = {
    {"attach", "name a process"},
    {"detach", "name a process"},
    {"attach app", "PID"},
    {"attach 0", "PID"},
    {"attach 99999999999", "too large"},
    {"detach 99999999 99999998", "99999998"},
    {"attach --library mine.so 99999999", "absolute path"},
    {"attach --data x 99999999", "--data is for a --library"},
    {"attach --library /mine.so --data $(printf %040000d 0) 99999999", "at most 32768 bytes"},
    {"profile --in-process --kernel-stacks -- true", "no kernel stacks"},
    {"profile --in-process --sample wait:5ms -- true", "other than one timer"},
};

TW_TEST_ROWS(bad_usage_is_named, TW_COUNT(bad_usages)) {
    TW_ASSERT_SAYS(tw_text("tracewire %s", bad_usages[row].arguments), 2, bad_usages[row].says);
}

TW_TEST(a_pid_that_is_no_process_is_explained) {
    TW_ASSERT_SAYS("tracewire attach 99999999", 1, "no running process 99999999");
    TW_ASSERT_SAYS("tracewire detach 99999999", 1, "no running process 99999999");
}

static const char *outcomes_for(pid_t pid) {
    return tw_run("sqlite3 state/catalog.db 'SELECT method, status FROM attach_outcome "
                  "WHERE pid = %d ORDER BY id'",
                  pid)
        .out;
}

TW_TEST(an_injected_agent_needs_no_daemon_restores_the_signal_and_can_come_back) {
    tw_require_injection();
    const struct tw_process work = tw_start_work("", TW_SPLIT_TIMES);
    const char *attach = tw_text("tracewire attach %d", work.pid);
    const char *before = tw_dispositions_of(work.pid);
    TW_ASSERT_SAYS(attach, 0, "by injection");
    TW_ASSERT_SAYS(attach, 1, "already attached");

    const struct tw_process cli = tw_start_profile("", work.pid, "--in-process -o idle");
    ck_assert_str_ne(tw_dispositions_of(work.pid), before);
    tw_run_ok("tracewire detach %d", work.pid);
    ck_assert_str_eq(tw_dispositions_of(work.pid), before);
    const char *said = TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0).err;
    TW_ASSERT_CONTAINS(said, "the agent was detached");
    TW_ASSERT_CONTAINS(said, "cut short");
    TW_ASSERT_SAYS(tw_text("tracewire detach %d", work.pid), 1, "nothing is attached");

    TW_ASSERT_SAYS(attach, 0, tw_text("tracewire profile --in-process -p %d", work.pid));
    tw_measure_split(work, work.pid, "--in-process");
    ck_assert_str_eq(outcomes_for(work.pid), "injection|succeeded\ninjection|succeeded\n");
}

TW_TEST(an_exec_during_a_profile_is_told) {
    tw_require_injection();
    tw_run_ok("mkfifo gate");
    const struct tw_process target = tw_spawn("echo ready >&2; read line <>gate; exec sleep 600");
    TW_WAIT_UNTIL(tw_has_printed(target, "ready"));
    tw_run_ok("tracewire attach %d", target.pid);
    const struct tw_process cli = tw_start_profile("", target.pid, "--in-process -o trace");
    tw_run_ok("echo >gate");
    TW_WAIT_UNTIL(strstr(tw_run_ok("cat /proc/%d/comm", target.pid), "sleep"));
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0).err, "called exec");
}

TW_TEST(a_failed_injection_is_in_the_catalog) {
    tw_run_ok("mkfifo gate");
    const struct tw_process target = tw_spawn("exec in_process_static <>gate");
    TW_WAIT_UNTIL(strstr(tw_run_ok("readlink /proc/%d/exe", target.pid), "in_process_static"));
    TW_ASSERT_STATUS(tw_run("tracewire attach %d", target.pid), 1);
    ck_assert_str_eq(outcomes_for(target.pid), "injection|failed\n");
}

#ifndef TW_IS_SANITIZED
/* In the second row the service writes the file. */
TW_TEST_ROWS(the_daemons_sessions_can_ask_for_an_attached_agent, 2) {
    if (row)
        tw_require_injection();
    tw_start_daemon("");
    const struct tw_process work =
        row ? tw_start_work("", TW_SPLIT_TIMES) : tw_start_host("on-demand");
    tw_await_producers(!row);
    tw_run_ok("tracewire attach %d", work.pid);
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "tracewire.agent"));
    json_auto_t *status = tw_run_json("tracewire status --json");
    const json_t *producers = json_object_get(status, "producers");
    for (size_t i = 0; i < json_array_size(producers); i++)
        ck_assert_int_eq((pid_t)tw_json_number(json_array_get(producers, i), "pid"), work.pid);

    tw_write_file("config", tw_text("buffers { size_kb: 32768 } write_into_file: %d "
                                    "data_sources { config { name: 'tracewire.agent' "
                                    "sampler_config { sample: 'timer:250hz=ustack' } } }",
                                    row));
    tw_run_ok("grep -o 'data_sources.*' config >owned && tracewire start owned -c owned -b 32mb");
    const struct tw_process cli = tw_start_recording("-c config -o trace");
    TW_ASSERT_STATUS(tw_signal_and_wait(work, SIGUSR1), 0);
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);
    tw_assert_split("trace");
    tw_run_ok("tracewire stop owned -o stopped && tracewire sessions get owned -o got");
    tw_assert_split("stopped");
    tw_assert_split("got");
    TW_WAIT_UNTIL(outcomes_for(work.pid)[0]);
    ck_assert_str_eq(outcomes_for(work.pid), row ? "injection|succeeded\n" : "server|succeeded\n");
}
#endif

TW_TEST(a_library_of_the_users_gets_its_data_and_is_never_injected) {
    const struct tw_process host = tw_start_host("always");
    const char *attach =
        tw_text("tracewire attach --library " PROFILER " --data 'a b' %d", host.pid);
    TW_ASSERT_SAYS(tw_text("tracewire attach --library /absent.so %d", host.pid), 1, "/absent.so");
    tw_run_ok("%s", attach);
    ck_assert(tw_has_printed(host, "attached with 'a b'"));
    TW_ASSERT_SAYS(attach, 1, "already attached");
    tw_run_ok("tracewire detach %d", host.pid);
    ck_assert(tw_has_printed(host, "detached"));

    const struct tw_process work = tw_start_work("", "0 0");
    TW_ASSERT_SAYS(tw_text("tracewire attach --library " PROFILER " %d", work.pid), 1,
                   "never injected");
}

/* The root is a tmpfs that only the target sees, with copies of its files under other paths. */
static const char container[] =
    "set -e; mkdir root; mount -t tmpfs none root; work=$(command -v profile_work)\n"
    "cp \"$work\" root/contained; cp --parents -L $(ldd \"$work\" | grep -o '/[^ ]*') root\n"
    "mkdir root/proc; mount -t proc proc root/proc\n"
    "exec unshare --root root /contained " TW_SPLIT_TIMES " wait\n";

TW_TEST(a_host_pid_reaches_into_private_mount_and_pid_namespaces) {
    tw_require_injection();
    const char *unshare = tw_text("unshare %s --mount --pid --fork", geteuid() ? "-r" : "");
    if (tw_run("%s --mount-proc true", unshare).status != 0)
        tw_test_skip("mount and pid namespaces");
    tw_write_file("container", container);
    const struct tw_process work = tw_spawn("exec %s sh container", unshare);
    TW_WAIT_UNTIL(tw_has_printed(work, "ready"));
    const pid_t pid =
        (pid_t)strtol(tw_run_ok("cat /proc/%d/task/%d/children", work.pid, work.pid), NULL, 10);
    tw_run_ok("tracewire attach %d", pid);
    tw_measure_split(work, pid, "--in-process");
    ck_assert_ptr_nonnull(tw_profile_row(tw_profile_of("trace"), "modules", "contained"));
}
