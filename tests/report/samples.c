/* Profiles, from traces built by hand in our sampler's manner and in traced_perf's. */
#include <inttypes.h>

#include "common/wire/profile_fields.h"
#include "proto/tracewire/samples.pb.h"
#include "tests/report/builder.h"
#include "tests/support/perfetto.h"

enum {
    SEQUENCE = 5,
    PID = 70,
    MS = 1000000,
};

enum trigger {
    TIMER,
    FAULTS
};

enum module {
    APP = 1,
    STRIPPED,
    KERNEL
};

/* A stack is written as letters, the outermost first. A letter is also its frame's id. */
static const struct {
    const char *name;
    enum module module;
    char letter;
} frames[] = {{"main", APP, 'm'},        {"parse", APP, 'p'}, {"walk", APP, 'w'},
              {"\033[2J\xff", APP, 'x'}, {"", STRIPPED, 's'}, {"", STRIPPED, 't'},
              {"sys_read", KERNEL, 'k'}, {"", APP, 'u'}};

struct sample {
    const char *stack;
    uint64_t weight; /* 0 for a sample without our details */
    enum trigger trigger;
    uint32_t tid, state;
    bool is_incomplete;
};

static uint64_t last_stack_id, now_ns;

static void put_text(uint32_t field, const char *text) {
    tw_wire_put_bytes(&built, field, tw_span_of_text(text));
}

static size_t open_entry(enum tw_profile_table table, uint64_t id) {
    const size_t entry = tw_wire_begin(&built, table);
    tw_wire_put_varint(&built, TW_ENTRY_ID, id);
    return entry;
}

static void intern_text(enum tw_profile_table table, uint64_t id, const char *text) {
    const size_t entry = open_entry(table, id);
    put_text(TW_ENTRY_TEXT, text);
    tw_wire_end(&built, entry);
}

/* Each entry comes before those that it refers to. */
static void intern_frames(void) {
    const size_t data = tw_wire_begin(&built, TW_PACKET_INTERNED_DATA);
    for (size_t i = 0; i < TW_COUNT(frames); i++) {
        const size_t entry = open_entry(TW_INTERNED_FRAME, (uint64_t)frames[i].letter);
        tw_wire_put_varint(&built, TW_FRAME_NAME_ID, i + 1);
        tw_wire_put_varint(&built, TW_FRAME_MAPPING_ID, frames[i].module);
        tw_wire_put_varint(&built, TW_FRAME_PC, i);
        tw_wire_end(&built, entry);
        intern_text(TW_INTERNED_FUNCTION_NAME, i + 1, frames[i].name);
    }
    const char *const parts[] = {"", "app", "libbare.so", "kernel", "opt"};
    for (uint64_t module = APP; module <= KERNEL; module++) {
        const size_t entry = open_entry(TW_INTERNED_MAPPING, module);
        tw_wire_put_varint(&built, TW_MAPPING_BUILD_ID, module);
        if (module != KERNEL)
            tw_wire_put_varint(&built, TW_MAPPING_PATH_PART_ID, TW_COUNT(parts) - 1);
        tw_wire_put_varint(&built, TW_MAPPING_PATH_PART_ID, module);
        tw_wire_end(&built, entry);
        intern_text(TW_INTERNED_BUILD_ID, module, module == STRIPPED ? "\x01\xab\xcd" : "");
    }
    for (size_t id = 1; id < TW_COUNT(parts); id++)
        intern_text(TW_INTERNED_PATH_PART, id, parts[id]);
    tw_wire_end(&built, data);
}

static void describe_triggers(uint32_t version) {
    const size_t ours = tw_wire_begin(&built, TW_PROFILE_EXTENSION);
    tw_wire_put_varint(&built, tracewire_SamplerDescription_version_tag, version);
    for (enum trigger each = TIMER; each <= FAULTS; each++) {
        const size_t trigger = tw_wire_begin(&built, tracewire_SamplerDescription_triggers_tag);
        put_text(tracewire_SampleTrigger_name_tag, each == TIMER ? "timer:1000hz" : "faults");
        tw_wire_put_varint(&built, tracewire_SampleTrigger_weighs_time_tag, each == TIMER);
        tw_wire_end(&built, trigger);
    }
    tw_wire_end(&built, ours);
}

/* Version 0 is traced_perf, with a timer of 250 Hz. */
static void start_sampler(uint32_t version) {
    const size_t packet = open_packet(SEQUENCE);
    tw_wire_put_varint(&built, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_STATE_CLEARED);
    const size_t defaults = tw_wire_begin(&built, TW_PACKET_DEFAULTS);
    const size_t for_samples = tw_wire_begin(&built, TW_DEFAULTS_PERF_SAMPLE);
    const size_t timebase = tw_wire_begin(&built, TW_SAMPLE_DEFAULTS_TIMEBASE);
    tw_wire_put_varint(&built, TW_TIMEBASE_FREQUENCY, 250);
    tw_wire_end(&built, timebase);
    if (version > 0)
        describe_triggers(version);
    tw_wire_end(&built, for_samples);
    tw_wire_end(&built, defaults);
    intern_frames();
    tw_wire_end(&built, packet);
    last_stack_id = 0;
}

static void intern_stack(const char *stack) {
    const size_t data = tw_wire_begin(&built, TW_PACKET_INTERNED_DATA);
    const size_t entry = open_entry(TW_INTERNED_CALLSTACK, ++last_stack_id);
    for (; *stack; stack++)
        tw_wire_put_varint(&built, TW_CALLSTACK_FRAME_ID, (uint64_t)*stack);
    tw_wire_end(&built, entry);
    tw_wire_end(&built, data);
}

static void put_details(const struct sample *sample) {
    const size_t details = tw_wire_begin(&built, TW_PROFILE_EXTENSION);
    tw_wire_put_varint(&built, tracewire_SampleDetails_trigger_tag, sample->trigger);
    tw_wire_put_varint(&built, tracewire_SampleDetails_weight_tag, sample->weight);
    tw_wire_put_varint(&built, tracewire_SampleDetails_state_tag, sample->state);
    tw_wire_end(&built, details);
}

static void add_samples(unsigned count, struct sample sample) {
    for (unsigned i = 0; i < count; i++) {
        const size_t packet = open_packet(SEQUENCE);
        tw_wire_put_varint(&built, TW_PACKET_TIMESTAMP, now_ns += MS);
        tw_wire_put_varint(&built, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_NEEDS_STATE);
        if (i == 0 && sample.stack)
            intern_stack(sample.stack);
        const size_t payload = tw_wire_begin(&built, TW_PACKET_PERF_SAMPLE);
        tw_wire_put_varint(&built, TW_PERF_SAMPLE_PID, PID);
        tw_wire_put_varint(&built, TW_PERF_SAMPLE_TID, sample.tid ? sample.tid : PID);
        if (sample.stack)
            tw_wire_put_varint(&built, TW_PERF_SAMPLE_CALLSTACK_ID, last_stack_id);
        if (sample.is_incomplete)
            tw_wire_put_varint(&built, TW_PERF_SAMPLE_UNWIND_ERROR, TW_UNWIND_ERROR_MEMORY);
        if (sample.weight)
            put_details(&sample);
        tw_wire_end(&built, payload);
        tw_wire_end(&built, packet);
    }
}

static void add_trouble(enum tw_perf_sample_field field, uint64_t value) {
    const size_t packet = open_packet(SEQUENCE);
    const size_t payload = tw_wire_begin(&built, TW_PACKET_PERF_SAMPLE);
    tw_wire_put_varint(&built, field, value);
    tw_wire_end(&built, payload);
    tw_wire_end(&built, packet);
}

static const json_t *profile_at(struct tw_reported report, size_t index) {
    return json_array_get(json_object_get(report.json, "profiles"), index);
}

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* Each row as "name self/total", and its children in brackets. */
static const char *outline(const json_t *parent, const char *key) {
    const char *text = "";
    const json_t *rows = json_object_get(parent, key);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *children = outline(row, "children");
        text = tw_text("%s%s%s %" PRIu64 "/%" PRIu64 "%s", text, i ? ", " : "",
                       text_of(row, "name"), tw_json_number(row, "self"),
                       tw_json_number(row, "total"), *children ? tw_text(" (%s)", children) : "");
    }
    return text;
}

TW_TEST(recursion_counts_once_and_stacks_merge_across_a_restart) {
    start_sampler(1);
    add_samples(3, (struct sample){"mpwpwww", .weight = 10});
    add_samples(1, (struct sample){"mpk", .weight = 5});
    start_sampler(1);
    add_samples(1, (struct sample){"m", .weight = 2});
    add_samples(1, (struct sample){"mpwpw", .weight = 10});

    const json_t *profile = profile_at(report_built(), TIMER);
    ck_assert_uint_eq(tw_json_number(profile, "samples"), 6);
    ck_assert_uint_eq(tw_json_number(profile, "total"), 47);
    ck_assert_str_eq(outline(profile, "functions"),
                     "walk 40/40, sys_read 5/5, main 2/47, parse 0/45");
    ck_assert_str_eq(outline(profile, "modules"), "app 42/47, [kernel] 5/5");
    ck_assert_str_eq(outline(profile, "tree"),
                     "main 2/47 (parse 0/45 (walk 0/40 (parse 0/40 (walk 40/40)), sys_read 5/5))");
}

TW_TEST(each_trigger_has_its_own_profile_unit_threads_and_states) {
    start_sampler(1);
    add_samples(2, (struct sample){"mp", 100, .trigger = FAULTS});
    add_samples(3, (struct sample){"mw", MS, .tid = 71, .state = 3});
    add_samples(1, (struct sample){"mw", MS, .state = 1});

    const struct tw_reported report = report_built();
    ck_assert_str_eq(text_of(profile_at(report, TIMER), "unit"), "ns");
    ck_assert_str_eq(text_of(profile_at(report, FAULTS), "unit"), "count");
    ck_assert_str_eq(outline(profile_at(report, FAULTS), "functions"), "parse 200/200, main 0/200");
    const char *text = tw_run_ok("tracewire report trace");
    TW_ASSERT_CONTAINS(
        text, "timer:1000hz: 4 samples for 4.00 ms in 2 threads; 25.0% running; 75.0% sleeping");
    TW_ASSERT_CONTAINS(text, "3.00 ms   75.0%        70        71");
    TW_ASSERT_CONTAINS(text, "faults: 2 samples for 200 counts in 1 thread\n");
    ck_assert_ptr_null(strstr(text, "no track events"));
}

TW_TEST(what_is_incomplete_or_has_no_name_is_shown_as_such) {
    start_sampler(1);
    add_samples(4, (struct sample){"mst", .weight = 1});
    add_samples(2, (struct sample){"pw", 1, .is_incomplete = true});
    add_samples(1, (struct sample){NULL, .weight = 1});

    const json_t *profile = profile_at(report_built(), TIMER);
    ck_assert_uint_eq(tw_json_number(profile, "incomplete_samples"), 2);
    ck_assert_str_eq(
        outline(profile, "tree"),
        "main 0/4 ([unknown] 4/4), [incomplete] 0/2 (parse 0/2 (walk 2/2)), [unknown] 1/1");
    const json_t *module = json_array_get(json_object_get(profile, "modules"), 0);
    ck_assert_str_eq(text_of(module, "build_id"), "01abcd");
    ck_assert(json_is_false(json_object_get(module, "has_symbols")));
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report trace"),
                       "without symbols:\n  /opt/libbare.so (build id 01abcd)\n    Install");
}

TW_TEST(a_module_with_only_some_names_is_listed_if_the_rest_matters) {
    start_sampler(1);
    add_samples(1, (struct sample){"mp", .weight = 995});
    add_samples(1, (struct sample){"mu", .weight = 5});
    save(built.size);
    ck_assert_ptr_null(strstr(tw_run_ok("tracewire report trace"), "without symbols"));
    add_samples(1, (struct sample){"mu", .weight = 990});
    save(built.size);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report trace"),
                       "/opt/app (no build id): only some of its functions have names; 50.0%");
}

TW_TEST(names_stay_text_and_the_tree_stays_small) {
    char deep[2001] = "";
    for (size_t i = 0; i + 1 < sizeof deep; i++)
        deep[i] = "pw"[i % 2];
    start_sampler(1);
    add_samples(1, (struct sample){deep, .weight = 500});
    add_samples(1, (struct sample){"x", .weight = 495});
    add_samples(1, (struct sample){"k", .weight = 5});

    ck_assert_str_eq(outline(profile_at(report_built(), TIMER), "functions"),
                     "walk 500/500, \033[2J\\xff 495/495, sys_read 5/5, parse 0/500");
    const char *text = tw_run_ok("tracewire report trace");
    ck_assert_ptr_null(strchr(text, '\033'));
    ck_assert_ptr_null(strstr(strstr(text, "CALL TREE"), "sys_read"));
    TW_ASSERT_CONTAINS(strstr(tw_run_ok("tracewire report trace --all"), "CALL TREE"), "sys_read");
}

TW_TEST(lost_samples_are_counted_by_cause) {
    start_sampler(0);
    add_trouble(TW_PERF_SAMPLE_RECORDS_LOST, 40);
    add_trouble(TW_PERF_SAMPLE_SKIP_REASON, TW_SKIP_QUEUE_FULL);
    add_trouble(TW_PERF_SAMPLE_SKIP_REASON, TW_SKIP_OUT_OF_SCOPE);
    add_trouble(TW_PERF_SAMPLE_SKIP_REASON, 1);
    lose_state(&(struct writer){.sequence = SEQUENCE});
    add_samples(2, (struct sample){.stack = "m"});
    start_sampler(2); /* a later version */
    add_samples(3, (struct sample){"m", .weight = 1});

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(tw_reported_loss(report, "sample_ring_full"), 40);
    ck_assert_uint_eq(tw_reported_loss(report, "sample_queue_full"), 1);
    ck_assert_uint_eq(tw_reported_loss(report, "samples_skipped"), 1);
    ck_assert_uint_eq(report.undecodable_events, 5);
    ck_assert_uint_eq(tw_json_number(profile_at(report, 0), "samples"), 0);
}

TW_TEST(perfettos_samples_weigh_their_period_and_its_reader_counts_the_same) {
    start_sampler(0);
    add_samples(30, (struct sample){.stack = "mpw"});
    add_samples(10, (struct sample){.stack = "mk"});

    const json_t *profile = profile_at(report_built(), 0);
    ck_assert_str_eq(text_of(profile, "trigger"), "timer");
    ck_assert_str_eq(outline(profile, "modules"),
                     "app 120000000/160000000, [kernel] 40000000/40000000");
    if (tw_has_reader())
        ck_assert_str_eq(
            tw_query_clean(
                "trace", "select sum(f.name = 'walk'), sum(f.name = 'sys_read') from perf_sample s "
                         "join stack_profile_callsite c on c.id = s.callsite_id "
                         "join stack_profile_frame f on f.id = c.frame_id"),
            "30,10");
}

TW_TEST(a_time_range_picks_samples) {
    start_sampler(1);
    add_samples(10, (struct sample){"mp", .weight = 1});
    add_samples(10, (struct sample){"mw", .weight = 1});
    save(built.size);
    const json_t *profile = profile_at(report_with("--from 7ms --to 11ms --process 70"), TIMER);
    ck_assert_str_eq(outline(profile, "functions"), "parse 3/3, walk 2/2, main 0/5");
}

TW_TEST(a_comparison_tells_changed_functions_from_chance_at_any_rate) {
    start_sampler(0);
    add_samples(100, (struct sample){.stack = "mp"});
    add_samples(100, (struct sample){.stack = "mw"});
    add_samples(2, (struct sample){.stack = "mk"});
    save_as("slow-rate");
    start_sampler(1);
    add_samples(100, (struct sample){"mp", .weight = MS});
    add_samples(100, (struct sample){"mw", .weight = MS});
    add_samples(2, (struct sample){"mk", .weight = MS});
    save_as("a");
    start_sampler(1);
    add_samples(300, (struct sample){"mp", .weight = MS});
    add_samples(20, (struct sample){"mw", .weight = MS});
    add_samples(6, (struct sample){"mk", .weight = MS});
    add_samples(50, (struct sample){"mx", .weight = MS});
    save_as("b");

    const char *text = tw_run_ok("tracewire report --compare a b");
    TW_ASSERT_CONTAINS(
        text, "   +200 ms   +200%    100 ms    300 ms     49.5%     79.8%  parse  (app)\n"
              "  +50.0 ms       -      0 ns   50.0 ms      0.0%     13.3%  \\x1b[2J\\xff  (app)\n"
              "\nFaster in B:");
    TW_ASSERT_CONTAINS(text, "walk  (app)\n\nMuch the same: 2 functions");
    text = tw_run_ok("tracewire report --compare slow-rate a");
    TW_ASSERT_CONTAINS(text, "   -300 ms    -75%    400 ms    100 ms");
    TW_ASSERT_CONTAINS(text, "Only B has samples of faults");

    json_t *changes = json_loads(tw_run_ok("tracewire report --json --compare a b"), 0, NULL);
    const json_t *timer = json_array_get(json_object_get(changes, "profiles"), 0);
    ck_assert_uint_eq(tw_json_number(json_object_get(timer, "a"), "samples"), 202);
    ck_assert_uint_eq(tw_json_number(json_object_get(timer, "b"), "total"), UINT64_C(376) * MS);
    const json_t *worst = json_array_get(json_object_get(timer, "functions"), 0);
    ck_assert_str_eq(json_string_value(json_object_get(worst, "name")), "parse");
    ck_assert_str_eq(json_string_value(json_object_get(worst, "verdict")), "slower");
    ck_assert_uint_eq(tw_json_number(worst, "cost"), UINT64_C(200) * MS);
    json_decref(changes);
}
