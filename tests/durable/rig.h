/* What the tests of durable sessions share. */
#pragma once

#include "tests/cli/rig.h"
#include "tests/support/report.h"

#define TW_BUFFERS "\"$TRACEWIRE_STATE_DIR\"/buffers"

/* Kills the daemon outright, and returns its log. */
const char *tw_kill_daemon(struct tw_process daemon);

struct tw_process tw_crash_and_restart(struct tw_process daemon);

struct tw_process tw_start_counting(unsigned last, unsigned hz);

/* `value` is a multiple of ten. */
void tw_await_value(struct tw_process counter, unsigned value);

/* Waits for its last value, and returns that. */
unsigned tw_await_count(struct tw_process counter);

/* The trace's counter values are consecutive, and all decode. Returns how many there are. */
unsigned tw_read_run(const char *trace, unsigned *first);

/* They are 1 to `last`, each once. */
void tw_assert_counts_to(const char *trace, unsigned last);

/* The rows of a query of the catalog, by the sqlite3 program. */
const char *tw_ask_catalog(const char *sql);

/* Of the newest session. */
const char *tw_newest_state(void);

/* Each stored trace of the session decodes alone, and in turn they count from 1 to `last`. Returns
 * how many there are. */
unsigned tw_assert_parts_count_to(const char *name, unsigned last);
