/* Finds the separate debug file of a binary, and accepts it only by build id or checksum. */
#pragma once

#include "common/sampling/plan.h"
#include "producer/probes/stacks/symbols/elf/elf_file.h"

struct tw_debug_search {
    const struct tw_sample_plan *plan;
    Elf *binary;
    const char *path; /* of the binary, in `root` */
    int root;         /* of its process, or TW_OUR_ROOT */
    const char *wanted_section;
};

/* A descriptor; -ENOENT, or -ELIBACC if fetching was asked for and libdebuginfod is missing. */
int tw_debug_file_open(const struct tw_debug_search *search);
