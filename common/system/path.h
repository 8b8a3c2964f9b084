/* Paths as values, and private folders. */
#pragma once

#include <limits.h>

#include "common/base/util.h"

struct tw_path {
    char text[PATH_MAX];
};

/* Empty, which names nothing, if it would be too long. */
struct tw_path tw_path_of(const char *format, ...) TW_PRINTF(1, 2);

/* Makes the folder and its parents. Ours hold traces or keys, so the folder itself is private.
 * Returns 0 or a negative errno. */
int tw_make_folder(const char *path);
