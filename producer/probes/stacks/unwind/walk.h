/* Turns what was captured of one user stack into frames. */
#pragma once

#include "producer/probes/stacks/unwind/spaces.h"

struct tw_walk {
    const struct tw_space *space;
    struct tw_image *unknown;
    const struct tw_frame **frames; /* with room for TW_MAX_USER_FRAMES */
    size_t n_frames;
};

/* Sets the frames, as many as can be trusted, and says why there are no more. */
enum tw_stack_end tw_walk_user_stack(struct tw_walk *walk, const struct tw_raw_stack *raw);
