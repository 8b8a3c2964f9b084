/* Where a process has its code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* An executable mapping. It replaces whatever it overlaps. */
struct tw_raw_mapping {
    uint64_t start, end, file_offset;
    uint64_t device, inode; /* 0 if unknown */
    const char *path;       /* as the process sees it; also "[vdso]" or "//anon" */
};

/* From a line of /proc/PID/maps, without its newline, into which the path then points. False unless
 * the mapping is executable. */
bool tw_raw_mapping_parse(const char *line, struct tw_raw_mapping *mapping);
