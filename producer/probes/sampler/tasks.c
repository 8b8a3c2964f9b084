#include "producer/probes/sampler/tasks.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>

#include "common/base/hash.h"
#include "producer/probes/perf/event.h"
#include "producer/probes/perf/refusal.h"
#include "producer/probes/procfs/process/task.h"

enum {
    MAX_ANCESTORS = 256,
};

struct thread {
    UT_hash_handle hh;
    struct tw_task task;   /* what is next to be announced */
    uint64_t announced_in; /* a round, or 0 */
    bool has_exited;
};

struct process {
    UT_hash_handle hh;
    int32_t pid;
    struct thread *threads;
    struct tw_verdict by_pid; /* descendants share `chosen` */
    struct tw_verdict by_program;
    uint32_t by_tid; /* the filters that name one of its threads */
    bool awaits_exec, awaits_program_mapping;
    bool is_introduced, may_have_lost_mappings;
    /* Its other threads may outlive the first, and its last records may be in the rings still. */
    bool has_first_thread_exited, is_gone;
};

struct tw_tasks {
    const struct tw_probe *probe;
    const struct tw_filters *filters;
    struct tw_scribe *scribe;
    int proc_fd;
    int32_t own_pid;
    struct process *processes;
    uint64_t round;
    struct tw_bytes announcements; /* of struct tw_task */
    struct tw_bytes text;
};

/* ---- The tables ---- */

static struct process *find(const struct tw_tasks *tasks, int32_t pid) {
    struct process *process;
    HASH_FIND_INT(tasks->processes, &pid, process);
    return process;
}

static struct process *add(struct tw_tasks *tasks, int32_t pid) {
    struct process *const process = calloc(1, sizeof *process);
    if (!process)
        return NULL;
    process->pid = pid;
    process->by_pid.excluded =
        pid == tasks->own_pid ? UINT32_MAX : tw_filters_judge_pid(tasks->filters, pid).excluded;
    HASH_ADD_INT(tasks->processes, pid, process);
    if (process->hh.tbl)
        return process;
    free(process);
    return NULL;
}

static struct thread *thread_of(struct process *process, int32_t tid) {
    struct thread *thread;
    HASH_FIND_INT(process->threads, &tid, thread);
    if (thread || !(thread = calloc(1, sizeof *thread)))
        return thread;
    thread->task = (struct tw_task){.tid = tid, .pid = process->pid};
    HASH_ADD_INT(process->threads, task.tid, thread);
    if (thread->hh.tbl)
        return thread;
    free(thread);
    return NULL;
}

static void set_name(struct thread *thread, const char *name) {
    snprintf(thread->task.name, sizeof thread->task.name, "%.15s", name);
    thread->task.has_changed = true;
}

static void tell(struct tw_tasks *tasks, struct process *process, struct tw_process_change change) {
    change.pid = process->pid;
    tw_scribe_note_process(tasks->scribe, &change);
    process->is_introduced = true;
}

static void remove_threads(struct process *process, bool only_exited) {
    struct thread *thread, *next;
    HASH_ITER(hh, process->threads, thread, next) {
        if (only_exited && (!thread->has_exited || thread->task.tid == process->pid))
            continue;
        HASH_DEL(process->threads, thread);
        free(thread);
    }
}

static void remove_process(struct tw_tasks *tasks, struct process *process) {
    if (process->is_introduced)
        tell(tasks, process, (struct tw_process_change){.kind = TW_PROCESS_ENDED});
    remove_threads(process, false);
    HASH_DEL(tasks->processes, process);
    free(process);
}

/* ---- /proc ---- */

static bool exists(int32_t pid) {
    return kill(pid, 0) == 0 || errno != ESRCH;
}

static struct tw_span read_file(struct tw_tasks *tasks, int32_t id, const char *file) {
    TW_AUTO_CLOSE int fd = tw_task_open(tasks->proc_fd, id, file);
    tw_scan_read(fd, PATH_MAX, &tasks->text);
    return tw_bytes_span(&tasks->text);
}

static void judge_first_argument(struct tw_tasks *tasks, struct process *process) {
    const struct tw_span arguments = read_file(tasks, process->pid, "cmdline");
    TW_AUTO_FREE char *first = tw_span_to_text(arguments);
    if (first && first[0])
        tw_filters_judge_program(tasks->filters, first, &process->by_program);
}

static void judge_running_program(struct tw_tasks *tasks, struct process *process,
                                  const char *name) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "%d/exe", process->pid);
    if (readlinkat(tasks->proc_fd, link, path, sizeof path - 1) > 0)
        tw_filters_judge_program(tasks->filters, path, &process->by_program);
    tw_filters_judge_program(tasks->filters, name, &process->by_program);
    judge_first_argument(tasks, process);
}

static struct process *discover(struct tw_tasks *tasks, int32_t pid, int depth) {
    struct process *process = find(tasks, pid);
    if (process || pid <= 0 || depth > MAX_ANCESTORS || !(process = add(tasks, pid)))
        return process;
    struct tw_task_stat stat;
    if (!tw_task_parse_stat(read_file(tasks, pid, "stat"), &stat)) {
        process->has_first_thread_exited = true;
        return process;
    }
    struct thread *const first = thread_of(process, pid);
    if (first) {
        set_name(first, stat.name);
        first->task.parent_pid = stat.parent_pid;
    }
    if (tasks->filters->by_program)
        judge_running_program(tasks, process, stat.name);
    const struct process *const parent = discover(tasks, stat.parent_pid, depth + 1);
    process->by_pid.chosen =
        tw_filters_judge_pid(tasks->filters, pid).chosen | (parent ? parent->by_pid.chosen : 0);
    return process;
}

void tw_tasks_meet(struct tw_tasks *tasks, int32_t pid) {
    discover(tasks, pid, 0);
}

void tw_tasks_scan(struct tw_tasks *tasks) {
    TW_AUTO(tw_task_list_drop) DIR *all = opendir("/proc");
    for (int32_t pid; (pid = tw_task_next_id(all)) > 0;)
        discover(tasks, pid, 0);
}

/* ---- Choosing ---- */

static uint32_t choose(const struct tw_tasks *tasks, const struct process *process,
                       uint32_t by_tid) {
    if (process->awaits_exec)
        return 0;
    return (tasks->filters->open | process->by_pid.chosen | process->by_program.chosen | by_tid) &
           ~(process->by_pid.excluded | process->by_program.excluded);
}

static bool is_of_interest(const struct tw_tasks *tasks, const struct process *process) {
    return choose(tasks, process, process->by_tid) != 0;
}

static uint32_t judge_tid(const struct tw_tasks *tasks, const struct process *process,
                          int32_t tid) {
    return process->by_tid ? process->by_tid & tw_filters_judge_tid(tasks->filters, tid) : 0;
}

/* While every filter goes by id, whoever we have not met is a stranger. */
uint32_t tw_tasks_choose(struct tw_tasks *tasks, int32_t pid, int32_t tid) {
    const struct process *const process =
        tasks->filters->by_id == tasks->filters->all ? find(tasks, pid) : discover(tasks, pid, 0);
    return process && tid > 0 ? choose(tasks, process, judge_tid(tasks, process, tid)) : 0;
}

void tw_tasks_list(struct tw_tasks *tasks, uint32_t filters,
                   void (*visit)(void *user, const struct tw_choice *choice), void *user) {
    for (const struct process *process = tasks->processes; process; process = process->hh.next) {
        if (process->pid == tasks->own_pid ||
            !(filters & (choose(tasks, process, 0) | process->by_pid.chosen | process->by_tid)))
            continue;
        TW_AUTO(tw_task_list_drop)
        DIR *threads = tw_task_list(tasks->proc_fd, process->pid, "task");
        for (int32_t tid; (tid = tw_task_next_id(threads)) > 0;) {
            const uint32_t by_tid = judge_tid(tasks, process, tid);
            visit(user, &(struct tw_choice){.pid = process->pid,
                                            .tid = tid,
                                            .now = choose(tasks, process, by_tid),
                                            .by_lineage = process->by_pid.chosen,
                                            .by_tid = by_tid});
        }
    }
}

/* ---- Passing on ---- */

static void introduce_process(struct tw_tasks *tasks, struct process *process) {
    if (!process->is_introduced || (process->may_have_lost_mappings && exists(process->pid)))
        tell(tasks, process, (struct tw_process_change){.kind = TW_PROCESS_FOUND});
    process->may_have_lost_mappings = false;
}

/* Once in each round, since whoever writes the names may have started late or begun afresh. */
static void announce(struct tw_tasks *tasks, struct thread *thread) {
    if (!thread || (thread->announced_in == tasks->round && !thread->task.has_changed))
        return;
    tw_bytes_append(&tasks->announcements, &thread->task, sizeof thread->task);
    thread->announced_in = tasks->round;
    thread->task.has_changed = false;
    thread->task.parent_pid = 0; /* with it, a later change would be taken for a birth */
}

void tw_tasks_introduce(struct tw_tasks *tasks, int32_t pid, int32_t tid) {
    struct process *const process = find(tasks, pid);
    if (!process)
        return;
    introduce_process(tasks, process);
    announce(tasks, thread_of(process, pid));
    announce(tasks, thread_of(process, tid));
}

void tw_tasks_introduce_targets(struct tw_tasks *tasks) {
    for (struct process *process = tasks->processes; process; process = process->hh.next)
        if (choose(tasks, process, process->by_tid) & ~tasks->filters->open)
            introduce_process(tasks, process);
}

void tw_tasks_end_round(struct tw_tasks *tasks) {
    tw_probe_announce_tasks(tasks->probe, (const struct tw_task *)(void *)tasks->announcements.data,
                            tasks->announcements.size / sizeof(struct tw_task));
    tw_bytes_clear(&tasks->announcements);
    tasks->round++;
    struct process *process, *next;
    HASH_ITER(hh, tasks->processes, process, next) {
        if (process->is_gone) {
            remove_process(tasks, process);
            continue;
        }
        remove_threads(process, true);
        process->is_gone = process->has_first_thread_exited && !exists(process->pid);
    }
}

/* ---- Records ---- */

static struct process *note_child(struct tw_tasks *tasks, struct process *parent, int32_t pid) {
    struct process *const known = find(tasks, pid);
    /* Either /proc showed it before this record was read, or its id has changed hands. */
    const struct process found =
        known && !known->has_first_thread_exited ? *known : (struct process){0};
    if (known)
        remove_process(tasks, known);
    struct process *const child = add(tasks, pid);
    if (!child)
        return NULL;
    child->by_pid.chosen = parent->by_pid.chosen | found.by_pid.chosen;
    child->by_program = parent->by_program;
    child->by_tid = found.by_tid;
    if (is_of_interest(tasks, child)) {
        introduce_process(tasks, parent);
        tell(tasks, child,
             (struct tw_process_change){.kind = TW_PROCESS_FORKED, .parent_pid = parent->pid});
    }
    return child;
}

static void note_fork(struct tw_tasks *tasks, const struct tw_record *record) {
    struct process *const parent = discover(tasks, record->parent.pid, 0);
    const bool is_process = record->pid == record->tid;
    struct process *const process = !is_process ? discover(tasks, record->pid, 0)
                                    : parent    ? note_child(tasks, parent, record->pid)
                                                : NULL;
    struct thread *const thread = process ? thread_of(process, record->tid) : NULL;
    if (!thread || !parent)
        return;
    const struct thread *const creator = thread_of(parent, record->parent.tid);
    if (creator && creator != thread)
        set_name(thread, creator->task.name);
    thread->has_exited = false;
    thread->task.parent_pid = is_process ? parent->pid : 0;
}

static void note_exec(struct tw_tasks *tasks, struct process *process, const char *name) {
    process->awaits_exec = process->has_first_thread_exited = process->is_gone = false;
    process->awaits_program_mapping = true;
    process->by_program = (struct tw_verdict){0};
    if (tasks->filters->by_program) {
        tw_filters_judge_program(tasks->filters, name, &process->by_program);
        /* By now it may be running yet another program. */
        if (tw_span_is(tw_scan_trim(read_file(tasks, process->pid, "comm")), name))
            judge_first_argument(tasks, process);
    }
    if (process->is_introduced || is_of_interest(tasks, process))
        tell(tasks, process, (struct tw_process_change){.kind = TW_PROCESS_EXECUTED});
}

static void note_name(struct tw_tasks *tasks, struct process *process,
                      const struct tw_record *record) {
    if (record->name.is_exec)
        note_exec(tasks, process, record->name.text);
    struct thread *const thread = thread_of(process, record->tid);
    if (!thread)
        return;
    set_name(thread, record->name.text);
    if (thread->announced_in)
        announce(tasks, thread);
}

/* The first mapping after an exec is the program, and gives its path even if it has ended. */
static void note_mapping(struct tw_tasks *tasks, struct process *process,
                         const struct tw_raw_mapping *mapping) {
    if (process->awaits_program_mapping) {
        process->awaits_program_mapping = false;
        tw_filters_judge_program(tasks->filters, mapping->path, &process->by_program);
        if (!process->is_introduced && is_of_interest(tasks, process))
            tell(tasks, process, (struct tw_process_change){.kind = TW_PROCESS_EXECUTED});
    }
    if (process->is_introduced)
        tell(tasks, process,
             (struct tw_process_change){.kind = TW_PROCESS_MAPPED, .mapping = *mapping});
}

static void note_exit(struct process *process, int32_t tid) {
    struct thread *const thread = thread_of(process, tid);
    if (thread)
        thread->has_exited = true;
    process->has_first_thread_exited |= tid == process->pid;
}

/* Any process may have mapped something, or ended. */
static void note_loss(struct tw_tasks *tasks) {
    for (struct process *process = tasks->processes; process; process = process->hh.next) {
        process->may_have_lost_mappings = process->is_introduced;
        process->has_first_thread_exited |= !exists(process->pid);
    }
}

void tw_tasks_note(struct tw_tasks *tasks, const struct tw_record *record) {
    if (record->kind == TW_RECORD_LOST) {
        note_loss(tasks);
        return;
    }
    if (record->pid <= 0)
        return;
    if (record->kind == TW_RECORD_FORK) {
        note_fork(tasks, record);
        return;
    }
    struct process *const process = discover(tasks, record->pid, 0);
    if (process && record->kind == TW_RECORD_NAME)
        note_name(tasks, process, record);
    else if (process && record->kind == TW_RECORD_MAPPING)
        note_mapping(tasks, process, &record->mapping);
    else if (process && record->kind == TW_RECORD_EXIT)
        note_exit(process, record->tid);
}

/* ---- Starting ---- */

/* The process that a named id belongs to. */
static struct process *find_target(struct tw_tasks *tasks, int32_t id, bool is_tid,
                                   struct tw_error *error) {
    const int32_t pid =
        (int32_t)tw_scan_number_in(tw_scan_value(read_file(tasks, id, "status"), "Tgid"));
    if (pid <= 0)
        tw_refusal_explain(
            &(struct tw_refusal){.code = -ESRCH, .counter = &tw_dummy_counter, .tid = id}, error);
    else if (pid == tasks->own_pid)
        tw_error_set(error, -EINVAL,
                     "%d is the sampler itself, which it never samples; choose another", id);
    else if (pid != id && !is_tid)
        tw_error_set(error, -EINVAL,
                     "%d is a thread of process %d; give that pid, or give this as a tid", id, pid);
    else if (discover(tasks, pid, 0))
        return find(tasks, pid);
    else
        tw_error_no_memory(error);
    return NULL;
}

static int find_targets(struct tw_tasks *tasks, bool starts_at_exec, struct tw_error *error) {
    size_t n_found = 0, n_missing = 0;
    for (size_t i = 0; i < TW_N_FILTERS; i++) {
        const struct tw_task_filter *const filter = tasks->filters->items[i];
        for (size_t k = 0; filter && k < filter->pids.count + filter->tids.count; k++) {
            const bool is_tid = k >= filter->pids.count;
            const int32_t id =
                is_tid ? filter->tids.ids[k - filter->pids.count] : filter->pids.ids[k];
            struct process *const process = find_target(tasks, id, is_tid, error);
            ++*(process ? &n_found : &n_missing);
            if (!process)
                continue;
            process->by_tid |= (uint32_t)is_tid << i;
            process->awaits_exec |= starts_at_exec && !is_tid;
        }
    }
    if (n_missing > 0 && n_found == 0 && tasks->filters->by_id == tasks->filters->all)
        return error->code;
    if (n_missing > 0)
        tw_probe_warn(tasks->probe, "%s", error->text);
    return 0;
}

int tw_tasks_new(struct tw_tasks **out, const struct tw_probe *probe,
                 const struct tw_filters *filters, struct tw_scribe *scribe, bool starts_at_exec,
                 struct tw_error *error) {
    struct tw_tasks *const tasks = malloc(sizeof *tasks);
    if (!tasks)
        return tw_error_no_memory(error);
    *tasks = (struct tw_tasks){.probe = probe,
                               .filters = filters,
                               .scribe = scribe,
                               .own_pid = getpid(),
                               .round = 1,
                               .proc_fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    const int rc =
        tasks->proc_fd < 0
            ? tw_error_set(error, -errno, "cannot open /proc: %s; mount it", strerror(errno))
            : find_targets(tasks, starts_at_exec, error);
    if (rc < 0)
        tw_tasks_free(tasks);
    else
        *out = tasks;
    return rc;
}

void tw_tasks_free(struct tw_tasks *tasks) {
    if (!tasks)
        return;
    while (tasks->processes)
        remove_process(tasks, tasks->processes);
    tw_close_slot(&tasks->proc_fd);
    tw_bytes_deinit(&tasks->announcements);
    tw_bytes_deinit(&tasks->text);
    free(tasks);
}
