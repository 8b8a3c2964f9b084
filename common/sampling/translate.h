/* Two other ways to ask for samples. Each appends the fields of a SamplerConfig that say the same.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

/* The short form: TRIGGER[=PART+PART...], joined by commas. */
int tw_translate_form(struct tw_span form, struct tw_bytes *out, struct tw_error *error);

/* A PerfEventConfig. `ignored` gets the names of the fields that have no counterpart. */
int tw_translate_perf_config(struct tw_span config, struct tw_bytes *out, struct tw_bytes *ignored,
                             struct tw_error *error);
