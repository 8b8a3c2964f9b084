/* Tells damaged bytes from sound ones, cheaply enough to be taken of every chunk. */
#pragma once

#include "proto/span.h"

/* Never 0. */
uint32_t tw_checksum(struct tw_span data);

/* The same, and copies the data in the one pass. */
__attribute__((nonnull)) uint32_t tw_checksum_copy(uint8_t *copy, struct tw_span data);
