/* --process, --category, --from and --to on track events. */
#include <inttypes.h>

#include "tests/report/builder.h"

static void begin_in(struct writer *writer, uint64_t at_ns, const char *name, const char *first,
                     const char *second) {
    emit(writer, (struct event){TW_EVENT_TYPE_BEGIN, at_ns, name, .categories = {first, second}});
}

/* The earliest event, at 1000, is not the first in the file. */
static void build_two_processes(void) {
    struct writer server = start_writer(7, 8);
    begin_in(&server, 1100, "request", "net", NULL);
    begin_in(&server, 1200, "query", "db", NULL);
    begin_in(&server, 1300, "send", "slow", "net");
    end(&server, 1400);
    end(&server, 1600);
    end(&server, 2100);
    struct writer client = start_writer(20, 21);
    begin_in(&client, 1000, "wait", "ui,net.client", NULL);
    emit(&client, (struct event){TW_EVENT_TYPE_INSTANT, 1050, "click", .categories = {"ui"}});
    save(built.size);
}

/* The events, and then "name total/self" for each row. */
static const char *outline(struct tw_reported report) {
    const char *text = tw_text("%" PRIu64, report.events);
    const json_t *rows = json_object_get(report.json, "slices");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        text = tw_text("%s, %s %" PRIu64 "/%" PRIu64, text,
                       json_string_value(json_object_get(row, "name")),
                       tw_json_number(row, "total_ns"), tw_json_number(row, "self_ns"));
    }
    return text;
}

static const char *const cases[][2] = {
    {"--process 20", "2, click 0/0, wait 0/0"},
    {"--process 'process 7'", "6, request 1000/600, query 400/300, send 100/100"},
    {"--process '*7',20 --category db,ui", "4, query 400/400, click 0/0, wait 0/0"},
    {"--category net", "4, request 1000/900, send 100/100"},
    {"--category=slow --category 'net.*'", "3, send 100/100, wait 0/0"},
    {"--from 350ns --to 0.7us", "2, query 250/200, request 350/100, send 50/50, wait 0/0"},
    {"--from 0 --to 60ns", "2, click 0/0, wait 0/0"},
    {"--from 700ns --to 800ns --process 7", "0, request 100/100"},
    {"--from 700ns --to 1h --process 7", "1, request 400/400"},
    {"--process 20 --category db", "0"},
};

TW_TEST_ROWS(a_report_is_as_if_nothing_else_had_been_recorded, TW_COUNT(cases)) {
    build_two_processes();
    ck_assert_str_eq(outline(report_with(cases[row][0])), cases[row][1]);
}

TW_TEST(a_pipe_is_filtered_as_a_file_is) {
    build_two_processes();
    const char *expected = tw_run_ok("tracewire report trace --process 7 --from 250ns");
    TW_ASSERT_CONTAINS(expected, "Filtered");
    ck_assert_str_eq(tw_run_ok("gzip <trace | tracewire report - --process 7 --from 250ns"),
                     expected);
}

TW_TEST(self_times_of_adjoining_ranges_add_up_to_the_whole) {
    uint64_t random = tw_test_seed();
    build_random_trace(&random, 5000);
    const struct tw_reported whole = report_built();
    const uint64_t middle_ns = tw_json_number(whole.json, "duration_ns") / 2;
    const struct tw_reported first = report_with(tw_text("--to %" PRIu64 "ns", middle_ns));
    const struct tw_reported rest = report_with(tw_text("--from %" PRIu64 "ns", middle_ns));
    const json_t *rows = json_object_get(whole.json, "slices");
    ck_assert_uint_gt(json_array_size(rows), 1);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(rows, i), "name"));
        ck_assert_uint_eq(tw_reported_slice(first, name, "self_ns") +
                              tw_reported_slice(rest, name, "self_ns"),
                          tw_reported_slice(whole, name, "self_ns"));
    }
    ck_assert_uint_lt(first.events, whole.events);
}

static const struct {
    const char *flags;
    int status;
    const char *message;
} mistakes[] = {
    {"--process 7,nginx", 1, "no process in trace matches 'nginx'; it has 'process "},
    {"--category dB", 1, "no category in trace matches 'dB'; it has 'net', 'db'"},
    {"--from 2us", 1, "ends 1.10 us after its first event"},
    {"--from 5", 2, "write a number and a unit"},
    {"--to 1s --from 2s", 2, "--to must be later than --from"},
    {"--to 0", 2, "--to must be later than --from"},
    {"--category a,", 2, "empty name"},
};

TW_TEST_ROWS(a_filter_that_cannot_match_says_why, TW_COUNT(mistakes)) {
    build_two_processes();
    const struct tw_outcome outcome = tw_run("tracewire report trace %s", mistakes[row].flags);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, mistakes[row].status).err, mistakes[row].message);
    ck_assert_str_eq(outcome.out, "");
}
