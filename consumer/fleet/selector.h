/* Which hosts a job is for. Operators and agents decide it with the same code. */
#pragma once

#include "common/base/error.h"
#include "proto/tracewire/fleet.pb.h"

/* "KEY=VALUE", into spans of `text`. The value may be empty. */
int tw_label_parse(const char *text, tracewire_FleetLabel *label, struct tw_error *error);

/* Takes the selector's labels and hosts into account. Labels of one key are alternatives, and each
 * key must match. */
bool tw_selector_matches(const tracewire_FleetSelector *selector, const char *host,
                         const tracewire_FleetLabel *labels, size_t n_labels);

/* The host's place in the job's lottery: the same for whoever asks, and unrelated between jobs. */
uint64_t tw_selector_rank(const char *job, const char *host);

/* Whether the host is within the selector's percentage, where each host decides by itself. */
bool tw_selector_draws(const tracewire_FleetSelector *selector, const char *job, const char *host);
