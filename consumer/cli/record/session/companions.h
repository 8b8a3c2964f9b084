/* What a recording brings along and sends away again: the probes, the resolver and the agent. */
#pragma once

#include "consumer/cli/record/session/recording.h"

/* Without them the recording goes on, and is judged by what did run. */
bool tw_recording_provide_probes(struct tw_recording *recording);

void tw_recording_dismiss_probes(struct tw_recording *recording);

bool tw_recording_provide_resolver(struct tw_recording *recording);

void tw_recording_dismiss_resolver(struct tw_recording *recording);

/* The first statistics have come by now, and any reason for a refusal has been printed. */
bool tw_recording_check_sampler(struct tw_recording *recording);

/* A command's agent comes with the command, and so is awaited while that is recorded. */
bool tw_recording_provide_agent(struct tw_recording *recording);

void tw_recording_dismiss_agent(struct tw_recording *recording);
