/* jansson's values, from figures and texts that a trace may have made up. Each function returns a
 * new reference, or NULL when memory is short, and takes over those that it is given. A NULL among
 * them makes the result NULL, so a tree is checked once, at its root. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "common/base/bytes.h"
#include "common/text/text.h"

enum {
    TW_JSON_FORMAT_VERSION = 1
};

/* jansson's integers are signed. */
static inline json_t *tw_json_count(uint64_t value) {
    return json_integer((json_int_t)TW_MIN(value, (uint64_t)INT64_MAX));
}

static inline json_t *tw_json_count_or_null(bool is_known, uint64_t value) {
    return is_known ? tw_json_count(value) : json_null();
}

static inline json_t *tw_json_text(struct tw_span raw) {
    TW_AUTO_BYTES struct tw_bytes utf8 = {0};
    tw_text_append_utf8(&utf8, raw);
    return utf8.failed ? NULL : json_stringn((const char *)utf8.data, utf8.size);
}

static inline json_t *tw_json_text_or_null(struct tw_span raw) {
    return raw.size > 0 ? tw_json_text(raw) : json_null();
}

json_t *tw_json_appended(json_t *array, json_t *item);

json_t *tw_json_array(const void *items, size_t count, size_t item_size,
                      json_t *(*convert)(const void *item));

#define TW_JSON_ARRAY(items, count, convert) tw_json_array(items, count, sizeof *(items), convert)

struct tw_json_member {
    const char *key;
    json_t *value;
};

json_t *tw_json_object(const struct tw_json_member *members, size_t count);

#define TW_JSON_OBJECT(members) tw_json_object(members, TW_COUNT(members))

/* Returns 0 or -ENOMEM; check `out` for errors afterwards. */
int tw_json_write(json_t *root, FILE *out);
