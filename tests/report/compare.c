/* report --compare on slices. Samples are compared in samples.c. */
#include "tests/report/builder.h"

static const struct {
    const char *name;
    unsigned counts[2];
    uint64_t each_ns[2];
} work[] = {
    {"a little slower", {10, 10}, {100, 120}},
    {"slower, in a shorter recording", {40, 5}, {100, 300}},
    {"added", {0, 2}, {0, 70}},
    {"repeated", {1, 9}, {50, 50}},
    {"cured", {4, 4}, {900, 100}},
    {"removed", {3, 0}, {10, 0}},
    {"rarer", {6, 2}, {50, 50}},
    {"steady", {10, 10}, {100, 104}},
};

/* Everything is within one slice, whose self time does not change. */
static void build_both(void) {
    for (size_t side = 0; side < 2; side++) {
        struct writer writer = start_writer(7 + (int)side, 8);
        uint64_t now_ns = 1000;
        begin(&writer, 0, "around");
        for (size_t i = 0; i < TW_COUNT(work); i++)
            for (unsigned n = 0; n < work[i].counts[side]; n++, now_ns += work[i].each_ns[side])
                slice(&writer, now_ns, work[i].each_ns[side], work[i].name);
        end(&writer, now_ns);
        save_as(side ? "b" : "a");
    }
}

static const char *verdicts(const char *arguments) {
    json_auto_t *json =
        json_loads(tw_run_ok("tracewire report --json --compare %s", arguments), 0, NULL);
    const json_t *rows = json_object_get(json, "slices");
    const char *text = "";
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        text = tw_text("%s%s: %s %lld\n", text, json_string_value(json_object_get(row, "name")),
                       json_string_value(json_object_get(row, "verdict")),
                       json_integer_value(json_object_get(row, "cost")));
    }
    return text;
}

TW_TEST(slices_are_judged_by_their_own_mean_time) {
    build_both();
    ck_assert_str_eq(verdicts("a b"), "slower, in a shorter recording: slower 1000\n"
                                      "a little slower: slower 200\n"
                                      "added: new 140\n"
                                      "repeated: more_often 400\n"
                                      "cured: faster -3200\n"
                                      "removed: gone -30\n"
                                      "rarer: less_often -200\n"
                                      "steady: same 40\n"
                                      "around: same 0\n");
    const char *text = tw_run_ok("tracewire report --compare a - <b");
    TW_ASSERT_CONTAINS(text,
                       "Slower in B:\n"
                       "      COST  CHANGE    EACH A    EACH B   COUNT A   COUNT B  SLICE\n"
                       "  +1.00 us   +200%    100 ns    300 ns        40         5  slower, in");
    TW_ASSERT_CONTAINS(text, "Much the same: 2 slice names");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report --compare a b --all"), "steady\n");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report --compare a a"), "No slice got slower.");
}

TW_TEST(filters_apply_to_both_traces) {
    build_both();
    ck_assert_str_eq(verdicts("a b --to 1100ns"), "around: same 0\na little slower: same 0\n");
}

TW_TEST(a_name_has_to_match_in_only_one_trace) {
    for (int side = 0; side < 2; side++) {
        struct writer writer = start_writer(7 + side, 20);
        emit(&writer,
             (struct event){TW_EVENT_TYPE_BEGIN, 0, "get", .categories = {side ? "cache" : "db"}});
        end(&writer, side ? 30 : 100);
        save_as(side ? "b" : "a");
    }
    ck_assert_str_eq(verdicts("a b --process 7,8"), "get: faster -70\n");
    ck_assert_str_eq(verdicts("a b --process 8"), "get: new 30\n");
    ck_assert_str_eq(verdicts("a b --category db"), "get: gone -100\n");
    ck_assert_str_eq(verdicts("a b --category cache"), "get: new 30\n");
    const char *command = "tracewire report --compare a b";
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s --process 7,9", command), 1).err, "'9'");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s --category db,x", command), 1).err, "'x'");
}

TW_TEST(it_takes_two_readable_traces) {
    build_both();
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire report --compare a"), 2).err, "two");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire report a b"), 2).err, "--compare");
    TW_ASSERT_STATUS(tw_run("tracewire report --compare - - <a"), 2);
    TW_ASSERT_STATUS(tw_run("tracewire report --compare a b a"), 2);
    ck_assert_str_eq(TW_ASSERT_STATUS(tw_run("tracewire report --compare a c"), 1).out, "");
    TW_ASSERT_CONTAINS(tw_run("head -c -1 b >cut; tracewire report --compare a cut").err,
                       "cut is cut short");
}
