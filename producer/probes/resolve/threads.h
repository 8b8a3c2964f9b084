/* The host's ids for the threads that an agent knows by those of its own pid namespace. An id is
 * remembered when its thread has gone, until many newer ones push it out. All zeros is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    TW_MAX_TID = 1 << 22 /* the kernel's limit */
};

struct tw_host_tids {
    struct tw_host_tid *entries; /* the oldest first */
    uint64_t n_stand_ins;
};

void tw_host_tids_deinit(struct tw_host_tids *tids);

/* What a process that is in a pid namespace below ours calls itself there; otherwise 0. */
int32_t tw_inner_pid(int32_t pid);

void tw_host_tids_set(struct tw_host_tids *tids, int32_t pid, int32_t inner_tid, int32_t host_tid);

/* A thread that had gone before it was first asked for gets a stand-in above TW_MAX_TID, which no
 * real thread has. Pass `may_be_new` when the inner id may have changed hands. */
int32_t tw_host_tids_find(struct tw_host_tids *tids, int32_t pid, int32_t inner_tid,
                          bool may_be_new);
