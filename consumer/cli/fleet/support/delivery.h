/* Where the traces of a recording or an incident go: into one merged file, or a folder with a file
 * for each host. Hosts are fetched one at a time, so three descriptors serve any number. */
#pragma once

#include "consumer/cli/fleet/support/follow.h"
#include "consumer/cli/support/output.h"

enum {
    TW_FLAG_PER_HOST = TW_FLAG_AFTER_FOLLOW,
    TW_FLAG_MAX_HOST_SIZE,
    TW_FLAG_AFTER_DELIVERY,
};

/* Rows for a command's table of flags. */
/* clang-format off */
#define TW_FLEET_DELIVERY_FLAGS                                                                    \
    {'o', "out", "FILE", "Write the merged trace here, or to standard output for '-'"},            \
    {TW_FLAG_PER_HOST, "per-host", NULL, "Make -o a folder, with a trace for each host"},          \
    {TW_FLAG_MAX_HOST_SIZE, "max-host-size", "SIZE", "Leave out a larger trace (8gb)"},            \
    TW_FLEET_FOLLOW_FLAGS
/* clang-format on */

struct tw_delivery {
    const char *path;
    bool is_per_host;
    uint64_t max_host_bytes;
    struct tw_following following;
    struct tw_output output;
    int spool_fd;
    char chosen_path[160];
};

struct tw_delivery tw_delivery_default(void);

void tw_delivery_deinit(struct tw_delivery *delivery);

/* Returns whether `key` is one of those flags. */
bool tw_delivery_apply(struct tw_delivery *delivery, int key, const struct tw_arguments *arguments);

/* Call after the last flag. Bad usage ends the process. */
void tw_delivery_check(const struct tw_delivery *delivery, const struct tw_usage *usage);

/* Finds out, before any host is troubled, whether the output can be written. Without -o it is named
 * after the capture. */
int tw_delivery_open(struct tw_delivery *delivery, const char *capture, struct tw_error *error);

/* Follows the roll, fetches what was delivered and concludes. Returns the exit status. */
int tw_delivery_run(struct tw_delivery *delivery, struct tw_roll *roll, struct tw_operator *self,
                    bool is_our_recording);
