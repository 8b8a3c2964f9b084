/* The CLI's JSON. Like jansson's own, these return a new reference, or NULL without memory. */
#pragma once

#include <jansson.h>

#include "proto/span.h"

/* Any bytes as a string, with `\xNN` for those that are not UTF-8. Absent is "". */
json_t *tw_json_text(struct tw_span raw);

/* The same, but null if it is empty. */
json_t *tw_json_text_or_null(struct tw_span raw);

/* Saturates at the largest integer that jansson holds. */
json_t *tw_json_count(uint64_t count);

/* Appends and takes over `item`. After a failure `*array` is NULL, so that it shows at the end. */
void tw_json_append(json_t **array, json_t *item);

/* Writes `value` to standard output and releases it. Accepts NULL. Returns the exit status. */
int tw_json_print(json_t *value);
