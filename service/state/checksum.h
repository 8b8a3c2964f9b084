/* Tells a damaged file from a sound one, cheaply enough to be taken of every chunk. */
#pragma once

#include "proto/span.h"

/* Never 0. */
uint32_t tw_checksum(struct tw_span data);
