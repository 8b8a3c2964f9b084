/* The CLI's JSON, made of the report's values. */
#pragma once

#include "consumer/report/json/values.h"

/* Appends and takes over `item`. After a failure `*array` is NULL, so that it shows at the end. */
void tw_json_append(json_t **array, json_t *item);

/* Writes `value` to standard output and releases it. Accepts NULL. Returns the exit status. */
int tw_json_print(json_t *value);
