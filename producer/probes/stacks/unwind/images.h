/* What has been learnt of each module, shared by all the processes that map it: for every address
 * that was in a stack, its frame and its rule. An image lives while it is held. */
#pragma once

#include "producer/probes/stacks/unwind/cfi/rule.h"
#include "producer/probes/stacks/unwind/unwinder.h"

struct tw_images;

enum {
    TW_EXEC_PC = 1, /* in the unknown image, that of the frame "[exec]" */
};

/* Returns NULL if memory is short. */
struct tw_images *tw_images_new(const struct tw_sample_plan *plan);

/* Release every image first. Accepts NULL. */
void tw_images_free(struct tw_images *images);

/* The image behind a mapping of process `pid`, to be released; NULL if memory is short. */
struct tw_image *tw_images_acquire(struct tw_images *images, int32_t pid,
                                   const struct tw_raw_mapping *mapping);

/* These two are lent. */
struct tw_image *tw_images_kernel(struct tw_images *images);

struct tw_image *tw_images_unknown(struct tw_images *images);

const char *tw_images_kernel_problem(const struct tw_images *images);

/* Forgets all frames, if there are too many. */
void tw_images_trim(struct tw_images *images);

void tw_image_retain(struct tw_image *image);

void tw_image_release(struct tw_image *image);

/* The frame for the module's own address `pc`, lent until the image is released or trimmed. NULL if
 * memory is short. */
struct tw_frame *tw_image_frame(struct tw_image *image, uint64_t pc);

/* NULL if no CFI covers it. */
const struct tw_rule *tw_frame_rule(struct tw_frame *frame);
