/* CPU time, waits, markers and overruns, from kernel events that are written by hand. */
#include "common/base/random.h"
#include "tests/report/builder.h"
#include "tests/support/perfetto.h"

enum {
    SEQUENCE = 9,
    SLEEPS = 1,
    PREEMPTED = 256,
    N_CPUS = 3,
};

/* A waking, or else a switch to `tid`. */
struct step {
    uint64_t at_ns;
    int tid;
    int prev_tid;
    unsigned prev_state;
    bool is_waking;
};

static void put(uint32_t field, uint64_t value) {
    tw_wire_put_varint(&built, field, value);
}

static void put_text(uint32_t field, const char *text) {
    tw_wire_put_bytes(&built, field, tw_span_of_text(text));
}

/* The statement that follows writes the inside of the message. */
#define IN(field)                                                                                  \
    for (size_t begun##field = tw_wire_begin(&built, field), done##field = 0; !done##field;        \
         tw_wire_end(&built, begun##field), done##field = 1)

static const char *const names[] = {"swapper", "one", "two", "three", "four", "five", "six"};

static size_t open_bundle(unsigned cpu, size_t *packet) {
    *packet = open_packet(SEQUENCE);
    const size_t bundle = tw_wire_begin(&built, TW_PACKET_FTRACE_EVENTS);
    put(1, cpu);
    return bundle;
}

static size_t open_event(uint64_t at_ns, int tid) {
    const size_t event = tw_wire_begin(&built, 2);
    put(1, at_ns);
    put(2, (uint64_t)tid);
    return event;
}

static void put_plain(const struct step *step) {
    const size_t event = open_event(step->at_ns, step->prev_tid);
    const size_t body = tw_wire_begin(&built, step->is_waking ? 20 : 4);
    const int first = step->is_waking ? step->tid : step->prev_tid;
    put_text(1, names[first]);
    put(2, (uint64_t)first);
    if (!step->is_waking) {
        put(4, step->prev_state);
        put_text(5, names[step->tid]);
        put(6, (uint64_t)step->tid);
    }
    tw_wire_end(&built, body);
    tw_wire_end(&built, event);
}

static void put_column(uint32_t field, const struct step *steps, size_t count) {
    uint64_t last_ns = 0;
    IN(field) {
        for (const struct step *step = steps; step < steps + count; step++) {
            if (step->is_waking != (field >= 7))
                continue;
            const uint64_t value = field == 1 || field == 7   ? step->at_ns - last_ns
                                   : field == 2               ? step->prev_state
                                   : field == 4 || field == 9 ? 0
                                                              : (uint64_t)step->tid;
            last_ns = step->at_ns;
            uint8_t bytes[10];
            tw_bytes_append(&built, bytes, (size_t)(tw_varint_write(bytes, value) - bytes));
        }
    }
}

static void put_bundle(unsigned cpu, const struct step *steps, size_t count, bool is_compact,
                       bool follows_loss) {
    size_t packet;
    const size_t bundle = open_bundle(cpu, &packet);
    if (follows_loss)
        put(3, true);
    for (size_t i = 0; i < count && !is_compact; i++)
        put_plain(&steps[i]);
    if (is_compact) {
        IN(4) {
            for (size_t i = 0; i < TW_COUNT(names); i++)
                put_text(5, names[i]);
            for (uint32_t field = 1; field <= 11; field++)
                if (field != 5)
                    put_column(field, steps, count);
        }
    }
    tw_wire_end(&built, bundle);
    tw_wire_end(&built, packet);
}

/* Threads 1 to 3 are process 1, and 4 to 6 are process 4. */
static void put_tree(const char *first_command) {
    const size_t packet = open_packet(SEQUENCE);
    put(TW_PACKET_TIMESTAMP, 1);
    IN(TW_PACKET_PROCESS_TREE) {
        for (uint64_t tid = 1; tid <= 6; tid++) {
            const bool is_leader = tid % 3 == 1;
            const size_t entry = tw_wire_begin(&built, is_leader ? 1 : 2);
            put(1, tid);
            if (is_leader)
                put_text(3, tid == 1 ? first_command : "second");
            else
                put(3, tid - (tid - 1) % 3);
            tw_wire_end(&built, entry);
        }
    }
    tw_wire_end(&built, packet);
}

/* Perfetto's reader decodes a thread's state by the kernel's release. */
static void put_release(void) {
    const size_t packet = open_packet(SEQUENCE);
    IN(TW_PACKET_SYSTEM_INFO) {
        IN(1) {
            put_text(1, "Linux");
            put_text(3, "6.1.0");
        }
    }
    tw_wire_end(&built, packet);
}

static const json_t *rows(struct tw_reported report, const char *key) {
    return json_object_get(json_object_get(report.json, "kernel"), key);
}

static const char *table(struct tw_reported report, const char *key, const char *const *columns) {
    const char *text = "";
    for (size_t i = 0; i < json_array_size(rows(report, key)); i++)
        for (const char *const *column = columns; *column; column++) {
            const json_t *cell = json_object_get(json_array_get(rows(report, key), i), *column);
            text = tw_text("%s%s%s", text,
                           column > columns ? " "
                           : i              ? ";"
                                            : "",
                           json_is_string(cell) ? json_string_value(cell)
                                                : tw_text("%lld", json_integer_value(cell)));
        }
    return text;
}

#define TABLE(report, key, ...) table(report, key, (const char *const[]){__VA_ARGS__, NULL})

/* Each CPU has its steps in one array. Every thread ends asleep, and every CPU idle. */
static void simulate(struct step steps[N_CPUS][4096], size_t counts[N_CPUS]) {
    uint64_t random = tw_test_seed(), now_ns = 1000;
    int running[N_CPUS] = {0};
    enum {
        ASLEEP,
        RUNNABLE,
        RUNNING
    } states[7] = {ASLEEP};
    for (size_t cpu = 0; cpu < N_CPUS; cpu++)
        steps[cpu][counts[cpu]++] = (struct step){.at_ns = now_ns++};
    for (size_t turn = 0; turn < 3000 + N_CPUS; turn++) {
        const bool is_ending = turn >= 3000;
        const size_t cpu = is_ending ? turn - 3000 : tw_random_next(&random) % N_CPUS;
        const int tid = is_ending ? 0 : (int)(tw_random_next(&random) % 7);
        struct step step = {now_ns += 1 + tw_random_next(&random) % 100000, tid, running[cpu],
                            !is_ending && tw_random_next(&random) % 2 ? PREEMPTED : SLEEPS,
                            tid != 0 && states[tid] == ASLEEP};
        if (tid == running[cpu] || (tid != 0 && states[tid] == RUNNING))
            continue;
        states[tid] = step.is_waking ? RUNNABLE : RUNNING;
        if (!step.is_waking) {
            states[running[cpu]] = step.prev_state == SLEEPS ? ASLEEP : RUNNABLE;
            running[cpu] = tid;
        }
        steps[cpu][counts[cpu]++] = step;
    }
}

TW_TEST(perfetto_agrees_on_either_encoding_with_one_cpu_after_another) {
    static struct step steps[N_CPUS][4096];
    size_t counts[N_CPUS] = {0};
    simulate(steps, counts);
    const char *figures[2];
    for (int is_compact = 0; is_compact < 2; is_compact++) {
        tw_bytes_clear(&built);
        put_release();
        put_tree("first");
        for (unsigned cpu = 0; cpu < N_CPUS; cpu++)
            for (size_t at = 0; at < counts[cpu]; at += 100)
                put_bundle(cpu, steps[cpu] + at, TW_MIN(counts[cpu] - at, (size_t)100), is_compact,
                           false);
        const struct tw_reported report = report_built();
        ck_assert_uint_eq(report.events, 0);
        figures[is_compact] = tw_text(
            "%s|%s|%s",
            TABLE(report, "threads", "tid", "name", "cpu_ns", "runs", "wait_ns", "max_wait_ns"),
            TABLE(report, "processes", "name", "cpu_ns"),
            TABLE(report, "longest_waits", "tid", "begin_ns", "duration_ns"));
    }
    ck_assert_str_eq(figures[0], figures[1]);
    if (!tw_has_reader())
        return;
    const char *theirs = tw_query(
        "trace",
        "WITH ran AS (SELECT utid, sum(dur) ns, count(*) n FROM sched WHERE dur >= 0 GROUP BY 1),"
        " wait AS (SELECT utid, tid, ts, dur FROM thread_state JOIN thread USING (utid)"
        "  WHERE state IN ('R', 'R+') AND dur >= 0 AND tid > 0)"
        " SELECT (SELECT group_concat(line, ';') FROM (SELECT thread.tid || ' ' || name || ' ' ||"
        "  ns || ' ' || n || ' ' || sum(dur) || ' ' || max(dur) line FROM ran JOIN thread"
        "  USING (utid) JOIN wait USING (utid) GROUP BY utid ORDER BY ns DESC)) || '|' ||"
        " (SELECT group_concat(line, ';') FROM (SELECT process.name || ' ' || sum(ns) line FROM ran"
        "  JOIN thread USING (utid) JOIN process USING (upid) WHERE pid > 0 GROUP BY upid"
        "  ORDER BY sum(ns) DESC)) || '|' ||"
        " (SELECT group_concat(line, ';') FROM (SELECT tid || ' ' || ts || ' ' || dur line"
        "  FROM wait ORDER BY dur DESC, ts LIMIT 100))");
    ck_assert_msg(strstr(theirs, figures[1]), "%.600s\nis not\n%.600s", theirs, figures[1]);
}

static void put_stats(unsigned phase, uint64_t n_overrun) {
    const size_t packet = open_packet(SEQUENCE);
    IN(34) {
        put(1, phase);
        IN(2) {
            put(1, 0);
            put(3, n_overrun);
        }
    }
    tw_wire_end(&built, packet);
}

TW_TEST_ROWS(an_overrun_is_a_loss_and_neither_a_long_turn_nor_a_long_wait, 2) {
    const struct step before[] = {{.at_ns = 100, .tid = 1}, {110, 2, 1, PREEMPTED, false}};
    const struct step after[] = {{9000, 1, 2, SLEEPS, false}, {9005, 0, 1, SLEEPS, false}};
    put_bundle(0, before, 2, true, false);
    put_bundle(0, after, 2, true, true);
    if (row) {
        put_stats(1, 1000);
        put_stats(2, 1040);
        put_stats(2, 1042);
    }
    const struct tw_reported report = report_built();
    ck_assert_str_eq(TABLE(report, "threads", "tid", "pid", "cpu_ns", "waits"), "1 0 15 0");
    ck_assert_uint_eq(tw_reported_loss(report, "kernel_overrun"), row ? 42 : 0);
    ck_assert_uint_eq(tw_reported_loss(report, "kernel_gaps"), row ? 0 : 1);
    ck_assert_uint_eq(report.lost_events, 0);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report trace"), "buffer_size_kb");
}

TW_TEST(one_machines_overrun_hides_no_wait_of_another) {
    const struct step before[] = {{.at_ns = 100, .tid = 1}};
    const struct step after[] = {{9000, 0, 1, SLEEPS, false}};
    put_bundle(0, before, 1, true, false);
    put_bundle(0, after, 1, true, true);
    save(built.size);
    tw_run_ok("mv trace lossy");
    tw_bytes_clear(&built);
    const struct step steps[] = {{.at_ns = 200, .tid = 2},
                                 {210, 3, 2, PREEMPTED, false},
                                 {250, 2, 3, SLEEPS, false},
                                 {300, 0, 2, SLEEPS, false}};
    put_bundle(0, steps, TW_COUNT(steps), true, false);
    save(built.size);
    tw_run_ok("tracewire merge lossy trace -o both");
    const struct tw_reported report = tw_run_report("both");
    ck_assert_str_eq(TABLE(report, "longest_waits", "tid", "machine_id", "duration_ns"), "2 2 40");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report both"), "read them.  (on lossy)\n");
}

static void put_marker(uint64_t at_ns, const char *text) {
    const size_t event = open_event(at_ns, 1);
    IN(3) {
        put_text(2, text);
    }
    tw_wire_end(&built, event);
}

TW_TEST(markers_are_slices_across_cpus_and_names_stay_text) {
    size_t packet, bundle = open_bundle(1, &packet);
    put_marker(130, "E|1\n");
    put_marker(150, "E");
    put_marker(160, "Every other text\n");
    tw_wire_end(&built, bundle);
    tw_wire_end(&built, packet);
    bundle = open_bundle(0, &packet);
    put_marker(100, "B|1|outer\n");
    put_marker(110, "B|1|a|b\n");
    put_marker(120, "C|1|depth|3\n");
    tw_wire_end(&built, bundle);
    tw_wire_end(&built, packet);
    put_tree("\033[2J\xff");
    put_bundle(0, (struct step[]){{.at_ns = 200, .tid = 1}, {300, 0, 1, SLEEPS, false}}, 2, false,
               false);
    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.events, 0);
    ck_assert_uint_eq(tw_reported_slice(report, "outer", "self_ns"), 30);
    ck_assert_uint_eq(tw_reported_slice(report, "a|b", "total_ns"), 20);
    const char *text = tw_run_ok("tracewire report trace");
    TW_ASSERT_CONTAINS(text, "8 kernel events over 200 ns, with 5 markers");
    TW_ASSERT_CONTAINS(text, "\\x1b[2J\\xff\n");
}

TW_TEST(filters_cut_turns_waits_and_markers) {
    size_t packet;
    const size_t bundle = open_bundle(1, &packet);
    put_marker(1100, "B|1|marked");
    put_marker(1400, "E|1");
    tw_wire_end(&built, bundle);
    tw_wire_end(&built, packet);
    const struct step steps[] = {{.at_ns = 1000, .tid = 2},
                                 {1300, 5, 2, PREEMPTED, false},
                                 {1500, 2, 5, SLEEPS, false},
                                 {1900, 0, 2, SLEEPS, false}};
    put_bundle(0, steps, TW_COUNT(steps), true, false);
    put_tree("/bin/first");
    save(built.size);

    struct tw_reported report = report_with("--process first --from 200ns --to 600ns");
    ck_assert_str_eq(TABLE(report, "threads", "tid", "cpu_ns", "runs", "wait_ns"), "2 200 2 200");
    ck_assert_uint_eq(tw_reported_slice(report, "marked", "total_ns"), 200);
    report = report_with("--process 4");
    ck_assert_str_eq(TABLE(report, "threads", "tid", "cpu_ns"), "5 200");
    ck_assert_uint_eq(tw_reported_count(report, "marked"), 0);
}

TW_TEST(an_id_that_is_used_again_is_another_process) {
    size_t packet;
    const size_t bundle = open_bundle(0, &packet);
    for (uint64_t at_ns = 100; at_ns <= 200; at_ns += 100) {
        const size_t event = open_event(at_ns, 1);
        IN(235) {
            put(1, 2);
        }
        tw_wire_end(&built, event);
        put_plain(&(struct step){at_ns + 5, 2, 0, 0, false});
        put_plain(&(struct step){at_ns + 5 + at_ns / 10, 0, 2, SLEEPS, false});
    }
    tw_wire_end(&built, bundle);
    tw_wire_end(&built, packet);
    ck_assert_str_eq(TABLE(report_built(), "processes", "pid", "name", "cpu_ns", "wait_ns"),
                     "2 two 20 5;2 two 10 5");
}

TW_TEST(cpu_time_is_exact_beyond_the_window) {
    enum {
        PER_BUNDLE = 1000,
        N_BUNDLES = 1100
    };
    for (unsigned cpu = 0; cpu < 2; cpu++) {
        for (uint64_t bundle = 0; bundle < (cpu ? 1 : N_BUNDLES); bundle++) {
            struct step steps[PER_BUNDLE];
            for (uint64_t i = 0; i < PER_BUNDLE; i++)
                steps[i] = (struct step){10 * (1 + bundle * PER_BUNDLE + i),
                                         i % 2 ? 0 : 1 + (int)cpu, 0, SLEEPS, false};
            put_bundle(cpu, steps, PER_BUNDLE, true, false);
        }
    }
    const struct tw_reported report = report_built();
    ck_assert_str_eq(TABLE(report, "threads", "tid", "cpu_ns"), "1 5500000;2 5000");
    TW_ASSERT_CONTAINS(report.warnings, "too far out of order to sort (1000)");
}
