/* What a session's TrackEventConfig asks for. Pure functions of the encoded DataSourceConfig. */
#pragma once

#include "proto/span.h"

/* Gives a category's tags, with commas between them. */
typedef struct tw_span tw_tags_of(struct tw_span category);

/* In the order of Perfetto's C++ SDK: exact names, then prefixes, then the lone "*". Within each
 * come enabled categories, disabled categories, disabled tags and enabled tags. It is on if nothing
 * matches. A group "a,b" is on if any member is. */
bool tw_selection_has_category(struct tw_span config, struct tw_span category, tw_tags_of *tags_of);

bool tw_selection_has_arguments(struct tw_span config);
bool tw_selection_has_dynamic_names(struct tw_span config);

/* Takes the first tag, without the spaces around it, off a list. False when none is left. */
bool tw_selection_next_tag(struct tw_span *tags, struct tw_span *tag);
