/* From what the command line asks for to the config that the service gets. */
#pragma once

#include "consumer/cli/config/file.h"

/* All zeros asks for every track event, streamed. */
struct tw_config_request {
    const char *path; /* "-" for standard input */
    bool is_text;
    bool has_duration;
    uint32_t duration_ms;
    uint32_t buffer_kib;
    uint64_t max_file_bytes;
    struct tw_bytes categories;    /* a TrackEventConfig that enables them */
    struct tw_bytes ftrace_events; /* an FtraceConfig */
    bool wants_system;             /* the preset */
    struct tw_bytes sample_form;   /* the sampler's triggers in short; empty for no sampler */
    struct tw_bytes sampler;       /* the other fields of its SamplerConfig */
    int32_t sampled_pid;           /* 0 for every process */
    bool samples_from_exec;        /* that process is held before its program */
    bool samples_in_process;       /* the agent does, in whichever processes connect */
    const char *default_name;      /* for the session, unless the config names it */
    bool is_owned;                 /* by the daemon, so nobody streams it */

    /* Fields that are laid over the config's own. */
    struct tw_bytes options; /* of SessionOptions, without the next two */
    struct tw_bytes flight_recorder;
    struct tw_bytes rotation;
    uint32_t compression; /* a field of CompressionConfig, or 0 */
};

void tw_config_request_deinit(struct tw_config_request *request);

static inline bool tw_request_wants_samples(const struct tw_config_request *request) {
    return request->sample_form.size > 0 || request->sample_form.failed;
}

struct tw_session_config {
    struct tw_bytes encoded;
    enum tw_config_triggers triggers;
    uint32_t start_delay_ms;
    bool only_activates;     /* its activate_triggers are sent, and nothing is recorded */
    bool is_streamed;        /* read it while it records */
    bool is_rotated;         /* tracewired stores it in parts */
    bool service_writes;     /* the service writes the file */
    struct tw_span own_path; /* of that file, if the config names it; points into `encoded` */
    const char *extras[5];   /* data sources that nobody asked for, up to a NULL */
};

/* Prints the warnings about a config file. Free `encoded` even after a failure. */
int tw_session_config_build(struct tw_session_config *config,
                            const struct tw_config_request *request, struct tw_error *error);
