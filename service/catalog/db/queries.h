/* What consumers ask of the database. */
#pragma once

#include "common/base/bytes.h"
#include "proto/tracewire/catalog.pb.h"
#include "service/catalog/db/store.h"
#include "service/catalog/entries.h"
#include "service/catalog/files.h"

/* The code of a refusal to touch another user's session. No failure of a file has it. */
#define TW_TRESPASS (-EKEYREJECTED)

/* Where a listing has got to. */
struct tw_listing {
    tracewire_ListSessionsRequest request;
    uint64_t n_listed;
    int64_t last_created_ns, last_id; /* once some are listed */
    bool is_done;
};

/* Puts the next page in `out`, as a ListSessionsResponse. */
int tw_query_list(struct tw_store *store, const struct tw_asker *asker, struct tw_listing *listing,
                  struct tw_bytes *out, struct tw_error *error);

/* Puts a whole DescribeSessionResponse in `out`. */
int tw_query_describe(struct tw_store *store, const struct tw_asker *asker,
                      tracewire_CatalogRequest request, struct tw_bytes *out,
                      struct tw_error *error);

/* Puts what ReadStoredTrace is to send in `out`, as one struct tw_trace_file or more. */
int tw_query_files(struct tw_store *store, const struct tw_asker *asker,
                   tracewire_CatalogRequest request, struct tw_bytes *out, struct tw_error *error);

/* Inside a transaction. Clears `refusal`, or sets it. */
bool tw_query_may_reach(struct tw_store *store, const struct tw_asker *asker, int64_t id,
                        struct tw_error *refusal);

/* Says that the session has no such trace. */
void tw_query_refuse_trace(int64_t id, int64_t trace_id, struct tw_error *refusal);
