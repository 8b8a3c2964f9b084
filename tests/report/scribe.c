/* The scribe, fed by hand with this process's addresses, through a real service to both readers. */
#include "producer/probes/stacks/scribe/scribe.h"

#include <signal.h>
#include <stdatomic.h>

#include "common/wire/writer.h"
#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"
#include "tests/support/report.h"

#define KERNEL_ADDRESS UINT64_C(0xffffffff81234567)

enum {
    CONFIG_SAMPLE_FIELD = 1
};

enum trigger {
    TIMER,
    WAIT,
    THREADS
};

static const struct tw_probe_type probe_type = {.name = "scribe"};
static struct tw_probe probe = {.type = &probe_type};
static struct tw_sample_plan *plan;
static struct tw_scribe *scribe;
static struct tw_process service, recorder;
static atomic_uint n_clears;

static void on_clear_state(const struct tw_instance_info *info) {
    (void)info;
    n_clears++;
}

static void start_recording(uint32_t max_queue_kb, unsigned clear_period_ms) {
    TW_AUTO_BYTES struct tw_bytes config = {0};
    tw_wire_put_bytes(
        &config, CONFIG_SAMPLE_FIELD,
        tw_span_of_text("timer:1000hz=fpstack+count:page-faults,wait:5ms,threads:10hz"));
    ck_assert_int_eq(tw_sample_plan_load(&plan, tw_bytes_span(&config), NULL), 0);
    plan->max_queue_bytes = max_queue_kb * TW_KIB;

    service = tw_start_daemon("");
    const struct tw_data_source_options options = {
        .size = sizeof options, .name = probe_type.name, .on_clear_state = on_clear_state};
    ck_assert_int_eq(tw_data_source_register(&probe.source, &options), 0);
    ck_assert_int_eq(tw_init(NULL), 0);
    tw_write_file("config",
                  tw_text("buffers { size_kb: 4096 } data_sources { config { name: 'scribe' } } "
                          "incremental_state_config { clear_period_ms: %u }",
                          clear_period_ms));
    recorder = tw_spawn("exec tracewire record -c config -o trace");
    TW_WAIT_UNTIL((probe.instance = tw_data_source_next(probe.source, 0)));
    ck_assert_int_eq(tw_scribe_new(&scribe, &probe, plan, NULL), 0);
}

static struct tw_reported finish_recording(void) {
    tw_scribe_free(scribe);
    tw_sample_plan_free(plan);
    tw_signal_and_wait(recorder, SIGINT);
    tw_shutdown();
    tw_stop_daemon(service);
    return tw_run_report("trace");
}

/* It appears to be in tw_query(), called from tw_run_report(). */
static bool add_sample(enum trigger trigger, bool repeats_stack) {
    const uint64_t user[] = {(uintptr_t)tw_query + 1, (uintptr_t)tw_run_report + 2};
    const uint64_t kernel[] = {KERNEL_ADDRESS};
    struct tw_sample sample = {.trigger = trigger,
                               .boot_ns = tw_clock_ns(CLOCK_BOOTTIME),
                               .pid = getpid(),
                               .tid = getpid(),
                               .weight = 1000,
                               .repeats_stack = repeats_stack};
    if (!repeats_stack)
        sample.stack.user_chain = tw_span_of(user, sizeof user);
    if (trigger == WAIT)
        sample.stack.kernel_chain = tw_span_of(kernel, sizeof kernel);
    return tw_scribe_add_sample(scribe, &sample);
}

static uint64_t samples_in(struct tw_reported report, enum trigger trigger, const char *name) {
    const json_t *profile = json_array_get(json_object_get(report.json, "profiles"), trigger);
    const json_t *functions = json_object_get(profile, "functions");
    for (size_t i = 0; i < json_array_size(functions); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(functions, i), "name")),
                   name) == 0)
            return tw_json_number(json_array_get(functions, i), "total_samples");
    return 0;
}

TW_TEST(both_readers_find_every_sample_wait_and_switch_and_no_kernel_address) {
    start_recording(1024, 0);
    tw_scribe_add_switch(scribe, tw_clock_ns(CLOCK_BOOTTIME), getpid(), getpid(), 0, true);
    for (int i = 0; i < 1000; i++)
        ck_assert(add_sample(TIMER, false));
    tw_scribe_add_switch(scribe, tw_clock_ns(CLOCK_BOOTTIME), getpid(), getpid(), 0, false);
    ck_assert(add_sample(WAIT, false));

    const struct tw_reported report = finish_recording();
    ck_assert_uint_eq(samples_in(report, TIMER, "tw_query"), 1000);
    ck_assert_uint_eq(samples_in(report, WAIT, "tw_run_report"), 1);
    ck_assert_uint_eq(tw_json_number(report.json, "sampled_switches"), 2);
    ck_assert_uint_eq(report.events, 0);
    size_t size;
    const char *file = tw_read_file("trace", &size);
    ck_assert_uint_lt(size, 1000 * (size_t)80);
    uint8_t secret[TW_VARINT_MAX_BYTES];
    tw_varint_write(secret, KERNEL_ADDRESS);
    ck_assert_ptr_null(memmem(file, size, secret + 1, sizeof secret - 1));
    if (tw_has_reader())
        ck_assert_str_eq(
            tw_query_clean(
                "trace", "select count(*), sum(f.name = 'tw_query' and c.depth = 1), "
                         "(select sum(dur) from slice where name = 'wait'), "
                         "(select count(*) from slice where name = 'on CPU' and dur > 0) "
                         "from perf_sample s join stack_profile_callsite c on c.id = s.callsite_id "
                         "join stack_profile_frame f on f.id = c.frame_id"),
            "1001,1000,1000,1");
}

TW_TEST(a_repeated_stack_outlasts_a_clear) {
    start_recording(1024, 100);
    add_sample(THREADS, false);
    tw_scribe_flush(scribe);
    const unsigned n_before = n_clears;
    TW_WAIT_UNTIL(n_clears > n_before + 1);
    add_sample(THREADS, true);

    ck_assert_uint_eq(samples_in(finish_recording(), THREADS, "tw_query"), 2);
}

TW_TEST(every_sample_is_written_or_counted_and_each_cause_is_told_once) {
    start_recording(4, 0);
    uint64_t n_taken = 0;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 100; i++)
            n_taken += add_sample(TIMER, false);
        tw_scribe_add_loss(scribe, tw_clock_ns(CLOCK_BOOTTIME), 0, 7);
        tw_scribe_flush(scribe);
    }

    const struct tw_reported report = finish_recording();
    ck_assert_uint_lt(n_taken, 100);
    ck_assert_uint_eq(samples_in(report, TIMER, "tw_query"), n_taken);
    ck_assert_uint_eq(tw_reported_loss(report, "sample_queue_full"), 200 - n_taken);
    ck_assert_uint_eq(tw_reported_loss(report, "sample_ring_full"), 14);
    ck_assert_uint_eq(json_array_size(json_object_get(report.json, "notices")), 2);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report trace"), "raise ring_kb or lower stack_kb");
}
