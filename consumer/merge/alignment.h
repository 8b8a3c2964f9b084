/* Measurements of a machine's clock against a reference, and the alignment that follows from them.
 * The stored form is tracewire/alignment.proto. */
#pragma once

#include "common/base/bytes.h"
#include "consumer/trace/model/alignment.h"

/* One round trip to a clock that counts from 1970, such as a NATS server's. */
struct tw_clock_measurement {
    int64_t offset_ns;     /* that clock minus CLOCK_BOOTTIME, at the middle of the trip */
    uint64_t error_ns;     /* half of the trip */
    const char *reference; /* whose clock it was */
};

/* Appends a record that tells a later merge a host's name and measurements. It may go before or
 * after the host's trace, unless that is gzipped. */
void tw_alignment_put_record(struct tw_bytes *out, const char *machine_name,
                             const struct tw_clock_measurement *measurements, size_t count);

/* These append the fields of a MachineAlignment. */
void tw_alignment_put_measurements(struct tw_bytes *out,
                                   const struct tw_clock_measurement *measurements, size_t count);

void tw_alignment_put_outcome(struct tw_bytes *out, const struct tw_alignment *alignment);

/* Aligns by the measurements in a MachineAlignment: those against `preferred` if there are any,
 * else against the first one's clock. The bound spans them all, so it covers drift between them.
 * False, and no change, if there are none. */
bool tw_alignment_measure(struct tw_alignment *alignment, struct tw_span encoded,
                          const char *preferred);
