/* nanopb messages to and from bytes. */
#pragma once

#include <pb.h>

#include "common/base/bytes.h"

/* A message and its type, so that the two cannot be mismatched. All zeros is an empty message. */
struct tw_message {
    const pb_msgdesc_t *type;
    void *value;
};

/* TW_MESSAGE(perfetto_FlushRequest, &request); does not compile with a pointer to another type. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is a type */
#define TW_MESSAGE(name, pointer)                                                                  \
    ((struct tw_message){&name##_msg,                                                              \
                         (void *)_Generic((pointer), name * : (pointer), const name * : (pointer))})
/* NOLINTEND(bugprone-macro-parentheses) */
#define TW_NO_MESSAGE ((struct tw_message){0})

/* Sets an optional scalar and its presence flag: TW_SET(request, timeout_ms, 500). */
#define TW_SET(message, field, new_value)                                                          \
    ((message).has_##field = true, (message).field = (new_value))

/* Decodes into a zeroed struct, whose spans then point into `input`. If the type has arrays on the
 * heap, call tw_message_release() after a success. */
bool tw_message_decode(struct tw_message message, struct tw_span input);

void tw_message_release(struct tw_message message);

/* These append to `out`, and allocate only if it does. */
void tw_message_encode(struct tw_bytes *out, struct tw_message message);

void tw_message_encode_field(struct tw_bytes *out, uint32_t field, struct tw_message message);
