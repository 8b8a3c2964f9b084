#include "tests/export/checks.h"

#include <sqlite3.h>

#include "common/base/bytes.h"
#include "tests/support/perfetto.h"

const char *export_both(const char *trace, const char *flags) {
    tw_run_ok("tracewire export %s --format json -o out.json %s", trace, flags);
    return TW_ASSERT_STATUS(
               tw_run("tracewire export %s --format sqlite -o out.db %s", trace, flags), 0)
        .err;
}

static int add_row(void *context, int n_columns, char **values, char **names) {
    (void)names;
    for (int i = 0; i < n_columns; i++)
        tw_bytes_printf(context, "%s%c", values[i] ? values[i] : "",
                        i + 1 < n_columns ? '|' : '\n');
    return 0;
}

const char *rows(const char *sql) {
    sqlite3 *db;
    ck_assert_int_eq(sqlite3_open_v2("out.db", &db, SQLITE_OPEN_READONLY, NULL), SQLITE_OK);
    if (strstr(sql, " event")) {
        const char *json = tw_read_file("out.json", NULL);
        char *load = sqlite3_mprintf(
            "CREATE TEMP TABLE event AS SELECT key AS line, value, value ->> 'ph' AS ph"
            " FROM json_each(%Q, '$.traceEvents');"
            "CREATE TEMP TABLE stack_frame AS SELECT CAST(key AS INTEGER) AS id, value"
            " FROM json_each(%Q, '$.stackFrames')",
            json, json);
        ck_assert_msg(sqlite3_exec(db, load, NULL, NULL, NULL) == 0, "%s", sqlite3_errmsg(db));
        sqlite3_free(load);
    }
    struct tw_bytes text = {0};
    ck_assert_msg(sqlite3_exec(db, sql, add_row, &text, NULL) == 0, "%s", sqlite3_errmsg(db));
    sqlite3_close(db);
    if (text.size == 0)
        return "";
    text.data[text.size - 1] = 0;
    return tw_test_keep(text.data);
}

static const char *listing_of(const char *table) {
    return tw_text("SELECT ts || ' ' || dur || ' ' || hex(name) FROM %s ORDER BY 1", table);
}

static void assert_same_lines(const char *ours, const char *theirs, const char *whose) {
    size_t line = 0, at = 0;
    for (; ours[at] && ours[at] == theirs[at]; at++)
        line = ours[at] == '\n' ? at + 1 : line;
    ck_assert_msg(ours[at] == theirs[at], "the database has\n%.300s\nbut %s has\n%.300s",
                  ours + line, whose, theirs + line);
}

size_t assert_same_slices(const char *trace) {
    /* An asynchronous slice's end is the next line. */
    static const char from_json[] =
        "(SELECT ph, ts, name, CASE WHEN ph IN ('i', 'n') THEN 0 WHEN ph = 'X' THEN dur"
        "  WHEN lead(ph) OVER file = 'e' THEN lead(ts) OVER file - ts ELSE -1 END AS dur"
        " FROM (SELECT line, ph, value ->> 'name' AS name,"
        "  CAST(round((value ->> 'ts') * 1000) AS INTEGER) AS ts,"
        "  CAST(round((value ->> 'dur') * 1000) AS INTEGER) AS dur"
        "  FROM event WHERE ph IN ('X', 'B', 'i', 'b', 'e', 'n'))"
        " WINDOW file AS (ORDER BY line)) WHERE ph != 'e'";
    const char *ours = rows(listing_of("slice"));
    assert_same_lines(ours, rows(listing_of(from_json)), "the JSON");
    if (tw_has_reader())
        assert_same_lines(ours, tw_query(trace, listing_of("slice")), "Perfetto");
    return strtoul(rows("SELECT count(*) FROM slice"), NULL, 10);
}
