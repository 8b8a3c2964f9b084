/* What the console interceptor prints, for a program under `tracewire record`. */
#include <string.h>

#include "tests/support/report.h"

#define TO_STDOUT "console_config { output: OUTPUT_STDOUT }"

static struct tw_outcome play(const char *scene, const char *settings) {
    tw_write_file("config", tw_text("buffers { size_kb: 1024 } data_sources { config { "
                                    "name: 'track_event' "
                                    "interceptor_config { name: 'console' %s } } }",
                                    settings));
    return TW_ASSERT_STATUS(
        tw_run("tracewire record -c config -o trace -- console_program %s", scene), 0);
}

/* The lines, without what differs from run to run. */
static const char *events_of(const char *scene) {
    tw_write_file("lines", play(scene, TO_STDOUT).out);
    return tw_run_ok("sed -E 's/^[0-9]+\\.[0-9]{6} .{24}//; s/\\([0-9]+\\.[0-9]{3} [um]?s\\)/(T)/' "
                     "lines");
}

static double boot_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

TW_TEST(events_are_printed_in_place_of_being_recorded) {
    ck_assert_str_eq(events_of("nest"), "{ db: commit rows=-3 table=\"users\"\n"
                                        "  { io: write\n"
                                        "    * net: accepted\n"
                                        "  } io: write (T)\n"
                                        "  # net: queue depth = 7\n"
                                        "} db: commit (T)\n");
    ck_assert_uint_eq(tw_run_report("trace").events, 0);
}

TW_TEST(times_are_since_boot_and_an_end_has_its_duration) {
    const double before = boot_seconds();
    const char *lines = play("nest", TO_STDOUT).out;
    const char *last = (const char *)memrchr(lines, '\n', strlen(lines) - 1) + 1;
    const double begin = strtod(lines, NULL), end = strtod(last, NULL);
    ck_assert(before <= begin && begin + 0.019 <= end && end <= boot_seconds());
    char *unit;
    const double duration = strtod(strchr(last, '(') + 1, &unit);
    const double unit_seconds = unit[1] == 'm' ? 1e-3 : 1;
    ck_assert_double_eq_tol(duration * unit_seconds, end - begin, unit_seconds / 100);
    TW_ASSERT_CONTAINS(lines, " console_program:");
}

TW_TEST(it_goes_to_standard_error_and_has_colours_only_if_asked) {
    const struct tw_outcome plain = play("nest", "");
    ck_assert_str_eq(plain.out, "");
    TW_ASSERT_CONTAINS(plain.err, "* net: accepted\n");
    ck_assert_ptr_null(strchr(plain.err, '\033'));
    TW_ASSERT_CONTAINS(play("nest", "console_config { enable_colors: true }").err,
                       "\033[36mnet: accepted\033[0m\n");
}

TW_TEST(any_value_stays_on_one_inert_line) {
    const char *events = events_of("values");
    TW_ASSERT_CONTAINS(events, "# v: double = 0.0\n"
                               "# v: double = -2.5\n"
                               "# v: double = 1.0\n"
                               "# v: double = 1.0e-7\n"
                               "# v: double = 1.0e21\n"
                               "# v: double = inf\n"
                               "# v: double = nan\n"
                               "* v: least x=-9223372036854775808\n"
                               "* v: two\\x0alines x=\"\\x1b[2J\\xff\"\n"
                               "* v: long x=\"xxx");
    TW_ASSERT_CONTAINS(events, "xxx...\n");
}

TW_TEST(tracks_explicit_times_and_names_from_run_time_are_understood) {
    const char *lines = play("tracks", TO_STDOUT).out;
    ck_assert_double_eq(strtod(lines, NULL), 1);
    TW_ASSERT_CONTAINS(lines, " [socket] { net: request\n");
    TW_ASSERT_CONTAINS(lines, " * net: chosen u=18446744073709551615 b=true d=0.25 p=0x0\n");
    TW_ASSERT_CONTAINS(lines, " # net: load = 3\n3.500000 ");
    TW_ASSERT_CONTAINS(lines, " [socket] } net: request (2.500 s)\n");
}

TW_TEST(threads_keep_their_names_and_nesting_over_many_chunks) {
    tw_write_file("events", events_of("crowd"));
    ck_assert_str_eq(tw_run_ok("LC_ALL=C sort events | uniq -c"), "   8000   { work: step\n"
                                                                  "   8000   } work: step (T)\n"
                                                                  "      4 { work: all\n"
                                                                  "      4 } work: all (T)\n");
}

TW_TEST(a_signal_handler_prints_its_threads_first_event) {
    ck_assert_str_eq(events_of("signal"), "* os: signal\n");
}

TW_TEST(a_file_that_took_the_streams_number_is_not_written) {
    ck_assert_str_eq(events_of("reuse"), "* os: before\n");
    ck_assert_str_eq(tw_read_file("data", NULL), "");
}

TW_TEST_ROWS(a_failed_write_raises_no_signal_and_keeps_errno, 2) {
    ck_assert_str_eq(events_of(row ? "pipe" : "full"), "");
}
