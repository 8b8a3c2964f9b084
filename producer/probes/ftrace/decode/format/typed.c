#include "producer/probes/ftrace/decode/format/typed.h"

#define FIELD(name, number, content)                                                               \
    { #name, number, TW_FTRACE_##content, TW_FTRACE_KEY_NONE }
#define KEY(name, number, content, key)                                                            \
    { #name, number, TW_FTRACE_##content, TW_FTRACE_KEY_##key }

static const struct tw_ftrace_typed_field sched_switch[] = {
    KEY(prev_comm, 1, TEXT, RUNNING_NAME), FIELD(prev_pid, 2, NUMBER),
    FIELD(prev_prio, 3, NUMBER),           KEY(prev_state, 4, NUMBER, DETAIL),
    KEY(next_comm, 5, TEXT, NAME),         KEY(next_pid, 6, NUMBER, TID),
    KEY(next_prio, 7, NUMBER, PRIORITY),   {0},
};

static const struct tw_ftrace_typed_field wakeup[] = {
    KEY(comm, 1, TEXT, NAME),  KEY(pid, 2, NUMBER, TID),           KEY(prio, 3, NUMBER, PRIORITY),
    FIELD(success, 4, NUMBER), KEY(target_cpu, 5, NUMBER, DETAIL), {0},
};

static const struct tw_ftrace_typed_field process_exec[] = {
    KEY(filename, 1, TEXT, NAME),
    KEY(pid, 2, NUMBER, TID),
    FIELD(old_pid, 3, NUMBER),
    {0},
};

static const struct tw_ftrace_typed_field process_exit[] = {
    KEY(comm, 1, TEXT, NAME),
    KEY(pid, 2, NUMBER, TID),
    FIELD(tgid, 3, NUMBER),
    FIELD(prio, 4, NUMBER),
    {0},
};

static const struct tw_ftrace_typed_field process_fork[] = {
    KEY(parent_comm, 1, TEXT, RUNNING_NAME),
    FIELD(parent_pid, 2, NUMBER),
    KEY(child_comm, 3, TEXT, NAME),
    KEY(child_pid, 4, NUMBER, TID),
    {0},
};

static const struct tw_ftrace_typed_field process_free[] = {
    KEY(comm, 1, TEXT, NAME),
    KEY(pid, 2, NUMBER, TID),
    FIELD(prio, 3, NUMBER),
    {0},
};

static const struct tw_ftrace_typed_field blocked_reason[] = {
    FIELD(pid, 1, NUMBER),
    FIELD(caller, 2, FUNCTION),
    FIELD(io_wait, 3, NUMBER),
    {0},
};

static const struct tw_ftrace_typed_field newtask[] = {
    KEY(pid, 1, NUMBER, TID),
    KEY(comm, 2, TEXT, NAME),
    KEY(clone_flags, 3, NUMBER, DETAIL),
    FIELD(oom_score_adj, 4, NUMBER),
    {0},
};

/* Some kernels leave out the pid, as tasks mostly rename themselves. */
static const struct tw_ftrace_typed_field renaming[] = {
    KEY(pid, 1, NUMBER, TID),    KEY(common_pid, 1, NUMBER, TID), FIELD(oldcomm, 2, TEXT),
    KEY(newcomm, 3, TEXT, NAME), FIELD(oom_score_adj, 4, NUMBER), {0},
};

static const struct tw_ftrace_typed_field cpu_state[] = {
    FIELD(state, 1, NUMBER),
    FIELD(cpu_id, 2, NUMBER),
    {0},
};

static const struct tw_ftrace_typed_field frequency_limits[] = {
    FIELD(min_freq, 1, NUMBER),
    FIELD(max_freq, 2, NUMBER),
    FIELD(cpu_id, 3, NUMBER),
    {0},
};

static const struct tw_ftrace_typed_field suspend_resume[] = {
    FIELD(action, 1, TEXT),
    FIELD(val, 2, NUMBER),
    FIELD(start, 3, NUMBER),
    {0},
};

static const struct tw_ftrace_typed_field irq_entry[] = {
    FIELD(irq, 1, NUMBER),
    FIELD(name, 2, TEXT),
    {0},
};

static const struct tw_ftrace_typed_field irq_exit[] = {
    FIELD(irq, 1, NUMBER),
    FIELD(ret, 2, NUMBER),
    {0},
};

static const struct tw_ftrace_typed_field softirq[] = {
    FIELD(vec, 1, NUMBER),
    {0},
};

static const struct tw_ftrace_typed_field sys_enter[] = {
    KEY(id, 1, NUMBER, DETAIL),
    FIELD(args, 2, WORD),
    {0},
};

static const struct tw_ftrace_typed_field sys_exit[] = {
    KEY(id, 1, NUMBER, DETAIL),
    FIELD(ret, 2, NUMBER),
    {0},
};

/* Its `ip` is always the kernel's function for markers, which tells nobody anything. */
static const struct tw_ftrace_typed_field print[] = {
    KEY(buf, 2, TEXT, DETAIL),
    {0},
};

static const struct tw_ftrace_typed_field request[] = {
    FIELD(dev, 1, NUMBER),       FIELD(sector, 2, NUMBER),
    FIELD(nr_sector, 3, NUMBER), FIELD(bytes, 4, NUMBER),
    FIELD(rwbs, 5, TEXT),        FIELD(comm, 6, TEXT),
    FIELD(cmd, 7, TEXT),         {0},
};

static const struct tw_ftrace_typed_field request_complete[] = {
    FIELD(dev, 1, NUMBER),       FIELD(sector, 2, NUMBER),
    FIELD(nr_sector, 3, NUMBER), FIELD(errors, 4, NUMBER),
    FIELD(rwbs, 5, TEXT),        FIELD(cmd, 6, TEXT),
    FIELD(error, 7, NUMBER),     {0},
};

static const struct tw_ftrace_typed_field bio_queue[] = {
    FIELD(dev, 1, NUMBER), FIELD(sector, 2, NUMBER), FIELD(nr_sector, 3, NUMBER),
    FIELD(rwbs, 4, TEXT),  FIELD(comm, 5, TEXT),     {0},
};

static const struct tw_ftrace_typed_field block_io[] = {
    FIELD(dev, 1, NUMBER),   FIELD(sector, 2, NUMBER), FIELD(nr_sector, 3, NUMBER),
    FIELD(bytes, 4, NUMBER), FIELD(ioprio, 5, NUMBER), FIELD(rwbs, 6, TEXT),
    FIELD(comm, 7, TEXT),    FIELD(cmd, 8, TEXT),      {0},
};

static const struct tw_ftrace_typed_field work[] = {
    FIELD(work, 1, POINTER),
    FIELD(function, 2, FUNCTION),
    {0},
};

static const struct tw_ftrace_typed_field queue_work[] = {
    FIELD(work, 1, POINTER), FIELD(function, 2, FUNCTION), FIELD(req_cpu, 4, NUMBER),
    FIELD(cpu, 5, NUMBER),   FIELD(workqueue, 6, TEXT),    {0},
};

static const struct tw_ftrace_typed_field rss_stat[] = {
    FIELD(member, 1, NUMBER),
    FIELD(size, 2, NUMBER),
    FIELD(curr, 3, NUMBER),
    FIELD(mm_id, 4, NUMBER),
    {0},
};

static const struct tw_ftrace_typed_event events[] = {
    {"sched", "sched_switch", 4, TW_FTRACE_SWITCH, sched_switch},
    {"sched", "sched_waking", 20, TW_FTRACE_WAKING, wakeup},
    {"sched", "sched_wakeup", 17, TW_FTRACE_WAKEUP, wakeup},
    {"sched", "sched_wakeup_new", 114, TW_FTRACE_WAKEUP, wakeup},
    {"sched", "sched_blocked_reason", 18, TW_FTRACE_PLAIN, blocked_reason},
    {"sched", "sched_process_exec", 237, TW_FTRACE_EXEC, process_exec},
    {"sched", "sched_process_exit", 238, TW_FTRACE_EXIT, process_exit},
    {"sched", "sched_process_fork", 239, TW_FTRACE_FORK, process_fork},
    {"sched", "sched_process_free", 240, TW_FTRACE_FREE, process_free},
    {"task", "task_newtask", 235, TW_FTRACE_NEWTASK, newtask},
    {"task", "task_rename", 236, TW_FTRACE_RENAME, renaming},
    {"power", "cpu_frequency", 11, TW_FTRACE_PLAIN, cpu_state},
    {"power", "cpu_frequency_limits", 12, TW_FTRACE_PLAIN, frequency_limits},
    {"power", "cpu_idle", 13, TW_FTRACE_PLAIN, cpu_state},
    {"power", "suspend_resume", 113, TW_FTRACE_PLAIN, suspend_resume},
    {"irq", "irq_handler_entry", 36, TW_FTRACE_PLAIN, irq_entry},
    {"irq", "irq_handler_exit", 37, TW_FTRACE_PLAIN, irq_exit},
    {"irq", "softirq_entry", 24, TW_FTRACE_PLAIN, softirq},
    {"irq", "softirq_exit", 25, TW_FTRACE_PLAIN, softirq},
    {"irq", "softirq_raise", 26, TW_FTRACE_PLAIN, softirq},
    {"raw_syscalls", "sys_enter", 329, TW_FTRACE_SYSCALL, sys_enter},
    {"raw_syscalls", "sys_exit", 330, TW_FTRACE_SYSCALL, sys_exit},
    {"ftrace", "print", 3, TW_FTRACE_PRINT, print},
    {"block", "block_rq_issue", 45, TW_FTRACE_PLAIN, request},
    {"block", "block_rq_insert", 126, TW_FTRACE_PLAIN, request},
    {"block", "block_rq_complete", 125, TW_FTRACE_PLAIN, request_complete},
    {"block", "block_bio_queue", 119, TW_FTRACE_PLAIN, bio_queue},
    {"block", "block_io_start", 546, TW_FTRACE_PLAIN, block_io},
    {"block", "block_io_done", 547, TW_FTRACE_PLAIN, block_io},
    {"workqueue", "workqueue_activate_work", 56, TW_FTRACE_PLAIN, work},
    {"workqueue", "workqueue_execute_end", 57, TW_FTRACE_PLAIN, work},
    {"workqueue", "workqueue_execute_start", 58, TW_FTRACE_PLAIN, work},
    {"workqueue", "workqueue_queue_work", 59, TW_FTRACE_PLAIN, queue_work},
    {"kmem", "rss_stat", 313, TW_FTRACE_PLAIN, rss_stat},
};

const struct tw_ftrace_typed_event *tw_ftrace_typed_find(const char *group, const char *name) {
    for (size_t i = 0; i < TW_COUNT(events); i++)
        if (strcmp(events[i].name, name) == 0 && strcmp(events[i].group, group) == 0)
            return &events[i];
    return NULL;
}
