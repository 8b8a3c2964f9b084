#include "producer/probes/ftrace/decode/tasks.h"

#include <sched.h>

#include "producer/probes/host/probe.h"

enum {
    ACQUAINTANCE_BYTES = TW_FTRACE_MAX_TIDS / 4,
    MAX_NEWS = 1 << 16, /* further tasks wait until they are met again */
};

/* How much has been told of a task, in two bits. */
enum acquaintance {
    STRANGER,
    MET,
    NAMED,
};

int tw_ftrace_tasks_init(struct tw_ftrace_tasks *tasks) {
    *tasks = (struct tw_ftrace_tasks){.acquaintance = calloc(1, ACQUAINTANCE_BYTES)};
    return tasks->acquaintance ? 0 : -ENOMEM;
}

void tw_ftrace_tasks_deinit(struct tw_ftrace_tasks *tasks) {
    free(tasks->acquaintance);
    tw_bytes_deinit(&tasks->news);
}

/* Reading leaves the unused pages without memory, which memset() would not. */
void tw_ftrace_tasks_forget(struct tw_ftrace_tasks *tasks) {
    uint64_t *words = (void *)tasks->acquaintance;
    for (size_t i = 0; i < ACQUAINTANCE_BYTES / sizeof *words; i++)
        if (words[i])
            words[i] = 0;
}

/* The idle task, and a tid that cannot be, are never news. */
static enum acquaintance acquaintance_with(const struct tw_ftrace_tasks *tasks, uint64_t tid) {
    if (tid == 0 || tid >= TW_FTRACE_MAX_TIDS)
        return NAMED;
    return (enum acquaintance)(tasks->acquaintance[tid / 4] >> tid % 4 * 2 & 3);
}

static void set_acquaintance(struct tw_ftrace_tasks *tasks, int32_t tid, enum acquaintance level) {
    uint8_t *byte = &tasks->acquaintance[tid / 4];
    const int shift = tid % 4 * 2;
    *byte = (uint8_t)((*byte & ~(3U << shift)) | (unsigned)level << shift);
}

/* 0 for the idle task, and for a tid that cannot be. */
static int32_t tid_in(const struct tw_ftrace_field *field, const struct tw_ftrace_record *record) {
    const uint64_t tid = tw_ftrace_integer(field, record);
    return tid < TW_FTRACE_MAX_TIDS ? (int32_t)tid : 0;
}

/* 0 if unknown. */
static int32_t owner_of(const struct tw_ftrace_tasks *tasks, int32_t tid) {
    const size_t slot = (size_t)tid % TW_FTRACE_OWNER_SLOTS;
    return tasks->owners[slot].tid == tid ? tasks->owners[slot].pid : 0;
}

static void set_owner(struct tw_ftrace_tasks *tasks, int32_t tid, int32_t pid) {
    const size_t slot = (size_t)tid % TW_FTRACE_OWNER_SLOTS;
    tasks->owners[slot].tid = tid;
    tasks->owners[slot].pid = pid;
}

static void tell(struct tw_ftrace_tasks *tasks, struct tw_task task, struct tw_span name) {
    const enum acquaintance level = name.data ? NAMED : MET;
    const bool is_news = task.has_changed || acquaintance_with(tasks, (uint64_t)task.tid) < level;
    if (task.tid == 0 || !is_news)
        return;
    if (name.data)
        memcpy(task.name, name.data, TW_MIN(name.size, sizeof task.name - 1));
    task.pid = owner_of(tasks, task.tid);
    const bool has_room = tasks->news.size < MAX_NEWS * sizeof task;
    if (has_room)
        tw_bytes_append(&tasks->news, &task, sizeof task);
    set_acquaintance(tasks, task.tid, has_room ? level : STRANGER);
}

static struct tw_span name_in(const struct tw_ftrace_field *field,
                              const struct tw_ftrace_record *record) {
    return field->storage == TW_FTRACE_ABSENT ? (struct tw_span){0} : tw_ftrace_text(field, record);
}

static struct tw_span base_name(struct tw_span path) {
    const uint8_t *slash = path.data ? memrchr(path.data, '/', path.size) : NULL;
    return slash ? tw_span_of(slash + 1, path.size - (size_t)(slash + 1 - path.data)) : path;
}

static void meet(struct tw_ftrace_tasks *tasks, const struct tw_ftrace_plan *plan,
                 const struct tw_ftrace_record *record) {
    const int32_t running = tid_in(&plan->running_tid, record);
    const int32_t process = owner_of(tasks, running);
    const int32_t parent = process ? process : running; /* most threads that fork are the first */
    struct tw_task subject = {.tid = tid_in(&plan->keys[TW_FTRACE_KEY_TID], record)};
    struct tw_span name = name_in(&plan->keys[TW_FTRACE_KEY_NAME], record);

    if (plan->role == TW_FTRACE_NEWTASK) {
        const uint64_t flags = tw_ftrace_integer(&plan->keys[TW_FTRACE_KEY_DETAIL], record);
        set_owner(tasks, subject.tid, flags & CLONE_THREAD ? process : subject.tid);
        subject.parent_pid = flags & (CLONE_THREAD | CLONE_PARENT) ? 0 : parent;
        subject.has_changed = true;
    } else if (plan->role == TW_FTRACE_FORK) {
        subject.parent_pid = parent; /* news only without task_newtask, which knows better */
    } else if (plan->role == TW_FTRACE_EXEC) {
        set_owner(tasks, subject.tid, subject.tid);
        name = base_name(name);
        subject.has_changed = true;
    } else if (plan->role == TW_FTRACE_RENAME) {
        subject.has_changed = true;
    }
    tell(tasks, subject, name);
    tell(tasks, (struct tw_task){.tid = running},
         name_in(&plan->keys[TW_FTRACE_KEY_RUNNING_NAME], record));

    if (plan->role == TW_FTRACE_FREE) { /* the next task with this tid is another */
        set_acquaintance(tasks, subject.tid, STRANGER);
        if (owner_of(tasks, subject.tid))
            set_owner(tasks, subject.tid, 0);
    }
}

void tw_ftrace_tasks_meet(struct tw_ftrace_tasks *tasks, const struct tw_ftrace_plan *plan,
                          struct tw_ftrace_record record) {
    const bool changes_a_task = plan->role >= TW_FTRACE_NEWTASK && plan->role <= TW_FTRACE_FREE;
    const enum acquaintance enough = plan->role == TW_FTRACE_SWITCH ? NAMED : MET;
    const uint64_t running = tw_ftrace_integer(&plan->running_tid, &record);
    const uint64_t subject = tw_ftrace_integer(&plan->keys[TW_FTRACE_KEY_TID], &record);
    if (changes_a_task || acquaintance_with(tasks, running) < enough ||
        acquaintance_with(tasks, subject) < NAMED)
        meet(tasks, plan, &record);
}
