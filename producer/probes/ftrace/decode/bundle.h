/* One FtraceEventBundle in the making. All zeros is an empty one.
 *
 * A bundle names its own threads and kernel functions. So a reader needs no earlier packet, which a
 * ring buffer may have overwritten, and nothing has to be repeated after a clear or a loss. */
#pragma once

#include "common/base/bytes.h"
#include "producer/probes/ftrace/decode/addresses.h"
#include "producer/probes/ftrace/decode/decoder.h"
#include "producer/probes/ftrace/decode/interner.h"
#include "producer/probes/ftrace/decode/plan.h"

enum {
    TW_FTRACE_BUNDLE_BYTES = 32 * 1024,
    TW_FTRACE_BUNDLE_EVENTS = 2048,
};

/* Switches and wakings have much the same columns. */
enum tw_ftrace_column {
    TW_FTRACE_COLUMN_TIME,
    TW_FTRACE_COLUMN_TID,
    TW_FTRACE_COLUMN_NAME,
    TW_FTRACE_COLUMN_PRIORITY,
    TW_FTRACE_COLUMN_DETAIL,
    TW_FTRACE_COLUMN_FLAGS,
    TW_FTRACE_N_COLUMNS
};

struct tw_ftrace_rows {
    size_t n_rows;
    uint64_t last_ns;
    uint64_t cells[TW_FTRACE_BUNDLE_EVENTS][TW_FTRACE_N_COLUMNS];
};

struct tw_ftrace_bundle {
    size_t n_events;
    uint64_t last_ns;
    struct tw_bytes fields; /* of the bundle; until it is written, only events */
    struct tw_bytes symbols;
    struct tw_ftrace_interner names, functions;
    struct tw_ftrace_rows switches, wakings;
};

/* What a CPU's next bundle must say. */
struct tw_ftrace_cpu {
    uint64_t previous_end_ns;
    bool has_lost_events;
};

void tw_ftrace_bundle_deinit(struct tw_ftrace_bundle *bundle);

/* Any other bundle has room for one more event. */
static inline bool tw_ftrace_bundle_is_full(const struct tw_ftrace_bundle *bundle) {
    return bundle->n_events == TW_FTRACE_BUNDLE_EVENTS ||
           bundle->fields.size >= TW_FTRACE_BUNDLE_BYTES ||
           bundle->names.n_keys == TW_FTRACE_INTERNER_CAPACITY ||
           bundle->functions.n_keys == TW_FTRACE_INTERNER_CAPACITY;
}

/* Adds a switch or a waking in the compact form. This is the hot path. */
static inline void tw_ftrace_bundle_add_row(struct tw_ftrace_bundle *bundle,
                                            const struct tw_ftrace_plan *plan,
                                            const struct tw_ftrace_record *record) {
    /* Stray bytes after a name's terminator only repeat it in the table. */
    const struct tw_span name = tw_ftrace_array(&plan->keys[TW_FTRACE_KEY_NAME], record);
    struct tw_ftrace_interned key = {0};
    if (TW_LIKELY(name.size >= sizeof key))
        memcpy(&key, name.data, sizeof key);
    else
        memcpy(&key, name.data, name.size);

    struct tw_ftrace_rows *rows =
        plan->role == TW_FTRACE_SWITCH ? &bundle->switches : &bundle->wakings;
    uint64_t *row = rows->cells[rows->n_rows++];
    row[TW_FTRACE_COLUMN_TIME] = record->time_ns - rows->last_ns;
    row[TW_FTRACE_COLUMN_TID] = tw_ftrace_integer(&plan->keys[TW_FTRACE_KEY_TID], record);
    row[TW_FTRACE_COLUMN_NAME] = tw_ftrace_intern(&bundle->names, key);
    row[TW_FTRACE_COLUMN_PRIORITY] = tw_ftrace_integer(&plan->keys[TW_FTRACE_KEY_PRIORITY], record);
    row[TW_FTRACE_COLUMN_DETAIL] = tw_ftrace_integer(&plan->keys[TW_FTRACE_KEY_DETAIL], record);
    row[TW_FTRACE_COLUMN_FLAGS] = tw_ftrace_integer(&plan->flags, record);
    rows->last_ns = record->time_ns;
}

/* The id under which the bundle names a kernel function. At most one for each event. */
uint64_t tw_ftrace_bundle_function_id(struct tw_ftrace_bundle *bundle,
                                      const struct tw_ftrace_addresses *addresses,
                                      uint64_t address);

/* Writes the bundle as one packet, empties it and updates `state`. False if it was dropped. */
bool tw_ftrace_bundle_write(struct tw_ftrace_bundle *bundle,
                            const struct tw_ftrace_decoder_options *options, uint32_t cpu,
                            struct tw_ftrace_cpu *state);
