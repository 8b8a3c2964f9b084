#include "consumer/report/totals/schedule.h"

#include <errno.h>

struct holder {
    struct tw_id_entry entry;
    struct tw_cpu_task *task; /* the latest with this id */
};

struct machine {
    struct tw_id_entry entry;
    uint64_t blind_until_ns; /* some CPU's events are missing until then */
};

struct cpu {
    struct tw_id_entry entry;
    bool has_switched;
    struct tw_cpu_task *running; /* NULL if unknown */
    const struct tw_trace_name *running_name;
    uint64_t since_ns;
};

/* Id 0 is the idle task. It also stands for the process of threads that have no known one. */
static struct tw_cpu_task *obtain_task(struct tw_schedule *schedule, uint32_t machine, int32_t tid,
                                       bool is_born) {
    struct holder *holder =
        tw_id_map_obtain(&schedule->tids, (struct tw_id){machine, (uint32_t)tid}, sizeof *holder);
    if (!holder)
        return NULL;
    if (holder->task && !(is_born && holder->task->state != TW_TASK_UNSEEN))
        return holder->task;
    struct tw_cpu_task *task = calloc(1, sizeof *task);
    if (!task)
        return NULL;
    task->index = schedule->last_task ? schedule->last_task->index + 1 : 0;
    task->machine = machine;
    task->tid = tid;
    *(schedule->last_task ? &schedule->last_task->next : &schedule->first_task) = task;
    return holder->task = schedule->last_task = task;
}

const struct tw_cpu_task *tw_schedule_find_task(const struct tw_schedule *schedule,
                                                uint32_t machine, int32_t tid) {
    const struct holder *holder =
        tw_id_map_find(&schedule->tids, (struct tw_id){machine, (uint32_t)tid});
    return holder ? holder->task : NULL;
}

static struct cpu *obtain_cpu(struct tw_schedule *schedule, const struct tw_kernel_event *event) {
    return tw_id_map_obtain(&schedule->cpus, (struct tw_id){event->machine, event->cpu},
                            sizeof(struct cpu));
}

/* An event that comes too late to be sorted must not undo what followed it. */
static void enter(struct tw_cpu_task *task, enum tw_task_state state, uint64_t time_ns) {
    if (time_ns < task->state_since_ns)
        return;
    task->state = state;
    task->state_since_ns = time_ns;
}

static bool is_known_to_wait(const struct tw_schedule *schedule, const struct tw_cpu_task *task) {
    if (task->state != TW_TASK_WOKEN && task->state != TW_TASK_PREEMPTED)
        return false;
    const struct machine *machine =
        tw_id_map_find(&schedule->machines, (struct tw_id){0, task->machine});
    return !machine || task->state_since_ns >= machine->blind_until_ns;
}

/* Cuts a stretch of a task's time to the filter. False if nothing is left. */
static bool is_kept(const struct tw_schedule *schedule, const struct tw_cpu_task *task,
                    uint64_t *begin_ns, uint64_t *end_ns) {
    return (task->tid == 0 || tw_filter_keeps_task(schedule->filter, task->machine, task->tid)) &&
           tw_filter_clip(schedule->filter, begin_ns, end_ns);
}

static void count_wait(struct tw_schedule *schedule, struct tw_cpu_task *task,
                       const struct tw_kernel_event *event) {
    uint64_t begin_ns = task->state_since_ns, end_ns = event->time_ns;
    if (!is_kept(schedule, task, &begin_ns, &end_ns))
        return;
    const struct tw_wait wait = {task, begin_ns, end_ns - begin_ns, event->cpu,
                                 task->state == TW_TASK_PREEMPTED};
    task->n_waits++;
    task->wait_ns += wait.duration_ns;
    task->max_wait_ns = TW_MAX(task->max_wait_ns, wait.duration_ns);

    size_t at = schedule->n_waits;
    for (; at > 0 && schedule->waits[at - 1].duration_ns < wait.duration_ns; at--)
        if (at < TW_LONGEST_WAITS)
            schedule->waits[at] = schedule->waits[at - 1];
    if (at < TW_LONGEST_WAITS)
        schedule->waits[at] = wait;
    schedule->n_waits += schedule->n_waits < TW_LONGEST_WAITS;
}

static int end_turn(struct tw_schedule *schedule, const struct cpu *cpu,
                    const struct tw_kernel_event *event) {
    struct tw_cpu_task *task = cpu->running;
    const bool is_whole =
        (event->other_tid < 0 || event->other_tid == task->tid) && event->time_ns >= cpu->since_ns;
    enter(task, is_whole && event->is_preempted ? TW_TASK_PREEMPTED : TW_TASK_ASLEEP,
          event->time_ns);
    uint64_t begin_ns = cpu->since_ns, end_ns = event->time_ns;
    if (!is_whole || !is_kept(schedule, task, &begin_ns, &end_ns))
        return 0;
    const uint64_t duration_ns = end_ns - begin_ns;
    if (task->tid == 0) {
        schedule->idle_ns += duration_ns;
        return 0;
    }
    schedule->busy_ns += duration_ns;
    task->cpu_ns += duration_ns;
    task->n_runs++;
    const struct tw_turn turn = {task,        cpu->running_name, begin_ns,
                                 duration_ns, event->cpu,        event->is_preempted};
    return schedule->on_turn ? schedule->on_turn(schedule->context, &turn) : 0;
}

static int switch_to(struct tw_schedule *schedule, struct tw_cpu_task *task,
                     const struct tw_kernel_event *event) {
    struct cpu *cpu = obtain_cpu(schedule, event);
    if (!cpu)
        return -ENOMEM;
    const int rc = cpu->running ? end_turn(schedule, cpu, event) : 0;
    if (task->tid != 0 && is_known_to_wait(schedule, task) &&
        event->time_ns >= task->state_since_ns)
        count_wait(schedule, task, event);
    enter(task, TW_TASK_RUNNING, event->time_ns);
    schedule->n_cpus += !cpu->has_switched;
    cpu->has_switched = true;
    cpu->running = task;
    cpu->running_name = event->name;
    cpu->since_ns = event->time_ns;
    return rc;
}

static int note_gap(struct tw_schedule *schedule, const struct tw_kernel_event *event) {
    struct cpu *cpu = obtain_cpu(schedule, event);
    struct machine *machine =
        tw_id_map_obtain(&schedule->machines, (struct tw_id){0, event->machine}, sizeof *machine);
    if (!cpu || !machine)
        return -ENOMEM;
    machine->blind_until_ns = TW_MAX(machine->blind_until_ns, event->until_ns);
    if (cpu->running && cpu->since_ns < event->until_ns) {
        enter(cpu->running, TW_TASK_ASLEEP, event->time_ns);
        cpu->running = NULL;
    }
    return 0;
}

static int relate(struct tw_schedule *schedule, struct tw_cpu_task *task,
                  const struct tw_kernel_event *event) {
    struct tw_cpu_task *other = obtain_task(schedule, event->machine, event->other_tid, false);
    if (!other)
        return -ENOMEM;
    if (event->kind == TW_KERNEL_NEW_THREAD)
        task->sibling = other;
    else
        task->leader = other->leader = other;
    return 0;
}

int tw_schedule_add(struct tw_schedule *schedule, const struct tw_kernel_event *event) {
    if (event->kind == TW_KERNEL_GAP)
        return note_gap(schedule, event);
    const bool is_born =
        event->kind == TW_KERNEL_NEW_PROCESS || event->kind == TW_KERNEL_NEW_THREAD;
    struct tw_cpu_task *task = obtain_task(schedule, event->machine, event->tid, is_born);
    if (!task)
        return -ENOMEM;
    if (event->name && task->tid != 0)
        *(event->kind == TW_KERNEL_PROCESS ? &task->command : &task->name) = event->name;
    if (is_born)
        enter(task, TW_TASK_WOKEN, event->time_ns);
    switch (event->kind) {
    case TW_KERNEL_SWITCH:
        return switch_to(schedule, task, event);
    case TW_KERNEL_WAKING:
        schedule->has_wakings = true;
        if (task->state != TW_TASK_RUNNING && !is_known_to_wait(schedule, task))
            enter(task, TW_TASK_WOKEN, event->time_ns);
        return 0;
    case TW_KERNEL_NEW_PROCESS:
    case TW_KERNEL_PROCESS:
        task->leader = task;
        return 0;
    case TW_KERNEL_NEW_THREAD:
    case TW_KERNEL_THREAD:
        return relate(schedule, task, event);
    default:
        return 0;
    }
}

/* ---- The rows ---- */

static int compare_tasks(uint64_t a_ns, const struct tw_cpu_task *a, uint64_t b_ns,
                         const struct tw_cpu_task *b) {
    return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns) : (a->tid > b->tid) - (a->tid < b->tid);
}

static int compare_threads(const void *left, const void *right) {
    const struct tw_cpu_thread_row *a = left, *b = right;
    return compare_tasks(a->task->cpu_ns, a->task, b->task->cpu_ns, b->task);
}

static int compare_processes(const void *left, const void *right) {
    const struct tw_cpu_process_row *a = left, *b = right;
    return compare_tasks(a->cpu_ns, a->leader, b->cpu_ns, b->leader);
}

static void add_rows(struct tw_schedule *schedule, const struct tw_cpu_task *task) {
    schedule->threads[schedule->n_threads++].task = task;
    if (!task->leader->process_row)
        task->leader->process_row = ++schedule->n_processes;
    struct tw_cpu_process_row *row = &schedule->processes[task->leader->process_row - 1];
    row->leader = task->leader;
    row->name = tw_task_process_name(task);
    row->cpu_ns += task->cpu_ns;
    row->n_runs += task->n_runs;
    row->wait_ns += task->wait_ns;
    row->n_threads++;
}

int tw_schedule_finish(struct tw_schedule *schedule) {
    size_t n_tasks = 0;
    for (struct tw_cpu_task *task = schedule->first_task; task; task = task->next, n_tasks++) {
        if (!task->leader && task->sibling)
            task->leader = task->sibling->leader;
        if (!task->leader && !(task->leader = obtain_task(schedule, task->machine, 0, false)))
            return -ENOMEM;
    }
    schedule->threads = calloc(n_tasks + 1, sizeof *schedule->threads);
    schedule->processes = calloc(n_tasks + 1, sizeof *schedule->processes);
    if (!schedule->threads || !schedule->processes)
        return -ENOMEM;
    for (const struct tw_cpu_task *task = schedule->first_task; task; task = task->next)
        if (task->n_runs + task->n_waits > 0)
            add_rows(schedule, task);
    qsort(schedule->threads, schedule->n_threads, sizeof *schedule->threads, compare_threads);
    qsort(schedule->processes, schedule->n_processes, sizeof *schedule->processes,
          compare_processes);
    return 0;
}

void tw_schedule_deinit(struct tw_schedule *schedule) {
    for (struct tw_cpu_task *task = schedule->first_task, *next; task; task = next) {
        next = task->next;
        free(task);
    }
    free(schedule->threads);
    free(schedule->processes);
    tw_id_map_deinit(&schedule->tids);
    tw_id_map_deinit(&schedule->cpus);
    tw_id_map_deinit(&schedule->machines);
}
