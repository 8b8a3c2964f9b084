#include "common/text/suggest.h"

#include <ctype.h>

#include "common/base/util.h"

/* Only so much of each name is compared, which bounds the work on hostile input. */
enum {
    MAX_COMPARED = 96
};

static bool same_letter(uint8_t a, uint8_t b) {
    return tolower(a) == tolower(b);
}

/* Insertions, deletions, substitutions and swaps of neighbours. */
static size_t edit_distance(struct tw_span a, struct tw_span b) {
    const size_t rows = TW_MIN(a.size, (size_t)MAX_COMPARED);
    const size_t columns = TW_MIN(b.size, (size_t)MAX_COMPARED);
    int cost[3][MAX_COMPARED + 1] = {{0}};
    for (size_t j = 0; j <= columns; j++)
        cost[0][j] = (int)j;
    for (size_t i = 1; i <= rows; i++) {
        int *row = cost[i % 3];
        const int *above = cost[(i + 2) % 3], *two_above = cost[(i + 1) % 3];
        row[0] = (int)i;
        for (size_t j = 1; j <= columns; j++) {
            const int substituted = above[j - 1] + !same_letter(a.data[i - 1], b.data[j - 1]);
            row[j] = TW_MIN(substituted, TW_MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a.data[i - 1], b.data[j - 2]) &&
                same_letter(a.data[i - 2], b.data[j - 1]))
                row[j] = TW_MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return (size_t)cost[rows % 3][columns];
}

void tw_suggestion_offer(struct tw_suggestion *suggestion, struct tw_span name) {
    const struct tw_span typed = suggestion->typed;
    size_t distance = edit_distance(typed, name);
    /* A word that was cut short is as near as one with a single slip. */
    if (typed.size >= 3 && name.size > typed.size &&
        edit_distance(typed, tw_span_of(name.data, typed.size)) == 0)
        distance = 1;
    if (distance < suggestion->distance) {
        suggestion->distance = distance;
        suggestion->best = name;
    }
}

bool tw_suggestion_is_close(const struct tw_suggestion *suggestion) {
    return suggestion->distance <= TW_MAX(suggestion->typed.size, suggestion->best.size) / 3 + 1;
}
