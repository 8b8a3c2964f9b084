/* The packets that events depend on: the clock and defaults, the process, thread and counter
 * tracks, and interned names. Each chunk gets its own, so that any chunk decodes alone. They are
 * written by the thread that they describe, perhaps in a signal handler. */
#pragma once

#include <sys/types.h>

#include "producer/sdk/guest/identity.h"
#include "producer/sdk/link/writer.h"
#include "producer/sdk/track/vocabulary/symbols.h"

enum {
    TW_PREAMBLE_MAX_BYTES = 416,
    TW_THREAD_NAME_BYTES = 64,
    TW_DEFINITION_OVERHEAD_BYTES = 64,
};

enum tw_counter_field {
    TW_COUNTER_FIELD_CATEGORY = 2,
    TW_COUNTER_FIELD_UNIT = 3,
    TW_COUNTER_FIELD_UNIT_NAME = 6,
};

/* The three packets that open each of a thread's chunks, kept encoded. All zeros is ready. */
struct tw_preamble {
    uint64_t stale_at_ns;
    uint32_t names_version;
    char thread_name[TW_THREAD_NAME_BYTES]; /* empty unless the thread chose one */
    size_t time_at[2];                      /* the two readings in `start` */
    size_t start_size;
    size_t process_size;
    size_t thread_size;
    uint8_t start[64];
    uint8_t process[TW_IDENTITY_NAME_BYTES + 32];
    uint8_t thread[TW_THREAD_NAME_BYTES + 48];
};

/* Clears the sequence's state and starts its clock at `now_ns`. Reports `n_dropped` unless 0. */
void tw_preamble_write(struct tw_preamble *preamble, struct tw_writer *writer, uint64_t now_ns,
                       uint64_t n_dropped);

/* The most that defining a point writes. */
static inline size_t tw_preamble_definition_bytes(const struct tw_symbol *point) {
    return TW_DEFINITION_OVERHEAD_BYTES + point->text.size + point->category->text.size;
}

/* These write what a point's events refer to. */
void tw_preamble_define_counter(struct tw_writer *writer, const struct tw_symbol *point);
void tw_preamble_define_name(struct tw_writer *writer, const struct tw_symbol *point,
                             bool with_category);

uint64_t tw_preamble_counter_uuid(const struct tw_symbol *point);
uint64_t tw_preamble_thread_uuid(pid_t tid);
