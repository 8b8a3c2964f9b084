/* Configs at their limits and past them, as the parser and then a service take them. */
#include <signal.h>

#include "tests/limits/bound.h"

#define BUFFER "buffers { size_kb: 4 }"
#define SOURCE "data_sources { config { name: 'a' } }"
#define CHECK(text) "tracewire config check - <<E\n" text "\nE"
#define CHECK_WITH(fields) CHECK(BUFFER SOURCE fields)
#define TRIGGERS(rules)                                                                            \
    CHECK_WITH("trigger_config { trigger_mode: STOP_TRACING trigger_timeout_ms: 1 " rules "}")
#define FLIGHT(fields) CHECK_WITH("tracewire { flight_recorder { " fields " } }")
#define PATTERN(text) "producer_name_regex_filter: '" text "'"
#define FILTERED(filters) CHECK(BUFFER "data_sources { config { name: 'a' } " filters " }")

static const struct tw_bound bounds[] = {
    {{"Buffers", "128"}, 128, {CHECK(SOURCE "$(repeat '" BUFFER "')"), 1, "at most 128"}},
    {{"max_backlog_kb", "Under 4 GiB"},
     4194303,
     {CHECK_WITH("tracewire { max_backlog_kb: $n }"), 1, "at most 4194303"}},
    {{"producer_share_percent", "25"},
     25,
     {CHECK(SOURCE "buffers { size_kb: 512 } tracewire { producer_share_percent: $n }"), 1,
      "at most 25"}},
    {{"Data sources", "1,024"},
     1024,
     {CHECK(BUFFER "$(repeat \"" SOURCE "\")"), 1, "data sources; use at most 1024"}},
    {{"triggers", "1,024"},
     1024,
     {TRIGGERS("$(seq -f 'triggers { name: \"%g\" }' $n)"), 1, "triggers; use at most 1024"}},
    {{"flight recorder's triggers", "1,024"},
     1024,
     {FLIGHT("$(seq -f 'trigger: \"%g\"' $n)"), 1, "triggers; use at most 1024"}},
    {{"Name of a session", "1,024 bytes"},
     1024,
     {CHECK_WITH("unique_session_name: '$name'"), 1, "bytes; use at most 1024"}},
    {{"or trigger", "1,024 bytes"},
     1024,
     {TRIGGERS("triggers { name: '$name' }"), 1, "bytes; use at most 1024"}},
    {{"flight recorder's trigger", "127 bytes"}, 127, {FLIGHT("trigger: '$name'"), 1, "1 to 127"}},
    {{"session_semaphores", "32"},
     32,
     {CHECK_WITH("$(seq -f 'session_semaphores { name: \"%g\" }' $n)"), 1, "at most 32"}},
    {{"duration_ms", "7 days"}, 604800000, {CHECK_WITH("duration_ms: $n"), 1, "at most 604800000"}},
    {{"Regular expressions", "256"},
     256,
     {FILTERED("$(repeat \"" PATTERN("a") "\")"), 1, "over 256 regular expressions"}},
    {{"Regular expressions", "1,024 bytes"},
     1024,
     {FILTERED(PATTERN("$name")), 1, "over 1024 bytes"}},
    {{"counts written out", "1,024 elements"},
     1024,
     {FILTERED(PATTERN("a{$n}")), 1, "over 1024 elements"}},
    {{"counts written out", "256 choices"},
     256,
     {FILTERED(PATTERN("^.{0,$n}\\$")), 1, "over 256 choices"}},
    {{"counts written out", "16 groups deep"},
     16,
     {FILTERED(PATTERN("$(echo $name | tr 0 '(')a$(echo $name | tr 0 ')')")), 1, "over 16 deep"}},
    {{"Anchors inside", "4"},
     4,
     {FILTERED(PATTERN("($(echo $name | sed 's/0/^/g')a)")), 1, "over 4 anchors"}},
    {{"Anchors inside", "16 choices"}, 16, {FILTERED(PATTERN("(^a{0,$n})")), 1, "over 16 choices"}},
    {{"All of them", "16,384 elements"},
     16,
     {FILTERED("$(repeat \"" PATTERN(".{0,256}a{768}") "\")"), 1, "over 16384 elements in all"}},
    /* The rest of this config takes 20 bytes. */
    {{"Binary form", "130,816 bytes"},
     130816 - 20,
     {CHECK(BUFFER "data_sources { config { name: 'a' legacy_config: '$name' } }"), 1,
      "takes 130817 bytes in binary form, and a request to the service holds 130816"}},
};

TW_TEST_ROWS(a_config_is_taken_at_a_limit_and_refused_past_it, TW_COUNT(bounds)) {
    tw_assert_bound(bounds[row]);
}

/* nanopb grows a list by one entry at a time, and ASan's realloc() always copies. */
#ifdef __SANITIZE_ADDRESS__
#define CROWD "2000"
#else
#define CROWD "60000"
#endif

static const struct tw_refusal excesses[] = {
    {"yes '# comment' | tracewire config check -", 1, "4 MiB"},
    {"truncate -s 60M sparse && tracewire config encode sparse", 1, "4 MiB"},
    {"tracewire start a -c /dev/zero", 1, "4 MiB"},
    {"yes 'buffers {}' | head -n 300000 | tracewire config check -", 1, "in binary form"},
    {"yes 'data_sources {}' | head -n " CROWD " | tracewire config check -", 1, "at most 1024"},
    {"(echo 'data_sources { config { heapprofd_config {'; yes 'a {' | head -n 900000) |"
     "tracewire config check -",
     1, "32 deep"},
    {"(echo duration_ms:; head -c 4000000 /dev/zero | tr '\\0' 9) | tracewire config check -", 1,
     "takes 0 to 4294967295"},
    /* Given to regcomp(), these take hours or gigabytes, or match wrongly. */
    {FILTERED(PATTERN("((a*)*){30}")), 1, "repeats a part that can be empty"},
    {FILTERED(PATTERN("(^|\\$){100}")), 1, "repeats a part that can be empty"},
    {FILTERED(PATTERN("(^a){0,2}")), 1, "repeats an anchor"},
    {FILTERED(PATTERN("((a{999}){999}){99999999999999999999}")), 1, "over 1024 elements"},
};

TW_TEST_ROWS(a_config_far_past_a_limit_is_refused_cheaply, TW_COUNT(excesses)) {
    tw_assert_refused(excesses[row]);
}

TW_TEST(a_huge_drop_in_costs_the_daemon_only_that_session) {
    tw_run_ok("mkdir drop-ins && truncate -s 1T "
              "drop-ins/sparse.cfg && echo \"" BUFFER SOURCE "\" >drop-ins/sound.cfg");
    const struct tw_process daemon = tw_spawn(TW_CAPS "exec tracewired --config-dir drop-ins");
    TW_WAIT_UNTIL(tw_run("tracewire stats sound").status == 0);
    const char *log = TW_ASSERT_STATUS(tw_signal_and_wait(daemon, SIGTERM), 0).err;
    TW_ASSERT_CONTAINS(log, "sparse.cfg is larger than the 4 MiB");
}
