/* Appends protobuf fields to a byte buffer. Check the buffer's `failed` once, at the end. */
#pragma once

#include "common/base/bytes.h"
#include "common/wire/varint.h"

/* Cast a negative number through int64_t: protobuf sign-extends even a 32-bit field. */
void tw_wire_put_varint(struct tw_bytes *out, uint32_t field, uint64_t value);

void tw_wire_put_fixed64(struct tw_bytes *out, uint32_t field, uint64_t value);

void tw_wire_put_bytes(struct tw_bytes *out, uint32_t field, struct tw_span value);

/* Opens a nested message of a length not yet known. Pass the result to tw_wire_end(). */
size_t tw_wire_begin(struct tw_bytes *out, uint32_t field);

void tw_wire_end(struct tw_bytes *out, size_t begun);
