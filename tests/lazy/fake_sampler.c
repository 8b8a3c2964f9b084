#include "tests/lazy/fake_sampler.h"

#include "common/base/bytes.h"

struct tw_fake_sampler tw_fake = {.stack_bytes = 16};

static const struct tw_trigger_type *running_type;
static struct tw_trigger running = {.plan = &tw_fake.plan.triggers[0]};
static struct tw_bytes samples;

/* ---- In place of the sampler's own ---- */

void tw_probe_warn(const struct tw_probe *probe, const char *format, ...) {
    (void)probe, (void)format;
    tw_fake.n_warnings++;
}

void tw_trigger_request_event(struct tw_trigger *trigger, const struct tw_event_request *request) {
    (void)trigger, (void)request;
}

bool tw_trigger_chooses(struct tw_trigger *trigger, int32_t pid, int32_t tid) {
    (void)trigger, (void)pid;
    return tid > 0 && tid != TW_UNCHOSEN_TID;
}

void tw_trigger_list_threads(struct tw_trigger *trigger,
                             void (*visit)(struct tw_trigger *trigger, int32_t pid, int32_t tid)) {
    if (tw_fake.listed_tid)
        visit(trigger, tw_fake.listed_tid, tw_fake.listed_tid);
}

struct tw_sample tw_trigger_make_sample(const struct tw_trigger *trigger,
                                        const struct tw_record *record) {
    (void)trigger;
    return (struct tw_sample){.boot_ns = record->boot_ns,
                              .pid = record->pid,
                              .tid = record->tid,
                              .cpu = record->cpu,
                              .state = TW_THREAD_RUNNING,
                              .stack = record->sample.stack};
}

bool tw_trigger_emit(struct tw_trigger *trigger, struct tw_sample *sample) {
    (void)trigger;
    if (tw_fake.is_queue_full)
        return false;
    if (sample->state == TW_THREAD_RUNNING)
        tw_fake.sampled_ns[sample->cpu] = sample->boot_ns;
    tw_fake.n_with_stack += sample->stack.stack.size > 0;
    tw_fake.total_weight += sample->weight;
    const struct tw_span stack = sample->repeats_stack ? tw_span_of_text("=") : sample->stack.stack;
    if (tw_fake.n_samples++ < 100)
        tw_bytes_printf(&samples, "%d:%d:%c:%.*s:%d ", (int)(sample->boot_ns / TW_NS_PER_MS),
                        sample->tid, "?RQSDT"[sample->state], TW_SPAN_FORMAT(stack),
                        (int)(sample->weight / TW_NS_PER_MS));
    return true;
}

uint64_t tw_trigger_last_sample_ns(const struct tw_trigger *trigger, uint32_t cpu) {
    (void)trigger;
    return tw_fake.sampled_ns[cpu];
}

/* ---- For tests ---- */

void tw_fake_start(const struct tw_trigger_type *type, uint64_t threshold_or_period_ms) {
    tw_fake.plan.triggers[0] = (struct tw_sample_trigger){
        .threshold_ns = threshold_or_period_ms * TW_NS_PER_MS,
        .frequency_hz = (uint32_t)(1000 / threshold_or_period_ms),
    };
    running_type = type;
    ck_assert_int_eq(type->start(&running, NULL), 0);
    tw_fake_tick(0);
}

void tw_fake_stop(void) {
    running_type->stop(&running);
}

void tw_fake_tick(uint64_t ms) {
    if (running_type->tick)
        running_type->tick(&running, ms * TW_NS_PER_MS);
}

static struct tw_record record_of(uint64_t ms, enum tw_record_kind kind, int32_t tid) {
    return (struct tw_record){.kind = kind,
                              .boot_ns = ms * TW_NS_PER_MS,
                              .pid = tid,
                              .tid = tid,
                              .cpu = (uint32_t)tid % 2};
}

void tw_fake_note(uint64_t ms, enum tw_record_kind kind, int32_t tid) {
    const struct tw_record record = record_of(ms, kind, tid);
    running_type->note_record(&running, &record);
}

void tw_fake_sample(uint64_t ms, enum tw_lazy_tag tag, int32_t tid, const char *function) {
    static char stack[64 * TW_KIB];
    memcpy(stack, function, strlen(function) + 1);
    struct tw_record record = record_of(ms, TW_RECORD_SAMPLE, tid);
    record.sample.stack.stack = tw_span_of(stack, tw_fake.stack_bytes);
    running_type->take_record(&running, tag, &record);
    stack[0] = '!'; /* it was only lent */
}

static void send_switch(uint64_t ms, int32_t tid, struct tw_record_switch change) {
    struct tw_record record = record_of(ms, TW_RECORD_SWITCH, tid);
    record.change = change;
    running_type->take_record(&running, TW_TAG_SWITCH, &record);
}

void tw_fake_block(uint64_t ms, int32_t tid, const char *function) {
    tw_fake_sample(ms, TW_TAG_SWITCH, tid, function);
    send_switch(ms, tid, (struct tw_record_switch){.is_out = true});
}

void tw_fake_preempt(uint64_t ms, int32_t tid, const char *function) {
    tw_fake_sample(ms, TW_TAG_SWITCH, tid, function);
    send_switch(ms, tid, (struct tw_record_switch){.is_out = true, .is_preempted = true});
}

void tw_fake_resume(uint64_t ms, int32_t tid) {
    send_switch(ms, tid, (struct tw_record_switch){0});
}

const char *tw_fake_take_samples(void) {
    const char *text = tw_text("%.*s", TW_SPAN_FORMAT(tw_bytes_span(&samples)));
    tw_bytes_clear(&samples);
    return text;
}
