#include "common/wire/writer.h"

#include <endian.h>

static void put_tag_and_varint(struct tw_bytes *out, uint32_t tag, uint64_t value) {
    uint8_t encoded[2 * TW_VARINT_MAX_BYTES];
    const uint8_t *end = tw_varint_write(tw_varint_write(encoded, tag), value);
    tw_bytes_append(out, encoded, (size_t)(end - encoded));
}

void tw_wire_put_varint(struct tw_bytes *out, uint32_t field, uint64_t value) {
    put_tag_and_varint(out, TW_TAG(field, TW_WIRE_VARINT), value);
}

void tw_wire_put_fixed64(struct tw_bytes *out, uint32_t field, uint64_t value) {
    uint8_t tag[TW_VARINT_MAX_BYTES];
    tw_bytes_append(out, tag, (size_t)(tw_varint_write(tag, TW_TAG(field, TW_WIRE_FIXED64)) - tag));
    value = htole64(value);
    tw_bytes_append(out, &value, sizeof value);
}

void tw_wire_put_bytes(struct tw_bytes *out, uint32_t field, struct tw_span value) {
    put_tag_and_varint(out, TW_TAG(field, TW_WIRE_BYTES), value.size);
    tw_bytes_append(out, value.data, value.size);
}

size_t tw_wire_begin(struct tw_bytes *out, uint32_t field) {
    put_tag_and_varint(out, TW_TAG(field, TW_WIRE_BYTES), 0);
    return out->size;
}

/* One byte was left for the length. A longer one moves the content, so the result is canonical. */
void tw_wire_end(struct tw_bytes *out, size_t begun) {
    const size_t length = out->size - begun;
    const size_t extra = tw_varint_size(length) - 1;
    if (!tw_bytes_reserve(out, extra))
        return;
    if (extra)
        memmove(out->data + begun + extra, out->data + begun, length);
    tw_varint_write(out->data + begun - 1, length);
    out->size += extra;
}
