#include "consumer/merge/alignment.h"

#include "common/wire/alignment_fields.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "consumer/trace/model/model.h"

static void put_estimate(struct tw_bytes *out, int64_t shift_ns, uint64_t error_ns,
                         const char *reference) {
    tw_wire_put_varint(out, TW_ALIGNMENT_SHIFT, (uint64_t)shift_ns);
    tw_wire_put_varint(out, TW_ALIGNMENT_ERROR, error_ns);
    if (reference)
        tw_wire_put_bytes(out, TW_ALIGNMENT_REFERENCE,
                          tw_span_of(reference, strnlen(reference, TW_REFERENCE_NAME_BYTES - 1)));
}

void tw_alignment_put_measurements(struct tw_bytes *out,
                                   const struct tw_clock_measurement *measurements, size_t count) {
    tw_wire_put_varint(out, TW_ALIGNMENT_VERSION, TW_ALIGNMENT_CURRENT);
    for (size_t i = 0; i < count; i++) {
        const size_t begun = tw_wire_begin(out, TW_ALIGNMENT_MEASUREMENT);
        put_estimate(out, measurements[i].offset_ns, measurements[i].error_ns,
                     measurements[i].reference);
        tw_wire_end(out, begun);
    }
}

void tw_alignment_put_outcome(struct tw_bytes *out, const struct tw_alignment *alignment) {
    tw_wire_put_varint(out, TW_ALIGNMENT_VERSION, TW_ALIGNMENT_CURRENT);
    tw_wire_put_varint(out, TW_ALIGNMENT_BASIS, alignment->basis);
    put_estimate(out, alignment->shift_ns, alignment->error_ns, alignment->reference);
}

void tw_alignment_put_record(struct tw_bytes *out, const char *machine_name,
                             const struct tw_clock_measurement *measurements, size_t count) {
    const size_t packet = tw_wire_begin(out, TW_TRACE_PACKET);
    const size_t payload = tw_wire_begin(out, TW_PACKET_ALIGNMENT);
    tw_alignment_put_measurements(out, measurements, count);
    if (machine_name)
        tw_wire_put_bytes(out, TW_ALIGNMENT_MACHINE_NAME, tw_span_of_text(machine_name));
    tw_wire_end(out, payload);
    tw_wire_end(out, packet);
}

static struct tw_span reference_of(struct tw_span measurement) {
    return tw_wire_find(measurement, TW_ALIGNMENT_REFERENCE).bytes;
}

static bool measure_against(struct tw_alignment *alignment, struct tw_span encoded,
                            struct tw_span reference) {
    int64_t lowest_ns = INT64_MAX, highest_ns = INT64_MIN;
    struct tw_wire_reader fields = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);) {
        const int64_t offset_ns = (int64_t)tw_wire_find(field.bytes, TW_ALIGNMENT_SHIFT).value;
        const uint64_t error_ns = tw_wire_find(field.bytes, TW_ALIGNMENT_ERROR).value;
        int64_t low_ns, high_ns;
        if (field.number != TW_ALIGNMENT_MEASUREMENT ||
            !tw_span_equal(reference_of(field.bytes), reference) ||
            __builtin_sub_overflow(offset_ns, error_ns, &low_ns) ||
            __builtin_add_overflow(offset_ns, error_ns, &high_ns))
            continue;
        lowest_ns = TW_MIN(lowest_ns, low_ns);
        highest_ns = TW_MAX(highest_ns, high_ns);
    }
    if (lowest_ns > highest_ns)
        return false;
    const uint64_t width_ns = (uint64_t)highest_ns - (uint64_t)lowest_ns;
    *alignment = (struct tw_alignment){.basis = TW_ALIGNED_MEASURED,
                                       .shift_ns = lowest_ns + (int64_t)(width_ns / 2),
                                       .error_ns = width_ns - width_ns / 2};
    tw_alignment_set_reference(alignment, reference);
    return true;
}

bool tw_alignment_measure(struct tw_alignment *alignment, struct tw_span encoded,
                          const char *preferred) {
    return measure_against(alignment, encoded, tw_span_of_text(preferred)) ||
           measure_against(alignment, encoded,
                           reference_of(tw_first_text(encoded, TW_ALIGNMENT_MEASUREMENT)));
}
