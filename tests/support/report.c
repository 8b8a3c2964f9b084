#include "tests/support/report.h"

#include <inttypes.h>

#include "common/base/bytes.h"
#include "tests/support/perfetto.h"

static json_t *kept_reports;

uint64_t tw_json_number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    ck_assert_msg(json_is_integer(value), "the report has no number '%s' there", key);
    return (uint64_t)json_integer_value(value);
}

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static struct tw_reported_process read_process(const json_t *process) {
    const json_t *rows = json_object_get(process, "threads");
    const size_t n_threads = json_array_size(rows);
    struct tw_reported_thread *threads = tw_test_keep(calloc(n_threads + 1, sizeof *threads));
    for (size_t i = 0; i < n_threads; i++) {
        const json_t *row = json_array_get(rows, i);
        threads[i] = (struct tw_reported_thread){
            (int)tw_json_number(row, "tid"), text_of(row, "name"), tw_json_number(row, "events")};
    }
    return (struct tw_reported_process){(int)tw_json_number(process, "pid"),
                                        text_of(process, "name"), tw_json_number(process, "events"),
                                        threads, n_threads};
}

struct tw_reported tw_run_report(const char *trace) {
    return tw_await_report(tw_spawn("tracewire report --json '%s'", trace));
}

struct tw_reported tw_await_report(struct tw_process process) {
    const struct tw_outcome outcome = TW_ASSERT_STATUS(tw_wait(process), 0);
    json_error_t error;
    json_t *json = json_loads(outcome.out, JSON_REJECT_DUPLICATES, &error);
    ck_assert_msg(json, "the report is not JSON: %s", error.text);
    if (!kept_reports)
        kept_reports = json_array();
    json_array_append_new(kept_reports, json);

    const json_t *rows = json_object_get(json, "processes");
    const size_t n_processes = json_array_size(rows);
    struct tw_reported_process *processes =
        tw_test_keep(calloc(n_processes + 1, sizeof *processes));
    for (size_t i = 0; i < n_processes; i++)
        processes[i] = read_process(json_array_get(rows, i));
    return (struct tw_reported){.events = tw_json_number(json, "events"),
                                .lost_events = tw_json_number(json, "lost_events"),
                                .undecodable_events = tw_json_number(json, "undecodable_events"),
                                .processes = processes,
                                .n_processes = n_processes,
                                .json = json,
                                .warnings = outcome.err};
}

/* Adds up `key` over the rows whose `match_key` is `match`. */
static uint64_t sum_rows(const json_t *rows, const char *match_key, const char *match,
                         const char *key) {
    uint64_t sum = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (strcmp(text_of(json_array_get(rows, i), match_key), match) == 0)
            sum += tw_json_number(json_array_get(rows, i), key);
    return sum;
}

uint64_t tw_reported_slice(struct tw_reported report, const char *name, const char *key) {
    return sum_rows(json_object_get(report.json, "slices"), "name", name, key);
}

uint64_t tw_reported_count(struct tw_reported report, const char *name) {
    return tw_reported_slice(report, name, "count");
}

uint64_t tw_reported_loss(struct tw_reported report, const char *cause) {
    return sum_rows(json_object_get(report.json, "losses"), "cause", cause, "count");
}

struct tw_reported_process tw_reported_pid(struct tw_reported report, int pid) {
    for (size_t i = 0; i < report.n_processes; i++)
        if (report.processes[i].pid == pid)
            return report.processes[i];
    ck_abort_msg("the trace has no events of pid %d", pid);
    return (struct tw_reported_process){0};
}

void tw_assert_perfetto_agrees(struct tw_reported report, const char *trace) {
    if (!tw_has_reader())
        return;
    TW_AUTO_BYTES struct tw_bytes ours = {0};
    const json_t *rows = json_object_get(report.json, "slices");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        tw_bytes_printf(&ours, "%s%s,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%lld", i ? "\n" : "",
                        json_string_value(json_object_get(row, "name")),
                        tw_json_number(row, "count"), tw_json_number(row, "total_ns"),
                        tw_json_number(row, "self_ns"),
                        json_integer_value(json_object_get(row, "max_ns")));
    }
    ck_assert_uint_gt(ours.size, 0);
    ck_assert_str_eq(
        (const char *)ours.data,
        tw_query_clean(trace,
                       "SELECT name, count(*) AS n, sum(max(dur, 0)),"
                       " sum(iif(dur > 0, dur - ifnull(inside, 0), 0)) AS self, max(max(dur, 0))"
                       " FROM slice LEFT JOIN (SELECT parent_id AS id, sum(max(dur, 0)) AS inside"
                       "  FROM slice GROUP BY parent_id) USING (id)"
                       " GROUP BY name ORDER BY self DESC, n DESC, name"));
}
