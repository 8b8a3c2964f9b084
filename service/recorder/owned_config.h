/* From the config that somebody wrote to the one that an owned session runs. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

struct tw_owned_naming {
    struct tw_span name;         /* replaces the config's own, unless empty */
    struct tw_span drop_in_file; /* empty unless the config came from the config folder */
};

/* Names the session, fills in a buffer and a data source where there is none, and checks all that
 * does not depend on the other sessions. `out` starts empty. Any thread may call it. */
int tw_owned_config_make(struct tw_span config, struct tw_owned_naming naming, struct tw_bytes *out,
                         struct tw_error *error);
