/* `tracewire-probes --resolve`: copies a trace, and replaces the in-process agent's raw packets
 * with the samples that the perf sampler writes. */
#pragma once

#include <stdio.h>

#include "common/sampling/plan.h"

/* Works as the input comes, since files and threads are best looked at while their process lives.
 * Whatever is not a raw packet is copied as it is. Notices go to standard error. */
int tw_resolve_stream(int input, FILE *output, struct tw_text_list debug_folders,
                      struct tw_error *error);
