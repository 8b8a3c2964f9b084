/* A mapped memfd whose size is sealed, so that neither side can make the other take SIGBUS.
 * All zeros is no region. Safe in a signal handler. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct tw_region {
    uint8_t *base;
    size_t size;
};

/* Returns the descriptor, which the caller closes, or a negative errno. The memory is sparse. */
int tw_region_create(struct tw_region *region, const char *name, size_t size);

/* Maps a peer's descriptor, which stays the caller's. Returns -EPERM if it is not a sealed memfd
 * of ordinary pages, and -EFBIG if it is empty or larger than `max_size`. */
int tw_region_adopt(struct tw_region *region, int fd, size_t max_size);

void tw_region_deinit(struct tw_region *region);
