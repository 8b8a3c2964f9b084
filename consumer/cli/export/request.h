/* What the arguments of `tracewire export` ask for. */
#pragma once

#include "consumer/cli/analysis/filters.h"
#include "consumer/flame/flame.h"

enum tw_export_format {
    TW_EXPORT_JSON,
    TW_EXPORT_FOLDED,
    TW_EXPORT_SVG,
    TW_EXPORT_SQLITE,
};

struct tw_export_request {
    const char *path;
    const char *output_path;
    enum tw_export_format format;
    struct tw_filter_flags filters;
    struct tw_flame_options flame;
};

/* Help and bad usage end the process. */
struct tw_export_request tw_export_request_parse(int argc, char **argv);

static inline bool tw_export_is_of_stacks(const struct tw_export_request *request) {
    return request->format == TW_EXPORT_FOLDED || request->format == TW_EXPORT_SVG;
}
