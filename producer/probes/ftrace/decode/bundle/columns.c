#include "producer/probes/ftrace/decode/bundle/columns.h"

#include "common/wire/writer.h"

enum {
    BLOCK_ROWS = 16 /* a fixed count, for which the compiler uses vectors */
};

void tw_ftrace_columns_clear(struct tw_ftrace_columns *columns) {
    columns->n_rows = 0;
    memset(columns->recent, 0, sizeof columns->recent);
}

bool tw_ftrace_columns_add(struct tw_ftrace_columns *columns, struct tw_ftrace_interner *names,
                           const struct tw_ftrace_plan *plan, struct tw_ftrace_record record) {
    /* Stray bytes after a name's terminator only repeat it in the table. */
    const struct tw_span text = tw_ftrace_array(&plan->keys[TW_FTRACE_KEY_NAME], &record);
    const struct tw_ftrace_interned name = tw_ftrace_interned_name(text);
    const int32_t tid = tw_ftrace_int32(record.data + plan->row.tid_at);
    struct tw_ftrace_recent_task *task = tw_ftrace_recent_slot(columns, tid);
    const bool is_new = !tw_ftrace_recent_is(task, tid, name);
    if (is_new)
        *task = (struct tw_ftrace_recent_task){name, tid, tw_ftrace_intern(names, name) + 1};
    tw_ftrace_columns_append(columns, &plan->row, task, record);
    return is_new;
}

/* Each is the time since the one before. */
static uint8_t *pack_times(uint8_t *out, const uint64_t *times_ns, size_t n_rows) {
    uint64_t last_ns = 0;
    for (size_t i = 0; i < n_rows; i++) {
        const uint64_t time_ns = times_ns[i];
        out = tw_varint_write(out, time_ns - last_ns);
        last_ns = time_ns;
    }
    return out;
}

static uint8_t *pack_each(uint8_t *out, const int32_t *numbers, size_t n_rows) {
    for (size_t i = 0; i < n_rows; i++)
        out = tw_varint_write(out, (uint64_t)(int64_t)numbers[i]);
    return out;
}

/* In most columns nearly every number takes one byte. */
static uint8_t *pack_block(uint8_t *restrict out, const int32_t *restrict numbers) {
    uint32_t all_bits = 0;
    for (size_t i = 0; i < BLOCK_ROWS; i++)
        all_bits |= (uint32_t)numbers[i];
    if (all_bits >= 0x80)
        return pack_each(out, numbers, BLOCK_ROWS);
    for (size_t i = 0; i < BLOCK_ROWS; i++)
        out[i] = (uint8_t)numbers[i];
    return out + BLOCK_ROWS;
}

static uint8_t *pack_numbers(uint8_t *out, const int32_t *numbers, size_t n_rows) {
    for (; n_rows >= BLOCK_ROWS; n_rows -= BLOCK_ROWS, numbers += BLOCK_ROWS)
        out = pack_block(out, numbers);
    return pack_each(out, numbers, n_rows);
}

void tw_ftrace_columns_put(struct tw_bytes *out, const struct tw_ftrace_columns *columns,
                           const struct tw_ftrace_column_fields *fields) {
    if (columns->n_rows == 0)
        return;
    uint8_t packed[TW_FTRACE_MAX_ROWS * TW_VARINT_MAX_BYTES];
    const uint8_t *end = pack_times(packed, columns->times_ns, columns->n_rows);
    tw_wire_put_bytes(out, fields->times, tw_span_of(packed, (size_t)(end - packed)));
    for (size_t i = 0; i < TW_FTRACE_N_COLUMNS; i++) {
        if (fields->numbers[i] == 0)
            continue;
        end = pack_numbers(packed, columns->numbers[i], columns->n_rows);
        tw_wire_put_bytes(out, fields->numbers[i], tw_span_of(packed, (size_t)(end - packed)));
    }
}
