/* What a test and the injector tell each other, in a file that both map.
 *
 * Threads interleave differently in each run, so a call is not named by its place among all calls.
 * It is the Nth at a *site*: one function of the C library, reached through one chain of our own
 * functions. All that a dependency does of that kind for one call of ours is a single site. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define SCRIPT_VARIABLE "TW_FAULTS_SCRIPT"

enum {
    MAX_SITES = 4096,
    MAX_FRAMES = 6,
    MAX_NAME = 48,
};

struct fault {
    uint64_t site; /* 0 for none */
    uint32_t ordinal;
    uint32_t max_descriptors; /* 0 to leave the limit alone */
};

struct site {
    _Atomic uint64_t id; /* 0 while the slot is free */
    _Atomic uint32_t n_calls;
};

struct frame {
    char module[MAX_NAME]; /* from the build folder */
    uint64_t offset;
};

/* What the process still held when it exited. */
struct holdings {
    int64_t n_descriptors;
    int64_t mapped_bytes;
};

struct script {
    /* From the test. With no fault at all, the injector takes a census of the sites. */
    struct fault fault;
    atomic_bool is_paused; /* calls are neither counted nor failed */

    /* From the injector. */
    struct site sites[MAX_SITES];
    _Atomic uint32_t n_calls_at_fault_site;
    atomic_int most_descriptors;
    char failed_call[MAX_NAME]; /* empty until the fault has happened */
    struct frame frames[MAX_FRAMES];
    char aborted_by[MAX_NAME]; /* the library that called abort() */
    struct holdings at_exit;
};
