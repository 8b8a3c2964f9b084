/* What the machine says of its processors. `root` is "" for its own files. */
#pragma once

#include "common/base/bytes.h"

/* Appends the fields of CpuInfo. Returns 0, or a negative errno if /proc/cpuinfo cannot be read. */
int tw_cpus_describe(const char *root, struct tw_bytes *out);
