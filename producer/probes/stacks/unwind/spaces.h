/* Which image each process has at which address.
 *
 * The processes that ended last are kept: a sample may still follow, and their images stay warm for
 * the next run of the same program. The living are bounded too, since an end can go unreported; one
 * that has been forgotten is read from /proc again. */
#pragma once

#include "producer/probes/stacks/unwind/images.h"

struct tw_space;

struct tw_space_queue {
    struct tw_space *oldest;
    size_t count;
};

/* Starts as zeros, but for `images`. */
struct tw_spaces {
    struct tw_images *images;
    struct tw_space *by_pid;
    struct tw_space_queue living, ended;
};

struct tw_region {
    uint64_t start, end;
    uint64_t bias; /* see tw_module_bias() */
    struct tw_image *image;
};

void tw_spaces_deinit(struct tw_spaces *spaces);

void tw_spaces_note(struct tw_spaces *spaces, const struct tw_process_change *change);

/* Lent until the next call of this function or the one above. NULL if memory is short. */
struct tw_space *tw_spaces_borrow(struct tw_spaces *spaces, int32_t pid);

/* For when an address was in no region, as the news of a mapping can be lost. Looks in /proc, less
 * often the more often that was in vain, and returns whether there are new regions. */
bool tw_spaces_repair(struct tw_spaces *spaces, struct tw_space *space);

/* From the news of an exec until the new program is seen to run, which the second call says. */
bool tw_space_may_be_in_exec(const struct tw_space *space);

void tw_space_end_exec(struct tw_space *space);

/* NULL if there is none. */
const struct tw_region *tw_space_region_at(const struct tw_space *space, uint64_t address);
