/* The ring buffer's encoding, whole and damaged. */
#include "common/base/random.h"
#include "tests/ftrace_decode/recording.h"

enum {
    PADDING = 29,
    TIME_EXTEND = 30,
    TIME_STAMP = 31,
};

static const struct {
    unsigned word_bytes;
    size_t page_bytes;
} kernels[] = {{8, 4096}, {4, 4096}, {8, 65536}};

#define ON_EVERY_KERNEL(name) TW_TEST_ROWS(name, TW_COUNT(kernels))

static int softirq;

static struct tw_ftrace_decoder *boot(int row) {
    tw_kernel_boot(kernels[row].word_bytes, kernels[row].page_bytes);
    softirq = tw_kernel_define("irq", "softirq_entry", "unsigned int vec");
    return TW_SESSION(TW_OPTIONS(0), softirq);
}

static uint64_t n_malformed(const struct tw_ftrace_decoder *decoder) {
    return tw_ftrace_decoder_stats(decoder).n_malformed_pages;
}

ON_EVERY_KERNEL(times_follow_deltas_extends_and_stamps) {
    struct tw_ftrace_decoder *decoder = boot(row);
    tw_kernel_page(1000);
    tw_kernel_event(softirq, 5, 7, "1");
    tw_kernel_entry(TIME_EXTEND, 3);
    tw_kernel_word(2);
    tw_kernel_event(softirq, 0, 7, "2");
    tw_kernel_entry(TIME_STAMP, 9);
    tw_kernel_word(100);
    tw_kernel_event(softirq, 1, 7, "3");
    tw_kernel_page(UINT64_C(1) << 60); /* a stamp lacks the top five bits */
    tw_kernel_entry(TIME_STAMP, 4);
    tw_kernel_word(0);
    tw_kernel_event(softirq, 0, 7, "4");
    ck_assert_str_eq(tw_decode(decoder, 3),
                     "cpu3 since=0 [1005 7 24{1:1}] [268436464 7 24{1:2}] "
                     "[13421772810 7 24{1:3}] [1152921504606846980 7 24{1:4}]");
}

ON_EVERY_KERNEL(a_discarded_event_keeps_its_time_and_final_padding_ends_the_page) {
    struct tw_ftrace_decoder *decoder = boot(row);
    tw_kernel_page(1000);
    tw_kernel_entry(PADDING, 10);
    tw_kernel_word(8);
    tw_kernel_word(0xdeadbeef);
    tw_kernel_event(softirq, 1, 7, "1");
    tw_kernel_entry(PADDING, 0);
    tw_kernel_event(softirq, 1, 7, "2");
    tw_kernel_page(2000);
    tw_kernel_page(3000);
    tw_kernel_event(softirq, 0, 7, "3");
    ck_assert_str_eq(tw_decode(decoder, 0), "cpu0 since=0 [1011 7 24{1:1}] [3000 7 24{1:3}]");
}

ON_EVERY_KERNEL(an_overrun_starts_a_bundle_that_says_so) {
    struct tw_ftrace_decoder *decoder = boot(row);
    tw_kernel_page(1000);
    tw_kernel_event(softirq, 1, 7, "1");
    tw_kernel_page_after_loss(5000);
    tw_kernel_event(softirq, 1, 7, "2");
    tw_kernel_page_after_loss(9000);
    ck_assert_str_eq(tw_decode(decoder, 0), "cpu0 since=0 [1001 7 24{1:1}]\n"
                                            "cpu0 since=1001 lost [5001 7 24{1:2}]\n"
                                            "cpu0 since=5001 lost");
    ck_assert_uint_eq(n_malformed(decoder), 0);
}

ON_EVERY_KERNEL(fields_lie_where_the_format_says) {
    boot(row);
    const int switched = tw_kernel_define_switch();
    const int left = tw_kernel_define("raw_syscalls", "sys_exit", "long id;long ret");
    const int print = tw_kernel_define("ftrace", "print", "unsigned long ip;char buf[]");
    tw_kernel_page(1000);
    tw_kernel_event(switched, 0, 7, "old;7;120;256;new;8;-1");
    tw_kernel_event(print, 0, 8, tw_text("1;%0200d", 5));
    tw_kernel_event(left, 0, 8, "3;-2");
    ck_assert_str_eq(tw_decode(TW_SESSION(TW_OPTIONS(0), switched, left, print), 0),
                     tw_text("cpu0 since=0 [1000 7 4{1:'old' 2:7 3:120 4:256 5:'new' 6:8 7:-1}] "
                             "[1000 8 3{2:'%0200d'}] [1000 8 330{1:3 2:-2}]",
                             5));
}

ON_EVERY_KERNEL(a_page_cut_anywhere_gives_its_whole_events_and_a_loss) {
    struct tw_ftrace_decoder *decoder = boot(row);
    const size_t header_bytes = 8 + kernels[row].word_bytes, event_bytes = 16;
    tw_kernel_page(1000);
    for (int i = 0; i < 3; i++)
        tw_kernel_event(softirq, 1, 7, "1");
    uint64_t n_events = 0;
    for (size_t size = 1; size < header_bytes + 3 * event_bytes; size++) {
        tw_pages.size = size;
        TW_ASSERT_CONTAINS(tw_decode(decoder, 0), " lost");
        n_events += size < header_bytes ? 0 : (size - header_bytes) / event_bytes;
        ck_assert_uint_eq(tw_ftrace_decoder_stats(decoder).n_events, n_events);
        ck_assert_uint_eq(n_malformed(decoder), size);
    }
}

static const uint32_t impossible_lengths[] = {0, 3, 4, 5000, UINT32_MAX};

TW_TEST_ROWS(an_impossible_length_costs_the_rest_of_its_page, TW_COUNT(impossible_lengths)) {
    struct tw_ftrace_decoder *decoder = boot(0);
    tw_kernel_page(1000);
    tw_kernel_event(softirq, 1, 7, "1");
    tw_kernel_entry(0, 1);
    tw_kernel_word(impossible_lengths[row]);
    tw_kernel_event(softirq, 1, 7, "2");
    tw_kernel_page(2000);
    tw_kernel_event(softirq, 1, 7, "3");
    ck_assert_str_eq(tw_decode(decoder, 0),
                     "cpu0 since=0 [1001 7 24{1:1}]\ncpu0 since=1001 lost [2001 7 24{1:3}]");
    ck_assert_uint_eq(n_malformed(decoder), 1);
}

TW_TEST(a_record_shorter_than_its_event_is_not_read) {
    struct tw_ftrace_decoder *decoder = boot(0);
    tw_kernel_page(1000);
    tw_kernel_entry(1, 0);
    tw_kernel_word((uint32_t)softirq * 0x10001);
    ck_assert_str_eq(tw_decode(decoder, 0), "cpu0 since=0 lost");
}

TW_TEST(formats_that_make_no_sense_are_refused) {
    struct tw_error error;
    struct tw_ftrace_formats *formats;
    ck_assert_int_eq(tw_ftrace_formats_new(&formats, "", &error), -EPROTO);
    TW_ASSERT_CONTAINS(error.text, "header_page");
    boot(0);
    ck_assert_int_eq(tw_ftrace_formats_add(tw_formats, "irq", "", &error), -EPROTO);
    const char *cut = "name: cut\nID: 9\nformat:\n"
                      "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
                      "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
                      "\tfield:int vec;\toffs";
    ck_assert_int_eq(tw_ftrace_formats_add(tw_formats, "irq", cut, &error), -EPROTO);
    TW_ASSERT_CONTAINS(error.text, "irq/cut");
}

/* tw_decode() checks that what comes out is well formed. */
ON_EVERY_KERNEL(mutated_pages_never_spoil_the_page_after) {
    boot(row);
    const int switched = tw_kernel_define_switch();
    const int exec = tw_kernel_define("sched", "sched_process_exec",
                                      "__data_loc char[] filename;pid_t pid;pid_t old_pid");
    const int other = tw_kernel_define("x", "other", "__rel_loc u8[] bytes;void * at;u64 tail[]");
    struct tw_ftrace_decoder *decoder =
        TW_SESSION(TW_OPTIONS(.compact_sched = true), softirq, switched, exec, other);
    uint64_t seed = tw_test_seed();
    for (unsigned round = tw_test_repetitions(20000); round > 0; round--) {
        tw_bytes_clear(&tw_pages);
        tw_kernel_page(1000);
        tw_kernel_event(switched, 1, 7, "old;7;120;1;new;8;120");
        tw_kernel_event(exec, 1, 8, "/bin/true;8;8");
        tw_kernel_entry(TIME_EXTEND, 3);
        tw_kernel_word(2);
        tw_kernel_event(other, 1, 8, "1 2 3;4096");
        for (uint64_t n = tw_random_below(&seed, 6); n < 6; n++)
            tw_pages.data[tw_random_below(&seed, 176)] = (uint8_t)tw_random_next(&seed);
        tw_kernel_page(77);
        tw_kernel_event(softirq, 0, 7, "9");
        TW_ASSERT_CONTAINS(tw_decode(decoder, 0), "[77 7 24{1:9}]");
    }
    ck_assert_uint_gt(n_malformed(decoder), 0);
}
