/* A service's state in Prometheus' text format. */
#pragma once

#include "proto/span.h"

/* Writes the metrics of a ServiceState to standard output. Returns the exit status. */
int tw_metrics_print(struct tw_span state);
