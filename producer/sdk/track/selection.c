#include "producer/sdk/track/selection.h"

#include "common/wire/reader.h"

enum {
    CONFIG_TRACK_EVENT = 113, /* of DataSourceConfig; the rest are of TrackEventConfig */
    DISABLED_CATEGORIES = 1,
    ENABLED_CATEGORIES = 2,
    FILTER_DEBUG_ANNOTATIONS = 7,
};

enum match {
    MATCH_NONE,
    MATCH_ANYTHING,
    MATCH_PREFIX,
    MATCH_EXACT,
};

static enum match match(struct tw_span pattern, struct tw_span name) {
    const uint8_t *star = memchr(pattern.data, '*', pattern.size);
    if (!star)
        return tw_span_equal(pattern, name) ? MATCH_EXACT : MATCH_NONE;
    const size_t prefix_size = (size_t)(star - pattern.data);
    if (prefix_size > name.size || memcmp(pattern.data, name.data, prefix_size) != 0)
        return MATCH_NONE;
    return pattern.size == 1 ? MATCH_ANYTHING : MATCH_PREFIX;
}

static enum match best_match(struct tw_span settings, uint32_t list, struct tw_span name) {
    enum match best = MATCH_NONE;
    struct tw_wire_reader reader = tw_wire_reader_of(settings);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        const enum match found =
            field.number == list && field.bytes.data ? match(field.bytes, name) : MATCH_NONE;
        best = TW_MAX(best, found);
    }
    return best;
}

bool tw_selection_has_category(struct tw_span config, struct tw_span category) {
    const struct tw_span settings = tw_wire_find(config, CONFIG_TRACK_EVENT).bytes;
    const uint8_t *end = category.data + category.size;
    for (const uint8_t *at = category.data;;) {
        const uint8_t *comma = memchr(at, ',', (size_t)(end - at));
        const struct tw_span member = tw_span_of(at, (size_t)((comma ? comma : end) - at));
        if (best_match(settings, ENABLED_CATEGORIES, member) >=
            best_match(settings, DISABLED_CATEGORIES, member))
            return true;
        if (!comma)
            return false;
        at = comma + 1;
    }
}

bool tw_selection_has_arguments(struct tw_span config) {
    const struct tw_span settings = tw_wire_find(config, CONFIG_TRACK_EVENT).bytes;
    return tw_wire_find(settings, FILTER_DEBUG_ANNOTATIONS).value == 0;
}
