/* The tasks that a session has met in kernel events, and those of them that are news. */
#pragma once

#include "common/base/bytes.h"
#include "producer/probes/ftrace/decode/plan.h"

enum {
    TW_FTRACE_MAX_TIDS = 1 << 22, /* the kernel's PID_MAX_LIMIT */
    TW_FTRACE_OWNER_SLOTS = 1024,
};

/* How much has been told of a task, in two bits. */
enum tw_ftrace_acquaintance {
    TW_FTRACE_STRANGER,
    TW_FTRACE_MET,
    TW_FTRACE_NAMED,
};

struct tw_ftrace_tasks {
    uint8_t *acquaintance; /* by tid; only the pages in use take memory */
    struct tw_bytes news;  /* of struct tw_task */

    /* The processes of some recent threads, for those that they start. */
    struct {
        int32_t tid, pid;
    } owners[TW_FTRACE_OWNER_SLOTS];
};

int tw_ftrace_tasks_init(struct tw_ftrace_tasks *tasks);

void tw_ftrace_tasks_deinit(struct tw_ftrace_tasks *tasks);

void tw_ftrace_tasks_forget(struct tw_ftrace_tasks *tasks);

/* The idle task, and a tid that cannot be, are never news. */
static inline enum tw_ftrace_acquaintance tw_ftrace_tasks_know(const struct tw_ftrace_tasks *tasks,
                                                               uint64_t tid) {
    if (tid == 0 || tid >= TW_FTRACE_MAX_TIDS)
        return TW_FTRACE_NAMED;
    return (enum tw_ftrace_acquaintance)(tasks->acquaintance[tid / 4] >> tid % 4 * 2 & 3);
}

void tw_ftrace_tasks_meet_slow(struct tw_ftrace_tasks *tasks, const struct tw_ftrace_plan *plan,
                               const struct tw_ftrace_record *record);

static inline void tw_ftrace_tasks_meet(struct tw_ftrace_tasks *tasks,
                                        const struct tw_ftrace_plan *plan,
                                        const struct tw_ftrace_record *record) {
    const bool changes_a_task = plan->role >= TW_FTRACE_NEWTASK && plan->role <= TW_FTRACE_FREE;
    const enum tw_ftrace_acquaintance enough =
        plan->role == TW_FTRACE_SWITCH ? TW_FTRACE_NAMED : TW_FTRACE_MET;
    const uint64_t running = tw_ftrace_integer(&plan->running_tid, record);
    const uint64_t subject = tw_ftrace_integer(&plan->keys[TW_FTRACE_KEY_TID], record);
    if (TW_UNLIKELY(changes_a_task || tw_ftrace_tasks_know(tasks, running) < enough ||
                    tw_ftrace_tasks_know(tasks, subject) < TW_FTRACE_NAMED))
        tw_ftrace_tasks_meet_slow(tasks, plan, record);
}
