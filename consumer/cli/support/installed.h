/* Our other programs and libraries. They are found from this one's path, so the tree can be moved.
 */
#pragma once

#include <limits.h>

#include "common/base/error.h"

#define TW_AGENT_LIBRARY "libtracewire-agent.so"

/* The path of `name`, relative to the folder of our own executable. */
int tw_path_beside_us(char path[static PATH_MAX], const char *name, struct tw_error *error);

/* In lib/, beside that folder. */
int tw_agent_find(char path[static PATH_MAX], struct tw_error *error);
