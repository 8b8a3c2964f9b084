/* Waits for the hosts of a roll, shows how they are doing, and says how it ended. */
#pragma once

#include <jansson.h>

#include "consumer/cli/fleet/support/selection.h"
#include "consumer/fleet/operator/roll.h"

enum {
    TW_EXIT_PARTIAL = 3, /* some hosts succeeded, and the others have been named */
    TW_DEFAULT_WAIT_MS = 30000,
};

enum {
    TW_FLAG_WAIT = TW_FLAG_AFTER_SELECTION,
    TW_FLAG_JSON,
    TW_FLAG_AFTER_FOLLOW,
};

/* Rows for a command's table of flags. */
/* clang-format off */
#define TW_FLEET_FOLLOW_FLAGS                                                                      \
    {TW_FLAG_WAIT, "wait", "DURATION", "Give up on a host that gets no further for this long (30s)"}, \
    {TW_FLAG_JSON, "json", NULL, "Print each host's outcome as JSON"}
/* clang-format on */

struct tw_following {
    uint32_t wait_ms;
    bool wants_json;
};

/* Returns whether `key` is one of those flags. */
bool tw_following_apply(struct tw_following *following, int key,
                        const struct tw_arguments *arguments);

/* Call before the order goes out, so that a signal cannot leave a job that nobody was told of. */
int tw_follow_catch_signals(struct tw_error *error);

/* Returns 0 once no host is on its way, or a negative errno. A signal ends the wait; but if the
 * roll is of `our_recording`, the first one only ends the recording early. */
int tw_follow(struct tw_roll *roll, struct tw_operator *self, const struct tw_following *following,
              bool is_our_recording, struct tw_error *error);

/* An array with an object for each host. */
json_t *tw_roll_json(const struct tw_roll *roll);

size_t tw_roll_count_successes(const struct tw_roll *roll);

/* Names each host that did not succeed or has a remark, prints the JSON if that is wanted, and
 * returns the exit status. `path` may be NULL. */
int tw_follow_conclude(const struct tw_roll *roll, const struct tw_following *following,
                       const char *path);

/* "5 of 6 hosts" */
struct tw_printable tw_roll_score(const struct tw_roll *roll);
