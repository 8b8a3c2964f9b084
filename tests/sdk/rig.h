/* What the SDK's tests share: a service of either make, and recordings from it. */
#pragma once

#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"
#include "tests/support/report.h"

enum tw_service_make {
    TW_OUR_SERVICE,
    TW_PERFETTOS_SERVICE,
    TW_N_SERVICE_MAKES,
};

/* Each slice with the names of its `thread` and `process`, and its `pid`. */
#define TW_NAMED_SLICES                                                                            \
    "(SELECT s.*, t.name AS thread, p.name AS process, p.pid FROM slice s"                         \
    " JOIN thread_track k ON k.id = s.track_id JOIN thread t USING (utid)"                         \
    " JOIN process p USING (upid))"

struct tw_process tw_start_service(enum tw_service_make make);

/* A daemon on the usual sockets that knows nothing of the one before it. */
struct tw_process tw_start_stranger(void);

void tw_stop_service(struct tw_process service);

/* Records into t.pftrace, and returns once the session is running. */
struct tw_process tw_start_recording(const char *flags);

/* Perfetto's service marks a trace as damaged if it flushes a producer whose death it has yet to
 * notice, so give it time. Ours gets none. */
void tw_await_deaths_noticed(enum tw_service_make make);

/* Returns the recorder's summary. */
const char *tw_stop_recording(struct tw_process recorder);

/* If Perfetto's reader is here: t.pftrace loads cleanly, and the query gives these rows. */
void tw_assert_rows(const char *sql, const char *rows);
