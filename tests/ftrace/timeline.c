/* Kernel events as Perfetto's reader sees them, beside the SDK's and beside traced_probes'. */
#include "producer/probes/ftrace/tracefs/instance.h"
#include "tests/ftrace/rig.h"
#include "tests/support/report.h"

#define OTHER_SOURCES                                                                              \
    "data_sources { config { name: 'track_event' } }\n"                                            \
    "data_sources { config { name: 'linux.process_stats'\n"                                        \
    "  process_stats_config { scan_all_processes_on_start: true } } }\n"                           \
    "data_sources { config { name: 'linux.sys_stats' sys_stats_config {\n"                         \
    "  meminfo_period_ms: 100 meminfo_counters: MEMINFO_MEM_TOTAL } } }\n"

enum {
    N_SLEEPS = 500,
    SWITCHES_AT_EXIT = 50, /* at most, after the sleeper has counted its own */
};

/* Some kernels omit the switch away from certain tasks, even in their own text trace. The slice
 * that follows such a task is then missing, so that text is the measure of what we can show. */
struct sleeper {
    long pid;
    long n_turns;   /* on a CPU, as the kernel told of their beginnings */
    long n_omitted; /* the others */
};

static long next_number(const char **row) {
    char *end;
    const long number = strtol(*row, &end, 10);
    ck_assert_msg(end != *row, "not a number: %s", *row);
    *row = end + (*end == ',');
    return number;
}

static struct tw_tracefs_instance new_instance(void) {
    struct tw_error error;
    struct tw_tracefs_instance instance = {0};
    const struct tw_tracefs tracefs = {TW_TRACEFS};
    ck_assert_msg(tw_tracefs_instance_init(&instance, &tracefs, true, &error) == 0, "%s",
                  error.text);
    return instance;
}

static struct sleeper run_sleeper(void) {
    struct tw_tracefs_instance witness = new_instance();
    tw_run_ok("cd %s && echo 16384 >buffer_size_kb && echo sched_switch >set_event && "
              "echo 1 >tracing_on",
              witness.path);
    const char *said = tw_run_ok("exec ftrace-sleeper");
    const long pid = next_number(&said), n_switches = next_number(&said);
    TW_WAIT_UNTIL(
        tw_run("grep -q ' prev_pid=%ld .* prev_state=[XZ]' %s/trace", pid, witness.path).status ==
        0);
    const char *counts =
        tw_run_ok("cd %s && echo 0 >tracing_on && awk '/ next_pid=%ld / { begun++ } "
                  "/ prev_pid=%ld / { ended++ } END { print begun, ended }' trace",
                  witness.path, pid, pid);
    tw_tracefs_instance_deinit(&witness);
    const long n_begun = next_number(&counts), n_ended = next_number(&counts);
    /* A timer can expire before its sleep begins. */
    ck_assert_int_ge(n_ended, N_SLEEPS * 99 / 100);
    ck_assert_int_ge(n_ended, n_switches);
    ck_assert_int_le(n_ended, n_switches + SWITCHES_AT_EXIT);
    ck_assert_int_gt(n_begun, n_ended / 2);
    return (struct sleeper){pid, n_begun, TW_MAX(n_ended - n_begun, 0)};
}

static struct tw_process start_recording(const char *trace, const char *fields) {
    tw_write_file("config", tw_text("%s" OTHER_SOURCES, tw_ftrace_config(fields)));
    return tw_start_recording(tw_text("-c config -o %s", trace));
}

/* A CPU's slices begin with its first switch, and count once every CPU has had one. */
static void switch_on_every_cpu(void) {
    tw_run_ok(
        "for cpu in $(seq 0 $(($(nproc --all) - 1))); do taskset -c $cpu sleep 0.001; done; :");
}

TW_TEST_ROWS(a_sleeper_has_a_slice_for_each_sleep_and_works_only_while_on_a_cpu, 2) {
    tw_require_tracefs();
    const struct tw_process service = row ? tw_start_traced() : tw_start_daemon("");
    const struct tw_process probes = tw_start_probes("");
    const struct tw_process recording =
        start_recording("trace", "ftrace_events: ['sched_switch', 'sched_waking', 'ftrace/print']");
    switch_on_every_cpu();
    const struct sleeper sleeper = run_sleeper();
    tw_run_ok("cd %s && echo 'B|%d|marked' >trace_marker && echo 'E|%d' >trace_marker",
              tw_instance_of(probes), getpid(), getpid());
    tw_finish(recording);
    tw_stop_probes(probes);
    tw_signal_and_wait(service, SIGTERM);
    ck_assert_uint_gt(tw_scan("trace", "")->n_by_field[TW_SCAN_SCHED_SWITCH], N_SLEEPS);
    if (!tw_has_reader())
        return;

    /* On a busy machine a slice may be preempted, so its two ends are placed separately. */
    const char *result = tw_query_clean(
        "trace",
        tw_text(
            "WITH ran AS MATERIALIZED (SELECT ts, dur FROM sched JOIN thread USING (utid)"
            "  JOIN process USING (upid) WHERE tid = %ld AND pid = tid AND thread.name = 'dozer')"
            " SELECT (SELECT count(*) FROM ran),"
            " (SELECT count(*) FROM slice s WHERE name = 'awake' AND dur > 0"
            "  AND EXISTS (SELECT 1 FROM ran r WHERE s.ts BETWEEN r.ts AND r.ts + r.dur)"
            "  AND EXISTS (SELECT 1 FROM ran r WHERE s.ts + s.dur BETWEEN r.ts AND r.ts + r.dur)),"
            " (SELECT count(*) FROM slice WHERE name = 'marked' AND dur > 0)",
            sleeper.pid));
    ck_assert_int_eq(next_number(&result), sleeper.n_turns);
    /* A turn holds two slices if the sleep between them never began. */
    ck_assert_int_ge(next_number(&result), N_SLEEPS - 2 * sleeper.n_omitted);
    ck_assert_int_eq(next_number(&result), 1);
}

TW_TEST(a_misspelt_event_is_in_the_trace_that_traced_writes) {
    tw_require_tracefs();
    tw_start_traced();
    const struct tw_process probes = tw_start_probes("");
    tw_write_file("config",
                  tw_text("%s duration_ms: 100", tw_ftrace_config("ftrace_events: 'swich'")));
    tw_run_ok("tr \"'\" '\"' <config | perfetto --txt -c - -o trace");
    TW_ASSERT_CONTAINS(tw_scan("trace", "")->setup_problems, ";swich;");
    tw_stop_probes(probes);
}

/* It resets the top level of any tracefs that it finds, so it is shown only an instance. */
static struct tw_process start_traced_probes(const struct tw_tracefs_instance *instance) {
    const struct tw_process probes =
        tw_spawn("exec unshare -m sh -c 'mount --bind %s " TW_TRACEFS " && exec traced_probes'",
                 instance->path);
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "linux.ftrace") &&
                  strstr(tw_run_ok("tracewire status"), "linux.sys_stats"));
    return probes;
}

/* The time on a CPU comes first, since each instance stamps its events itself. Memory counts as
 * the thread itself reported it: the reader guesses whose the rest is, from ids that are reused. */
static const char *tables_of(const char *trace, long pid) {
    return tw_query(
        trace,
        tw_text("WITH t AS (SELECT * FROM thread WHERE tid = %ld),"
                " ran AS MATERIALIZED (SELECT * FROM sched JOIN t USING (utid) ORDER BY ts)"
                " SELECT (SELECT sum(dur) FROM ran), (SELECT count(*) FROM ran),"
                " (SELECT group_concat(cpu || end_state || priority, '') FROM ran),"
                " (SELECT t.name || is_main_thread || ':' || p.pid || ':' || parent.pid FROM t"
                "  JOIN process p USING (upid) JOIN process parent ON parent.upid = p.parent_upid),"
                " (SELECT count(*) || ':' || sum(value) FROM counter JOIN process_counter_track k"
                "  ON k.id = track_id JOIN t USING (upid) WHERE k.name = 'mem.rss.anon'"
                "  AND ts IN (SELECT ts FROM ftrace_event e JOIN t USING (utid)"
                "   WHERE e.name = 'rss_stat' AND extract_arg(e.arg_set_id, 'curr') = 1)),"
                " (SELECT 'total:' || max(value) FROM counter JOIN track ON track.id = track_id"
                "  WHERE name = 'MemTotal')",
                pid));
}

static long reported_runs(const char *trace, long tid) {
    const json_t *kernel = json_object_get(tw_run_report(trace).json, "kernel");
    const json_t *threads = json_object_get(kernel, "threads");
    uint64_t n_runs = 0;
    for (size_t i = 0; i < json_array_size(threads); i++)
        if (tw_json_number(json_array_get(threads, i), "tid") == (uint64_t)tid)
            n_runs += tw_json_number(json_array_get(threads, i), "runs");
    return (long)n_runs;
}

TW_TEST(the_tables_agree_with_those_of_traced_probes) {
    tw_require_tracefs();
    tw_require_perfetto();
    if (!tw_has_reader())
        return;
    static const char events[] = "ftrace_events: ['sched/sched_switch', 'sched/sched_waking', "
                                 "'task/task_newtask', 'task/task_rename', 'kmem/rss_stat']";
    tw_start_daemon("");
    const struct tw_process our_probes = tw_start_probes("");
    const struct tw_process ours = start_recording("ours", events);

    setenv("PERFETTO_PRODUCER_SOCK_NAME", "traced-producer", 1);
    setenv("PERFETTO_CONSUMER_SOCK_NAME", "traced-consumer", 1);
    tw_start_traced();
    struct tw_tracefs_instance instance = new_instance();
    const struct tw_process their_probes = start_traced_probes(&instance);
    const struct tw_process theirs = start_recording("theirs", events);
    TW_WAIT_UNTIL(strcmp(tw_setting(instance.path, "tracing_on"), "1") == 0);

    switch_on_every_cpu();
    const struct sleeper sleeper = run_sleeper();
    tw_finish(ours);
    tw_finish(theirs);
    tw_stop_probes(our_probes);
    tw_signal_and_wait(their_probes, SIGTERM);
    tw_tracefs_instance_deinit(&instance);

    const char *our_row = tables_of("ours", sleeper.pid),
               *their_row = tables_of("theirs", sleeper.pid);
    const long our_ns = next_number(&our_row), their_ns = next_number(&their_row);
    ck_assert_int_lt(labs(our_ns - their_ns), their_ns / 10);
    const long n_slices = next_number(&our_row);
    ck_assert_int_eq(n_slices, sleeper.n_turns);
    ck_assert_int_eq(n_slices, next_number(&their_row));
    ck_assert_int_le(labs(reported_runs("theirs", sleeper.pid) - n_slices), sleeper.n_omitted + 1);
    TW_ASSERT_CONTAINS(our_row, tw_text("dozer1:%ld:%d", sleeper.pid, getpid()));
    ck_assert_msg(!strstr(our_row, "NULL") && !strstr(our_row, ",,"), "%s", strchr(our_row, ','));
    ck_assert_str_eq(strchr(our_row, ','), strchr(their_row, ','));
    ck_assert_msg(strcmp(our_row, their_row) == 0, "the CPUs, end states or priorities differ");
}
