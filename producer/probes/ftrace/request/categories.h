/* The atrace categories that stand for events of a mainline kernel. */
#pragma once

#include "proto/span.h"

/* Its events as patterns, ending with NULL; or NULL if it is not such a category. */
const char *const *tw_category_events(struct tw_span category);
