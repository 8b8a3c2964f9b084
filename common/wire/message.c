#include "common/wire/message.h"

#include <pb_decode.h>
#include <pb_encode.h>

#include "common/wire/writer.h"
#include "proto/fields.h"

bool tw_message_decode(struct tw_message message, struct tw_span input) {
    pb_istream_t stream = tw_field_stream(input);
    if (pb_decode(&stream, message.type, message.value))
        return true;
    tw_message_release(message);
    return false;
}

void tw_message_release(struct tw_message message) {
    tw_field_release(message.type, message.value);
    pb_release(message.type, message.value);
}

static bool append(pb_ostream_t *stream, const pb_byte_t *data, size_t size) {
    struct tw_bytes *out = stream->state;
    tw_bytes_append(out, data, size);
    return !out->failed;
}

void tw_message_encode(struct tw_bytes *out, struct tw_message message) {
    pb_ostream_t stream = {.callback = append, .state = out, .max_size = SIZE_MAX};
    if (message.type && !pb_encode(&stream, message.type, message.value))
        out->failed = true;
}

void tw_message_encode_field(struct tw_bytes *out, uint32_t field, struct tw_message message) {
    const size_t begun = tw_wire_begin(out, field);
    tw_message_encode(out, message);
    tw_wire_end(out, begun);
}
