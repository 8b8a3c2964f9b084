/* A trace that the user named, for the commands that read files. */
#pragma once

#include "consumer/trace/packets/records.h"

struct tw_input {
    int fd; /* the caller closes it */
    const char *name;
};

/* "-" is standard input. On a failure it has said why, and `fd` is -1. */
struct tw_input tw_input_open(const char *path);

void tw_input_warn_of_flaws(const struct tw_input *input, const struct tw_trace_flaws *flaws);
