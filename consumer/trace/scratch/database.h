/* The little that exports and merges need around SQLite. */
#pragma once

#include <sqlite3.h>

#include "common/base/error.h"

/* Opens a database that one thread fills in one transaction, which it has begun, and that nobody
 * wants after a crash. "" is a temporary one. Close `*db` even after a failure. */
int tw_database_open(sqlite3 **db, const char *path, const char *schema);

/* Runs a statement whose values are bound, and makes it ready for more. Returns SQLite's code. */
int tw_database_insert(sqlite3_stmt *statement);

/* Turns SQLite's code into 0 or a negative errno. `where` is the place that may be full. */
int tw_database_check(int code, const char *where, struct tw_error *error);
