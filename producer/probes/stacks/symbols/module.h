/* The files that processes execute, and the names of the functions in them.
 *
 * A set has one module for each file, however many processes map it. A module is opened when it is
 * acquired, as its process may soon be gone; its tables are read on first use. Files are untrusted,
 * and are read rather than mapped. A set and all it lends belong to one thread at a time, and sets
 * share nothing. */
#pragma once

#include <elfutils/libdw.h>

#include "common/sampling/plan.h"
#include "producer/probes/stacks/raw.h"

struct tw_modules;
struct tw_module;

/* Uses the plan's `debug_folders` and `fetches_debug_files`; the plan must outlive the set. Returns
 * NULL if memory is short. */
struct tw_modules *tw_modules_new(const struct tw_sample_plan *plan);

/* Release every module first. Accepts NULL. */
void tw_modules_free(struct tw_modules *modules);

/* The module behind a mapping of process `pid`, to be released. `mapping->device` is a dev_t, as
 * from makedev(). Anonymous memory gives a module of that process alone, named by its perf-PID.map.
 * A file that cannot be read gives one with a path and a problem. NULL if memory is short. */
struct tw_module *tw_modules_acquire(struct tw_modules *modules, int32_t pid,
                                     const struct tw_raw_mapping *mapping);

/* The kernel's function at `address`, lent for the set's life, or NULL. */
const char *tw_modules_kernel_function(struct tw_modules *modules, uint64_t address);

/* Why the function above has no names to give, or NULL if it has some or was never called. */
const char *tw_modules_kernel_problem(const struct tw_modules *modules);

/* One more hold, as for a fork. Returns `module`. */
struct tw_module *tw_module_retain(struct tw_module *module);

/* Accepts NULL. Whatever the functions below return is lent while the module is held. */
void tw_module_release(struct tw_module *module);

/* As the process saw it, without " (deleted)". */
const char *tw_module_path(const struct tw_module *module);

/* Raw bytes; empty if there is none. */
struct tw_span tw_module_build_id(const struct tw_module *module);

/* Whether it is anonymous memory, where an address that has no name now may get one later. */
bool tw_module_is_jit(const struct tw_module *module);

/* Why some or all of its functions have no names, such as "it is not a regular file", or NULL. That
 * it is stripped is known only once a name has been asked for. */
const char *tw_module_problem(const struct tw_module *module);

/* What to subtract from an address in `mapping` to get the module's own address, which is what its
 * symbols and CFI use. It is 0 for a JIT, and gives file offsets where the file is unreadable. */
uint64_t tw_module_bias(const struct tw_module *module, const struct tw_raw_mapping *mapping);

/* Call frame information, or NULL. Ask for the second only when the first has no answer: it may
 * have to come from a separate debug file. */
Dwarf_CFI *tw_module_eh_frame(struct tw_module *module);

Dwarf_CFI *tw_module_debug_frame(struct tw_module *module);

/* The demangled name of the function that holds the module's own `address`, or NULL. */
const char *tw_module_function(struct tw_module *module, uint64_t address);
