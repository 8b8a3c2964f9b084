/* The audit table. Each user's entries are bounded apart, so that nobody can push out another's. */
#pragma once

#include "common/base/bytes.h"
#include "service/catalog/db/store.h"
#include "service/catalog/entries.h"

enum {
    TW_MAX_AUDIT_ENTRIES = 10000 /* of each user, and of all strangers; the newest are kept */
};

/* Inside a transaction. */
void tw_audit_table_add(struct tw_sql *sql, uint64_t time_ns, const struct tw_audit_entry *entry);

/* Where a listing has got to. */
struct tw_audit_cursor {
    uint64_t n_left;
    int64_t last_id;
};

/* Puts the next page in `out`, as a ListAuditResponse. After the last, none are left. */
int tw_audit_table_list(struct tw_store *store, struct tw_audit_cursor *cursor,
                        struct tw_bytes *out, struct tw_error *error);
