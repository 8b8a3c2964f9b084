/* The field types that our nanopb messages use beyond nanopb's own.
 *
 * Strings, bytes and messages that must travel on unchanged are spans into the decoded input, so
 * they cost no copy and have no 64 KiB limit. Repeated numbers are written one tag per element,
 * the only form that Perfetto reads. */
#pragma once

#include <pb.h>

#include "proto/span.h"

/* Decoding allocates `items`. */
struct tw_numbers {
    uint64_t *items;
    size_t count;
};

/* The only kind of stream from which spans can be decoded. */
pb_istream_t tw_field_stream(struct tw_span input);

/* Frees the lists of numbers in a message, which pb_release() does not know of. */
void tw_field_release(const pb_msgdesc_t *type, void *message);

/* Called by nanopb for each such field, with one of the two streams. */
bool tw_field_callback(pb_istream_t *input, pb_ostream_t *output, const pb_field_t *field);
