/* Public option structs begin with their own size, so that fields can be appended. */
#pragma once

#include <stddef.h>

/* Fills `ours` from the caller's struct, or with zeros if that is NULL. Fields that the caller
 * does not know become zero. Returns -EINVAL if its size is unset, and -ENOTSUP if it sets a field
 * that this version does not know. */
int tw_options_import(void *ours, size_t our_size, const void *theirs);
