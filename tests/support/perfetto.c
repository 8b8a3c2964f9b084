#include "tests/support/perfetto.h"

#include <string.h>

void tw_require_perfetto(void) {
    const char *folder = getenv("TW_TEST_PERFETTO_BIN");
    if (!folder)
        tw_test_skip("Perfetto's programs (TW_TEST_PERFETTO_BIN)");
    setenv("PATH", tw_text("%s:%s", folder, getenv("PATH")), 1);
}

bool tw_has_reader(void) {
    if (getenv("TW_TEST_TRACE_QUERY"))
        return true;
    tw_test_skip_part("Perfetto's reader (TW_TEST_TRACE_QUERY)");
    return false;
}

const char *tw_query(const char *trace, const char *sql) {
    tw_write_file(".query.sql", sql);
    const struct tw_outcome outcome = TW_ASSERT_STATUS(
        tw_run("'" TW_SOURCE_DIR "/tests/support/run-reader' '%s' \"$(cat .query.sql)\"", trace),
        0);
    ck_assert_msg(!strstr(outcome.err, "cut short"), "%s", outcome.err);
    const char *rows = strchrnul(outcome.out, '\n');
    const size_t length = strlen(rows);
    return length > 1 ? tw_text("%.*s", (int)length - 2, rows + 1) : "";
}

const char *tw_query_clean(const char *trace, const char *sql) {
    /* The reader rates several of a writer's mistakes as mere information. A complaint becomes an
     * invalid JSON path, so that one load both checks and queries, and the error names it. */
    static const char check[] =
        "CREATE TABLE checked AS SELECT json_extract('{}', 'import problem: ' || name) FROM stats"
        " WHERE value != 0 AND (severity IN ('error', 'data_loss') OR name IN ("
        "'track_event_tokenizer_errors', 'track_event_parser_errors',"
        "'interned_data_tokenizer_errors', 'tokenizer_skipped_packets'))";
    return tw_query(trace, tw_text("%s; %s", check, sql));
}
