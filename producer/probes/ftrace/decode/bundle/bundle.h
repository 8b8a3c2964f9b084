/* One FtraceEventBundle in the making.
 *
 * A bundle names its own threads and kernel functions. So a reader needs no earlier packet, which a
 * ring buffer may have overwritten, and nothing has to be repeated after a clear or a loss. */
#pragma once

#include "common/base/bytes.h"
#include "producer/probes/ftrace/decode/bundle/addresses.h"
#include "producer/probes/ftrace/decode/bundle/columns.h"
#include "producer/probes/ftrace/decode/decoder.h"

enum {
    TW_FTRACE_BUNDLE_BYTES = 32 * 1024
};

struct tw_ftrace_bundle {
    size_t n_events;
    uint64_t last_ns;
    struct tw_bytes fields; /* of the bundle; until it is written, only events */
    struct tw_bytes symbols;
    struct tw_ftrace_interner names, functions;
    struct tw_ftrace_columns switches, wakings;
};

/* What a CPU's next bundle must say. */
struct tw_ftrace_cpu {
    uint64_t previous_end_ns;
    bool has_lost_events;
};

/* Also makes a bundle of all zeros ready for use. */
void tw_ftrace_bundle_clear(struct tw_ftrace_bundle *bundle);

void tw_ftrace_bundle_deinit(struct tw_ftrace_bundle *bundle);

/* Any other bundle has room for one more event. */
static inline bool tw_ftrace_bundle_is_full(const struct tw_ftrace_bundle *bundle) {
    return bundle->n_events == TW_FTRACE_MAX_ROWS ||
           bundle->fields.size >= TW_FTRACE_BUNDLE_BYTES ||
           bundle->names.n_keys == TW_FTRACE_INTERNER_CAPACITY ||
           bundle->functions.n_keys == TW_FTRACE_INTERNER_CAPACITY;
}

/* The id under which the bundle names a kernel function. At most one for each event. */
uint64_t tw_ftrace_bundle_function_id(struct tw_ftrace_bundle *bundle,
                                      const struct tw_ftrace_addresses *addresses,
                                      uint64_t address);

/* Writes the bundle as one packet, empties it and updates `state`. False if it was dropped. */
bool tw_ftrace_bundle_write(struct tw_ftrace_bundle *bundle,
                            const struct tw_ftrace_decoder_options *options, uint32_t cpu,
                            struct tw_ftrace_cpu *state);
