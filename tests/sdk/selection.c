/* Which categories a TrackEventConfig turns on. */
#include "producer/sdk/track/selection.h"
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

TW_TEST_ROWS(exact_names_beat_prefixes_which_beat_the_lone_star, TW_COUNT(cases)) {
    TW_AUTO_BYTES struct tw_bytes config = {0};
    const size_t settings = tw_wire_begin(&config, 113);
    if (cases[row].disabled)
        tw_wire_put_bytes(&config, 1, tw_span_of_text(cases[row].disabled));
    if (cases[row].enabled)
        tw_wire_put_bytes(&config, 2, tw_span_of_text(cases[row].enabled));
    tw_wire_end(&config, settings);
    ck_assert_int_eq(
        tw_selection_has_category(tw_bytes_span(&config), tw_span_of_text(cases[row].category)),
        cases[row].is_on);
}
