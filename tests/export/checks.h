/* Reads exports back. Every text lives as long as the test. */
#pragma once

#include "tests/support/process.h"

/* Makes out.json and out.db from the trace, and returns the warnings of the second. */
const char *export_both(const char *trace, const char *flags);

/* Rows of out.db, one to a line, with bars between the columns. The objects of out.json are there
 * too, as the tables `event` and `stack_frame`, with their text in `value`. */
const char *rows(const char *sql);

/* Each slice's start, length and name must be the same in out.json, in out.db and, if it is here,
 * for Perfetto's reader. Returns their number. */
size_t assert_same_slices(const char *trace);
