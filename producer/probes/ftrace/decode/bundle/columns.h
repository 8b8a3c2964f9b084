/* The switches or the wakings of one bundle, in the compact form. This is the hot path: an event
 * about a task that the bundle has seen takes no call and no hash. Its numbers are stored as they
 * are, and packed a column at a time when the bundle is written. */
#pragma once

#include "common/base/bytes.h"
#include "producer/probes/ftrace/decode/bundle/interner.h"
#include "producer/probes/ftrace/decode/format/plan.h"

enum {
    TW_FTRACE_MAX_ROWS = 2048,
    TW_FTRACE_RECENT_TASKS = 128,

    /* The extra cache line keeps the numbers of a row out of one cache set. */
    TW_FTRACE_COLUMN_ROOM = TW_FTRACE_MAX_ROWS + 16,
};

enum tw_ftrace_column {
    TW_FTRACE_COLUMN_TID,
    TW_FTRACE_COLUMN_NAME,
    TW_FTRACE_COLUMN_PRIORITY,
    TW_FTRACE_COLUMN_DETAIL,
    TW_FTRACE_COLUMN_FLAGS, /* written for wakings only */
    TW_FTRACE_N_COLUMNS
};

struct tw_ftrace_recent_task {
    struct tw_ftrace_interned name;
    int32_t tid;
    uint32_t name_number; /* its index in the bundle's names plus 1, or 0 */
};

struct tw_ftrace_columns {
    size_t n_rows;
    struct tw_ftrace_recent_task recent[TW_FTRACE_RECENT_TASKS];
    uint64_t times_ns[TW_FTRACE_COLUMN_ROOM];
    int32_t numbers[TW_FTRACE_N_COLUMNS][TW_FTRACE_COLUMN_ROOM];
};

/* The fields of CompactSched that the columns become. One of 0 is left out. */
struct tw_ftrace_column_fields {
    uint32_t times, numbers[TW_FTRACE_N_COLUMNS];
};

void tw_ftrace_columns_clear(struct tw_ftrace_columns *columns);

void tw_ftrace_columns_put(struct tw_bytes *out, const struct tw_ftrace_columns *columns,
                           const struct tw_ftrace_column_fields *fields);

static inline int32_t tw_ftrace_int32(const uint8_t *at) {
    return (int32_t)tw_ftrace_load(at, sizeof(int32_t));
}

static inline struct tw_ftrace_recent_task *tw_ftrace_recent_slot(struct tw_ftrace_columns *columns,
                                                                  int32_t tid) {
    return &columns->recent[(uint32_t)tid % TW_FTRACE_RECENT_TASKS];
}

static inline bool tw_ftrace_recent_is(const struct tw_ftrace_recent_task *task, int32_t tid,
                                       struct tw_ftrace_interned name) {
    return task->name_number != 0 && task->tid == tid && tw_ftrace_interned_equal(task->name, name);
}

static inline void tw_ftrace_columns_append(struct tw_ftrace_columns *columns,
                                            const struct tw_ftrace_row *row,
                                            const struct tw_ftrace_recent_task *task,
                                            struct tw_ftrace_record record) {
    const int32_t priority = tw_ftrace_int32(record.data + row->priority_at);
    const int32_t detail = tw_ftrace_int32(record.data + row->detail_at);
    const int32_t flags = record.data[row->flags_at];
    const size_t at = columns->n_rows++;
    columns->times_ns[at] = record.time_ns;
    columns->numbers[TW_FTRACE_COLUMN_TID][at] = task->tid;
    columns->numbers[TW_FTRACE_COLUMN_NAME][at] = (int32_t)task->name_number - 1;
    columns->numbers[TW_FTRACE_COLUMN_PRIORITY][at] = priority;
    columns->numbers[TW_FTRACE_COLUMN_DETAIL][at] = detail;
    columns->numbers[TW_FTRACE_COLUMN_FLAGS][at] = flags;
}

/* Adds a whole record about a task that the columns have met by that name, and no other. */
static inline bool tw_ftrace_columns_add_known(struct tw_ftrace_columns *columns,
                                               const struct tw_ftrace_row *row,
                                               struct tw_ftrace_record record) {
    if (TW_UNLIKELY(record.size < row->whole_bytes))
        return false;
    const int32_t tid = tw_ftrace_int32(record.data + row->tid_at);
    const struct tw_ftrace_recent_task *task = tw_ftrace_recent_slot(columns, tid);
    const struct tw_span name = tw_span_of(record.data + row->name_at, TW_FTRACE_NAME_BYTES);
    if (TW_UNLIKELY(!tw_ftrace_recent_is(task, tid, tw_ftrace_interned_name(name))))
        return false;
    tw_ftrace_columns_append(columns, row, task, record);
    return true;
}

/* Returns whether the row's task, by this name, may be new to these columns. */
bool tw_ftrace_columns_add(struct tw_ftrace_columns *columns, struct tw_ftrace_interner *names,
                           const struct tw_ftrace_plan *plan, struct tw_ftrace_record record);
