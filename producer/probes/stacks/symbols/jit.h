/* The names that a JIT compiler gives its code: lines of "START SIZE NAME", the numbers in hex,
 * that it appends to /tmp/perf-PID.map. A later line wins over the ones it overlaps. */
#pragma once

#include <sys/types.h>

#include "producer/probes/stacks/symbols/table.h"

struct tw_jit_map {
    char name[24];
    bool knows_owner;
    uid_t owner;
    ino_t inode;
    off_t n_read; /* bytes, up to the end of a line */
    uint32_t n_lines;
};

/* Learns what the process calls itself, which it can only while that lives. */
void tw_jit_map_init(struct tw_jit_map *map, int32_t pid);

/* Adds the lines that are new in the file in `folder`, until the table takes `max_bytes`. Returns
 * why some are missing, or NULL. */
const char *tw_jit_map_update(struct tw_jit_map *map, int folder, struct tw_symbol_table *table,
                              size_t max_bytes);
