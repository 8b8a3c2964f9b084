/* Owned sessions and the catalog, over the wire. Each call makes a connection of its own. */
#pragma once

#include <signal.h>

#include "tests/service/rig/scenario.h"
#include "tests/support/report.h"

#define RECORDER(settings) "tracewire { flight_recorder { " settings " } } "
#define AWAIT_TRACES(traces) TW_WAIT_UNTIL(strcmp(traces_of("f"), traces) == 0)

/* The fields of an OwnedSessionResponse. */
enum {
    ERROR = 1,
    STATS,
    SESSION_ID,
    TRACE_ID,
    IS_ATTACHED
};

void pass_time(uint64_t ms);

struct tw_span call_once(enum tw_method method, struct tw_span request);

/* Returns the error, which is empty on success. */
const char *try_start(const char *name, const char *config);

void start(const char *name, const char *config);

/* StoreSnapshot or StopSession, which must succeed. Returns the path of the stored trace. */
const char *store(enum tw_method method, const char *name);

/* The names of the daemon's recording sessions, oldest first, as in "a b". */
const char *recording_names(void);

/* The id that the daemon has for it, or 0. */
uint64_t live_id(const char *name);

/* Of the catalog's sessions with this name, oldest first, as in "snapshot:slow final". */
const char *traces_of(const char *name);

const char *trace_path(const char *name, size_t index);

/* The catalog's record of triggers, as in "[slow: from x] [slow: 1 suppressed by ...]". */
const char *triggers_of(const char *name);

/* Starts recorder_actor, and waits until it has printed `cue`. */
struct tw_process start_actor(const char *steps, const char *cue);

/* Its events, as in "early=3 late=0". None may be undecodable. */
const char *events_in(const char *trace);

#define ASSERT_EVENTS(trace, events) ck_assert_str_eq(events_in(trace), events)
