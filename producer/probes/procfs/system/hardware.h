/* What the machine says of itself. `root` is "" for its own files. Each function appends the fields
 * of a message, and returns 0 or a negative errno. */
#pragma once

#include "common/base/bytes.h"

/* CpuInfo, from /proc/cpuinfo and /sys. */
int tw_describe_cpus(const char *root, struct tw_bytes *out);

/* The names of the numbered interrupts, from /proc/interrupts. */
int tw_describe_interrupts(const char *root, struct tw_bytes *out);
