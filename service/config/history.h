/* When names were last used, for rate limits. All zeros is empty. Past its bound it forgets the
 * oldest uses. */
#pragma once

#include "common/base/bytes.h"

struct tw_history {
    struct tw_bytes uses;
};

/* A use in a scope, such as a user's name, counts only there. One in this counts in all. */
#define TW_EVERY_SCOPE ""

void tw_history_add(struct tw_history *history, const char *scope, struct tw_span name);

size_t tw_history_count(const struct tw_history *history, const char *scope, struct tw_span name,
                        uint64_t within_s);

void tw_history_deinit(struct tw_history *history);
