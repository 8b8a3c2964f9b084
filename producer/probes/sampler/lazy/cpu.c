/* Lazy CPU: a switch or interrupt that happens anyway is sampled if its CPU has gone unsampled for
 * the threshold. No timer is set. A sample weighs the time for which chosen threads have run on
 * that CPU since the last, so that idle time is charged to nobody. */
#include <sys/sysinfo.h>

#include "producer/probes/kernel/tracefs.h"
#include "producer/probes/sampler/lazy/events.h"
#include "producer/probes/sampler/lazy/lazy.h"

static const char *const interrupts[] = {
    "irq/irq_handler_entry",
    "irq_vectors/local_timer_entry", /* x86's tick, which is not among the former */
};

struct cpu_account {
    int32_t tid;       /* the chosen thread that runs there, or 0 */
    uint64_t since_ns; /* from when its time is not yet in `unsampled_ns` */
    uint64_t unsampled_ns;
};

struct lazy_cpu {
    size_t n_cpus;
    struct cpu_account accounts[];
};

static int start(struct tw_trigger *trigger, struct tw_error *error) {
    const size_t n_cpus = (size_t)get_nprocs_conf();
    struct lazy_cpu *lazy = calloc(1, sizeof *lazy + n_cpus * sizeof lazy->accounts[0]);
    if (!lazy)
        return tw_error_no_memory(error);
    lazy->n_cpus = n_cpus;
    trigger->state = lazy;

    tw_request_switches(trigger);
    for (size_t i = 0; i < TW_COUNT(interrupts); i++) {
        struct tw_event_request request = tw_optional_tracepoint(TW_TAG_INTERRUPT, interrupts[i]);
        request.has_action = true;
        tw_trigger_request_event(trigger, &request);
    }
    struct tw_tracefs tracefs;
    struct tw_error why;
    if (tw_tracefs_find(&tracefs, &why) < 0)
        tw_probe_warn(trigger->probe,
                      "%s sees no interrupts, and so misses a thread that keeps its CPU: %s",
                      trigger->plan->name, why.text);
    return 0;
}

/* Brings the account up to a record of the thread that runs there. */
static void charge(struct cpu_account *account, const struct tw_record *record) {
    if (account->tid == record->tid && record->boot_ns > account->since_ns)
        account->unsampled_ns += record->boot_ns - account->since_ns;
    account->tid = record->tid;
    account->since_ns = record->boot_ns;
}

static void sample_if_due(struct tw_trigger *trigger, struct cpu_account *account,
                          const struct tw_record *record) {
    const uint64_t last_ns = tw_trigger_last_sample_ns(trigger, record->cpu);
    const uint64_t gap_ns = record->boot_ns > last_ns ? record->boot_ns - last_ns : 0;
    /* Another trigger's sample accounts for what came before it. */
    account->unsampled_ns = TW_MIN(account->unsampled_ns, gap_ns);
    if (gap_ns < trigger->plan->threshold_ns || account->unsampled_ns == 0)
        return;
    struct tw_sample sample = tw_trigger_make_sample(trigger, record);
    sample.weight = account->unsampled_ns;
    account->unsampled_ns = 0;
    tw_trigger_emit(trigger, &sample);
}

static void take_record(struct tw_trigger *trigger, uint32_t tag, const struct tw_record *record) {
    (void)tag;
    struct lazy_cpu *lazy = trigger->state;
    if (record->cpu >= lazy->n_cpus)
        return;
    struct cpu_account *account = &lazy->accounts[record->cpu];
    if (record->kind == TW_RECORD_SWITCH)
        account->tid = 0; /* one that leaves was charged by its sample, just before */
    if ((record->kind == TW_RECORD_SWITCH && record->change.is_out) ||
        !tw_trigger_chooses(trigger, record->pid, record->tid))
        return;
    charge(account, record);
    if (record->kind == TW_RECORD_SAMPLE)
        sample_if_due(trigger, account, record);
}

static void note_record(struct tw_trigger *trigger, const struct tw_record *record) {
    struct lazy_cpu *lazy = trigger->state;
    if (record->kind == TW_RECORD_LOST && record->cpu < lazy->n_cpus)
        lazy->accounts[record->cpu].tid = 0;
}

static void stop(struct tw_trigger *trigger) {
    free(trigger->state);
}

const struct tw_trigger_type tw_lazy_cpu_trigger = {
    .start = start,
    .take_record = take_record,
    .note_record = note_record,
    .stop = stop,
};
