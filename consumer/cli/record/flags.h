/* The command line of `tracewire record`, whose flags are spelt as Perfetto's are. */
#pragma once

#include "consumer/cli/config/request.h"
#include "consumer/cli/process/background.h"
#include "consumer/cli/support/usage.h"

struct tw_record_request {
    struct tw_config_request config;
    const char *output_path; /* NULL to choose a name */
    char **command;          /* NULL for config.sampled_pid, or without one the daemon */
    enum tw_placement placement;
    uint32_t reconnect_ms;
    bool is_strict;
    bool keeps_files;
    bool prints_profile; /* the hottest functions, on standard output */
};

/* Fills in a request of all zeros. Help and bad usage end the process. */
void tw_record_request_parse(struct tw_record_request *request, int argc, char **argv);

/* Takes the words after "--", if the arguments ended there. */
void tw_record_request_take_command(struct tw_record_request *request,
                                    const struct tw_arguments *arguments);

void tw_record_request_deinit(struct tw_record_request *request);
