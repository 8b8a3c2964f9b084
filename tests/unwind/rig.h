/* A subject that has run a scenario and now waits, its captures, and an unwinder that has been told
 * nothing. All live as long as the test. */
#pragma once

#include "producer/probes/stacks/unwind/unwinder.h"
#include "tests/support/process.h"
#include "tests/unwind/capture.h"

struct tw_subject {
    struct tw_process process;
    struct tw_unwinder *unwinder;
    const struct tw_capture *captures;
    size_t n_captures;
    struct tw_raw_mapping mappings[32];
    size_t n_mappings;
};

/* `command` is the program and its scenario. */
struct tw_subject *tw_subject_run(const char *command);

/* Tells the unwinder that `pid` has executed and mapped what the subject has. */
void tw_subject_announce(const struct tw_subject *subject, int32_t pid);

struct tw_raw_stack tw_capture_raw(const struct tw_capture *capture);

struct tw_stack tw_subject_unwind(const struct tw_subject *subject, int32_t pid, size_t index);

/* Such as "leaf < ? < main < _start: complete". */
const char *tw_stack_text(struct tw_stack stack);
