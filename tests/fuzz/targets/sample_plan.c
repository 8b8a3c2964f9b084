/* What to sample: the short form, a SamplerConfig and a PerfEventConfig. */
#include "common/sampling/plan.h"
#include "tests/fuzz/files/sketch.h"
#include "tests/fuzz/files/streams.h"
#include "tests/fuzz/fuzz.h"

void tw_fuzz_seeds(void) {
    tw_fuzz_add_seed(tw_span_of_text("timer:1.5khz=ustack+kstack,wait:5ms=fpstack+pid:42"));
    tw_fuzz_add_seed(tw_span_of_text("threads:100hz=ustack+state+cmd:nginx*, cpu:10ms=tid:7"));
    tw_sketch_add_seeds("#1\"counter:page-faults:100=cycles,event:syscalls/sys_enter_fsync\" 7:16");
    tw_sketch_add_seeds(
        "#2{1:1 2:99 6\"deep\" 7\"tick\"} 2{1:2 3:100 5{1:2}} 2{1:4 4:500}"
        "2{1:3 5{2{1\"sched/sched_switch\" 2\"prev_pid>1\"}}}"
        "3{1\"deep\" 2:1 3:1 4:1 5{3{1:4 2:60} 4\"raw\"} 6{2:8}} 4{1:7 3\"app*\" 4:9 5\"sh\"}"
        "5:1 6:1 7:32 8:256 9:50 10:4096 11:0 11:1 12\"/debug\" 13:1");
    tw_sketch_add_seeds(
        "#15{2:100 4:1 10\"cpu\"} 16{1{1:7 2\"app\" 3:9} 2:1 3:2} 19{1:2} 3:64 8:100");
}

static void check_refusal(int rc, const struct tw_error *error) {
    TW_FUZZ_CHECK(rc != -ENOMEM && error->text[0]);
    TW_FUZZ_CHECK(tw_fuzz_is_inert(tw_span_of_text(error->text)));
}

static void check_plan(const struct tw_sample_plan *plan) {
    TW_FUZZ_CHECK(plan->n_triggers > 0 || plan->records_switches);
    TW_FUZZ_CHECK(plan->n_triggers <= TW_MAX_SAMPLE_TRIGGERS);
    TW_FUZZ_CHECK((plan->ring_bytes & (plan->ring_bytes - 1)) == 0);
    for (size_t i = 0; i < plan->n_triggers; i++) {
        const struct tw_sample_trigger *trigger = &plan->triggers[i];
        TW_FUZZ_CHECK(trigger->kind >= TW_TRIGGER_TIMER &&
                      trigger->kind <= TW_TRIGGER_EVERY_THREAD);
        TW_FUZZ_CHECK(trigger->name && trigger->action.n_counters <= TW_MAX_SAMPLE_COUNTERS);
        if (trigger->kind <= TW_TRIGGER_EVENT)
            TW_FUZZ_CHECK((trigger->frequency_hz == 0) != (trigger->period == 0));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TW_AUTO_BYTES struct tw_bytes config = {0};
    tw_sketch_encode(&config, tw_span_of(data, size));
    for (int is_perf = 0; is_perf <= 1; is_perf++) {
        struct tw_sample_plan *plan = NULL;
        struct tw_error error = {0};
        const int rc = is_perf ? tw_sample_plan_load_perf(&plan, tw_bytes_span(&config), &error)
                               : tw_sample_plan_load(&plan, tw_bytes_span(&config), &error);
        if (rc < 0)
            check_refusal(rc, &error);
        else
            check_plan(plan);
        tw_sample_plan_free(plan);
    }

    TW_AUTO_FREE char *form = tw_span_to_text(tw_span_of(data, size));
    struct tw_error error = {0};
    const int rc = tw_sample_form_check(form, &error);
    if (rc < 0)
        check_refusal(rc, &error);
    return 0;
}
