/* Perfetto's own programs, as peers and as an independent reader. The environment names them:
 *
 *   TW_TEST_PERFETTO_BIN   a folder with traced, traced_probes and perfetto
 *   TW_TEST_TRACE_QUERY    a program: `TRACE SQL` prints CSV, `--check TRACE` the import errors
 */
#pragma once

#include "tests/support/process.h"

/* Puts Perfetto's programs on PATH, or skips the test. */
void tw_require_perfetto(void);

/* Whether Perfetto's reader is here. If not, the test is noted as partly skipped. */
bool tw_has_reader(void);

/* The rows of the result as CSV, without the header or the last newline. Each call loads the
 * trace, which takes half a second or more: ask for several columns at once. */
const char *tw_query(const char *trace, const char *sql);

/* The same, and the trace must load with no error, loss or skipped packet. */
const char *tw_query_clean(const char *trace, const char *sql);
