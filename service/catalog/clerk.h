/* What catalog.c, which queues and writes, offers to requests.c.
 *
 * Two threads serve a catalog. The clerk alone uses the database, and works in rounds: it writes
 * all that is queued, in few transactions, and then does at most one errand. The filer syncs and
 * checksums files, so that a large one delays no row. */
#pragma once

#include "service/catalog/catalog.h"
#include "service/catalog/db/store.h"
#include "service/catalog/files.h"
#include "service/loop/worker.h"

/* Embedded in the request, like a job. */
struct tw_errand {
    /* On the clerk's thread. `failure` says why the queue could not be written, or has code 0. */
    void (*run)(struct tw_errand *errand, struct tw_store *store, const struct tw_error *failure);
    void (*done)(struct tw_errand *errand);
    bool frees_traces; /* set by `run` if retention may now have more to remove */
};

/* These two fail only for want of memory or threads. */
int tw_clerk_send(struct tw_catalog *catalog, struct tw_errand *errand);

int tw_filer_send(struct tw_catalog *catalog, struct tw_job *job);

/* The last act of a filer's job, in its `done`. The catalog stays open until then. */
void tw_filer_release(struct tw_catalog *catalog);

/* Fails only for want of memory. */
int tw_clerk_list_trace(struct tw_catalog *catalog, const struct tw_trace_file *file);

/* Lists every stored trace that has no row, in the background. */
void tw_clerk_look_for_strays(struct tw_catalog *catalog);

/* Lasts as long as the catalog. */
const char *tw_clerk_folder(const struct tw_catalog *catalog);

struct tw_loop *tw_clerk_loop(const struct tw_catalog *catalog);
