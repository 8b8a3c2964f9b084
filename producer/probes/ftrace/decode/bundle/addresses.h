/* Keeps the kernel's addresses out of a trace: one would undo the randomisation of its layout. */
#pragma once

#include <nettle/aes.h>
#include <stdbool.h>

#include "producer/probes/kernel/symbols.h"

/* One for each session. */
struct tw_ftrace_addresses {
    struct aes128_ctx cipher;
    uint32_t word_bytes;
    struct tw_kernel_symbols *symbols; /* or NULL */
};

void tw_ftrace_addresses_init(struct tw_ftrace_addresses *addresses, uint32_t word_bytes);

void tw_ftrace_addresses_deinit(struct tw_ftrace_addresses *addresses);

/* Whether a value of unknown meaning lies where the kernel might. */
bool tw_ftrace_is_kernel_address(const struct tw_ftrace_addresses *addresses, uint64_t value);

/* A 48-bit stand-in, equal for equal addresses and otherwise meaningless. NULL stays 0. */
uint64_t tw_ftrace_address_alias(const struct tw_ftrace_addresses *addresses, uint64_t address);

/* The function that holds the address, or NULL. */
const char *tw_ftrace_address_name(const struct tw_ftrace_addresses *addresses, uint64_t address);
