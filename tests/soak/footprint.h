/* What a process holds, as the kernel tells it. */
#pragma once

#include "tests/support/process.h"

struct tw_footprint {
    long n_descriptors;
    long n_threads;
    long n_file_mappings; /* shared memory included */
    long n_other_mappings;
    long private_kib;
};

struct tw_footprint tw_measure_footprint(pid_t pid);

/* The entries that match a pattern of glob(3). */
long tw_count_files(const char *pattern);
