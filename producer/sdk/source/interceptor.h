/* The interceptors that a config can name. The table changes only under the lock, and an entry
 * stays as it is for as long as any instance uses it. */
#pragma once

#include <tracewire.h>

#include "proto/span.h"

enum {
    TW_MAX_INTERCEPTORS = 16,
    TW_INTERCEPTOR_NAME_BYTES = 64
};

struct tw_interceptors {
    const struct tw_interceptor_options *built_in;
    size_t count;
    struct tw_interceptor_options entries[TW_MAX_INTERCEPTORS];
    char names[TW_MAX_INTERCEPTORS][TW_INTERCEPTOR_NAME_BYTES];
};

int tw_interceptors_add(struct tw_interceptors *table,
                        const struct tw_interceptor_options *options);

/* Sets `*found` to the one that a DataSourceConfig names, or to NULL if it names none. False if it
 * names one that is not here. */
bool tw_interceptors_find(const struct tw_interceptors *table, struct tw_span config,
                          const struct tw_interceptor_options **found);
