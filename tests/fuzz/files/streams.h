/* Input and output that stay in memory, and checks of what was written. */
#pragma once

#include <stdio.h>

#include "common/base/bytes.h"

/* A descriptor at the start of `content`, for the caller to close. */
int tw_fuzz_file_of(struct tw_span content);

/* Write to `file`, between the two calls below. */
struct tw_fuzz_output {
    FILE *file;
    char *data;
    size_t size;
};

#define TW_AUTO_FUZZ_OUTPUT TW_AUTO(tw_fuzz_output_deinit)

void tw_fuzz_output_init(struct tw_fuzz_output *output);

void tw_fuzz_output_deinit(struct tw_fuzz_output *output);

/* All that was written so far. */
struct tw_span tw_fuzz_output_span(struct tw_fuzz_output *output);

/* Whether a terminal would only show it: no control character but tabs and line ends. */
bool tw_fuzz_is_inert(struct tw_span text);

bool tw_fuzz_is_json(struct tw_span text);
