/* Names and memory of processes. The test stands in for the probes' host, so that it decides when
 * a task is met or polled; the packets go through the SDK and the daemon. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/text/text.h"
#include "common/wire/reader.h"
#include "producer/probes/procfs/process/memory.h"
#include "producer/probes/procfs/process/names.h"
#include "producer/probes/procfs/procfs.h"
#include "tests/procfs/rig.h"

#define SHOW_PROCESS(pid) tw_show_entries(2, 1, pid)
#define SHOW_THREAD(tid) tw_show_entries(2, 2, tid)
#define SHOW_MEMORY(pid) tw_show_entries(9, 1, pid)
#define MEET(...) probe.type->meet_tasks(&probe, &(struct tw_task){__VA_ARGS__}, 1)

enum {
    NO_SUCH_PID = 5000000 /* above any kernel's limit */
};

static struct tw_process daemon_process, recording;
static struct tw_probe probe = {.type = &tw_process_stats_probe};
static atomic_bool is_started;

static void on_start(const struct tw_instance_info *info) {
    const struct tw_span block =
        tw_wire_find(tw_span_of(info->config, info->config_size), probe.type->config_field).bytes;
    static uint8_t config[256];
    if (block.data)
        probe.config = tw_span_of(memcpy(config, block.data, block.size), block.size);
    probe.instance = info->instance;
    is_started = true;
}

static void begin(const char *settings) {
    daemon_process = tw_start_daemon("");
    const struct tw_data_source_options options = {
        .size = sizeof options, .name = probe.type->name, .on_start = on_start};
    ck_assert_int_eq(tw_data_source_register(&probe.source, &options), 0);
    ck_assert_int_eq(tw_init(NULL), 0);
    tw_write_file("config", tw_text("buffers { size_kb: 8192 } data_sources { config { name: '%s' "
                                    "process_stats_config { %s } } }",
                                    probe.type->name, settings));
    recording = tw_start_recording("-c config -o trace");
    TW_WAIT_UNTIL(is_started);
    probe.loop = uv_default_loop();
    ck_assert_int_eq(probe.type->start(&probe, NULL), 0);
}

static void end(void) {
    probe.type->flush(&probe);
    probe.type->stop(&probe);
    uv_run(probe.loop, UV_RUN_DEFAULT);
    ck_assert_int_eq(uv_loop_close(probe.loop), 0);
    TW_ASSERT_STATUS(tw_signal_and_wait(recording, SIGINT), 0);
    tw_shutdown();
    tw_stop_daemon(daemon_process);
}

/* ---- Real processes ---- */

static void await_name(pid_t pid, const char *name) {
    TW_WAIT_UNTIL(strcmp(tw_run_ok("cat /proc/%d/comm", pid), tw_text("%s\n", name)) == 0);
}

TW_TEST(a_thread_is_named_once_and_again_when_renamed_or_cleared) {
    begin("record_thread_names: true");
    const pid_t pid = getpid();
    prctl(PR_SET_NAME, "a) R (b\n\xff\\ ");
    MEET(.tid = pid);
    MEET(.tid = pid);
    prctl(PR_SET_NAME, "second");
    MEET(.tid = pid, .name = "second"); /* as a scheduling event would say */
    MEET(.tid = pid, .name = "second");
    probe.type->clear_state(&probe);
    MEET(.tid = pid, .name = "second");
    end();
    ck_assert_str_eq(SHOW_THREAD(pid),
                     tw_text("1=%d 2=%s 3=%d\n1=%d 2=second 3=%d\n1=%d 2=second 3=%d\n", pid,
                             tw_printable(tw_span_of_text("a) R (b\n\xff\\ ")).text, pid, pid, pid,
                             pid, pid));
}

static void *meet_self(void *tid) {
    prctl(PR_SET_NAME, "worker");
    MEET(.tid = *(pid_t *)tid = gettid());
    return NULL;
}

TW_TEST_ROWS(a_thread_brings_its_process_unless_look_ups_are_off, 2) {
    begin(row ? "quirks: DISABLE_ON_DEMAND" : "");
    pid_t tid;
    pthread_t thread;
    pthread_create(&thread, NULL, meet_self, &tid);
    pthread_join(thread, NULL);
    end();
    ck_assert_str_eq(SHOW_THREAD(0), row ? "" : tw_text("1=%d 3=%d\n", tid, getpid()));
    ck_assert_uint_eq(tw_count_in(SHOW_PROCESS(getpid()), "procfs_processes"), !row);
}

TW_TEST(an_exec_is_written_and_an_exit_does_not_undo_it) {
    tw_run_ok("mkfifo go");
    tw_write_file("script", "read x <go; exec sleep 1000 0");
    const pid_t pid = tw_spawn("exec bash script '' 'a b'").pid;
    await_name(pid, "bash");
    begin("");
    MEET(.tid = pid);
    tw_write_file("go", "\n");
    await_name(pid, "sleep");
    TW_WAIT_UNTIL(*tw_run_ok("cat /proc/%d/cmdline", pid));
    MEET(.tid = pid, .name = "sleep", .has_changed = true);
    kill(pid, SIGKILL);
    waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    MEET(.tid = pid, .name = "sleep", .has_changed = true);
    waitpid(pid, NULL, 0);
    MEET(.tid = pid, .name = "sleep", .has_changed = true);
    end();
    ck_assert_str_eq(SHOW_PROCESS(pid), tw_text("1=%d 2=%d 3=bash 3=script 3= 3=a b 5=%d 8=0\n"
                                                "1=%d 2=%d 3=sleep 3=1000 3=0 5=%d 8=0\n",
                                                pid, getpid(), getuid(), pid, getpid(), getuid()));
}

TW_TEST(a_departed_task_is_named_from_its_events_in_either_order) {
    enum {
        A = NO_SUCH_PID,
        B,
        THREAD,
        STRANGER
    };
    begin("record_thread_names: true skip_main_thread_message: true");
    MEET(A, A, 7, "make", true);
    MEET(A, 0, 0, "cc1", true);
    MEET(A, 0, 0, "make", false);
    MEET(B, 0, 0, "ld", true);
    MEET(B, B, 7, "make", true);
    MEET(THREAD, B, 0, {"sixteen letters."}, true);
    MEET(STRANGER, 0, 0, "whose", false);
    MEET(A, A, 8, "reused", true);
    MEET(0, 0, 0, "swapper", false);
    end();
    ck_assert_str_eq(SHOW_PROCESS(0), "1=5000000 2=7 3=make 9=1\n1=5000000 2=7 3=cc1 9=1\n"
                                      "1=5000001 2=7 3=ld 9=1\n1=5000000 2=8 3=reused 9=1\n");
    ck_assert_str_eq(SHOW_THREAD(0), "1=5000002 2=sixteen letters 3=5000001\n");
}

TW_TEST(every_process_is_named_again_after_a_clear) {
    const pid_t pid = tw_spawn("exec sleep 1000").pid;
    await_name(pid, "sleep");
    begin("scan_all_processes_on_start: true");
    probe.type->flush(&probe);
    probe.type->clear_state(&probe);
    end();
    ck_assert_uint_eq(tw_count_in(SHOW_PROCESS(pid), "3=sleep 3=1000 "), 2);
}

TW_TEST_ROWS(unchanged_memory_is_repeated_only_without_a_cache, 2) {
    const pid_t pid = tw_spawn("exec sleep 1000").pid;
    await_name(pid, "sleep");
    begin(tw_text("proc_stats_poll_ms: 100 proc_stats_cache_ttl_ms: %d", row ? 3600000 : 0));
    for (int i = 0; i < 2; i++) {
        probe.type->flush(&probe);
        const uint64_t next_poll_ms = tw_monotonic_ms() + 110;
        TW_WAIT_UNTIL(tw_monotonic_ms() > next_poll_ms);
        uv_run(probe.loop, UV_RUN_ONCE);
    }
    end();
    const size_t n_written = tw_count_in(SHOW_MEMORY(pid), " 10=");
    ck_assert(row ? n_written == 1 : n_written >= 3);
    ck_assert_uint_eq(tw_count_in(SHOW_PROCESS(pid), "\n"), 1);
}

/* ---- A /proc that is built ---- */

static void build_process(int pid, int start_ticks, int rss_kb) {
    const char *const stat =
        tw_text("%d (job) S 1 0 0 0 -1 0 0 0 0 0 3 4 0 0 20 0 1 0 %d 0 0\n", pid, start_ticks);
    const char *const status =
        tw_text("Name:\tVmRSS: 1 kB\nTgid:\t%d\nUid:\t9\t0\nNSpid:\t%d\t20\t1\n"
                "VmSize:\t 64 kB\nVmRSS:\t %d kB\n",
                pid, pid, rss_kb);
    const char *const folders[] = {tw_text("proc/%d", pid), tw_text("proc/%d/task/%d", pid, pid)};
    for (size_t i = 0; i < TW_COUNT(folders); i++) {
        tw_build_file(tw_text("%s/stat", folders[i]), stat);
        tw_build_file(tw_text("%s/status", folders[i]), status);
    }
    tw_build_file(tw_text("proc/%d/oom_score_adj", pid), "-17\n");
}

static int open_built_proc(void) {
    return open("proc", O_RDONLY | O_CLOEXEC);
}

/* The second row may keep no descriptor open. */
TW_TEST_ROWS(a_reused_pid_shares_nothing_with_its_last_holder, 2) {
    begin("");
    build_process(500, 100, 8);
    TW_AUTO_CLOSE int proc = open_built_proc();
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){row ? 0 : limit.rlim_cur, limit.rlim_max});
    struct tw_memory *const memory =
        tw_memory_new(&probe, proc, (struct tw_memory_options){.has_runtime = true});
    setrlimit(RLIMIT_NOFILE, &limit);
    struct tw_names *const names =
        tw_names_new(&probe, proc, (struct tw_names_options){.has_start_times = true});
    static const int start_and_rss[][2] = {{100, 8}, {100, 8}, {100, 12}, {200, 12}};
    for (size_t i = 0; i < TW_COUNT(start_and_rss); i++) {
        build_process(500, start_and_rss[i][0], start_and_rss[i][1]);
        struct tw_task task;
        ck_assert(tw_memory_sample(memory, 500, &task));
        tw_names_meet(names, &task);
        tw_memory_end_round(memory);
    }
    tw_memory_send(memory);
    tw_names_send(names);
    tw_memory_free(memory);
    tw_names_free(names);
    end();
    ck_assert_str_eq(SHOW_MEMORY(0), "1=500 21=30000000 22=40000000 2=64 3=8 10=-17\n1=500 3=12\n"
                                     "1=500 21=30000000 22=40000000 2=64 3=12 10=-17\n");
    ck_assert_str_eq(SHOW_PROCESS(0), "1=500 2=1 3=job 9=1 5=9 6=20 6=1 7=1000000000 8=0\n"
                                      "1=500 2=1 3=job 9=1 5=9 6=20 6=1 7=2000000000 8=0\n");
}

TW_TEST(a_process_that_vanishes_between_reads_is_left_out) {
    begin("");
    build_process(1, 1, 8);
    build_process(2, 1, 8);
    build_process(3, 1, 8);
    tw_run_ok("rm proc/1/task/1/status && truncate -s 20 proc/2/task/2/stat");
    TW_AUTO_CLOSE int proc = open_built_proc();
    struct tw_names *const names = tw_names_new(&probe, proc, (struct tw_names_options){0});
    for (int pid = 1; pid <= 4; pid++)
        tw_names_scan(names, pid);
    tw_names_send(names);
    tw_names_free(names);
    end();
    ck_assert_str_eq(SHOW_PROCESS(0), "1=3 2=1 3=job 9=1 5=9 6=20 6=1 8=0\n");
}

TW_TEST(many_tasks_are_split_over_small_packets) {
    enum {
        N_TASKS = 20000
    };
    begin("");
    struct tw_task *const tasks = tw_test_keep(calloc(N_TASKS, sizeof *tasks));
    for (int i = 0; i < N_TASKS; i++)
        tasks[i] = (struct tw_task){NO_SUCH_PID + i, NO_SUCH_PID + i, 1, "job", true};
    probe.type->meet_tasks(&probe, tasks, N_TASKS);
    end();
    ck_assert_uint_eq(tw_count_in(SHOW_PROCESS(0), "\n"), N_TASKS);
    ck_assert_uint_eq(tw_count_packets("trace", 2), 10); /* 16 bytes each, in packets of 32 KiB */
}
