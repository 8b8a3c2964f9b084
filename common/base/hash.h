/* uthash, set to survive a failed allocation: after adding, check the handle's `tbl`. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
