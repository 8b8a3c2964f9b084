/* What the targets that read traces share. */
#pragma once

#include "proto/span.h"

/* Track events, kernel events, samples and the service's packets, plain and compressed. */
void tw_fuzz_add_trace_seeds(void);

/* A descriptor of the trace that the input is, or is a sketch of. The caller closes it. */
int tw_fuzz_open_trace(struct tw_span input);
