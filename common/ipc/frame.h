/* Frames: a 4-byte little-endian length, then a perfetto.Frame.
 *
 * The writers append to a byte buffer and allocate only if it does. A frame that would pass the
 * limit fails the buffer. */
#pragma once

#include "common/ipc/rpc.h"
#include "common/wire/message.h"

enum {
    TW_FRAME_PREFIX_BYTES = 4,
    TW_FRAME_MAX_BYTES = 128 * 1024,                 /* with the prefix, in either direction */
    TW_FRAME_MAX_PAYLOAD = TW_FRAME_MAX_BYTES - 128, /* arguments or a result that surely fit */
};

enum tw_frame_status {
    TW_FRAME_WHOLE,
    TW_FRAME_PARTIAL,
    TW_FRAME_OVERSIZE, /* there is no way to find the next frame: close the connection */
};

/* Takes the first frame off the front of `input`, if all of it is there. */
enum tw_frame_status tw_frame_take_within(size_t max_bytes, struct tw_span *input,
                                          struct tw_span *body);

static inline enum tw_frame_status tw_frame_take(struct tw_span *input, struct tw_span *body) {
    return tw_frame_take_within(TW_FRAME_MAX_BYTES, input, body);
}

void tw_frame_put(struct tw_bytes *out, const perfetto_Frame *frame);

void tw_frame_put_bind(struct tw_bytes *out, uint64_t request_id, enum tw_port port);

/* Use as `request_id` to ask for no reply. */
#define TW_NO_REPLY UINT64_C(0)

void tw_frame_put_call(struct tw_bytes *out, const struct tw_binding *binding, uint64_t request_id,
                       enum tw_method method, struct tw_message arguments);

enum tw_reply_kind {
    TW_REPLY_FAILED,
    TW_REPLY_LAST,
    TW_REPLY_MORE,
};

/* A reply whose result the caller appends to `out` between the two calls. */
struct tw_open_reply {
    size_t frame_at;
    size_t reply_at;
    size_t result_at;
};

struct tw_open_reply tw_frame_begin_reply(struct tw_bytes *out, uint64_t request_id,
                                          enum tw_reply_kind kind);

void tw_frame_end_reply(struct tw_bytes *out, struct tw_open_reply reply);
