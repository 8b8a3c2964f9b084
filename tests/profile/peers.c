/* What perf and Perfetto's reader make of the same things. */
#include "tests/profile/rig.h"

#define QUERY                                                                                      \
    "with recursive n(i) as (select 1 union all select i + 1 from n "                              \
    "where i < 2000000) select sum(i * i % 7) from n;"

enum {
    N_COMPARED = 5,
    TOLERANCE_POINTS = 6, /* four standard errors between two thousand samples each, at worst */
};

/* Compares the first rows of perf's report, "12.5%;[.] name", and returns their sum. perf has an
 * address where there is no symbol, and those are left out. */
static double compare(const json_t *profile, const char *table, const char *perf_key) {
    const char *at = tw_run_ok(
        "perf report -i perf.data --stdio -q -t ';' --sort %s | "
        "cut -d';' -f1,2 | sed 's/;\\[.\\] /;/; s/ *$//' | grep ';' | grep -v ';0x' | head -%d",
        perf_key, N_COMPARED);
    const double total = (double)tw_json_number(profile, "total");
    double sum = 0;
    for (; *at; at = strchr(at, '\n') + 1) {
        const double theirs = strtod(at, NULL);
        at = strchr(at, ';') + 1;
        const char *name = tw_text("%.*s", (int)strcspn(at, "\n"), at);
        const json_t *row = tw_profile_row(profile, table, name);
        const double ours = row ? 100 * (double)tw_json_number(row, "self") / total : 0;
        ck_assert_msg(ours > theirs - TOLERANCE_POINTS && ours < theirs + TOLERANCE_POINTS,
                      "%s: perf has %.1f%%, and we have %.1f%%", name, theirs, ours);
        sum += theirs;
    }
    return sum;
}

/* Both watch the same run, so they differ only in the moments that they sample. */
TW_TEST(the_hottest_modules_and_functions_of_sqlite3_agree_with_perf) {
    tw_require_sampling();
    if (tw_run("command -v sqlite3 && perf --version").status != 0)
        tw_test_skip("perf and sqlite3");
    tw_run_ok("mkfifo gate");
    const struct tw_process perf =
        tw_spawn("exec perf record -q -N -e cpu-clock:u -F 3989 -o perf.data -- sh -c 'echo $$; "
                 "exec sqlite3 <gate >/dev/null'");
    TW_WAIT_UNTIL(tw_has_printed(perf, "\n"));
    const pid_t pid = (pid_t)strtol(tw_read_file(perf.out_path, NULL), NULL, 10);
    const struct tw_process cli = tw_start_profile("", pid, "-o trace -F 4001");
    tw_run_ok("echo '%s' >gate", QUERY);
    TW_ASSERT_STATUS(tw_wait(perf), 0);
    TW_ASSERT_STATUS(tw_wait(cli), 0);
    const json_t *profile = tw_profile_of("trace");
    ck_assert_double_ge(compare(profile, "modules", "dso"), 95);
    ck_assert_double_ge(compare(profile, "functions", "symbol"), 25);
}

TW_TEST(samples_fall_inside_the_slices_of_their_functions) {
    tw_require_sampling();
    tw_run_ok("tracewire profile -o trace -- profile_sliced");
    const struct tw_reported report = tw_run_report("trace");
    ck_assert_uint_eq(report.events, 4);
    if (!tw_has_reader())
        return;
    const char *counts = tw_query_clean(
        "trace", "select sum(slice.name is frame.name), sum(slice.name is not frame.name) "
                 "from perf_sample sample "
                 "join stack_profile_callsite site on site.id = sample.callsite_id "
                 "join stack_profile_frame frame on frame.id = site.frame_id "
                 "join thread_track track on track.utid = sample.utid "
                 "left join slice on slice.track_id = track.id "
                 "and sample.ts between slice.ts and slice.ts + slice.dur "
                 "where frame.name in ('parse', 'render')");
    char *misplaced;
    ck_assert_int_ge(strtol(counts, &misplaced, 10), 90);
    ck_assert_str_eq(misplaced, ",0");
}
