/* The catalog: a record of every session, in SQLite, and the traces stored for them, in files.
 *
 * These calls are made on the loop and only queue work. An answer reflects all that was recorded
 * before the question. A catalog that cannot be written costs a warning and never a recording, and
 * catches up when it can. */
#pragma once

#include "common/ipc/rpc.h"
#include "service/catalog/entries.h"
#include "service/catalog/label.h"
#include "service/loop/loop.h"

struct tw_catalog;
struct tw_catalog_query;

/* Told when writing begins to fail, and again for each session that is made while it does. A
 * private service, which has no log, is also told with -EUCLEAN that a database was set aside. */
typedef void tw_catalog_failure_fn(struct tw_loop *loop, const struct tw_error *failure);

/* `service_kind` is "daemon" or "private". A daemon tidies the state folder once its loop runs, so
 * by then it must hold the folder and have recorded the sessions that it resumes. A private service
 * touches nothing until it records, and goes by the daemon's `retention`. */
int tw_catalog_new(struct tw_catalog **out, struct tw_loop *loop, const char *service_kind,
                   struct tw_retention retention, tw_catalog_failure_fn *on_failure);

/* Finishes what is queued first. Accepts NULL. */
void tw_catalog_close(struct tw_catalog *catalog);

/* Adds the session with this key or brings it up to date. Like the next two, it copies all. */
void tw_catalog_record(struct tw_catalog *catalog, uint64_t key, struct tw_session_entry entry);

void tw_catalog_record_event(struct tw_catalog *catalog, uint64_t key, struct tw_event_entry entry);

void tw_catalog_record_instance(struct tw_catalog *catalog, uint64_t key,
                                struct tw_instance_entry entry);

void tw_catalog_record_attach(struct tw_catalog *catalog, struct tw_attach_entry entry);

void tw_catalog_record_audit(struct tw_catalog *catalog, struct tw_audit_entry entry);

/* The unfinished file, for reading and writing: created or reopened, never truncated. Its path
 * depends only on the key, the number and whether it is a snapshot. */
int tw_catalog_open_trace(struct tw_catalog *catalog, const struct tw_trace_label *label,
                          struct tw_error *error);

typedef void tw_catalog_filed_fn(void *context, const struct tw_filing *filing);

/* Checksums, renames and lists the finished file. Safe to repeat, after a crash at any point or
 * after success: a stored trace never changes, so a part or final trace that is written again under
 * the same number is dropped. `done` may be NULL. Returns NULL when memory is short. */
struct tw_catalog_query *tw_catalog_keep_trace(struct tw_catalog *catalog,
                                               const struct tw_trace_label *label,
                                               tw_catalog_filed_fn *done, void *context);

/* Whether its file is finished, listed or not. */
bool tw_catalog_has_trace(struct tw_catalog *catalog, const struct tw_trace_label *label);

/* Removes an unfinished file that is not wanted. */
void tw_catalog_drop_trace(struct tw_catalog *catalog, const struct tw_trace_label *label);

/* Gets a run of whole fields of the method's response. After the last the query is gone.
 * `trespass` is NULL unless the call was refused for naming another user's session. */
typedef void tw_catalog_page_fn(void *context, struct tw_span response, bool is_last,
                                const char *trespass);

/* Begins one of the methods in catalog.proto, and fetches the first page of its answer. NULL if the
 * arguments are malformed, or memory is short. */
struct tw_catalog_query *tw_catalog_ask(struct tw_catalog *catalog, const struct tw_asker *asker,
                                        enum tw_method method, struct tw_span arguments,
                                        tw_catalog_page_fn *on_page, void *context);

/* Fetches the next page, unless one is on its way. One that is ready is given at once. */
void tw_catalog_ask_more(struct tw_catalog_query *query);

/* Its callback is then not called, though a trace is still kept. Not from inside that callback.
 * Accepts NULL. */
void tw_catalog_cancel(struct tw_catalog_query *query);
