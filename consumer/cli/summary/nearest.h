/* Of the names that came by, the one most like a name that nobody had. Unlike a tw_suggestion it
 * keeps a copy, since the names come in answers that are soon gone. */
#pragma once

#include "common/text/suggest.h"
#include "common/text/text.h"

/* All zeros has seen none. */
struct tw_nearest {
    struct tw_printable name; /* empty if there was none */
    size_t distance;
    bool is_close;
};

/* `compared` is the part of `name` that `typed` stands for. */
static inline void tw_nearest_offer(struct tw_nearest *nearest, struct tw_span typed,
                                    struct tw_span name, struct tw_span compared) {
    struct tw_suggestion suggestion = tw_suggestion_for(typed);
    tw_suggestion_offer(&suggestion, compared);
    if (suggestion.distance < (nearest->name.text[0] ? nearest->distance : SIZE_MAX))
        *nearest = (struct tw_nearest){tw_printable(name), suggestion.distance,
                                       tw_suggestion_is_close(&suggestion)};
}
