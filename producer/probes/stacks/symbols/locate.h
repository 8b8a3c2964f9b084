/* Finds files as another process sees them. That process chooses the paths, so nothing but a
 * regular file is ever opened. Functions that give a descriptor give a negative errno instead. */
#pragma once

#include <fcntl.h>

#include "common/base/util.h"
#include "producer/probes/stacks/raw.h"

enum {
    TW_OUR_ROOT = -1
};

/* The root folder of a process, or TW_OUR_ROOT if it is that or cannot be had. */
int tw_locate_root(int32_t pid);

/* An O_PATH descriptor. From Linux 5.6 on, symbolic links do not lead out of `root`. */
int tw_locate_in(int root, const char *path);

/* Closes an O_PATH descriptor and opens its file for reading. Passes an error on. */
int tw_locate_open(int located);

/* Opens the very file that is mapped. -ESTALE means that another has taken its path. */
int tw_locate_mapped(int32_t pid, const struct tw_raw_mapping *mapping);

/* Whether the vdso at `mapping` is that of a 32-bit process on a 64-bit kernel. */
bool tw_vdso_is_foreign(const struct tw_raw_mapping *mapping);

/* A file with a copy of it. */
int tw_locate_vdso(int32_t pid, const struct tw_raw_mapping *mapping);
