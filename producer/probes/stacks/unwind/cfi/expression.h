/* The DWARF expressions that CFI uses for PLT stubs, signal frames and realigned stacks. */
#pragma once

#include <elfutils/libdw.h>

#include "producer/probes/stacks/unwind/cfi/machine.h"

/* Returns 0, -EFAULT if it reads outside the copied stack, or -EINVAL if it is malformed or has an
 * operation that is not known here. Branches are not, so it always ends. */
int tw_expression_evaluate(const Dwarf_Op *ops, size_t n_ops, const struct tw_machine *machine,
                           uint64_t cfa, uint64_t *result);
