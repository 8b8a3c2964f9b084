/* What the sampler makes of its configs. */
#include <linux/perf_event.h>

#include "common/sampling/fields.h"
#include "common/sampling/plan.h"
#include "common/wire/reader.h"
#include "tests/support/process.h"

static struct tw_error error;

/* NULL if it is refused. */
static struct tw_sample_plan *load(const char *block) {
    enum {
        DATA_SOURCES = 2,
        CONFIG = 1,
        PERF_EVENT_CONFIG = 111
    };
    tw_write_file(
        "config",
        tw_text("buffers { size_kb: 64 } data_sources { config { name: 'any' %s } }", block));
    tw_run_ok("tracewire config encode config >binary");
    size_t size;
    const char *data = tw_read_file("binary", &size);
    const struct tw_span source =
        tw_wire_find(tw_wire_find(tw_span_of(data, size), DATA_SOURCES).bytes, CONFIG).bytes;
    const struct tw_span perf = tw_wire_find(source, PERF_EVENT_CONFIG).bytes;
    struct tw_sample_plan *plan = NULL;
    if (perf.data)
        tw_sample_plan_load_perf(&plan, perf, &error);
    else
        tw_sample_plan_load(&plan, tw_wire_find(source, TW_SOURCE_SAMPLER_CONFIG).bytes, &error);
    return plan;
}

TW_TEST(the_short_form_has_every_trigger_and_part) {
    struct tw_sample_plan *plan = load(
        "sampler_config { filter { pid: 7 } sample: 'timer:1.5kHz = ustack + kstack, wait:5ms,"
        "counter:page-faults:100=fpstack+count:task-clock,event:sched/sched_switch=state+tid:9,"
        "cpu:250us=cmd:a*:b,threads:100,' }");
    ck_assert_msg(plan, "%s", error.text);
    const struct tw_sample_trigger *t = plan->triggers;
    ck_assert_uint_eq(plan->n_triggers, 6);
    ck_assert(t[0].kind == TW_TRIGGER_TIMER && t[0].frequency_hz == 1500 &&
              t[0].action.has_kernel_stack);
    ck_assert_str_eq(t[0].name, "timer:1.5kHz");
    ck_assert(t[1].kind == TW_TRIGGER_LAZY_WAIT && t[1].threshold_ns == 5000000);
    ck_assert(t[1].action.user_stack == TW_USER_STACK_DWARF && t[1].action.filter.pids.ids[0] == 7);
    ck_assert(t[2].period == 100 && t[2].event.config == PERF_COUNT_SW_PAGE_FAULTS);
    ck_assert(t[2].action.user_stack == TW_USER_STACK_FRAME_POINTERS);
    ck_assert_str_eq(t[2].action.counters[0].name, "task-clock");
    ck_assert_str_eq(t[3].event.tracepoint, "sched/sched_switch");
    ck_assert(t[3].period == 1 && t[3].action.has_thread_state &&
              t[3].action.user_stack == TW_USER_STACK_NONE);
    ck_assert(t[3].action.filter.tids.ids[0] == 9 && t[3].action.filter.pids.count == 0);
    ck_assert(t[4].threshold_ns == 250000 && t[4].action.user_stack == TW_USER_STACK_DWARF);
    ck_assert_str_eq(t[4].action.filter.cmdlines.texts[0], "a*:b");
    ck_assert(t[5].kind == TW_TRIGGER_EVERY_THREAD && t[5].frequency_hz == 100);
    tw_sample_plan_free(plan);
}

TW_TEST(triggers_share_an_action_by_name) {
    struct tw_sample_plan *plan =
        load("sampler_config { triggers { kind: LAZY_CPU threshold_us: 9 action: 'k' }"
             " triggers { kind: COUNTER period: 5 event { counter: HW_CPU_CYCLES } action: 'k' }"
             " actions { name: 'k' kernel_stack: true } }");
    ck_assert_msg(plan, "%s", error.text);
    ck_assert_str_eq(plan->triggers[0].name, "cpu:9us");
    ck_assert_str_eq(plan->triggers[1].name, "counter:cycles:5");
    ck_assert(plan->triggers[0].action.has_kernel_stack &&
              plan->triggers[1].action.has_kernel_stack);
    tw_sample_plan_free(plan);
}

TW_TEST(no_two_triggers_have_one_name) {
    struct tw_sample_plan *plan =
        load("sampler_config { sample: 'timer:9hz,timer:9hz=fpstack,timer:9hz' }");
    ck_assert_str_eq(plan->triggers[0].name, "timer:9hz");
    ck_assert_str_eq(plan->triggers[1].name, "timer:9hz #2");
    ck_assert_str_eq(plan->triggers[2].name, "timer:9hz #3");
    tw_sample_plan_free(plan);
}

TW_TEST(a_bad_size_is_named_as_a_field_and_as_a_flag) {
    ck_assert_ptr_null(load("sampler_config { sample: 'timer:9hz' stack_kb: 64 }"));
    TW_ASSERT_CONTAINS(error.text, "stack_kb (profile's --stack-size)");
    ck_assert_ptr_null(load("sampler_config { sample: 'timer:9hz' ring_kb: 5 }"));
    TW_ASSERT_CONTAINS(error.text, "ring_kb (profile's --ring-size)");
}

TW_TEST(perfettos_config_is_one_trigger) {
    struct tw_sample_plan *plan = load(
        "perf_event_config { ring_buffer_pages: 64 cpuid: 'x' followers { counter: SW_PAGE_FAULTS }"
        " timebase { period: 3 tracepoint { name: 'a:b' filter: 'x>1' } modifiers: "
        "EVENT_MODIFIER_COUNT_USERSPACE }"
        " callstack_sampling { kernel_frames: true scope { target_cmdline: 'sh' exclude_pid: 4 } } "
        "}");
    ck_assert_msg(plan, "%s", error.text);
    const struct tw_sample_trigger *t = plan->triggers;
    ck_assert(t->kind == TW_TRIGGER_EVENT && t->period == 3 && t->event.excludes_kernel &&
              !t->event.excludes_user);
    ck_assert_str_eq(t->event.tracepoint, "a/b");
    ck_assert_str_eq(t->event.tracepoint_filter, "x>1");
    ck_assert(t->action.user_stack == TW_USER_STACK_DWARF && t->action.has_kernel_stack &&
              t->action.n_counters == 1);
    ck_assert_str_eq(t->action.filter.cmdlines.texts[0], "sh");
    ck_assert(t->action.filter.excluded_pids.ids[0] == 4 && plan->ring_bytes == 256 * TW_KIB);
    ck_assert_str_eq(plan->ignored, "cpuid");
    tw_sample_plan_free(plan);

    plan = load("perf_event_config { timebase {} }");
    ck_assert_str_eq(plan->triggers[0].name, "timer:10hz");
    ck_assert(plan->triggers[0].action.user_stack == TW_USER_STACK_NONE);
    tw_sample_plan_free(plan);
}

TW_TEST(a_bad_form_is_told_its_remedy) {
    static const char *const cases[][2] = {
        {"", "no trigger"},
        {"timr:5hz", "did you mean 'timer'"},
        {"timer", "like timer:1000hz"},
        {"timer:0hz", "like timer:1000hz"},
        {"timer:5hz:1", "like timer:1000hz"},
        {"timer:200khz", "at most 100000"},
        {"wait:5", "like wait:5ms"},
        {"counter:cycles", "like counter:page-faults:100"},
        {"counter:cycle:5", "did you mean 'cycles'"},
        {"event:sched_switch", "like event:sched/sched_switch"},
        {"event:../x", "not a tracepoint"},
        {"timer:1=ustak", "did you mean 'ustack'"},
        {"timer:1=ustack+fpstack", "choose one"},
        {"timer:1=pid:x", "like pid:1234"},
        {"timer:1=pid:12.7", "like pid:1234"},
        {"timer:1=pid:4294967297", "not a process"},
        {"timer:1=kstack:1", "like kstack"},
        {"timer:1=count", "like count:page-faults"},
    };
    for (size_t i = 0; i < TW_COUNT(cases); i++) {
        ck_assert_int_lt(tw_sample_form_check(cases[i][0], &error), 0);
        TW_ASSERT_CONTAINS(error.text, cases[i][1]);
    }
    ck_assert_ptr_null(
        load("sampler_config { triggers { kind: TIMER frequency_hz: 1 action: 'x' } }"));
    TW_ASSERT_CONTAINS(error.text, "names the action 'x'");
}
