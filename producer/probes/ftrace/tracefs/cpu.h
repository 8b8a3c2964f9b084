/* One CPU's ring buffer in an instance. An offline CPU has one too, which cannot be read. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum {
    TW_CPU_BATCH_PAGES = 64 /* few enough to be in the cache still when they are decoded */
};

/* What the kernel has counted since the buffer was last reset, and what it holds now. */
struct tw_cpu_counters {
    uint64_t n_overwritten, n_commit_overruns, n_dropped, n_read;
    uint64_t n_entries, n_bytes;
    double oldest_s, now_s;
};

/* One more than the highest CPU that the machine can have, or a negative errno. */
int tw_cpu_count(int instance_fd);

/* Returns a descriptor that never blocks, or a negative errno: -ENOENT for a gap in the numbers. */
int tw_cpu_open(int instance_fd, uint32_t cpu);

/* Takes up to a batch of pages in one system call. Returns how many, or a negative errno. */
ssize_t tw_cpu_read(int fd, uint8_t *pages, size_t page_bytes);

/* All zeros if they cannot be read. */
struct tw_cpu_counters tw_cpu_counters(int instance_fd, uint32_t cpu);
