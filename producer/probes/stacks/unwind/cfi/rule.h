/* How to get from one instruction to its function's caller: a row of CFI, taken from libdw once and
 * kept in a form that is quick to apply. */
#pragma once

#include <elfutils/libdw.h>

#include "producer/probes/stacks/unwind/cfi/machine.h"

/* Where a value is to be had. */
struct tw_location {
    enum {
        TW_FROM_CFA,
        TW_FROM_REGISTER,
        TW_FROM_EXPRESSION,
    } source;
    uint8_t target;  /* the caller's register that it gives */
    bool is_address; /* of the value, rather than the value */
    union {
        struct {
            uint64_t offset;
            uint8_t base; /* a register */
        };
        struct {
            const Dwarf_Op *ops; /* the CFI's */
            size_t n_ops;
        };
    };
};

struct tw_rule {
    bool is_outermost;    /* as in _start and clone */
    bool is_signal_frame; /* its "caller" was interrupted, and made no call */
    uint8_t return_register;
    uint8_t n_saved;
    struct tw_location cfa;
    struct tw_location saved[]; /* other registers keep their values */
};

/* To be freed, and used only while `cfi` lives. NULL if there is no CFI, no usable row for
 * `address` or no memory. */
struct tw_rule *tw_rule_new(Dwarf_CFI *cfi, uint64_t address);

/* Makes `machine` the caller's. Returns 0, -EFAULT if the frame lies beyond the copied stack,
 * -ERANGE if it can be on no stack, or -EINVAL if the rule cannot be evaluated. */
int tw_rule_apply(const struct tw_rule *rule, struct tw_machine *machine);
