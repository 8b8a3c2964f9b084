#include "consumer/export/sqlite/row.h"

#include "common/text/text.h"
#include "consumer/trace/scratch/database.h"

void tw_row_add_id(struct tw_row *row, uint64_t id) {
    if (id)
        tw_row_add_number(row, id);
    else
        tw_row_add_null(row);
}

static bool is_ascii(struct tw_span text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] == 0 || text.data[i] >= 0x80)
            return false;
    return text.size > 0;
}

void tw_row_add_text(struct tw_row *row, struct tw_span text) {
    const bool is_ready = is_ascii(text);
    if (!is_ready) {
        tw_bytes_clear(&row->utf8);
        tw_text_append_utf8(&row->utf8, text);
        text = tw_bytes_span(&row->utf8);
    }
    const int code = sqlite3_bind_text64(
        row->insertion, ++row->n_columns, (const char *)text.data, text.size,
        is_ready ? SQLITE_STATIC : SQLITE_TRANSIENT, /* NOLINT(performance-no-int-to-ptr) */
        SQLITE_UTF8);
    if (row->code == SQLITE_OK)
        row->code = row->utf8.failed ? SQLITE_NOMEM : code;
}

void tw_row_add_name(struct tw_row *row, const struct tw_trace_name *name) {
    if (name)
        tw_row_add_text(row, name->text);
    else
        tw_row_add_null(row);
}

void tw_row_insert(struct tw_row *row) {
    if (row->code == SQLITE_OK)
        row->code = tw_database_insert(row->insertion);
}

void tw_row_deinit(struct tw_row *row) {
    tw_bytes_deinit(&row->utf8);
}
