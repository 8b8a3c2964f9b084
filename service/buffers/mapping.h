/* A buffer's memory: anonymous, or a sparse file.
 *
 * Touching a page that a full file system cannot supply raises SIGBUS, so a file is used only where
 * its space has been reserved. A worker does that ahead of the writer, and takes the page faults
 * too. A writer that overtakes it reserves for itself, which costs what those faults would. */
#pragma once

#include "service/loop/worker.h"

enum {
    TW_MAPPING_STEP_BYTES = 1 << 20,
    TW_MAPPING_MAX_STEPS_AHEAD = 16 /* one producer's shared memory */
};

struct tw_mapping;

/* NULL when address space is short. */
struct tw_mapping *tw_mapping_new(size_t size);

/* Maps a file of this size, and takes over the descriptor even on failure. Without a worker,
 * all is done on the caller's thread. */
struct tw_mapping *tw_mapping_of_file(int fd, size_t size, struct tw_worker *worker);

/* Leaves a file as it is. Accepts NULL. */
void tw_mapping_free(struct tw_mapping *mapping);

uint8_t *tw_mapping_base(const struct tw_mapping *mapping);

/* Whether these bytes may be touched. False only if the file system has no room for them. */
bool tw_mapping_reserve(struct tw_mapping *mapping, size_t offset, size_t size);

/* Returns one step to the system. It reads as zeros afterwards. */
void tw_mapping_give_back(struct tw_mapping *mapping, size_t step);
