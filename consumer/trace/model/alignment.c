#include "consumer/trace/model/alignment.h"

#include <stdio.h>

#include "common/text/text.h"
#include "common/text/units.h"
#include "common/wire/alignment_fields.h"
#include "common/wire/reader.h"
#include "consumer/trace/model/clocks.h"

#define LONGEST_ROUND_NS UINT64_C(30000000000) /* entries further apart are of two rounds */

void tw_alignment_set_reference(struct tw_alignment *alignment, struct tw_span name) {
    snprintf(alignment->reference, sizeof alignment->reference, "%.*s", TW_SPAN_FORMAT(name));
}

bool tw_alignment_decode(struct tw_alignment *alignment, struct tw_span encoded) {
    const uint64_t basis = tw_wire_find(encoded, TW_ALIGNMENT_BASIS).value;
    if (tw_wire_find(encoded, TW_ALIGNMENT_VERSION).value != TW_ALIGNMENT_CURRENT ||
        basis < TW_ALIGNED_NOT || basis > TW_ALIGNED_MEASURED)
        return false;
    alignment->basis = (enum tw_alignment_basis)basis;
    alignment->shift_ns = (int64_t)tw_wire_find(encoded, TW_ALIGNMENT_SHIFT).value;
    alignment->error_ns = tw_wire_find(encoded, TW_ALIGNMENT_ERROR).value;
    tw_alignment_set_reference(alignment, tw_wire_find(encoded, TW_ALIGNMENT_REFERENCE).bytes);
    return true;
}

/* The host read its clock between two of the client's readings, so each round bounds the shift.
 * The estimate is Perfetto's: the mean of both sides' midpoints. */
bool tw_alignment_of_relay(struct tw_alignment *alignment, struct tw_span sync, uint32_t clock) {
    uint64_t client_ns = 0, host_ns = 0;
    uint64_t first_ns = 0; /* the rest are relative to this shift, which keeps them small */
    double sum_ns = 0, lowest_ns = 0, highest_ns = 0;
    size_t n_rounds = 0;
    struct tw_wire_reader entries = tw_wire_reader_of(sync);
    for (struct tw_wire_field entry; tw_wire_next(&entries, &entry);) {
        const uint64_t next_client_ns =
            tw_snapshot_reading(tw_wire_find(entry.bytes, TW_SYNC_CLIENT_CLOCKS).bytes, clock);
        const uint64_t next_host_ns =
            tw_snapshot_reading(tw_wire_find(entry.bytes, TW_SYNC_HOST_CLOCKS).bytes, clock);
        const uint64_t trip_ns = next_client_ns - client_ns;
        const bool ends_round = client_ns && host_ns && next_host_ns && trip_ns < LONGEST_ROUND_NS;
        if (ends_round) {
            if (n_rounds++ == 0)
                first_ns = host_ns - client_ns;
            const double high_ns = (double)(int64_t)(host_ns - client_ns - first_ns);
            const double low_ns = high_ns - (double)trip_ns;
            const double next_ns = (double)(int64_t)(next_host_ns - next_client_ns - first_ns);
            sum_ns += (high_ns + 2 * low_ns + next_ns) / 4;
            lowest_ns = TW_MIN(lowest_ns, low_ns);
            highest_ns = TW_MAX(highest_ns, high_ns);
        }
        client_ns = ends_round ? 0 : next_client_ns;
        host_ns = next_host_ns;
    }
    if (n_rounds == 0)
        return false;
    const double mean_ns = sum_ns / (double)n_rounds;
    const double error_ns = TW_MAX(highest_ns - mean_ns, mean_ns - lowest_ns);
    if (error_ns > 0x1p61)
        return false;
    *alignment = (struct tw_alignment){.basis = TW_ALIGNED_RELAY,
                                       .shift_ns = (int64_t)(first_ns + (uint64_t)(int64_t)mean_ns),
                                       .error_ns = (uint64_t)error_ns};
    return true;
}

const char *tw_alignment_key(const struct tw_alignment *alignment) {
    static const char *const keys[] = {
        "host", [TW_ALIGNED_NOT] = "none", [TW_ALIGNED_WALL_CLOCK] = "wall_clock",
        [TW_ALIGNED_RELAY] = "relay", [TW_ALIGNED_MEASURED] = "measured"};
    return keys[alignment->basis];
}

struct tw_alignment_text tw_alignment_describe(const struct tw_alignment *alignment) {
    struct tw_alignment_text result = {"the trace's own clock"};
    const char *reference = alignment->reference[0] ? alignment->reference : "the host";
    if (tw_alignment_has_bound(alignment))
        snprintf(result.text, sizeof result.text, "within %s of the clock of %s, by round trips",
                 tw_format_duration(alignment->error_ns).text,
                 tw_printable(tw_span_of_text(reference)).text);
    else if (alignment->basis == TW_ALIGNED_WALL_CLOCK)
        return (struct tw_alignment_text){"by its own wall clock, whose error is unknown"};
    else if (alignment->basis == TW_ALIGNED_NOT)
        return (struct tw_alignment_text){"not aligned: nothing relates its clock to the others"};
    return result;
}
