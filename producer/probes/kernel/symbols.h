/* The names of the kernel's functions, by address. The table takes a few megabytes, so there is
 * one for the process, and only while somebody holds it. For the loop's thread alone. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

struct tw_kernel_symbols;

/* Shares the table of the running kernel, which the first holder reads. Returns -EACCES if the
 * kernel hides its addresses. */
int tw_kernel_symbols_acquire(struct tw_kernel_symbols **out, struct tw_error *error);

/* A table of the caller's own, from a file in the format of /proc/kallsyms. */
int tw_kernel_symbols_read(struct tw_kernel_symbols **out, const char *path,
                           struct tw_error *error);

/* For either kind. Accepts NULL. */
void tw_kernel_symbols_release(struct tw_kernel_symbols *symbols);

/* The function that holds `address`, lent for the table's life, or NULL. */
const char *tw_kernel_symbols_find(const struct tw_kernel_symbols *symbols, uint64_t address);
