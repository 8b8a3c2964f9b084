/* The catalog's database, which several services may share. It is opened for writing by the first
 * write; until then reading creates and changes nothing. These calls block, and belong to one
 * thread at a time. */
#pragma once

#include "common/base/error.h"
#include "common/system/folders.h"
#include "service/catalog/db/schema.h"

/* Whether a row of `session` is under way, or waits for a daemon to resume it. */
#define SQL_LIVE "(" SQL_UNFINISHED " AND (is_resumable OR is_running(service_run)))"

struct tw_store {
    const char *folder; /* empty if the environment names none */
    bool is_daemon;
    int64_t run; /* random; tells this service's rows from others' */
    int lock_fd; /* a writer holds the byte at `run` locked for as long as it lives */
    struct tw_sql sql;

    /* For the owner to act on, and clear. */
    bool is_reopened;       /* so the database may lack what was written to the last one */
    bool is_created;        /* so it lacks the traces in the folder */
    struct tw_error damage; /* a database was set aside */
};

void tw_store_init(struct tw_store *store, const char *folder, bool is_daemon);

void tw_store_deinit(struct tw_store *store);

/* The body of a transaction. It may be run again, and must then begin afresh. */
typedef void tw_store_fn(struct tw_store *store, void *context);

/* A damaged database is set aside, and a new one made. Fails with -EBUSY if another program keeps
 * it locked for `wait_ms`, and with -ENOSPC if the disk is full. */
int tw_store_write(struct tw_store *store, int wait_ms, tw_store_fn *body, void *context,
                   struct tw_error *error);

/* A database that does not exist reads as an empty one. */
int tw_store_read(struct tw_store *store, tw_store_fn *body, void *context, struct tw_error *error);
