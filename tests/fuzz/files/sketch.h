/* A sketch is a protobuf message as text, by field number:
 *
 *     #1:7 2:-1 3=4096 4"text" 5[1 2 3] 6{1:7}
 *
 * is two varints, a fixed64, a string, a packed list and a nested message. Any text after the '#'
 * encodes to a sound message, so a fuzzer can grow values and move fields without mending lengths.
 */
#pragma once

#include "common/base/bytes.h"

/* Appends what a sketch encodes to. Other input is appended as it is. */
void tw_sketch_encode(struct tw_bytes *out, struct tw_span input);

/* Adds two seeds: the sketch, and its encoding. */
void tw_sketch_add_seeds(const char *sketch);
