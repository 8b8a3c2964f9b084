/* A preloaded library that fails one call to the C library, as a script tells it to. calls.c stands
 * in for the functions, and injector.c decides. */
#pragma once

#include "tests/faults/injector/script.h"

extern _Atomic int64_t mapped_bytes;

/* Counts a call, and tells whether it is the one. */
bool must_fail(const char *call);

bool limits_descriptors(void);

void note_abort(void *caller);
