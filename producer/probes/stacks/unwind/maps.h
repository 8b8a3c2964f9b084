/* Reads a process's executable mappings from /proc. */
#pragma once

#include <stdio.h>

#include "producer/probes/stacks/raw.h"

struct tw_maps {
    FILE *file;
    char *line;
    size_t capacity;
};

/* A process that has gone, or is not ours to read, has no mappings. */
void tw_maps_open(struct tw_maps *maps, int32_t pid);

void tw_maps_close(struct tw_maps *maps);

/* False at the end. The path is lent until the next call. */
bool tw_maps_next(struct tw_maps *maps, struct tw_raw_mapping *mapping);
