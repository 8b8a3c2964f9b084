/* How `tracewire export` treats its input and its output. */
#include "tests/export/checks.h"
#include "tests/report/builder.h"

static const char *const formats[] = {"json", "sqlite", "folded", "svg"};

static void build(unsigned n_slices) {
    struct writer writer = start_writer(1, 2);
    for (uint64_t i = 0; i < n_slices; i++)
        slice(&writer, 10 * i, 5, "work");
}

TW_TEST_ROWS(compression_and_pipes_change_nothing, TW_COUNT(formats)) {
    build(1000);
    save(built.size);
    tw_run_ok("tracewire export trace --format %s -o plain", formats[row]);
    compress_built(row % 2 ? TW_PACKET_ZSTD_PACKETS : TW_PACKET_DEFLATED_PACKETS);
    save(built.size);
    tw_run_ok("gzip <trace >zipped && mv zipped trace");
    tw_run_ok("tracewire export trace --format %s -o - | cmp - plain", formats[row]);
    tw_run_ok("cat trace | tracewire export - -f %s -o - | grep -a work", formats[row]);
}

TW_TEST(a_truncated_trace_is_exported_with_a_warning) {
    build(3);
    save(built.size - 1);
    TW_ASSERT_CONTAINS(export_both("trace", ""), "cut short");
    ck_assert_str_eq(rows("SELECT dur FROM slice ORDER BY ts"), "5\n5\n-1");
    ck_assert_str_eq(rows("SELECT ph FROM event WHERE ph != 'M'"), "X\nX\nB");
}

TW_TEST_ROWS(losses_get_a_warning, TW_COUNT(formats)) {
    struct writer writer = start_writer(1, 2);
    slice(&writer, 0, 5, "work");
    const char *command = tw_text("tracewire export trace --format %s -o - ", formats[row]);
    save(built.size);
    ck_assert_str_eq(TW_ASSERT_STATUS(tw_run("%s", command), 0).err, "");
    if (row % 2)
        restart(&writer, TW_GAP_ANY | TW_GAP_MISSING_CHUNK, 0);
    else
        restart(&writer, TW_GAP_ANY, 3);
    save(built.size);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s", command), 0).err, "trace has losses");
}

TW_TEST(a_graph_of_nothing_blames_filters_only_if_there_are_some) {
    struct writer writer = start_writer(1, 2);
    emit(&writer, (struct event){TW_EVENT_TYPE_INSTANT, 10, .name = "tick"});
    save(built.size);
    const char *command = "tracewire export trace -o out.svg";
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s", command), 1).err, "Record samples");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s --process 1", command), 1).err, "filters");
}

TW_TEST_ROWS(a_failure_leaves_the_old_file, TW_COUNT(formats)) {
    build(1000);
    save(built.size);
    tw_run_ok("mkdir to && echo old >to/out && echo 'no trace at all' >text");
    const char *command = tw_text("tracewire export --format %s -o to/out", formats[row]);
    TW_ASSERT_STATUS(tw_run("%s text", command), 1);
    TW_ASSERT_STATUS(tw_run("%s absent", command), 1);
    TW_ASSERT_STATUS(tw_run("%s trace --process nobody", command), 1);
    TW_ASSERT_CONTAINS(tw_run_ok("(ulimit -f 0; %s trace 2>&1; echo status $?) | cat", command),
                       "status 1");
    ck_assert_str_eq(tw_run_ok("ls -A to; cat to/out"), "out\nold\n");
}

TW_TEST(the_trace_and_a_database_in_use_are_not_replaced) {
    build(1);
    save(built.size);
    tw_run_ok("ln trace link && echo old >out.db && echo changes >out.db-wal");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire export trace -f json -o link"), 1).err,
                       "is the trace itself");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire export trace -o out.db"), 1).err, "-wal");
    tw_run_ok(
        "rm out.db-wal; tracewire export trace -o out.db && tracewire export trace -o out.db");
    ck_assert_str_eq(rows("SELECT count(*) FROM slice; PRAGMA integrity_check"), "1\nok");
}

TW_TEST(bad_usage_says_what_is_missing) {
    static const char *const cases[][2] = {
        {"-o out.json", "name the trace"},
        {"trace --format json", "-o FILE"},
        {"trace -o out", "--format"},
        {"trace --format jsno -o out", "json"},
        {"trace -o out.svg --stacks slices --trigger timer", "among samples"},
        {"trace -o out.json --threads", "for folded and svg"},
    };
    for (size_t i = 0; i < TW_COUNT(cases); i++)
        TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire export %s", cases[i][0]), 2).err,
                           cases[i][1]);
}
