/* How a machine's clock relates to the reference clock of a merge, and how well that is known. The
 * stored form is tracewire/alignment.proto. */
#pragma once

#include "common/base/bytes.h"

enum {
    TW_REFERENCE_NAME_BYTES = 128
};

/* One round trip to a clock that counts from 1970, such as a NATS server's. */
struct tw_clock_measurement {
    int64_t offset_ns;     /* that clock minus CLOCK_BOOTTIME, at the middle of the trip */
    uint64_t error_ns;     /* half of the trip */
    const char *reference; /* whose clock it was */
};

/* The values are stored. */
enum tw_alignment_basis {
    TW_ALIGNED_NOT = 1,        /* the trace has no wall clock either */
    TW_ALIGNED_WALL_CLOCK = 2, /* as good as the machine's own, which is unknown */
    TW_ALIGNED_RELAY = 3,      /* measured, but only against the host that it was relayed to */
    TW_ALIGNED_MEASURED = 4,
};

struct tw_alignment {
    enum tw_alignment_basis basis;
    int64_t shift_ns; /* what was added to the machine's CLOCK_BOOTTIME */
    /* If it was measured: the most that its times are off, and from whose clock. */
    uint64_t error_ns;
    char reference[TW_REFERENCE_NAME_BYTES];
};

/* Appends a record that tells a later merge a host's name and measurements. It may go before or
 * after the host's trace, unless that is gzipped. */
void tw_alignment_put_record(struct tw_bytes *out, const char *machine_name,
                             const struct tw_clock_measurement *measurements, size_t count);

/* The basis as a word for scripts, such as "wall_clock". These never change. */
const char *tw_alignment_key(const struct tw_alignment *alignment);

/* Lives until the end of the full expression, and is safe on a terminal. */
struct tw_alignment_text {
    char text[384];
};

/* Such as "within 84 us of the clock of n1, by round trips". */
struct tw_alignment_text tw_alignment_describe(const struct tw_alignment *alignment);
