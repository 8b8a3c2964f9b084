/* Who this process is in a trace. It is set before any session starts here, and again when a
 * forked child first traces; in between any thread may read it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    TW_IDENTITY_NAME_BYTES = 128
};

struct tw_identity {
    int32_t pid;     /* as the daemon sees it, once it has said */
    int32_t own_pid; /* as getpid() gives it */
    uint64_t uuid;   /* random, so that tracks differ between processes and machines */
    bool is_name_chosen;
    char name[TW_IDENTITY_NAME_BYTES];
};

/* A NULL `name` stands for the program's. */
void tw_identity_init(struct tw_identity *identity, const char *name);

/* After a fork. Safe in a signal handler. */
void tw_identity_renew(struct tw_identity *identity);
