/* Which categories a TrackEventConfig turns on. */
#include "producer/sdk/track/vocabulary/selection.h"
#include "common/wire/writer.h"
#include "tests/support/test.h"

static const struct {
    const char *enabled;
    const char *disabled;
    const char *category;
    bool is_on;
} cases[] = {
    {NULL, NULL, "net", true},       {"net", NULL, "db", true},     {"net", "*", "db", false},
    {"net", "*", "net", true},       {"net", "*", "net.io", false}, {"*", "net*", "net.io", false},
    {"*", "net*", "ne", true},       {"*", "*", "db", true},        {"db", "db", "db", true},
    {"net*", "net", "net", false},   {"net", "net*", "net", true},  {"n*", "net*", "net", true},
    {"n*ignored", "*", "net", true}, {"b", "*", "a,b", true},       {"c", "*", "a,b", false},
    {NULL, "a", "a,b", true},        {NULL, "", "db", true},
};

static struct tw_span tags_of(struct tw_span category) {
    if (tw_span_equal(category, tw_span_of_text("gc")))
        return tw_span_of_text("slow");
    return tw_span_of_text(tw_span_equal(category, tw_span_of_text("disk")) ? "io, debug ,," : "");
}

static const struct {
    const char *lists[4]; /* disabled and enabled categories, then disabled and enabled tags */
    const char *category;
    bool is_on;
} tagged[] = {
    {{NULL}, "gc", false},
    {{NULL}, "disk", false},
    {{NULL}, "gc,net", true},
    {{NULL}, "gc,disk", false},
    {{NULL, "*"}, "gc", false},
    {{NULL, "g*"}, "gc", false},
    {{NULL, "gc"}, "gc", true},
    {{NULL, NULL, "other"}, "gc", true},
    {{NULL, NULL, NULL, "other"}, "gc", true},
    {{"*", NULL, NULL, "io"}, "disk", true},
    {{"*", NULL, NULL, "io"}, "gc", false},
    {{"disk", NULL, NULL, "io"}, "disk", false},
    {{"d*", NULL, NULL, "io"}, "disk", true},
    {{NULL, NULL, "debug", "io"}, "disk", false},
    {{NULL, NULL, "de*", "io"}, "disk", true},
    {{NULL, NULL, "*"}, "net", true},
    {{NULL, NULL, "*"}, "gc", false},
    {{NULL, "*", "*"}, "gc", true},
};

TW_TEST_ROWS(tags_come_after_names_of_the_same_kind, TW_COUNT(tagged)) {
    TW_AUTO_BYTES struct tw_bytes config = {0};
    const size_t settings = tw_wire_begin(&config, 113);
    for (uint32_t i = 0; i < TW_COUNT(tagged[row].lists); i++)
        if (tagged[row].lists[i])
            tw_wire_put_bytes(&config, i + 1, tw_span_of_text(tagged[row].lists[i]));
    tw_wire_end(&config, settings);
    ck_assert_int_eq(tw_selection_has_category(tw_bytes_span(&config),
                                               tw_span_of_text(tagged[row].category), tags_of),
                     tagged[row].is_on);
}

TW_TEST_ROWS(exact_names_beat_prefixes_which_beat_the_lone_star, TW_COUNT(cases)) {
    TW_AUTO_BYTES struct tw_bytes config = {0};
    const size_t settings = tw_wire_begin(&config, 113);
    if (cases[row].disabled)
        tw_wire_put_bytes(&config, 1, tw_span_of_text(cases[row].disabled));
    if (cases[row].enabled)
        tw_wire_put_bytes(&config, 2, tw_span_of_text(cases[row].enabled));
    tw_wire_end(&config, settings);
    ck_assert_int_eq(tw_selection_has_category(tw_bytes_span(&config),
                                               tw_span_of_text(cases[row].category), tags_of),
                     cases[row].is_on);
}
