/* The catalog of a test's state folder, through SQL and through the protocol. */
#pragma once

#include <sqlite3.h>

#include "service/include/tracewire-embed.h"
#include "tests/service/rig/scenario.h"

sqlite3 *open_catalog(void);

/* The result as the sqlite3 program prints it, with a space between rows. */
const char *ask(const char *format, ...) TW_PRINTF(1, 2);

/* Until leave_private(), the calls below go to a private service rather than to the daemon. */
void enter_private(void);

void leave_private(void);

struct link *open_link(void);

/* All replies, joined. */
struct tw_span call(enum tw_method method, struct tw_span request);

/* The text or number in this field of each listed session, separated by spaces. */
const char *listed(struct tw_span request, uint32_t field);

#define LISTED_IDS(request) listed(request, 1)
#define LISTED_STATES() listed(NOTHING, 3)

struct tw_span describe(int64_t id);

/* The complaint, which is empty on success. */
const char *remove_session(int64_t id);

struct stored {
    struct tw_span data;
    const char *error;
};

struct stored read_stored(int64_t id, int64_t trace_id);

/* Runs a session with no data source from start to end. */
void record_session(const char *name);

/* Starts a daemon, and waits until it has done its first round of upkeep. */
struct tw_process start_daemon(const char *flags);

/* Puts a trace with one labelled packet where the catalog stores it, as a daemon does that dies
 * before it can write the row. Returns its path. */
const char *plant_trace(uint64_t key, unsigned number, const char *kind, size_t padding,
                        unsigned age_s);

/* Every file in the state folder, with its checksum. */
const char *state_files(void);

/* Gives the test its own mounts and a small file system as its state folder, or skips it. */
void mount_small_state(void);
