/* What each session gets of the same pages. */
#include <sys/syscall.h>

#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "producer/probes/ftrace/decode/bundle/columns.h"
#include "producer/probes/ftrace/decode/syscalls.h"
#include "tests/ftrace_decode/recording.h"

static int switched, waking, softirq;

static void boot(void) {
    tw_kernel_boot(8, 4096);
    switched = tw_kernel_define_switch();
    waking = tw_kernel_define_waking();
    softirq = tw_kernel_define("irq", "softirq_entry", "unsigned int vec");
    tw_kernel_page(1000);
}

static void schedule(void) {
    tw_kernel_event(switched, 0, 7, "a;7;120;1;b;8;110");
    tw_kernel_event(waking, 10, 8, "a;7;120;1");
    tw_kernel_event(softirq, 10, 8, "3");
    tw_kernel_event(switched, 10, 8, "b;8;110;2;c;9;-1");
}

TW_TEST(scheduling_is_compact_only_where_the_running_thread_can_be_inferred) {
    boot();
    schedule();
    ck_assert_str_eq(tw_decode(TW_SESSION(TW_OPTIONS(.compact_sched = true), waking, switched), 0),
                     "cpu0 since=0 compact{'b' 'a' 'c' 1:(1000 30) 3:(8 9) 6:(0 2) 4:(110 -1) "
                     "2:(1 2) 7:(1010) 8:(7) 11:(1) 10:(120) 9:(1) 12:(1)}");
    ck_assert_str_eq(tw_decode(TW_SESSION(TW_OPTIONS(.compact_sched = true), waking), 0),
                     "cpu0 since=0 [1010 8 20{1:'a' 2:7 3:120 5:1}]");
    const int32_t tids[] = {500, 9};
    struct tw_ftrace_decoder *decoder = TW_SESSION(
        TW_OPTIONS(.compact_sched = true, .tids = tids, .n_tids = 2), switched, waking, softirq);
    ck_assert_str_eq(tw_decode(decoder, 0),
                     "cpu0 since=0 [1030 8 4{1:'b' 2:8 3:110 4:2 5:'c' 6:9 7:-1}]");
}

TW_TEST(a_row_has_the_name_that_its_task_had_then) {
    tw_kernel_boot(4, 4096);
    switched = tw_kernel_define_switch();
    waking = tw_kernel_define("sched", "sched_waking",
                              "__data_loc char[] comm;pid_t pid;int prio;int target_cpu");
    tw_kernel_page(1000);
    tw_kernel_event(switched, 0, 7, "a;7;120;256;;0;120");
    const char *const tasks[] = {"b;8", "b;8", "renamed;8", "b;1032", "b;8"};
    for (size_t i = 0; i < TW_COUNT(tasks); i++)
        tw_kernel_event(waking, 1, 0, tw_text("%s;120;0", tasks[i]));
    const char *text =
        tw_decode(TW_SESSION(TW_OPTIONS(.compact_sched = true), switched, waking), 0);
    TW_ASSERT_CONTAINS(text, "{'' 'b' 'renamed' 1:(1000) 3:(0) 6:(0) 4:(120) 2:(256) ");
    TW_ASSERT_CONTAINS(text, " 8:(8 8 8 1032 8) 11:(1 1 2 1 1) ");
}

/* Long enough for columns to be packed in blocks, with and without a number of several bytes. */
TW_TEST(every_row_of_a_long_run_keeps_its_numbers) {
    boot();
    const char *tids = "", *names = "", *priorities = "", *cpus = "", *times = "";
    for (int i = 0; i < 55; i++) {
        const int tid = i == 40 ? 8 + TW_FTRACE_RECENT_TASKS : 8;
        const int priority = i == 20 ? 128 : i == 35 ? -1 : 127 - i;
        tw_kernel_event(switched, 1, 7, "a;7;120;1;a;7;120");
        tw_kernel_event(waking, (uint32_t)i * 9, 7,
                        tw_text("%s;%d;%d;%d", i == 30 ? "c" : "b", tid, priority, i % 3));
        tids = tw_text("%s %d", tids, tid);
        names = tw_text("%s %d", names, i == 30 ? 2 : 1);
        priorities = tw_text("%s %d", priorities, priority);
        cpus = tw_text("%s %d", cpus, i % 3);
        times = tw_text("%s %d", times, i == 0 ? 1001 : 1 + i * 9);
        if (i == 27)
            tw_kernel_page(1028 + 9 * 27 * 28 / 2);
    }
    TW_ASSERT_CONTAINS(
        tw_decode(TW_SESSION(TW_OPTIONS(.compact_sched = true), switched, waking), 0),
        tw_text(" 7:(%s) 8:(%s) 11:(%s) 10:(%s) 9:(%s) ", times + 1, tids + 1, names + 1,
                priorities + 1, cpus + 1));
}

TW_TEST(events_and_losses_before_the_start_are_left_out) {
    boot();
    tw_kernel_page_after_loss(2000);
    tw_kernel_event(softirq, 0, 7, "1");
    tw_kernel_event(softirq, 10, 7, "2");
    ck_assert_str_eq(tw_decode(TW_SESSION(TW_OPTIONS(.start_ns = 2010), softirq), 0),
                     "cpu0 since=0 [2010 7 24{1:2}]");
    ck_assert_str_eq(tw_decode(TW_SESSION(TW_OPTIONS(.start_ns = 3000), softirq), 0), "");
}

TW_TEST(a_dropped_bundle_is_told_by_the_next_of_its_cpu) {
    boot();
    schedule();
    struct tw_ftrace_decoder *decoder = TW_SESSION(TW_OPTIONS(0), softirq);
    tw_n_packets_to_drop = 1;
    ck_assert_str_eq(tw_decode(decoder, 1), "");
    ck_assert_str_eq(tw_decode(decoder, 0), "cpu0 since=0 [1020 8 24{1:3}]");
    ck_assert_str_eq(tw_decode(decoder, 1), "cpu1 since=1020 lost [1020 8 24{1:3}]");
    ck_assert_str_eq(tw_decode(decoder, 1), "cpu1 since=1020 [1020 8 24{1:3}]");
    ck_assert_uint_eq(tw_ftrace_decoder_stats(decoder).n_events, 3);
    ck_assert_uint_eq(tw_ftrace_decoder_stats(decoder).n_dropped_events, 1);
}

TW_TEST(another_clock_is_named_in_the_bundle) {
    boot();
    schedule();
    tw_decode(TW_SESSION(TW_OPTIONS(.clock = {4, 50, 60}), softirq), 0);
    const struct tw_span packet = tw_wire_find(tw_bytes_span(&tw_trace), 1).bytes;
    const struct tw_span bundle = tw_wire_find(packet, 1).bytes;
    ck_assert_uint_eq(tw_wire_find(bundle, 5).value, 4);
    ck_assert_uint_eq(tw_wire_find(bundle, 6).value, 50);
    ck_assert_uint_eq(tw_wire_find(bundle, 7).value, 60);
}

/* First the names fill a bundle, then the events do. */
TW_TEST(a_long_run_is_split_into_bundles_that_stand_alone) {
    boot();
    for (int i = 0; i < 5000; i++) {
        if (i % 50 == 0)
            tw_kernel_page(1000 + (uint64_t)i);
        tw_kernel_event(switched, 1, 7, tw_text("a;7;120;1;t%d;8;120", TW_MIN(i, 300)));
    }
    struct tw_ftrace_decoder *decoder = TW_SESSION(TW_OPTIONS(.compact_sched = true), switched);
    const char *text = tw_decode(decoder, 0);
    TW_ASSERT_CONTAINS(text, "\ncpu0 since=1256 compact{'t256' 't257' ");
    TW_ASSERT_CONTAINS(text, "\ncpu0 since=3304 compact{'t300' 1:(3305 1 1 ");
    ck_assert_uint_eq(tw_ftrace_decoder_stats(decoder).n_events, 5000);
}

TW_TEST(system_calls_are_chosen_by_name) {
    ck_assert_int_eq(tw_syscall_number("sys_read"), SYS_read);
    ck_assert_int_eq(tw_syscall_number("openat"), SYS_openat);
    ck_assert_int_eq(tw_syscall_number("sys_opennat"), -ENOENT);
    ck_assert_str_eq(tw_syscall_suggest("sys_opennat"), "openat");

    boot();
    const int left = tw_kernel_define("raw_syscalls", "sys_exit", "long id;long ret");
    tw_kernel_event(left, 0, 7, "2;0");
    tw_kernel_event(left, 0, 7, "-1;0");
    tw_kernel_event(left, 0, 7, "3;0");
    const uint32_t syscalls[] = {60, 3};
    ck_assert_str_eq(
        tw_decode(TW_SESSION(TW_OPTIONS(.syscalls = syscalls, .n_syscalls = 2), left), 0),
        "cpu0 since=0 [1000 7 330{1:3 2:0}]");
}

TW_TEST(the_first_rule_that_matches_a_marker_decides) {
    boot();
    const int print = tw_kernel_define("ftrace", "print", "unsigned long ip;char buf[]");
    const char *const markers[] = {"B|7|keep me", "B|7|other", "B", "C|7|keep|1"};
    for (size_t i = 0; i < TW_COUNT(markers); i++)
        tw_kernel_event(print, 1, 7, tw_text("1;%s", markers[i]));

    TW_AUTO_BYTES struct tw_bytes filter = {0};
    size_t rule = tw_wire_begin(&filter, 1);
    const size_t atrace = tw_wire_begin(&filter, 3);
    tw_wire_put_bytes(&filter, 1, tw_span_of_text("B"));
    tw_wire_put_bytes(&filter, 2, tw_span_of_text("keep"));
    tw_wire_end(&filter, atrace);
    tw_wire_put_varint(&filter, 2, true);
    tw_wire_end(&filter, rule);
    rule = tw_wire_begin(&filter, 1);
    tw_wire_put_bytes(&filter, 1, tw_span_of_text("B|"));
    tw_wire_end(&filter, rule);
    ck_assert_str_eq(
        tw_decode(TW_SESSION(TW_OPTIONS(.print_filter = tw_bytes_span(&filter)), print), 0),
        "cpu0 since=0 [1001 7 3{2:'B|7|keep me'}] [1003 7 3{2:'B'}] [1004 7 3{2:'C|7|keep|1'}]");
}

TW_TEST(generic_events_can_be_disabled) {
    boot();
    struct tw_ftrace_decoder *decoder =
        TW_SESSION(TW_OPTIONS(.disable_generic_events = true), softirq);
    ck_assert_int_eq(tw_ftrace_decoder_select(decoder, tw_kernel_define("x", "y", "int z")),
                     -ENOTSUP);
    ck_assert_int_eq(tw_ftrace_decoder_select(decoder, -1), -ENOENT);
}

/* Each is TID/PID/PARENT 'NAME', and a star if it has changed. */
static const char *tasks_met(struct tw_ftrace_decoder *decoder) {
    tw_decode(decoder, 0);
    size_t n_tasks;
    const struct tw_task *tasks = tw_ftrace_decoder_take_tasks(decoder, &n_tasks);
    const char *text = "";
    for (size_t i = 0; i < n_tasks; i++)
        text = tw_text("%s%s%d/%d/%d '%.16s'%s", text, i ? ", " : "", tasks[i].tid, tasks[i].pid,
                       tasks[i].parent_pid, tasks[i].name, tasks[i].has_changed ? "*" : "");
    return text;
}

TW_TEST_ROWS(tasks_come_once_whether_or_not_their_events_are_selected, 2) {
    boot();
    tw_kernel_event(softirq, 0, 7, "1");
    tw_kernel_event(switched, 0, 0, "swapper;0;120;0;wild;-5;120");
    schedule();
    struct tw_ftrace_decoder *decoder =
        TW_SESSION(TW_OPTIONS(.compact_sched = true), softirq, row ? switched : 0, waking);
    const char *all = "7/0/0 '', 8/0/0 'b', 7/0/0 'a', 9/0/0 'c'";
    ck_assert_str_eq(tasks_met(decoder), all);
    ck_assert_str_eq(tasks_met(decoder), "");
    tw_ftrace_decoder_forget_tasks(decoder);
    ck_assert_str_eq(tasks_met(decoder), all);
}

TW_TEST(a_short_life_is_told_step_by_step) {
    boot();
    const int born =
        tw_kernel_define("task", "task_newtask", "pid_t pid;char comm[16];u64 clone_flags");
    const int forked = tw_kernel_define(
        "sched", "sched_process_fork",
        "char parent_comm[16];pid_t parent_pid;__data_loc char[] child_comm;pid_t child_pid");
    const int exec = tw_kernel_define("sched", "sched_process_exec",
                                      "__data_loc char[] filename;pid_t pid;pid_t old_pid");
    const int renamed =
        tw_kernel_define("task", "task_rename", "char oldcomm[16];char newcomm[16]");
    const int freed = tw_kernel_define("sched", "sched_process_free", "char comm[16];pid_t pid");
    tw_kernel_event(born, 0, 7, "20;sh;0");
    tw_kernel_event(forked, 0, 7, "sh;7;sh;20");
    tw_kernel_event(exec, 0, 20, "/usr/bin/a-rather-long-program;20;20");
    tw_kernel_event(born, 0, 20, "21;long;0x10000");
    tw_kernel_event(renamed, 0, 21, "long;worker");
    tw_kernel_event(forked, 0, 21, "worker;21;worker;22");
    tw_kernel_event(freed, 0, 0, "worker;21");
    tw_kernel_event(waking, 0, 0, "reused;21;120;0");
    ck_assert_str_eq(tasks_met(TW_SESSION(TW_OPTIONS(0), softirq)),
                     "20/20/7 'sh'*, 7/0/0 '', 7/0/0 'sh', 20/20/0 'a-rather-long-p'*, "
                     "21/20/0 'long'*, 21/20/0 'worker'*, 22/0/20 'worker', 21/0/0 'reused'");
}
