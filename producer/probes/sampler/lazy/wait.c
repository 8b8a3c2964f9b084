/* Lazy wait: a thread that comes back from a long wait is sampled with the stack with which it
 * left, and the sample weighs the wait's length. */
#include "producer/probes/sampler/lazy/lazy.h"
#include "producer/probes/sampler/lazy/off_cpu.h"

struct lazy_wait {
    struct tw_off_cpu off_cpu;
    uint64_t known_until_ns;
};

static void end_wait(struct tw_trigger *trigger, const struct tw_absence *absence,
                     uint64_t end_ns) {
    const struct lazy_wait *wait = trigger->state;
    const uint64_t began_ns = absence->sample.boot_ns;
    /* Across a loss, what looks like one wait may be several. */
    if (absence->sample.state == TW_THREAD_RUNNABLE || began_ns <= wait->off_cpu.lost_ns ||
        end_ns <= began_ns || end_ns - began_ns < trigger->plan->threshold_ns)
        return;
    struct tw_sample sample = absence->sample;
    sample.boot_ns = end_ns;
    sample.weight = end_ns - began_ns;
    tw_trigger_emit(trigger, &sample);
}

static int start(struct tw_trigger *trigger, struct tw_error *error) {
    struct lazy_wait *wait = trigger->state = calloc(1, sizeof *wait);
    return wait ? tw_off_cpu_init(&wait->off_cpu, trigger, error) : tw_error_no_memory(error);
}

static void take_record(struct tw_trigger *trigger, uint32_t tag, const struct tw_record *record) {
    struct lazy_wait *wait = trigger->state;
    if (record->kind == TW_RECORD_SWITCH && !record->change.is_out) {
        const struct tw_absence *absence = tw_off_cpu_find(&wait->off_cpu, record->tid);
        if (absence)
            end_wait(trigger, absence, record->boot_ns);
    }
    tw_off_cpu_take_record(&wait->off_cpu, tag, record);
}

static void note_record(struct tw_trigger *trigger, const struct tw_record *record) {
    struct lazy_wait *wait = trigger->state;
    tw_off_cpu_note_record(&wait->off_cpu, record);
}

static void tick(struct tw_trigger *trigger, uint64_t boot_ns) {
    struct lazy_wait *wait = trigger->state;
    wait->known_until_ns = boot_ns;
    tw_off_cpu_tick(&wait->off_cpu, boot_ns);
}

/* A wait that is still open counts for its length so far: it may be the one that hangs. */
static void stop(struct tw_trigger *trigger) {
    struct lazy_wait *wait = trigger->state;
    if (!wait)
        return;
    for (const struct tw_absence *each = wait->off_cpu.absences; each; each = each->hh.next)
        end_wait(trigger, each, wait->known_until_ns);
    tw_off_cpu_deinit(&wait->off_cpu);
    free(wait);
}

const struct tw_trigger_type tw_lazy_wait_trigger = {
    .start = start,
    .take_record = take_record,
    .note_record = note_record,
    .tick = tick,
    .stop = stop,
};
