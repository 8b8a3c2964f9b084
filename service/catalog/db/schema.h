/* The catalog's tables. `user_version` counts the migrations that a database has been through. */
#pragma once

#include "service/catalog/db/sql.h"

/* Word for word the condition of the index on these sessions. */
#define SQL_UNFINISHED "state IN ('configured', 'recording', 'stopping')"

/* Whether a row of `trace` is pinned. A pin with no trace stands for all of its session's. */
#define SQL_PINNED                                                                                 \
    "EXISTS (SELECT 1 FROM pin WHERE pin.session_id = trace.session_id"                            \
    " AND pin.trace_id IN (0, trace.id))"

/* Fails with SQLITE_SCHEMA if a newer version wrote the database. */
size_t tw_schema_version(struct tw_sql *sql);

/* Creates the tables or brings them up to date, in a transaction of its own. */
void tw_schema_upgrade(struct tw_sql *sql, int wait_ms);

/* Makes an older database read like a current one, to this connection and without writing. */
void tw_schema_disguise(struct tw_sql *sql);
