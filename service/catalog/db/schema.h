/* The catalog's tables. `user_version` counts the migrations that a database has been through. */
#pragma once

#include "service/catalog/db/sql.h"

/* Word for word the condition of the index on these sessions. */
#define SQL_UNFINISHED "state IN ('configured', 'recording', 'stopping')"

/* Fails with SQLITE_SCHEMA if a newer version wrote the database. */
size_t tw_schema_version(struct tw_sql *sql);

/* Creates the tables or brings them up to date, in a transaction of its own. */
void tw_schema_upgrade(struct tw_sql *sql, int wait_ms);

/* Makes an older database read like a current one, to this connection and without writing. */
void tw_schema_disguise(struct tw_sql *sql);
