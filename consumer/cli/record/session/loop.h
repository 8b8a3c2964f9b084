/* A recording's one loop, with the queries that it makes and the output that it writes. Whatever is
 * begun is counted, so that a stage can wait for all of it. */
#pragma once

#include "consumer/cli/record/session/recording.h"

enum {
    TW_TICK_MS = 250
};

/* The first failure is the cause, and the rest follow from it. */
void tw_recording_fail(struct tw_recording *recording, enum tw_recording_outcome outcome,
                       const char *text);

bool tw_recording_is_watched_alive(const struct tw_recording *recording);

void tw_recording_on_done(void *user, const struct tw_consumer_result *result);

/* For operations whose failure is harmless, or is also reported by another. */
void tw_recording_on_done_either_way(void *user, const struct tw_consumer_result *result);

void tw_recording_on_state(void *user, const struct tw_consumer_result *result);

/* Blocks, which is the back-pressure on the service. */
int tw_recording_write_output(void *user, const void *data, size_t size);

/* Takes the result of one of the resolver's functions. The output words its own failures. */
int tw_recording_check_resolver(struct tw_recording *recording, int rc);

int tw_recording_write_trace(void *user, const void *data, size_t size);

/* Counts an operation that was begun with `rc` as the result. */
void tw_recording_track(struct tw_recording *recording, unsigned *count, int rc);

void tw_recording_ask_for_stats(struct tw_recording *recording);

/* That the probes were refused is worth knowing before a long recording, and not only after. */
void tw_recording_ask_for_first_notices(struct tw_recording *recording);

void tw_recording_ask_about_absent_names(struct tw_recording *recording);

void tw_recording_ask_about_agent(struct tw_recording *recording);

void tw_recording_tick(struct tw_recording *recording);

/* Returns whether there is a point in going on. */
bool tw_recording_turn(struct tw_recording *recording);

bool tw_recording_finish_operations(struct tw_recording *recording);
