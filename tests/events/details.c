/* Arguments, tracks, flows, names and tags, as both readers see them. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sdk/rig.h"

static struct tw_reported assert_whole(uint64_t n_events, uint64_t n_lost) {
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.events, n_events);
    ck_assert_uint_eq(report.lost_events, n_lost);
    ck_assert_uint_eq(report.undecodable_events, 0);
    ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), 0);
    return report;
}

TW_TEST_ROWS(every_kind_of_argument_is_read_back, TW_N_SERVICE_MAKES) {
    const struct tw_process service = tw_start_service((enum tw_service_make)row);
    const struct tw_process recorder = tw_start_recording("");
    (void)tw_run_ok("events-scenes tour");
    tw_await_deaths_noticed((enum tw_service_make)row);
    tw_stop_recording(recorder);
    tw_stop_service(service);

    const struct tw_reported report = assert_whole(24, 0);
    ck_assert_uint_eq(tw_reported_slice(report, "draw", "total_ns"), 1234);
    ck_assert_uint_gt(tw_reported_slice(report, "serve", "total_ns"),
                      tw_reported_slice(report, "parse", "total_ns"));
    ck_assert_uint_gt(tw_reported_slice(report, "roll out", "total_ns"), 0);
    ck_assert_uint_eq(tw_reported_count(report, "SELECT 1"), 1);
    ck_assert_str_eq(report.processes[0].name, "shop");
    /* Perfetto's reader of version 47 shows only the units that it knows. */
    (void)tw_run_ok("grep -qaP '\\x32\\x07celsius' t.pftrace");
    tw_assert_rows(
        "SELECT 'arg ' || key || ' ' || value_type || ' ' || display_value FROM args"
        " WHERE key GLOB 'debug.*'"
        " UNION ALL SELECT 'at ' || extract_arg(arg_set_id, 'source_location.file_name')"
        "  || ' ' || extract_arg(arg_set_id, 'source_location.function_name')"
        "  || ' ' || extract_arg(arg_set_id, 'source_location.line_number')"
        "  FROM slice WHERE name = 'located'"
        " UNION ALL SELECT 'counter ' || name || ' ' || ifnull(nullif(unit, 'celsius'), '-')"
        "  || ' ' || sum(value) FROM counter JOIN counter_track t ON t.id = track_id GROUP BY t.id"
        " UNION ALL SELECT 'dur ' || dur FROM slice WHERE name = 'draw' OR dur < 0"
        " UNION ALL SELECT 'flow ' || a.name || ' ' || b.name FROM flow"
        "  JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in"
        " UNION ALL SELECT 'on ' || t.name || ' ' || category || ' ' || s.name || ' ' || depth"
        "  FROM slice s JOIN track t ON t.id = track_id"
        "  WHERE t.name IN ('deploy', 'gpu', 'hooks') OR s.name IN ('serve', 'overlap')"
        " UNION ALL SELECT 'parent ' || a.name || ' ' || b.name FROM slice a"
        "  JOIN slice b ON b.id = a.parent_id WHERE a.name = 'parse'"
        " UNION ALL SELECT 'thread ' || process || ' ' || thread FROM " TW_NAMED_SLICES
        "  WHERE name = 'reply' ORDER BY 1",
        "arg debug.b bool true\narg debug.d real 0.25\narg debug.i int -5\n"
        "arg debug.p pointer 0x1234\narg debug.s string text\narg debug.status int 200\n"
        "arg debug.u uint 1099511627776\nat db.c query 42\n"
        "counter cache bytes 4096.0\ncounter calls - -3.0\ncounter heat - 36.5\n"
        "counter plain - 3.0\ndur 1234\nflow reply log\nflow serve reply\n"
        "on deploy net roll out 0\non gpu gpu draw 0\non hooks plugin hook 0\n"
        "on request net overlap 0\non request net serve 0\nparent parse serve\n"
        "thread shop a name longer than the kernel keeps");
}

/* There are more of them than the symbol table could hold. */
TW_TEST(names_chosen_at_run_time_take_no_memory) {
    const char *out = tw_run_ok(
        "TRACEWIRE_SHM_SIZE=256kb tracewire record -o t.pftrace -- events-scenes distinct 100000");
    char *rest;
    const long growth_kib = strtol(out, &rest, 10);
    if (!*TW_SANITIZE)
        ck_assert_int_lt(growth_kib, 1024);
    ck_assert_str_eq(rest, " 1\n");
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.events + report.lost_events, 200000);
    ck_assert_uint_eq(tw_reported_loss(report, "shared_memory_full"), report.lost_events);
    ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), 0);
}

TW_TEST(tracks_keep_their_names_and_parents_in_a_ring_that_wrapped) {
    (void)tw_run_ok("tracewire record -b 256kb -o t.pftrace -- events-scenes ring 50000");
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.undecodable_events, 0);
    ck_assert_uint_lt(report.events, 15000);
    if (tw_has_reader())
        ck_assert_str_eq(
            tw_query("t.pftrace",
                     "SELECT t.name, p.name, count(*) FROM slice JOIN track t"
                     " ON t.id = track_id JOIN track p ON p.id = t.parent_id GROUP BY 1, 2"
                     " UNION ALL SELECT name, unit, CAST(max(value) AS INT) FROM counter"
                     " JOIN counter_track t ON t.id = track_id"),
            tw_text("request,requests,%llu\nsent,bytes,49999",
                    (unsigned long long)tw_reported_count(report, "serve")));
}

TW_TEST(slices_of_a_track_nest_rightly_when_another_thread_resumes_after_a_gap) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process recorder = tw_start_recording("-b 8mb");
    const struct tw_process program =
        tw_spawn("TRACEWIRE_SHM_SIZE=64kb exec events-scenes gap %d", daemon.pid);
    TW_WAIT_UNTIL(tw_has_printed(program, "resumed"));
    /* A flush of any session makes the program commit, which frees its memory. */
    (void)tw_run_ok("tracewire record -t 100ms -o other.pftrace && : >go");
    TW_ASSERT_STATUS(tw_wait(program), 0);
    tw_stop_recording(recorder);
    tw_stop_daemon(daemon);

    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.events + report.lost_events, 100011);
    ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), 0);
    ck_assert_uint_eq(tw_reported_slice(report, "ends in the gap", "late_ends"), 1);
    tw_assert_rows("SELECT name, depth, dur >= 0 FROM slice WHERE name != 'filler' ORDER BY 1",
                   "ends in the gap,1,1\ninside 1,1,1\ninside 2,1,1\nouter 1,0,1\nouter 2,0,1\n"
                   "resumed,0,1");
}

TW_TEST(a_begin_that_is_too_large_takes_its_end_along_and_an_end_sheds_its_arguments) {
    (void)tw_run_ok("tracewire record -o t.pftrace -- events-scenes too-large");
    assert_whole(3, 4);
    tw_assert_rows("SELECT name, depth, dur >= 0 FROM slice", "outer,0,1\ninside,1,1");
}

TW_TEST(text_that_an_end_never_writes_cannot_make_it_too_large) {
    (void)tw_run_ok("tracewire record -o t.pftrace -- events-scenes long-ends");
    assert_whole(7, 0);
    tw_assert_rows("SELECT name, depth, dur >= 0"
                   " FROM slice ORDER BY ts",
                   "named,0,1\nlocated,0,1\ndynamic,0,1\nafter,0,1");
}

TW_TEST(a_counter_has_one_track_however_it_is_named) {
    (void)tw_run_ok("tracewire record -o t.pftrace -- events-scenes counters");
    assert_whole(5, 0);
    tw_assert_rows("SELECT name, CAST(sum(value) AS INT) FROM counter"
                   " JOIN counter_track t ON t.id = track_id GROUP BY track_id ORDER BY 1",
                   "depth,7\nsize,24");
}

TW_TEST(each_child_of_a_zygote_goes_by_the_name_that_it_took) {
    (void)tw_run_ok("tracewire record -o t.pftrace -- events-scenes zygote");
    ck_assert_uint_eq(assert_whole(5, 0).n_processes, 5);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report t.pftrace --json"), "by prctl");
    tw_assert_rows("SELECT process FROM " TW_NAMED_SLICES " ORDER BY ts",
                   "zygote\nby argv\nby prctl\nmain thread's\nchosen");
}

TW_TEST(a_child_that_leaves_a_scope_does_not_end_its_parent_s_slice) {
    (void)tw_run_ok("tracewire record -o t.pftrace -- events-scenes fork-in-scope");
    assert_whole(4, 0);
    tw_assert_rows("SELECT name, depth FROM slice ORDER BY ts", "outer,0\nhello,0\ninside,1");
}

TW_TEST(a_child_that_leaves_a_scope_does_not_end_its_own_slice) {
    (void)tw_run_ok("tracewire record -o t.pftrace -- events-scenes fork-in-thread-scopes");
    assert_whole(13, 0);
    tw_assert_rows("SELECT name, depth FROM slice WHERE dur >= 0 ORDER BY ts",
                   "first,0\nplain,1\nvalued,2\ndynamic,3\nchild,0\nchild's scope,1\nhello,1");
}

TW_TEST(a_detailed_event_in_a_signal_handler_is_recorded_or_counted) {
    const char *n_written = tw_run_ok("tracewire record -o t.pftrace -- events-scenes signals 300");
    const struct tw_reported report = tw_run_report("t.pftrace");
    ck_assert_uint_eq(report.events + report.lost_events, strtoull(n_written, NULL, 10));
    ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), 0);
}

static const struct {
    const char *settings;
    uint64_t n_events;
    const char *names;
} configs[] = {
    {"", 3, "before its tags\nsecret\nsecret"},
    {"disabled_categories: \"*\" enabled_tags: \"memory\"", 2, "collect\nsweep"},
    {"filter_dynamic_event_names: true", 3, "before its tags\nquery\nFILTERED"},
};

TW_TEST_ROWS(a_config_chooses_by_tag_and_can_hide_run_time_names, TW_COUNT(configs)) {
    tw_write_file("c.txt", tw_text("buffers { size_kb: 1024 } data_sources { config {"
                                   " name: \"track_event\" track_event_config { %s } } }",
                                   configs[row].settings));
    (void)tw_run_ok("tracewire record -c c.txt -o t.pftrace -- events-scenes tagged");
    assert_whole(configs[row].n_events, 0);
    ck_assert_int_eq(tw_run("grep -q secret t.pftrace").status == 0,
                     strstr(configs[row].names, "secret") != NULL);
    tw_assert_rows("SELECT name FROM slice ORDER BY ts", configs[row].names);
}

TW_TEST(the_descriptor_has_a_category_s_description_and_tags) {
    tw_require_perfetto();
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process program = tw_spawn("exec events-scenes wait");
    TW_WAIT_UNTIL(tw_run("perfetto --query-raw | grep -qaP 'gc\\x12\\x10Collects "
                         "garbage\\x1a\\x06memory\\x1a\\x04slow'")
                      .status == 0);
    tw_signal_and_wait(program, SIGTERM);
    tw_stop_daemon(daemon);
}
