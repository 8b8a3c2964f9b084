#include "consumer/export/tasks.h"

static const struct tw_cpu_task *task_of(const struct tw_schedule *schedule,
                                         const struct tw_trace_thread *thread) {
    return tw_schedule_find_task(schedule, thread->process->machine, thread->tid);
}

void tw_tasks_name_threads(const struct tw_schedule *schedule, struct tw_trace_model *model) {
    TW_ID_MAP_FOREACH(struct tw_trace_thread, thread, &model->threads) {
        const struct tw_cpu_task *task = task_of(schedule, thread);
        if (task && !thread->listed_name)
            thread->listed_name = task->name;
    }
}

static int put_task(struct tw_trace_model *model, struct tw_format *format,
                    const struct tw_cpu_task *task, int32_t pid) {
    struct tw_trace_thread *thread = tw_model_thread(model, task->machine, pid, task->tid);
    if (!thread)
        return -ENOMEM;
    if (!thread->listed_name)
        thread->listed_name = task->name;
    if (!thread->process->name)
        thread->process->name = tw_task_process_name(task);
    return format->methods->put_task(format, task, thread);
}

/* Where the kernel's events do not give a task's process, its own track or markers may. */
int tw_tasks_put(const struct tw_schedule *schedule, struct tw_trace_model *model,
                 struct tw_format *format) {
    if (!schedule->last_task)
        return 0;
    TW_AUTO_FREE int32_t *own_pids = calloc(schedule->last_task->index + 1, sizeof *own_pids);
    if (!own_pids)
        return -ENOMEM;
    TW_ID_MAP_FOREACH(const struct tw_trace_thread, thread, &model->threads) {
        const struct tw_cpu_task *task = task_of(schedule, thread);
        if (task && thread->process->pid != 0)
            own_pids[task->index] = thread->process->pid;
    }
    int rc = 0;
    for (const struct tw_cpu_task *task = schedule->first_task; task && rc == 0; task = task->next)
        if (task->n_runs > 0)
            rc = put_task(model, format, task,
                          task->leader->tid ? task->leader->tid : own_pids[task->index]);
    return rc;
}
