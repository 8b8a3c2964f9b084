/* Runs a scenario again and again, with another fault in one of its programs each time.
 *
 * A first run has no fault, and counts. Each later one is a test of its own, in a folder and a
 * process group of its own, and the sweep fails with the list of those that did. */
#pragma once

#include "tests/faults/injector/script.h"
#include "tests/support/report.h"

/* Begins a command whose program gets the fault. Only one command in a scenario may have it. */
#define FAULTY "exec env $TW_FAULTS_ENVIRONMENT "

typedef void scenario(void);

/* Fails allocations and system calls. Under TW_TEST_LONG that is the first call at every site and
 * a later one that the seed picks; otherwise it is a seeded `n_sampled` of those. */
void sweep_calls(scenario *play, unsigned n_sampled);

/* Sets the limit on open files to each value from 3 to what the scenario needs, sampled alike. */
void sweep_descriptors(scenario *play, unsigned n_sampled);

/* Only the first run, for a scenario that brings its own trouble and wants the calls counted. */
void play_without_fault(scenario *play);

/* ---- For a scenario ---- */

extern struct script *script;

/* Whether a call has been failed, or descriptors are limited. Until then nothing may go wrong. */
bool has_fault_struck(void);

/* Waits for the faulty program. It must not have crashed or kept more descriptors and mappings than
 * it does without a fault, and if it has failed it must have said why. */
struct tw_outcome judge(struct tw_process process);

/* The trace has `n_written` events, or it says what it lacks. */
void assert_accounted_for(const char *trace, uint64_t n_written);
