/* The tasks that a session has met in kernel events, and those of them that are news. */
#pragma once

#include "common/base/bytes.h"
#include "producer/probes/ftrace/decode/format/plan.h"

enum {
    TW_FTRACE_MAX_TIDS = 1 << 22, /* the kernel's PID_MAX_LIMIT */
    TW_FTRACE_OWNER_SLOTS = 1024,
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

void tw_ftrace_tasks_meet(struct tw_ftrace_tasks *tasks, const struct tw_ftrace_plan *plan,
                          struct tw_ftrace_record record);
