#include "producer/sdk/track/vocabulary/selection.h"

#include "common/wire/reader.h"
#include "producer/sdk/source/config_fields.h"

/* Of TrackEventConfig. */
enum {
    DISABLED_CATEGORIES = 1,
    ENABLED_CATEGORIES = 2,
    DISABLED_TAGS = 3,
    ENABLED_TAGS = 4,
    FILTER_DEBUG_ANNOTATIONS = 7,
    FILTER_DYNAMIC_EVENT_NAMES = 9,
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

static struct tw_span take_until_comma(struct tw_span *list) {
    const uint8_t *comma = memchr(list->data, ',', list->size);
    const struct tw_span item =
        tw_span_of(list->data, comma ? (size_t)(comma - list->data) : list->size);
    const size_t n_taken = item.size + (comma != NULL);
    *list = tw_span_of(list->data + n_taken, list->size - n_taken);
    return item;
}

bool tw_selection_next_tag(struct tw_span *tags, struct tw_span *tag) {
    while (tags->size > 0) {
        *tag = take_until_comma(tags);
        while (tag->size > 0 && tag->data[0] == ' ')
            *tag = tw_span_of(tag->data + 1, tag->size - 1);
        while (tag->size > 0 && tag->data[tag->size - 1] == ' ')
            tag->size--;
        if (tag->size > 0)
            return true;
    }
    return false;
}

static bool is_off_by_default(struct tw_span settings, struct tw_span tag) {
    return (tw_span_equal(tag, tw_span_of_text("slow")) ||
            tw_span_equal(tag, tw_span_of_text("debug"))) &&
           !tw_wire_find(settings, DISABLED_TAGS).bytes.data &&
           !tw_wire_find(settings, ENABLED_TAGS).bytes.data;
}

static bool has_member(struct tw_span settings, struct tw_span name, struct tw_span tags) {
    enum match tag_on = MATCH_NONE;
    enum match tag_off = MATCH_NONE;
    for (struct tw_span tag; tw_selection_next_tag(&tags, &tag);) {
        const enum match on = best_match(settings, ENABLED_TAGS, tag);
        const enum match off = is_off_by_default(settings, tag)
                                   ? MATCH_EXACT
                                   : best_match(settings, DISABLED_TAGS, tag);
        tag_on = TW_MAX(tag_on, on);
        tag_off = TW_MAX(tag_off, off);
    }
    const enum match name_off = best_match(settings, DISABLED_CATEGORIES, name);
    const enum match off = TW_MAX(name_off, tag_off);
    return best_match(settings, ENABLED_CATEGORIES, name) >= off || tag_on > off;
}

static struct tw_span settings_of(struct tw_span config) {
    return tw_wire_find(config, TW_CONFIG_TRACK_EVENT).bytes;
}

bool tw_selection_has_category(struct tw_span config, struct tw_span category,
                               tw_tags_of *tags_of) {
    const struct tw_span settings = settings_of(config);
    do {
        const struct tw_span member = take_until_comma(&category);
        if (has_member(settings, member, tags_of(member)))
            return true;
    } while (category.size > 0);
    return false;
}

bool tw_selection_has_arguments(struct tw_span config) {
    return tw_wire_find(settings_of(config), FILTER_DEBUG_ANNOTATIONS).value == 0;
}

bool tw_selection_has_dynamic_names(struct tw_span config) {
    return tw_wire_find(settings_of(config), FILTER_DYNAMIC_EVENT_NAMES).value == 0;
}
