/* A regular expression from a config, matched against whole names. Configs use ECMAScript syntax;
 * look-around, back-references and patterns that are dear to compile are refused. */
#pragma once

#include "common/base/error.h"
#include "proto/span.h"

struct tw_pattern;

/* `field` names the pattern's place in the config, for the error. */
int tw_pattern_new(struct tw_pattern **out, struct tw_span text, const char *field,
                   struct tw_error *error);

/* With its counts written out, which is how it is kept. */
size_t tw_pattern_n_elements(const struct tw_pattern *pattern);

bool tw_pattern_matches(const struct tw_pattern *pattern, const char *name);

void tw_pattern_free(struct tw_pattern *pattern);
