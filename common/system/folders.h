/* Where the service and the fleet agent keep what outlives them. */
#pragma once

#include "common/system/path.h"

#define TW_STATE_VARIABLE "TRACEWIRE_STATE_DIR"
#define TW_RUNTIME_VARIABLE "TRACEWIRE_RUNTIME_DIR"

/* NULL if it is unset or empty. */
const char *tw_nonempty_variable(const char *name);

/* On disk: the catalog and stored traces. Empty if the environment names none. */
struct tw_path tw_state_folder(void);

/* Usually in memory: the buffers of running sessions. */
struct tw_path tw_runtime_folder(void);
