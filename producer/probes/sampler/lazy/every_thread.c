/* Every thread: a timer samples the threads that run, and once a period a round samples those that
 * do not, so each thread's weights add up to the time on the wall. Rounds are played from the
 * records, at the times when they were due, and need no timer of their own. */
#include "common/base/clock.h"
#include "common/sampling/counters.h"
#include "producer/probes/sampler/lazy/events.h"
#include "producer/probes/sampler/lazy/lazy.h"
#include "producer/probes/sampler/lazy/off_cpu.h"

enum {
    /* After a longer gap, such as a suspend, each round stands for several. */
    MAX_ROUNDS_AT_ONCE = 1024,
};

struct every_thread {
    struct tw_off_cpu off_cpu;
    uint64_t period_ns;
    uint64_t next_round_ns; /* 0 until we have been told the time */
};

static void play_round(struct tw_trigger *trigger, uint64_t boot_ns, uint64_t weight_ns) {
    struct every_thread *every = trigger->state;
    for (struct tw_absence *each = every->off_cpu.absences; each; each = each->hh.next) {
        if (each->sample.boot_ns > boot_ns)
            continue;
        struct tw_sample sample = each->sample;
        sample.boot_ns = boot_ns;
        sample.weight = weight_ns;
        if (tw_trigger_emit(trigger, &sample)) {
            tw_off_cpu_drop_stack(&every->off_cpu, each);
            each->sample.repeats_stack = true;
        }
    }
}

static void play_rounds_until(struct tw_trigger *trigger, uint64_t boot_ns) {
    struct every_thread *every = trigger->state;
    if (every->next_round_ns == 0)
        every->next_round_ns = boot_ns + every->period_ns;
    if (boot_ns < every->next_round_ns)
        return;
    uint64_t n_due = (boot_ns - every->next_round_ns) / every->period_ns + 1;
    const uint64_t stride = (n_due - 1) / MAX_ROUNDS_AT_ONCE + 1;
    while (n_due > 0) {
        const uint64_t n_periods = TW_MIN(stride, n_due);
        play_round(trigger, every->next_round_ns, n_periods * every->period_ns);
        every->next_round_ns += n_periods * every->period_ns;
        n_due -= n_periods;
    }
}

static int start(struct tw_trigger *trigger, struct tw_error *error) {
    struct every_thread *every = trigger->state = calloc(1, sizeof *every);
    if (!every)
        return tw_error_no_memory(error);
    every->period_ns = TW_NS_PER_S / trigger->plan->frequency_hz;
    const int rc = tw_off_cpu_init(&every->off_cpu, trigger, error);
    if (rc < 0)
        return rc;
    const struct tw_event_request timer = {
        .tag = TW_TAG_TIMER,
        .counter = *tw_counter_by_number(TW_COUNTER_CPU_CLOCK),
        .frequency_hz = trigger->plan->frequency_hz,
        .has_action = true,
    };
    tw_trigger_request_event(trigger, &timer);
    return 0;
}

static void take_record(struct tw_trigger *trigger, uint32_t tag, const struct tw_record *record) {
    struct every_thread *every = trigger->state;
    play_rounds_until(trigger, record->boot_ns);
    tw_off_cpu_take_record(&every->off_cpu, tag, record);
    if (tag == TW_TAG_TIMER && tw_trigger_chooses(trigger, record->pid, record->tid)) {
        struct tw_sample sample = tw_trigger_make_sample(trigger, record);
        sample.weight = every->period_ns;
        tw_trigger_emit(trigger, &sample);
    }
}

static void note_record(struct tw_trigger *trigger, const struct tw_record *record) {
    struct every_thread *every = trigger->state;
    play_rounds_until(trigger, record->boot_ns);
    tw_off_cpu_note_record(&every->off_cpu, record);
}

static void tick(struct tw_trigger *trigger, uint64_t boot_ns) {
    struct every_thread *every = trigger->state;
    play_rounds_until(trigger, boot_ns);
    tw_off_cpu_tick(&every->off_cpu, boot_ns);
}

static void stop(struct tw_trigger *trigger) {
    struct every_thread *every = trigger->state;
    if (every)
        tw_off_cpu_deinit(&every->off_cpu);
    free(every);
}

const struct tw_trigger_type tw_every_thread_trigger = {
    .start = start,
    .take_record = take_record,
    .note_record = note_record,
    .tick = tick,
    .stop = stop,
};
