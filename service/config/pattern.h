/* A regular expression from a config, matched against whole names. Configs use ECMAScript syntax;
 * all of it works but look-around and back-references, which are refused. */
#pragma once

#include "common/base/error.h"
#include "proto/span.h"

struct tw_pattern;

/* `field` names the pattern's place in the config, for the error. */
int tw_pattern_new(struct tw_pattern **out, struct tw_span text, const char *field,
                   struct tw_error *error);

bool tw_pattern_matches(const struct tw_pattern *pattern, const char *name);

void tw_pattern_free(struct tw_pattern *pattern);
