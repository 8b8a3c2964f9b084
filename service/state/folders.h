/* Where the service keeps what outlives it. */
#pragma once

#include <limits.h>

#include "common/base/util.h"

#define TW_STATE_VARIABLE "TRACEWIRE_STATE_DIR"
#define TW_RUNTIME_VARIABLE "TRACEWIRE_RUNTIME_DIR"

struct tw_path {
    char text[PATH_MAX];
};

/* Empty, which names nothing, if it would be too long. */
struct tw_path tw_path_of(const char *format, ...) TW_PRINTF(1, 2);

/* NULL if it is unset or empty. */
const char *tw_nonempty_variable(const char *name);

/* On disk: the catalog and stored traces. Empty if the environment names none. */
struct tw_path tw_state_folder(void);

/* Usually in memory: the buffers of running sessions. */
struct tw_path tw_runtime_folder(void);

/* Makes the folder and its parents. Traces show what every process was doing, so the folder itself
 * is private. Returns 0 or a negative errno. */
int tw_make_folder(const char *path);
