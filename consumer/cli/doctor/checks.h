/* The doctor's checks. Each tries the real thing where that leaves no mark, and changes nothing. */
#pragma once

#include <stdbool.h>

#include "consumer/cli/doctor/finding.h"

/* What earlier checks have learnt for later ones. */
struct tw_examination {
    bool has_daemon; /* it has answered */
    bool has_probes;
};

typedef struct tw_finding tw_check_fn(struct tw_examination *examination);

/* service.c */
tw_check_fn tw_check_consumer_socket;
tw_check_fn tw_check_producer_socket;
tw_check_fn tw_check_probes;
tw_check_fn tw_check_state_folder;

/* kernel.c */
tw_check_fn tw_check_tracefs;
tw_check_fn tw_check_perf;
tw_check_fn tw_check_ptrace;
tw_check_fn tw_check_clock;
