#include "service/catalog/db/audit.h"

#include "common/wire/message.h"
#include "proto/tracewire/catalog.pb.h"
#include "service/access/principal.h"

enum {
    PAGE_ENTRIES = 512
};

#define OF_USER "uid IS nullif(?1, -1) AND name IS nullif(?2, '')"

void tw_audit_table_add(struct tw_sql *sql, uint64_t time_ns, const struct tw_audit_entry *entry) {
    const struct tw_sql_value uid = SQL_INT(entry->uid == TW_NO_UID ? -1 : (int64_t)entry->uid);
    const struct tw_sql_value name = SQL_TEXT(entry->name);
    const int64_t number =
        1 + SQL_RUN(sql, "SELECT max(number) FROM audit WHERE " OF_USER, uid, name);
    SQL_RUN(sql,
            "INSERT INTO audit (uid, name, number, time_ns, role, address, action, outcome, detail,"
            " count) VALUES (nullif(?1, -1), nullif(?2, ''), ?3, ?4, nullif(?5, ''),"
            " nullif(?6, ''), ?7, ?8, nullif(?9, ''), ?10)",
            uid, name, SQL_INT(number), SQL_INT(time_ns), SQL_WORD(entry->role),
            SQL_TEXT(entry->address), SQL_WORD(entry->action),
            SQL_WORD(entry->is_refusal ? "refused" : "called"), SQL_TEXT(entry->detail),
            SQL_INT(entry->count));
    SQL_RUN(sql, "DELETE FROM audit WHERE " OF_USER " AND number <= ?3", uid, name,
            SQL_INT(number - TW_MAX_AUDIT_ENTRIES));
}

struct page {
    struct tw_audit_cursor from, to;
    struct tw_bytes *out;
};

static void put_entry(sqlite3_stmt *row, struct tw_bytes *out) {
    tracewire_AuditEntry entry = {.name = tw_sql_text(row, 4),
                                  .role = tw_sql_text(row, 5),
                                  .address = tw_sql_text(row, 6),
                                  .action = tw_sql_text(row, 7),
                                  .outcome = tw_sql_text(row, 8),
                                  .detail = tw_sql_text(row, 9)};
    SQL_TAKE(entry, time_ns, row, 1);
    SQL_TAKE(entry, uid, row, 2);
    SQL_TAKE(entry, count, row, 3);
    tw_message_encode_field(out, tracewire_ListAuditResponse_entries_tag,
                            TW_MESSAGE(tracewire_AuditEntry, &entry));
}

static void run_list(struct tw_store *store, void *context) {
    struct page *page = context;
    page->to = page->from;
    tw_bytes_clear(page->out);
    uint64_t room = TW_MIN(page->from.n_left, (uint64_t)PAGE_ENTRIES);
    sqlite3_stmt *row =
        SQL_QUERY(&store->sql,
                  "SELECT id, time_ns, uid, count, name, role, address, action, outcome, detail"
                  " FROM audit WHERE id < ?1 ORDER BY id DESC LIMIT ?2",
                  SQL_INT(page->from.last_id), SQL_INT(room));
    for (; tw_sql_next(&store->sql, row); room--, page->to.n_left--) {
        put_entry(row, page->out);
        page->to.last_id = sqlite3_column_int64(row, 0);
    }
    if (room > 0)
        page->to.n_left = 0;
}

int tw_audit_table_list(struct tw_store *store, struct tw_audit_cursor *cursor,
                        struct tw_bytes *out, struct tw_error *error) {
    struct page page = {.from = *cursor, .out = out};
    const int rc = tw_store_read(store, run_list, &page, error);
    *cursor = page.to;
    return rc == 0 && out->failed ? tw_error_no_memory(error) : rc;
}
