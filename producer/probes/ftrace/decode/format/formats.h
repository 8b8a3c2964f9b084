/* The decoder's view of the formats that decoder.h declares. */
#pragma once

#include "common/base/bytes.h"
#include "producer/probes/ftrace/decode/format/plan.h"

/* Every record starts with the id of its event, in 16 bits. */
enum {
    TW_FTRACE_ID_BYTES = 2,
    TW_FTRACE_N_IDS = 1 << 16
};

struct tw_ftrace_formats {
    struct tep_handle *parser; /* owns the names in the plans */
    struct tw_ftrace_page_layout layout;
    struct tw_ftrace_plan **plans; /* by id; NULL where there is none */
    size_t n_plans;
    char *strings_text;
    struct tw_bytes strings; /* sorted by address, and pointing into that text */
};

static inline const struct tw_ftrace_plan *
tw_ftrace_formats_plan(const struct tw_ftrace_formats *formats, size_t id) {
    return id < formats->n_plans ? formats->plans[id] : NULL;
}

/* The kernel's constant string at this address, or the absent span. */
struct tw_span tw_ftrace_formats_string(const struct tw_ftrace_formats *formats, uint64_t address);
