/* One session's sampling of this process, and the thread that follows the host's threads and turns
 * snapshots into packets. Calls on one sampler must not overlap. */
#pragma once

#include <tracewire.h>

#include "common/sampling/plan.h"

struct tw_own_sampler;

/* Returns once the timers run. The caller has every signal blocked. `plan` has one timer trigger,
 * and outlives the sampler, as does `only`: the threads to sample, or NULL for all. */
int tw_own_sampler_start(struct tw_own_sampler **out, struct tw_data_source *source,
                         uint64_t instance, const struct tw_sample_plan *plan,
                         const struct tw_id_list *only, struct tw_error *error);

/* Returns once the samples so far are in shared memory. */
void tw_own_sampler_flush(struct tw_own_sampler *sampler);

/* Ends the timers, delivers the last samples and frees it. */
void tw_own_sampler_stop(struct tw_own_sampler *sampler);

/* As the host exits: delivers the last samples, unless the CLOCK_MONOTONIC deadline comes first.
 * It frees nothing, since exit() may have interrupted malloc(). No other call may follow. */
void tw_own_sampler_finish(struct tw_own_sampler *sampler, const struct timespec *deadline);

/* In a forked child: closes its descriptors. Its memory may be half changed, and is abandoned. */
void tw_own_sampler_disown(struct tw_own_sampler *sampler);
