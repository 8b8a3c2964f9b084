/* Finds the name that somebody most likely meant. Offer it every valid name, then read `best`. */
#pragma once

#include "proto/span.h"

struct tw_suggestion {
    struct tw_span typed;
    struct tw_span best; /* borrowed from the offer; absent until there has been one */
    size_t distance;     /* edits from `typed` to `best`, ignoring case */
};

static inline struct tw_suggestion tw_suggestion_for(struct tw_span typed) {
    return (struct tw_suggestion){.typed = typed, .distance = SIZE_MAX};
}

void tw_suggestion_offer(struct tw_suggestion *suggestion, struct tw_span name);

/* Whether `best` is near enough to be a slip of the fingers rather than another word. */
bool tw_suggestion_is_close(const struct tw_suggestion *suggestion);
