/* From what the command line asks for to the config that the service gets. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

/* All zeros asks for every track event, streamed. */
struct tw_config_request {
    const char *path; /* "-" for standard input */
    uint32_t duration_ms;
    uint32_t buffer_kib;
    const char *const *ftrace_events;
    size_t n_ftrace_events;
    const char *default_name; /* for the session, unless the config names it */
};

struct tw_session_config {
    struct tw_bytes encoded;
    bool is_streamed;        /* read it while it records */
    bool awaits_trigger;     /* it starts on a trigger */
    bool service_writes;     /* the service writes the file */
    struct tw_span own_path; /* of that file, if the config names it; points into `encoded` */
};

/* Prints the warnings about a config file. Free `encoded` even after a failure. */
int tw_session_config_build(struct tw_session_config *config,
                            const struct tw_config_request *request, struct tw_error *error);
