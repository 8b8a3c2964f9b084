/* The switches or the wakings of one bundle, in the compact form. This is the hot path: an event
 * about a task that the bundle has seen takes no call, no hash and no second pass. */
#pragma once

#include "common/wire/varint.h"
#include "producer/probes/ftrace/decode/interner.h"
#include "producer/probes/ftrace/decode/plan.h"

enum {
    TW_FTRACE_MAX_ROWS = 2048,
    TW_FTRACE_RECENT_TASKS = 128,

    /* The extra cache line keeps the ends of equally long columns out of one cache set. */
    TW_FTRACE_COLUMN_BYTES = TW_FTRACE_MAX_ROWS * TW_VARINT_MAX_BYTES + 64,
};

enum tw_ftrace_column {
    TW_FTRACE_COLUMN_TIME,
    TW_FTRACE_COLUMN_TID,
    TW_FTRACE_COLUMN_NAME,
    TW_FTRACE_COLUMN_PRIORITY,
    TW_FTRACE_COLUMN_DETAIL,
    TW_FTRACE_COLUMN_FLAGS, /* of wakings only */
    TW_FTRACE_N_COLUMNS
};

struct tw_ftrace_recent_task {
    struct tw_ftrace_interned name;
    int32_t tid;
    uint32_t name_number; /* its index in the bundle's names plus 1, or 0 */
};

struct tw_ftrace_columns {
    uint64_t last_ns;
    uint8_t *ends[TW_FTRACE_N_COLUMNS];
    struct tw_ftrace_recent_task recent[TW_FTRACE_RECENT_TASKS];
    uint8_t packed[TW_FTRACE_N_COLUMNS][TW_FTRACE_COLUMN_BYTES];
};

/* Also makes them ready for their first use. */
static inline void tw_ftrace_columns_clear(struct tw_ftrace_columns *columns) {
    columns->last_ns = 0;
    memset(columns->recent, 0, sizeof columns->recent);
    for (size_t i = 0; i < TW_FTRACE_N_COLUMNS; i++)
        columns->ends[i] = columns->packed[i];
}

static inline void tw_ftrace_columns_put(struct tw_ftrace_columns *columns,
                                         enum tw_ftrace_column column, int64_t value) {
    columns->ends[column] = tw_varint_write(columns->ends[column], (uint64_t)value);
}

static inline int32_t tw_ftrace_int32(const uint8_t *at) {
    return (int32_t)tw_ftrace_load(at, sizeof(int32_t));
}

/* Returns whether the row's task, by this name, may be new to these columns. */
static inline bool tw_ftrace_columns_add(struct tw_ftrace_columns *columns,
                                         struct tw_ftrace_interner *names,
                                         const struct tw_ftrace_plan *plan,
                                         struct tw_ftrace_record record) {
    /* Stray bytes after a name's terminator only repeat it in the table. */
    const struct tw_span text = tw_ftrace_array(&plan->keys[TW_FTRACE_KEY_NAME], &record);
    const struct tw_ftrace_interned name = tw_ftrace_interned_name(text);
    const int32_t tid = tw_ftrace_int32(record.data + plan->row.tid_at);
    struct tw_ftrace_recent_task *task = &columns->recent[(uint32_t)tid % TW_FTRACE_RECENT_TASKS];
    const bool is_new =
        task->name_number == 0 || task->tid != tid || !tw_ftrace_interned_equal(task->name, name);
    if (TW_UNLIKELY(is_new))
        *task = (struct tw_ftrace_recent_task){name, tid, tw_ftrace_intern(names, name) + 1};

    tw_ftrace_columns_put(columns, TW_FTRACE_COLUMN_NAME, task->name_number - 1);
    tw_ftrace_columns_put(columns, TW_FTRACE_COLUMN_TID, tid);
    tw_ftrace_columns_put(columns, TW_FTRACE_COLUMN_TIME,
                          (int64_t)(record.time_ns - columns->last_ns));
    columns->last_ns = record.time_ns;
    tw_ftrace_columns_put(columns, TW_FTRACE_COLUMN_PRIORITY,
                          tw_ftrace_int32(record.data + plan->row.priority_at));
    tw_ftrace_columns_put(columns, TW_FTRACE_COLUMN_DETAIL,
                          tw_ftrace_int32(record.data + plan->row.detail_at));
    if (plan->role == TW_FTRACE_WAKING)
        tw_ftrace_columns_put(columns, TW_FTRACE_COLUMN_FLAGS, record.data[plan->flags.offset]);
    return is_new;
}
