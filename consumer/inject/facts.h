/* What can be learned about a process without touching it, and the refusal that follows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/error.h"

/* All zeros is a process that nothing stands in the way of. */
struct tw_inject_facts {
    pid_t pid;
    pid_t thread_of; /* if `pid` names a thread other than the first */
    bool is_missing;
    bool has_exited;
    bool is_kernel_thread;
    bool is_stopped;
    pid_t tracer;
    char tracer_name[32];

    bool is_denied; /* the kernel keeps us from its memory; the next group says why */
    uid_t uid;
    bool is_other_user;
    bool is_undumpable;
    bool has_more_capabilities;
    bool we_have_ptrace_capability;
    int yama_scope;

    bool is_other_architecture;
    bool is_static;
    bool has_shadow_stack;
    bool has_strict_seccomp;
    bool has_small_file_limit; /* copying the library would raise SIGXFSZ */
};

struct tw_inject_facts tw_inject_facts_of(pid_t pid, size_t library_bytes);

/* 0 if injection may be tried. A pure function of the facts. */
int tw_inject_refusal(const struct tw_inject_facts *facts, struct tw_error *error);

/* The start of a file in /proc/PID, as text. Empty if it cannot be read. */
struct tw_proc_text {
    char text[8192];
};

struct tw_proc_text tw_proc_read(pid_t pid, const char *name);

/* The number on a line of /proc/PID/status, or 0. */
uint64_t tw_proc_number(const struct tw_proc_text *status, const char *key, int base);
