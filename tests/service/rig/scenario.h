/* Steps and observations that the scenarios of sessions share, with results as text to compare. */
#pragma once

#include "tests/service/rig/consumer.h"

#define ONE_BUFFER "buffers { size_kb: 1024 } "

enum {
    OTHER_UID = 12345,
    SHORT_MS = 30
};
#define SHORT "30"

/* Hangs up every client, and checks that the daemon ends cleanly. Returns its log. */
const char *end_scenario(struct tw_process daemon);

#define ASSERT_COMMANDS(producer, names) ck_assert_str_eq(producer_drain(producer), names)

/* For lower bounds only, which no load can break. Timers may round by a millisecond. */
#define ASSERT_WAITED(since_ms, ms) ck_assert_uint_ge(tw_monotonic_ms() + 1, (since_ms) + (ms))

/* Waits for the next start or stop, and acknowledges it. */
void ack_next(struct producer *producer, enum command kind);

/* The state of the oldest session that the consumer may see, as in "STARTED". */
const char *first_session_state(struct consumer *consumer);

uint64_t count_sessions(struct consumer *consumer);

/* Takes the observed events that have come by now, as in "a:stopped a:started all". */
const char *observed_events(struct consumer *consumer);

/* The service events in a trace, as in "started all_started disabled read". */
const char *service_events_in(struct tw_span trace);

/* How many packets have this field. */
size_t packets_with(struct tw_span trace, uint32_t field);

/* That field of the first such packet. */
struct tw_span first_payload(struct tw_span trace, uint32_t field);

/* The text of every notice in the session's summary. */
const char *notices_of(struct consumer *consumer);

/* A new consumer with a clone, which must succeed. */
struct consumer *consumer_with_clone(struct tw_span request, int file_fd);

/* Creates it, open for reading too. */
int new_trace_file(const char *path);

/* For a file that is still being written, and may end within a packet. */
bool file_has(const char *path, const char *label);
