/* The catalog's tables. `user_version` counts the migrations that a database has been through. */
#pragma once

#include <sqlite3.h>

/* Brings a database up to date, or creates its tables. Returns an SQLite result code:
 * SQLITE_SCHEMA, with the file left untouched, if a newer version wrote it. */
int tw_schema_upgrade(sqlite3 *db);
