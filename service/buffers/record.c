#include "service/buffers/record.h"

#include "common/base/checksum.h"

uint32_t tw_record_header_sum(const struct tw_record *record) {
    struct tw_record fixed = *record;
    fixed.stored_flags &= (uint16_t) ~(TW_RECORD_NEEDS_PATCH | TW_RECORD_GIVEN_UP);
    return tw_checksum(tw_span_of(&fixed, offsetof(struct tw_record, header_sum)));
}

uint32_t tw_record_data_sum(const struct tw_record *record) {
    return tw_checksum(tw_span_of(record->data, record->size));
}
