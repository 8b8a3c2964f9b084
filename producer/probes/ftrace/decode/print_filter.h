/* Which markers a session records. */
#pragma once

#include "proto/span.h"

/* `filter` is an encoded FtraceConfig.PrintFilter. Its first rule that matches decides, and text
 * that matches none is allowed. */
bool tw_ftrace_print_filter_allows(struct tw_span filter, struct tw_span text);
