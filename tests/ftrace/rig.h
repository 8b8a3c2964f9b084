/* What the tests of linux.ftrace share. They use the real kernel, beside whoever else does. */
#pragma once

#include "tests/cli/rig.h"

#define TW_TRACEFS "/sys/kernel/tracing"

/* Moves the test to a mount namespace in which /sys/kernel is empty, or skips it. */
void tw_hide_tracefs(void);

/* The same, with tracefs mounted in its usual place. */
void tw_require_tracefs(void);

/* Starts tracewire-probes after `prefix`, and waits until the service knows its sources. */
struct tw_process tw_start_probes(const char *prefix);

/* Checks that they end cleanly. */
void tw_stop_probes(struct tw_process probes);

/* A TraceConfig with this in its ftrace_config. */
const char *tw_ftrace_config(const char *fields);

/* Records into `trace` with this in ftrace_config. */
struct tw_process tw_start_ftrace(const char *trace, const char *fields);

/* Ends a recording, which must succeed, and returns what it told its user. */
const char *tw_finish(struct tw_process recording);

/* The folder of the one instance that these probes have, or NULL if they have none. */
const char *tw_instance_of(struct tw_process probes);

/* The contents of a file of an instance, up to its last newline. */
const char *tw_setting(const char *instance, const char *file);

int tw_open_marker(const char *instance);

void tw_mark(int marker_fd, const char *text, size_t count);

/* ---- Traces, without Perfetto's reader ---- */

enum tw_scan_field {
    TW_SCAN_PRINT = 3,
    TW_SCAN_SCHED_SWITCH = 4,
    TW_SCAN_SCHED_WAKING = 20,
    TW_SCAN_TASK_NEWTASK = 235,
    TW_SCAN_TASK_RENAME = 236,
    TW_SCAN_SYS_ENTER = 329,
    TW_SCAN_SYS_EXIT = 330,
    TW_N_SCAN_FIELDS = 1024,
};

struct tw_scan {
    size_t n_events, n_by_field[TW_N_SCAN_FIELDS]; /* compact ones included */
    size_t n_compact;
    size_t n_markers;          /* that have the text asked for */
    size_t n_of_other_threads; /* than this one; not counting compact events */
    uint64_t syscalls, cpus;   /* masks; numbers from 63 up share the last bit */
    uint64_t clock;            /* of the last bundle */
    size_t n_loss_marks;
    uint64_t n_overrun;         /* in the last FtraceStats */
    const char *setup_problems; /* from FtraceStats, each followed by ';' */
};

/* Lives as long as the test. */
const struct tw_scan *tw_scan(const char *trace, const char *marker_text);
