/* uthash, set to survive a failed allocation: after adding, check the handle's `tbl`. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* Most tables are one producer's, and hold a few items. */
#undef HASH_INITIAL_NUM_BUCKETS
#undef HASH_INITIAL_NUM_BUCKETS_LOG2
#define HASH_INITIAL_NUM_BUCKETS 4U
#define HASH_INITIAL_NUM_BUCKETS_LOG2 2U
