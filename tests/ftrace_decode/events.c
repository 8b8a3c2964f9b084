/* What each kind of event becomes, as Perfetto's reader sees it. */
#include <stdio.h>

#include "tests/ftrace_decode/recording.h"
#include "tests/support/perfetto.h"

#define WAKEUP "char comm[16];pid_t pid;int prio;int target_cpu", "app;8;120;1"
#define WAKEUP_ARGS "comm=app pid=8 prio=120 target_cpu=1"
#define REQUEST                                                                                    \
    "dev_t dev;u64 sector;unsigned int nr_sector;unsigned int bytes;unsigned short ioprio;"        \
    "char rwbs[10];char comm[16];__data_loc char[] cmd",                                           \
        "1;2;3;4;5;WS;app;c"
#define REQUEST_ARGS "bytes=4 cmd=c comm=app dev=1 nr_sector=3 rwbs=WS sector=2"
#define WORK "void * work;void * function", "0;0xffffffff81000100"

/* `args` is what the reader should list; NULL where that depends on its version or the session. */
static const struct {
    const char *group, *name, *fields, *values, *args;
} events[] = {
    {"sched", "sched_switch",
     "char prev_comm[16];pid_t prev_pid;int prev_prio;long prev_state;char next_comm[16];"
     "pid_t next_pid;int next_prio",
     "sh;6;120;1;make;7;110",
     "next_comm=make next_pid=7 next_prio=110 prev_comm=sh prev_pid=6 prev_prio=120 prev_state=1"},
    {"task", "task_newtask", "pid_t pid;char comm[16];u64 clone_flags;short oom_score_adj",
     "8;make;17;-5", "clone_flags=17 comm=make oom_score_adj=-5 pid=8"},
    {"sched", "sched_process_fork",
     "__data_loc char[] parent_comm;pid_t parent_pid;__data_loc char[] child_comm;pid_t child_pid",
     "make;7;new;8", "child_comm=new child_pid=8 parent_comm=make parent_pid=7"},
    {"sched", "sched_wakeup_new", WAKEUP, WAKEUP_ARGS},
    {"sched", "sched_waking", WAKEUP, WAKEUP_ARGS},
    {"sched", "sched_wakeup", WAKEUP, WAKEUP_ARGS},
    {"sched", "sched_blocked_reason", "pid_t pid;void * caller;bool io_wait", "8;16;1", NULL},
    {"sched", "sched_process_exec", "__data_loc char[] filename;pid_t pid;pid_t old_pid",
     "/bin/app;8;9", "filename=/bin/app old_pid=9 pid=8"},
    {"task", "task_rename", "pid_t pid;char oldcomm[16];char newcomm[16];short oom_score_adj",
     "8;make;app;3", "newcomm=app oldcomm=make oom_score_adj=3 pid=8"},
    {"sched", "sched_process_exit", "char comm[16];pid_t pid;int prio;bool group_dead",
     "app;8;120;1", "comm=app pid=8 prio=120"},
    {"sched", "sched_process_free", "__data_loc char[] comm;pid_t pid;int prio", "app;8;120",
     "comm=app pid=8 prio=120"},
    {"power", "cpu_frequency", "u32 state;u32 cpu_id", "2400000;1", "cpu_id=1 state=2400000"},
    {"power", "cpu_frequency_limits", "u32 min_freq;u32 max_freq;u32 cpu_id", "4;9;1",
     "cpu_id=1 max_freq=9 min_freq=4"},
    {"power", "cpu_idle", "u32 state;u32 cpu_id", "-1;1", "cpu_id=1 state=4294967295"},
    {"power", "suspend_resume", "const char * action;int val;bool start", "0xffffffff82000010;3;1",
     "action=freeze_processes start=1 val=3"},
    {"irq", "irq_handler_entry", "int irq;__data_loc char[] name", "24;nvme", "irq=24 name=nvme"},
    {"irq", "irq_handler_exit", "int irq;int ret", "24;1", "irq=24 ret=1"},
    {"irq", "softirq_raise", "unsigned int vec", "1", "vec=1"},
    {"irq", "softirq_entry", "unsigned int vec", "1", "vec=1"},
    {"irq", "softirq_exit", "unsigned int vec", "1", "vec=1"},
    {"raw_syscalls", "sys_enter", "long id;unsigned long args[6]", "39;5 5 5 5 5 5", NULL},
    {"raw_syscalls", "sys_exit", "long id;long ret", "39;-2", "id=39 ret=-2"},
    {"block", "block_bio_queue",
     "dev_t dev;u64 sector;unsigned int nr_sector;char rwbs[10];char comm[16]", "1;2;3;R;app",
     "comm=app dev=1 nr_sector=3 rwbs=R sector=2"},
    {"block", "block_rq_insert", REQUEST, REQUEST_ARGS},
    {"block", "block_rq_issue", REQUEST, REQUEST_ARGS},
    {"block", "block_rq_complete",
     "dev_t dev;u64 sector;unsigned int nr_sector;int error;char rwbs[10];__data_loc char[] cmd",
     "1;2;3;-5;R;c", "cmd=c dev=1 error=-5 nr_sector=3 rwbs=R sector=2"},
    {"workqueue", "workqueue_queue_work",
     "void * work;void * function;__data_loc char[] workqueue;int req_cpu;int cpu",
     "0;16;events;8;1", NULL},
    {"workqueue", "workqueue_activate_work", WORK, NULL},
    {"workqueue", "workqueue_execute_start", WORK, NULL},
    {"workqueue", "workqueue_execute_end", WORK, NULL},
    {"kmem", "rss_stat", "unsigned int mm_id;unsigned int curr;int member;long size", "77;1;1;8192",
     "curr=1 member=1 mm_id=77 size=8192"},
    {"ftrace", "print", "unsigned long ip;char buf[]", "16;C|7|depth|42\n", NULL},
    {"x", "other", "short level;u64 count;char tag[4];__rel_loc char[] path;u8 ip[4];int pair[2]",
     "-3;5;abc;/tmp;10 0 0 1;-1 2", "count=5 ip=10 0 0 1 level=-3 pair=-1 2 path=/tmp tag=abc"},
};

static const char query[] =
    "SELECT name || ': ' || ifnull((SELECT group_concat(key || '=' || display_value, ' ') FROM"
    " (SELECT * FROM args WHERE arg_set_id = e.arg_set_id ORDER BY key)), '') || '.'"
    " FROM ftrace_event e"
    " UNION ALL SELECT 'slice ' || name || ' lasts ' || dur FROM slice"
    " UNION ALL SELECT 'counter ' || name || ' is ' || cast(value AS int) FROM counter"
    " JOIN counter_track t ON t.id = track_id"
    " UNION ALL SELECT 'thread ' || name || ' ends ' || end_state FROM sched"
    " JOIN thread USING (utid) WHERE dur > 0";

TW_TEST_ROWS(the_reader_understands_every_event, 2) {
    const bool is_compact = row;
    tw_kernel_boot(8, 4096);
    tw_ftrace_formats_set_strings(tw_formats, "0xffffffff82000020 : \"thaw_processes\"\n"
                                              "0xffffffff82000010 : \"freeze_processes\"\n");
    int ids[TW_COUNT(events) + 1] = {0};
    for (size_t i = 0; i < TW_COUNT(events); i++)
        ids[i] = tw_kernel_define(events[i].group, events[i].name, events[i].fields);
    tw_kernel_page(1000);
    tw_kernel_event(ids[0], 0, 0, "swapper;0;120;0;sh;6;120");
    for (size_t i = 0; i < TW_COUNT(events); i++)
        tw_kernel_event(ids[i], 10, i ? 7 : 6, events[i].values);
    tw_kernel_event(ids[0], 10, 7, "make;7;110;2;sh;6;120");
    struct tw_ftrace_decoder *decoder = tw_session_of(TW_OPTIONS(.compact_sched = is_compact), ids);
    tw_decode(decoder, 0);
    ck_assert_uint_eq(tw_ftrace_decoder_stats(decoder).n_events, TW_COUNT(events) + 2);
    if (!tw_has_reader())
        return;

    FILE *file = fopen("trace", "we");
    ck_assert_uint_eq(fwrite(tw_trace.data, 1, tw_trace.size, file), tw_trace.size);
    fclose(file);
    const char *rows = tw_query_clean("trace", query);
    for (size_t i = 0; i < TW_COUNT(events); i++)
        TW_ASSERT_CONTAINS(rows, events[i].args ? tw_text("%s: %s.", events[i].name, events[i].args)
                                                : tw_text("%s: ", events[i].name));
    const char *const drawn[] = {
        "thread make ends D",        "counter cpufreq is 2400000",
        "counter depth is 42",       "counter mem.rss.anon is 8192",
        "slice IRQ (nvme) lasts 10", "slice TIMER lasts 10",
        "slice sys_39 lasts 10",     "slice function_",
        "slice freeze_processes(3)",
    };
    for (size_t i = 0; i < TW_COUNT(drawn); i++)
        TW_ASSERT_CONTAINS(rows, drawn[i]);
}

/* These are newer than the reader. */
TW_TEST(block_io_has_its_own_messages) {
    tw_kernel_boot(8, 4096);
    const char *const request[] = {REQUEST};
    const int start = tw_kernel_define("block", "block_io_start", request[0]);
    const int done = tw_kernel_define("block", "block_io_done", request[0]);
    tw_kernel_page(1000);
    tw_kernel_event(start, 0, 7, request[1]);
    tw_kernel_event(done, 1, 7, request[1]);
    ck_assert_str_eq(tw_decode(TW_SESSION(TW_OPTIONS(0), start, done), 0),
                     "cpu0 since=0 [1000 7 546{1:1 2:2 3:3 4:4 5:5 6:'WS' 7:'app' 8:'c'}] "
                     "[1001 7 547{1:1 2:2 3:3 4:4 5:5 6:'WS' 7:'app' 8:'c'}]");
}
