#include "producer/probes/sampler/lazy/off_cpu.h"

#include "common/base/clock.h"
#include "producer/probes/sampler/lazy/events.h"
#include "producer/probes/sampler/lazy/peek.h"

#define SURVEY_SPACING_NS TW_NS_PER_S
#define NOT_YET UINT64_MAX /* the time of an absence of which only the state is known so far */

enum {
    TID_LIMIT = 1 << 22, /* the kernel's */
};

/* How sched_switch begins. A kernel that lays it out otherwise fails the check of `tid`. */
struct switch_fields {
    uint8_t common[8];
    char name[16];
    int32_t tid, priority;
    long state;
};

enum {
    KERNEL_UNINTERRUPTIBLE = 0x2,
    KERNEL_STOPPED_OR_TRACED = 0x4 | 0x8,
};

/* ---- The table ---- */

struct tw_absence *tw_off_cpu_find(const struct tw_off_cpu *off_cpu, int32_t tid) {
    struct tw_absence *absence;
    HASH_FIND(hh, off_cpu->absences, &tid, sizeof tid, absence);
    return absence;
}

void tw_off_cpu_drop_stack(struct tw_off_cpu *off_cpu, struct tw_absence *absence) {
    off_cpu->n_stored_bytes -= absence->n_stored_bytes;
    free(absence->storage);
    absence->storage = NULL;
    absence->n_stored_bytes = 0;
    absence->sample.stack = (struct tw_raw_stack){0};
}

static void remove_absence(struct tw_off_cpu *off_cpu, struct tw_absence *absence) {
    HASH_DEL(off_cpu->absences, absence);
    tw_off_cpu_drop_stack(off_cpu, absence);
    free(absence);
}

static void forget(struct tw_off_cpu *off_cpu, int32_t tid) {
    struct tw_absence *absence = tw_off_cpu_find(off_cpu, tid);
    if (absence)
        remove_absence(off_cpu, absence);
}

static void forget_until(struct tw_off_cpu *off_cpu, uint64_t boot_ns) {
    struct tw_absence *absence, *next;
    HASH_ITER(hh, off_cpu->absences, absence, next) {
        if (absence->sample.boot_ns <= boot_ns)
            remove_absence(off_cpu, absence);
    }
}

static void warn_of_limit(struct tw_off_cpu *off_cpu) {
    if (off_cpu->has_warned)
        return;
    off_cpu->has_warned = true;
    tw_probe_warn(
        off_cpu->trigger->probe,
        "%s has room for %d waiting threads and %d MiB of their stacks, so some are left "
        "out or cut short; choose fewer threads, or lower stack_kb (profile's --stack-size)",
        off_cpu->trigger->plan->name, TW_MAX_ABSENT_THREADS, TW_MAX_KEPT_STACK_BYTES >> 20);
}

/* Points the sample's stack at a copy of our own. */
static void store_stack(struct tw_off_cpu *off_cpu, struct tw_absence *absence) {
    struct tw_raw_stack *stack = &absence->sample.stack;
    if (off_cpu->n_stored_bytes + stack->stack.size > TW_MAX_KEPT_STACK_BYTES) {
        stack->stack = (struct tw_span){0};
        warn_of_limit(off_cpu);
    }
    /* The last alone may not be whole words. */
    struct tw_span *const parts[] = {&stack->kernel_chain, &stack->user_chain, &stack->registers,
                                     &stack->stack};
    size_t size = 0;
    for (size_t i = 0; i < TW_COUNT(parts); i++)
        size += parts[i]->size;
    uint8_t *place = absence->storage = size ? malloc(size) : NULL;
    if (!place) {
        *stack = (struct tw_raw_stack){0};
        return;
    }
    absence->n_stored_bytes = size;
    off_cpu->n_stored_bytes += size;
    for (size_t i = 0; i < TW_COUNT(parts); i++) {
        parts[i]->data = parts[i]->size ? memcpy(place, parts[i]->data, parts[i]->size) : NULL;
        place += parts[i]->size;
    }
}

static void keep(struct tw_off_cpu *off_cpu, const struct tw_sample *sample) {
    forget(off_cpu, sample->tid);
    const bool has_room = HASH_COUNT(off_cpu->absences) < TW_MAX_ABSENT_THREADS;
    struct tw_absence *absence = has_room ? calloc(1, sizeof *absence) : NULL;
    if (absence) {
        absence->sample = *sample;
        HASH_ADD(hh, off_cpu->absences, sample.tid, sizeof sample->tid, absence);
    }
    if (absence && absence->hh.tbl) {
        store_stack(off_cpu, absence);
    } else {
        free(absence);
        warn_of_limit(off_cpu);
    }
}

/* ---- Switches ---- */

static bool is_tid(int32_t tid) {
    return tid > 0 && tid < TID_LIMIT;
}

static void set_ended(struct tw_off_cpu *off_cpu, int32_t tid, bool has_ended) {
    if (!is_tid(tid))
        return;
    const unsigned bit = 1U << (tid % 8), others = off_cpu->ended[tid / 8] & ~bit;
    off_cpu->ended[tid / 8] = (uint8_t)(has_ended ? others | bit : others);
    forget(off_cpu, tid);
}

static bool is_followed(struct tw_off_cpu *off_cpu, const struct tw_record *record) {
    return is_tid(record->tid) && !(off_cpu->ended[record->tid / 8] >> (record->tid % 8) & 1) &&
           tw_trigger_chooses(off_cpu->trigger, record->pid, record->tid);
}

/* The tracepoint comes just before the sample of the same switch. */
static void take_state(struct tw_off_cpu *off_cpu, const struct tw_record *record) {
    struct switch_fields fields;
    if (record->sample.raw.size < sizeof fields)
        return;
    memcpy(&fields, record->sample.raw.data, sizeof fields);
    if (fields.tid != record->tid ||
        !(fields.state & (KERNEL_UNINTERRUPTIBLE | KERNEL_STOPPED_OR_TRACED)))
        return;
    const enum tw_thread_state state =
        fields.state & KERNEL_UNINTERRUPTIBLE ? TW_THREAD_UNINTERRUPTIBLE : TW_THREAD_STOPPED;
    keep(off_cpu, &(struct tw_sample){.boot_ns = NOT_YET, .tid = record->tid, .state = state});
}

static void take_departure(struct tw_off_cpu *off_cpu, const struct tw_record *record) {
    const struct tw_absence *known = tw_off_cpu_find(off_cpu, record->tid);
    struct tw_sample sample = tw_trigger_make_sample(off_cpu->trigger, record);
    sample.state =
        known && known->sample.boot_ns == NOT_YET ? known->sample.state : TW_THREAD_SLEEPING;
    keep(off_cpu, &sample);
}

static void take_switch(struct tw_off_cpu *off_cpu, const struct tw_record *record) {
    struct tw_absence *absence = tw_off_cpu_find(off_cpu, record->tid);
    if (!record->change.is_out)
        forget(off_cpu, record->tid);
    else if (absence && record->change.is_preempted)
        absence->sample.state = TW_THREAD_RUNNABLE;
}

void tw_off_cpu_take_record(struct tw_off_cpu *off_cpu, uint32_t tag,
                            const struct tw_record *record) {
    if (record->kind == TW_RECORD_SWITCH)
        take_switch(off_cpu, record);
    else if (tag == TW_TAG_TIMER || !is_followed(off_cpu, record))
        forget(off_cpu, record->tid);
    else if (tag == TW_TAG_SWITCH_STATE)
        take_state(off_cpu, record);
    else
        take_departure(off_cpu, record);
}

void tw_off_cpu_note_record(struct tw_off_cpu *off_cpu, const struct tw_record *record) {
    if (record->kind == TW_RECORD_LOST) {
        off_cpu->lost_ns = record->boot_ns;
        off_cpu->needs_survey = true;
    } else if (record->kind != TW_RECORD_NAME || record->name.is_exec) {
        /* An id begins again at a fork, and when a thread that execs takes over its leader's. */
        set_ended(off_cpu, record->tid, record->kind == TW_RECORD_EXIT);
    }
}

/* ---- Threads whose switch we did not see ---- */

/* The state of each trigger that comes here begins with its tw_off_cpu. */
static void survey_thread(struct tw_trigger *trigger, int32_t pid, int32_t tid) {
    struct tw_off_cpu *off_cpu = trigger->state;
    if (tw_off_cpu_find(off_cpu, tid))
        return;
    TW_AUTO(tw_peek_deinit) struct tw_peek peek = {0};
    struct tw_sample sample = {
        .boot_ns = tw_clock_ns(CLOCK_BOOTTIME), .pid = pid, .tid = tid, .is_in_kernel = true};
    if (!tw_peek_at_thread(&peek, trigger->plan->action.user_stack != TW_USER_STACK_NONE, &sample))
        return;
    set_ended(off_cpu, tid, false); /* its FORK may have been lost */
    keep(off_cpu, &sample);
}

/* What a survey finds is newer than the records still to come, which simply replace it. */
void tw_off_cpu_tick(struct tw_off_cpu *off_cpu, uint64_t boot_ns) {
    if (!off_cpu->needs_survey ||
        (off_cpu->surveyed_ns && boot_ns < off_cpu->surveyed_ns + SURVEY_SPACING_NS))
        return;
    off_cpu->needs_survey = false;
    off_cpu->surveyed_ns = boot_ns;
    forget_until(off_cpu, off_cpu->lost_ns);
    tw_trigger_list_threads(off_cpu->trigger, survey_thread);
}

int tw_off_cpu_init(struct tw_off_cpu *off_cpu, struct tw_trigger *trigger,
                    struct tw_error *error) {
    *off_cpu = (struct tw_off_cpu){
        .trigger = trigger,
        .ended = calloc(TID_LIMIT / 8, 1),
        .needs_survey = true,
    };
    if (!off_cpu->ended)
        return tw_error_no_memory(error);
    tw_request_switches(trigger);
    if (trigger->plan->action.has_thread_state) {
        struct tw_event_request states =
            tw_optional_tracepoint(TW_TAG_SWITCH_STATE, "sched/sched_switch");
        states.has_raw = true;
        tw_trigger_request_event(trigger, &states);
    }
    return 0;
}

void tw_off_cpu_deinit(struct tw_off_cpu *off_cpu) {
    forget_until(off_cpu, UINT64_MAX);
    free(off_cpu->ended);
}
