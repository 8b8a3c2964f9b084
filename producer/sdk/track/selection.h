/* What a session's TrackEventConfig asks for. Pure functions of the encoded DataSourceConfig. */
#pragma once

#include "proto/span.h"

/* In the order of Perfetto's C++ SDK: exact names, then prefixes, then the lone "*"; within each,
 * enabled before disabled; and on if nothing matches. A group "a,b" is on if any member is. */
bool tw_selection_has_category(struct tw_span config, struct tw_span category);

bool tw_selection_has_arguments(struct tw_span config);
