#include "consumer/export/flows.h"

#include "common/wire/reader.h"
#include "consumer/trace/packets/flows.h"

static int check(struct tw_flow_steps *steps, int code) {
    return tw_database_check(code, "the folder for temporary files (TMPDIR)",
                             &steps->format->error);
}

static int open_steps(struct tw_flow_steps *steps) {
    const int code =
        tw_database_open(&steps->db, "", "CREATE TABLE step(flow, ts, is_last, place)");
    return code ? code
                : sqlite3_prepare_v2(steps->db, "INSERT INTO step VALUES (?, ?, ?, ?)", -1,
                                     &steps->insert, NULL);
}

static int add_step(struct tw_flow_steps *steps, const struct tw_wire_field *flow,
                    const struct tw_flow_end *end) {
    const int code = steps->db ? SQLITE_OK : open_steps(steps);
    if (code != SQLITE_OK)
        return code;
    sqlite3_bind_int64(steps->insert, 1, (int64_t)flow->value);
    sqlite3_bind_int64(steps->insert, 2, (int64_t)end->time_ns);
    sqlite3_bind_int(steps->insert, 3, tw_field_ends_flow(flow->number));
    sqlite3_bind_blob(steps->insert, 4, end, sizeof *end, SQLITE_STATIC);
    return tw_database_insert(steps->insert);
}

int tw_flow_steps_add(struct tw_flow_steps *steps, struct tw_span details, struct tw_flow_end end) {
    int code = SQLITE_OK;
    struct tw_wire_reader reader = tw_wire_reader_of(details);
    for (struct tw_wire_field field; code == SQLITE_OK && tw_wire_next(&reader, &field);)
        if (tw_field_names_flow(field.number))
            code = add_step(steps, &field, &end);
    return check(steps, code);
}

int tw_flow_steps_link(struct tw_flow_steps *steps) {
    if (!steps->db)
        return 0;
    sqlite3_stmt *sorted;
    int rc = check(steps, sqlite3_prepare_v2(steps->db,
                                             "SELECT flow, is_last, place FROM step"
                                             " ORDER BY flow, ts, is_last, rowid",
                                             -1, &sorted, NULL));
    struct tw_flow_end from = {0}, to;
    for (int64_t flow = 0; rc == 0 && sqlite3_step(sorted) == SQLITE_ROW;) {
        memcpy(&to, sqlite3_column_blob(sorted, 2), sizeof to);
        if (from.track && flow == sqlite3_column_int64(sorted, 0))
            rc = steps->format->methods->put_flow(steps->format, &from, &to);
        flow = sqlite3_column_int64(sorted, 0);
        from = sqlite3_column_int(sorted, 1) ? (struct tw_flow_end){0} : to;
    }
    const int code = sqlite3_finalize(sorted);
    return rc < 0 ? rc : check(steps, code);
}

void tw_flow_steps_deinit(struct tw_flow_steps *steps) {
    sqlite3_finalize(steps->insert);
    sqlite3_close(steps->db);
}
