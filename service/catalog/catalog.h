/* The catalog: a record of every session, in SQLite. It holds metadata, never events.
 *
 * These calls are made on the loop and only queue work, which one worker does in order, so a
 * listing shows all that was recorded before it. A catalog that cannot be written costs a warning
 * and never a recording. */
#pragma once

#include "service/catalog/label.h"
#include "service/catalog/store.h"
#include "service/loop/loop.h"

struct tw_catalog;
struct tw_catalog_query;

/* How much of the past is kept. 0 is no limit, so all zeros removes nothing. */
struct tw_retention {
    uint64_t max_age_ms, max_sessions, max_bytes;
};

/* Told once when writing begins to fail. */
typedef void tw_catalog_failure_fn(struct tw_loop *loop, const struct tw_error *failure);

/* `service_kind` is "daemon" or "private", and must outlive the catalog. */
int tw_catalog_new(struct tw_catalog **out, struct tw_loop *loop, const char *service_kind,
                   struct tw_retention retention, tw_catalog_failure_fn *on_failure);

/* Finishes what is queued first. Accepts NULL. */
void tw_catalog_close(struct tw_catalog *catalog);

/* Adds the session or brings it up to date. Everything is copied. */
void tw_catalog_record(struct tw_catalog *catalog, const struct tw_catalog_entry *entry);

/* Gets an encoded ListSessionsResponse, and what is left: a limit of 0 after the last page. */
typedef void tw_catalog_page_fn(void *context, struct tw_span response,
                                struct tw_catalog_range rest);

/* Fetches one page. NULL when memory is short. */
struct tw_catalog_query *tw_catalog_list(struct tw_catalog *catalog, struct tw_catalog_range range,
                                         tw_catalog_page_fn *on_page, void *context);

/* The unfinished file, for reading and writing: created or reopened, never truncated. Its path
 * depends only on the key, the number and whether it is a snapshot. */
int tw_catalog_open_trace(struct tw_catalog *catalog, const struct tw_trace_label *label,
                          struct tw_error *error);

typedef void tw_catalog_filed_fn(void *context, const struct tw_filing *filing);

/* Checksums, renames and lists the finished file. Safe to repeat, after a crash at any point or
 * after success. `done` may be NULL. Returns NULL when memory is short. */
struct tw_catalog_query *tw_catalog_keep_trace(struct tw_catalog *catalog,
                                               const struct tw_trace_label *label,
                                               tw_catalog_filed_fn *done, void *context);

/* Removes an unfinished file that is not wanted. */
void tw_catalog_drop_trace(struct tw_catalog *catalog, const struct tw_trace_label *label);

/* Its callback is then not called. Accepts NULL. */
void tw_catalog_cancel(struct tw_catalog_query *query);
