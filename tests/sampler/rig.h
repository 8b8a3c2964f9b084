/* What the sampler's tests share. They sample only their own programs. */
#pragma once

#include "proto/span.h"
#include "tests/ftrace/rig.h"

/* Before a command, takes away root's powers and leaves it the test's files. */
const char *tw_powerless(void);

/* These skip the test unless the kernel lets us sample our programs, and also itself and whole
 * CPUs. */
void tw_require_sampling(void);
void tw_require_sampling_privilege(void);

/* Skips it unless those without privilege may sample just their own user space. */
void tw_require_usual_paranoia(void);

/* Starts the daemon, and the probes after `prefix`. */
struct tw_process tw_start_services(const char *prefix);

/* Starts a command that runs sampler-target, and waits until that is ready. */
struct tw_process tw_start_target(const char *command);

/* Records into "trace" with a data source's config, beside linux.process_stats. */
struct tw_process tw_start_source(const char *config);

/* The same, with this in sampler_config. */
struct tw_process tw_start_sampler(const char *fields);

/* Lets the target go, and returns what it has printed by its end. */
const char *tw_play(struct tw_process target);

struct tw_seen_sample {
    uint64_t time_ns, weight, state, trigger, counter;
    int32_t pid, tid;
    bool is_in_kernel;
    const char *stack; /* as in ";main;spin;" */
};

/* Of the file "trace". Lives as long as the test. */
struct tw_seen {
    struct tw_seen_sample samples[16384];
    size_t count;
    uint64_t n_lost;
    size_t n_switches;
};

const struct tw_seen *tw_read_samples(void);

/* Those of a thread, or with 0 of any, whose stack has this part. */
size_t tw_count_samples(const struct tw_seen *seen, int32_t tid, const char *part);

int32_t tw_tid_of(const char *printed, const char *role);

/* Checks that a thread has a sample in spin() for each millisecond that it spun. */
void tw_assert_spin_sampled(const struct tw_seen *seen, const char *printed, const char *role);
