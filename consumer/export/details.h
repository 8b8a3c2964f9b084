/* An event's arguments and flows, kept from when it is read until its slice closes. They are stored
 * as one DebugAnnotation, whose members are the arguments, beside the event's flow fields. In place
 * of each interned id stands the address of the model's text. So only tw_details_keep() may make
 * the spans that the others here read. */
#pragma once

#include "common/wire/reader.h"
#include "consumer/trace/packets/sequence.h"

enum {
    TW_MAX_ARGUMENT_DEPTH = 32 /* what is nested deeper is left out */
};

/* All zeros is an empty store. */
struct tw_details {
    struct tw_id_map waiting;
    struct tw_bytes scratch;
};

/* Keeps what the event has, if anything, under its tag. Returns 0 or -ENOMEM. */
int tw_details_keep(struct tw_details *details, const struct tw_trace_event *event);

/* Empty if there are none. */
struct tw_span tw_details_borrow(const struct tw_details *details, uint64_t tag);

void tw_details_forget(struct tw_details *details, uint64_t tag);

void tw_details_deinit(struct tw_details *details);

enum tw_argument_kind {
    TW_ARGUMENT_NULL,
    TW_ARGUMENT_BOOL,
    TW_ARGUMENT_INT,
    TW_ARGUMENT_UINT,
    TW_ARGUMENT_POINTER,
    TW_ARGUMENT_REAL,
    TW_ARGUMENT_TEXT,
    TW_ARGUMENT_OBJECT,
    TW_ARGUMENT_ARRAY,
};

struct tw_argument {
    enum tw_argument_kind kind;
    struct tw_span name;
    union {
        uint64_t bits;
        double real;
    };
    struct tw_span content; /* the text, or the arguments within an object or array */
};

/* Takes a reader of an event's details, or of an argument's content. */
bool tw_argument_next(struct tw_wire_reader *reader, struct tw_argument *argument);
