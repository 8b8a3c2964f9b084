/* Which records become samples, and what those weigh. */
#include <signal.h>

#include "producer/probes/sampler/lazy/off_cpu.h"
#include "tests/lazy/fake_sampler.h"
#include "tests/support/process.h"

#define ASSERT_SAMPLES(expected) ck_assert_str_eq(tw_fake_take_samples(), expected)

TW_TEST(a_wait_is_sampled_at_its_end_if_it_reaches_the_threshold) {
    tw_fake_start(&tw_lazy_wait_trigger, 5);
    tw_fake_block(1, 1, "brief");
    tw_fake_block(2, 2, "long");
    tw_fake_resume(5, 1);
    tw_fake_block(6, 1, "exact");
    tw_fake_resume(11, 1);
    tw_fake_resume(52, 2);
    tw_fake_tick(100);
    tw_fake_stop();
    ASSERT_SAMPLES("11:1:S:exact:5 52:2:S:long:50 ");
}

TW_TEST(only_a_chosen_thread_that_blocked_has_waited) {
    tw_fake_start(&tw_lazy_wait_trigger, 5);
    tw_fake_preempt(1, 1, "busy");
    tw_fake_block(1, TW_UNCHOSEN_TID, "other");
    tw_fake_resume(50, 1);
    tw_fake_resume(50, TW_UNCHOSEN_TID);
    tw_fake_stop();
    ASSERT_SAMPLES("");
}

TW_TEST(a_wait_that_is_open_at_the_stop_counts) {
    tw_fake_start(&tw_lazy_wait_trigger, 5);
    tw_fake_block(10, 1, "hang");
    tw_fake_preempt(10, 2, "busy");
    tw_fake_block(98, 3, "recent");
    tw_fake_tick(100);
    tw_fake_stop();
    ASSERT_SAMPLES("100:1:S:hang:90 ");
}

TW_TEST(the_last_switch_of_a_thread_that_ended_is_no_wait_but_its_id_can_be_used_again) {
    tw_fake_start(&tw_lazy_wait_trigger, 5);
    for (int32_t tid = 1; tid <= 2; tid++) {
        tw_fake_note(1, TW_RECORD_EXIT, tid);
        tw_fake_block(1, tid, "exit");
    }
    tw_fake_note(20, TW_RECORD_FORK, 1);
    tw_fake_resume(21, 1);
    tw_fake_block(30, 1, "heir");
    tw_fake_tick(100);
    tw_fake_stop();
    ASSERT_SAMPLES("100:1:S:heir:70 ");
}

TW_TEST(a_wait_across_lost_records_is_not_believed) {
    tw_fake_start(&tw_lazy_wait_trigger, 5);
    tw_fake_block(1, 1, "before");
    tw_fake_note(20, TW_RECORD_LOST, 0);
    tw_fake_resume(30, 1);
    tw_fake_block(31, 1, "after");
    tw_fake_resume(40, 1);
    tw_fake_stop();
    ASSERT_SAMPLES("40:1:S:after:9 ");
}

TW_TEST(threads_and_stacks_are_kept_up_to_a_limit_with_one_warning) {
    tw_fake.stack_bytes = 64 * TW_KIB;
    tw_fake_start(&tw_lazy_wait_trigger, 5);
    for (int32_t tid = 100; tid < 200 + TW_MAX_ABSENT_THREADS; tid++)
        tw_fake_block(1, tid, "crowd");
    tw_fake_tick(100);
    tw_fake_stop();
    ck_assert_uint_eq(tw_fake.n_samples, TW_MAX_ABSENT_THREADS);
    ck_assert_uint_eq(tw_fake.n_with_stack, TW_MAX_KEPT_STACK_BYTES / tw_fake.stack_bytes);
    ck_assert_uint_eq(tw_fake.n_warnings, 1);
}

TW_TEST(threads_that_come_back_give_up_their_room) {
    tw_fake.stack_bytes = 64 * TW_KIB;
    tw_fake_start(&tw_lazy_wait_trigger, 5);
    for (uint64_t i = 0; i < 2000; i++) {
        tw_fake_block(10 * i + 1, 100 + (int32_t)i, "turn");
        tw_fake_resume(10 * i + 9, 100 + (int32_t)i);
    }
    tw_fake_stop();
    ck_assert_uint_eq(tw_fake.n_with_stack, 2000);
}

TW_TEST(each_round_samples_the_absent_and_repeats_the_stack_of_those_that_have_not_run) {
    tw_fake_start(&tw_every_thread_trigger, 10);
    tw_fake_block(1, 1, "idle");
    tw_fake_preempt(15, 2, "busy");
    tw_fake_resume(22, 2);
    tw_fake_sample(25, TW_TAG_TIMER, 2, "busy");
    tw_fake_sample(26, TW_TAG_TIMER, TW_UNCHOSEN_TID, "other");
    tw_fake_resume(31, 1);
    tw_fake_block(32, 1, "again");
    tw_fake_resume(41, 1);
    tw_fake_note(42, TW_RECORD_EXIT, 1);
    tw_fake_block(42, 1, "exit");
    tw_fake_tick(100);
    tw_fake_stop();
    ASSERT_SAMPLES("10:1:S:idle:10 20:1:S:=:10 20:2:Q:busy:10 25:2:R:busy:10 30:1:S:=:10 "
                   "40:1:S:again:10 ");
}

TW_TEST(a_stack_that_was_lost_is_sent_again) {
    tw_fake_start(&tw_every_thread_trigger, 10);
    tw_fake_block(1, 1, "idle");
    tw_fake.is_queue_full = true;
    tw_fake_tick(15);
    tw_fake.is_queue_full = false;
    tw_fake_tick(30);
    tw_fake_stop();
    ASSERT_SAMPLES("20:1:S:idle:10 30:1:S:=:10 ");
}

TW_TEST(a_day_of_suspend_takes_few_samples_and_keeps_its_weight) {
    const uint64_t day_ms = UINT64_C(24) * 3600 * 1000;
    tw_fake_start(&tw_every_thread_trigger, 10);
    tw_fake_block(1, 1, "idle");
    tw_fake_tick(day_ms);
    tw_fake_stop();
    ck_assert_uint_le(tw_fake.n_samples, 1024);
    ck_assert_uint_eq(tw_fake.total_weight, day_ms * TW_NS_PER_MS);
}

TW_TEST(after_a_loss_what_is_known_of_threads_comes_from_proc) {
    const struct tw_process stopped = tw_spawn("kill -STOP $$");
    TW_WAIT_UNTIL(strstr(tw_read_file(tw_text("/proc/%d/stat", stopped.pid), NULL), ") T "));
    tw_fake_start(&tw_lazy_wait_trigger, 5);
    tw_fake_block(1, 1, "maybe_gone");
    tw_fake_note(2, TW_RECORD_LOST, 0);
    tw_fake.listed_tid = stopped.pid;
    tw_fake_tick(2000);
    tw_fake_tick(tw_clock_ns(CLOCK_BOOTTIME) / TW_NS_PER_MS + 100);
    tw_fake_stop();
    ck_assert_uint_eq(tw_fake.n_samples, 1);
    TW_ASSERT_CONTAINS(tw_fake_take_samples(), tw_text(":%d:T:", stopped.pid));
    tw_signal_and_wait(stopped, SIGKILL);
}

TW_TEST(each_cpu_is_sampled_once_a_threshold_at_most) {
    tw_fake_start(&tw_lazy_cpu_trigger, 10);
    tw_fake_resume(100, 1);
    tw_fake_resume(100, 2);
    for (uint64_t ms = 104; ms <= 128; ms += 4)
        tw_fake_sample(ms, TW_TAG_INTERRUPT, 1, "one");
    tw_fake_block(129, 2, "two");
    tw_fake_stop();
    ASSERT_SAMPLES("104:1:R:one:4 116:1:R:one:12 128:1:R:one:12 129:2:R:two:29 ");
}

TW_TEST(time_that_was_idle_or_another_thread_s_or_already_sampled_weighs_nothing) {
    tw_fake_start(&tw_lazy_cpu_trigger, 10);
    tw_fake_resume(100, 1);
    tw_fake_block(102, 1, "first");
    tw_fake_resume(103, 1);
    tw_fake_block(104, 1, "too_soon");
    tw_fake_resume(110, TW_UNCHOSEN_TID);
    tw_fake_block(500, TW_UNCHOSEN_TID, "other");
    tw_fake_resume(900, 1);
    tw_fake_sample(903, TW_TAG_INTERRUPT, 1, "second");
    tw_fake.sampled_ns[1] = 950 * TW_NS_PER_MS; /* by another trigger */
    tw_fake_sample(955, TW_TAG_INTERRUPT, 1, "too_soon");
    tw_fake_block(961, 1, "third");
    tw_fake_stop();
    ASSERT_SAMPLES("102:1:R:first:2 903:1:R:second:4 961:1:R:third:11 ");
}
