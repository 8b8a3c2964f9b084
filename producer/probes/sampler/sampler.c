/* One running sampler: it drains the rings, hands each record to whoever asked for it, and serves
 * the triggers. Nothing of it exists before `start` or after `stop`. */
#include "producer/probes/sampler/sampler.h"

#include "common/base/clock.h"
#include "producer/probes/sampler/direct.h"
#include "producer/probes/sampler/events.h"
#include "producer/probes/sampler/lazy/lazy.h"
#include "proto/perfetto/config/data_source_config.pb.h"

enum {
    STACK_RING_BYTES = 4 << 20, /* for samples that hold a copy of the stack */
    PLAIN_RING_BYTES = 1 << 20,
    ALL_RINGS_BYTES = 256 << 20,
    SMALLEST_RING_BYTES = 4 << 10,
    CLOCK_JITTER_NS = 100000,
};

static const struct tw_trigger_type *const trigger_types[] = {
    [TW_TRIGGER_TIMER] = &tw_direct_trigger,
    [TW_TRIGGER_COUNTER] = &tw_direct_trigger,
    [TW_TRIGGER_EVENT] = &tw_direct_trigger,
    [TW_TRIGGER_LAZY_WAIT] = &tw_lazy_wait_trigger,
    [TW_TRIGGER_LAZY_CPU] = &tw_lazy_cpu_trigger,
    [TW_TRIGGER_EVERY_THREAD] = &tw_every_thread_trigger,
};

struct cpu {
    uint64_t last_sample_ns;
    uint64_t n_lost_in_records, n_lost_written;
};

struct tw_sampler {
    const struct tw_probe *probe;
    struct tw_sample_plan *plan;
    struct tw_filters filters;
    struct tw_scribe *scribe;
    struct tw_tasks *tasks;
    struct tw_rings rings;
    struct tw_events events;
    struct tw_trigger triggers[TW_MAX_SAMPLE_TRIGGERS];
    size_t n_triggers; /* that have been started */
    struct cpu *cpus;
    uint32_t n_cpus;
    uv_timer_t timer;
    uint64_t suspended_ns; /* CLOCK_BOOTTIME less CLOCK_MONOTONIC */
    bool has_been_throttled;
};

static const struct tw_trigger_type *type_of(const struct tw_trigger *trigger) {
    return trigger_types[trigger->plan->kind];
}

/* ---- What triggers may ask ---- */

void tw_trigger_request_event(struct tw_trigger *trigger, const struct tw_event_request *request) {
    tw_events_add(
        &trigger->sampler->events,
        (struct tw_feed){.trigger = trigger, .request = *request, .filters = 1u << trigger->index});
}

bool tw_trigger_chooses(struct tw_trigger *trigger, int32_t pid, int32_t tid) {
    return tw_tasks_choose(trigger->sampler->tasks, pid, tid) & 1u << trigger->index;
}

bool tw_trigger_follows_tasks(const struct tw_trigger *trigger) {
    return trigger->sampler->filters.by_id & 1u << trigger->index;
}

struct listing {
    struct tw_trigger *trigger;
    void (*visit)(struct tw_trigger *trigger, int32_t pid, int32_t tid);
};

static void visit_if_chosen(void *user, const struct tw_choice *choice) {
    const struct listing *const listing = user;
    if (choice->now & 1u << listing->trigger->index)
        listing->visit(listing->trigger, choice->pid, choice->tid);
}

void tw_trigger_list_threads(struct tw_trigger *trigger,
                             void (*visit)(struct tw_trigger *trigger, int32_t pid, int32_t tid)) {
    tw_tasks_list(trigger->sampler->tasks, 1u << trigger->index, visit_if_chosen,
                  &(struct listing){trigger, visit});
}

struct tw_sample tw_trigger_make_sample(const struct tw_trigger *trigger,
                                        const struct tw_record *record) {
    struct tw_sample sample = {.trigger = trigger->index,
                               .boot_ns = record->boot_ns,
                               .pid = record->pid,
                               .tid = record->tid,
                               .cpu = record->cpu,
                               .is_in_kernel = record->sample.is_in_kernel,
                               .weight = record->sample.period,
                               .state = TW_THREAD_RUNNING,
                               .stack = record->sample.stack};
    sample.stack.has_entered_kernel = record->sample.is_in_kernel;
    memcpy(sample.counters, record->sample.counters, sizeof sample.counters);
    return sample;
}

bool tw_trigger_emit(struct tw_trigger *trigger, struct tw_sample *sample) {
    struct tw_sampler *const sampler = trigger->sampler;
    if (sample->state == TW_THREAD_RUNNING && sample->cpu < sampler->n_cpus) {
        struct cpu *const cpu = &sampler->cpus[sample->cpu];
        cpu->last_sample_ns = TW_MAX(cpu->last_sample_ns, sample->boot_ns);
    }
    sample->trigger = trigger->index;
    if (!trigger->plan->action.has_thread_state)
        sample->state = TW_THREAD_UNKNOWN;
    tw_tasks_introduce(sampler->tasks, sample->pid, sample->tid);
    return tw_scribe_add_sample(sampler->scribe, sample);
}

uint64_t tw_trigger_last_sample_ns(const struct tw_trigger *trigger, uint32_t cpu) {
    return cpu < trigger->sampler->n_cpus ? trigger->sampler->cpus[cpu].last_sample_ns : 0;
}

/* ---- Records ---- */

static void write_switch(struct tw_sampler *sampler, const struct tw_record *record,
                         bool is_on_cpu) {
    if (!(tw_tasks_choose(sampler->tasks, record->pid, record->tid) & 1u << TW_SWITCHES_FILTER))
        return;
    tw_tasks_introduce(sampler->tasks, record->pid, record->tid);
    tw_scribe_add_switch(sampler->scribe, record->boot_ns, record->pid, record->tid, record->cpu,
                         is_on_cpu);
}

/* There are two accounts of a CPU's losses, and either may be ahead. */
static void write_losses(struct tw_sampler *sampler, uint64_t boot_ns, uint32_t cpu,
                         uint64_t total) {
    uint64_t *const n_written = &sampler->cpus[cpu].n_lost_written;
    if (total <= *n_written)
        return;
    tw_scribe_add_loss(sampler->scribe, boot_ns, cpu, total - *n_written);
    *n_written = total;
}

static void note_change(struct tw_sampler *sampler, const struct tw_record *record) {
    tw_tasks_note(sampler->tasks, record);
    if (record->kind == TW_RECORD_MAPPING)
        return;
    for (struct tw_trigger *each = sampler->triggers;
         each < sampler->triggers + sampler->n_triggers; each++)
        if (type_of(each)->note_record)
            type_of(each)->note_record(each, record);
    /* An event that follows a thread ends before that thread's last switch. */
    if (record->kind == TW_RECORD_EXIT && sampler->filters.by_id & 1u << TW_SWITCHES_FILTER)
        write_switch(sampler, record, false);
}

static void warn_of_throttling(struct tw_sampler *sampler) {
    if (!sampler->has_been_throttled)
        tw_probe_warn(sampler->probe, "the kernel skipped samples to keep within "
                                      "kernel.perf_event_max_sample_rate; sample less often");
    sampler->has_been_throttled = true;
}

static void on_record(struct tw_rings *rings, const struct tw_ring *ring) {
    struct tw_sampler *const sampler = TW_CONTAINER_OF(rings, struct tw_sampler, rings);
    struct tw_record record;
    const struct tw_feed *const feed = tw_events_read(&sampler->events, ring, &record);
    if (!feed)
        return;
    record.boot_ns = ring->label.time_ns + sampler->suspended_ns;
    switch (record.kind) {
    case TW_RECORD_SAMPLE:
    case TW_RECORD_SWITCH:
        if (feed->trigger && type_of(feed->trigger)->take_record)
            type_of(feed->trigger)->take_record(feed->trigger, feed->request.tag, &record);
        else if (!feed->trigger && record.kind == TW_RECORD_SWITCH)
            write_switch(sampler, &record, !record.change.is_out);
        break;
    case TW_RECORD_LOST:
        sampler->cpus[ring->cpu].n_lost_in_records += record.n_lost;
        write_losses(sampler, record.boot_ns, ring->cpu,
                     sampler->cpus[ring->cpu].n_lost_in_records);
        note_change(sampler, &record);
        break;
    case TW_RECORD_FORK:
    case TW_RECORD_EXIT:
    case TW_RECORD_NAME:
    case TW_RECORD_MAPPING:
        note_change(sampler, &record);
        break;
    case TW_RECORD_THROTTLE:
        warn_of_throttling(sampler);
        break;
    case TW_RECORD_OTHER:
        break;
    }
}

/* Returns the time. The difference between the clocks grows only in a suspend, and must not wobble
 * with our readings, or records would change places. */
static uint64_t read_clocks(struct tw_sampler *sampler) {
    const uint64_t boot_ns = tw_clock_ns(CLOCK_BOOTTIME),
                   monotonic_ns = tw_clock_ns(CLOCK_MONOTONIC);
    if (boot_ns > monotonic_ns + sampler->suspended_ns + CLOCK_JITTER_NS)
        sampler->suspended_ns = boot_ns - monotonic_ns;
    return monotonic_ns + sampler->suspended_ns;
}

static void drain(struct tw_sampler *sampler) {
    const uint64_t boot_ns = read_clocks(sampler);
    tw_rings_drain(&sampler->rings);
    for (struct tw_trigger *each = sampler->triggers;
         each < sampler->triggers + sampler->n_triggers; each++)
        if (type_of(each)->tick)
            type_of(each)->tick(each, boot_ns);
    tw_events_end_round(&sampler->events);
    tw_tasks_end_round(sampler->tasks);
    tw_scribe_submit(sampler->scribe);
}

static void on_filling(struct tw_rings *rings) {
    struct tw_sampler *const sampler = TW_CONTAINER_OF(rings, struct tw_sampler, rings);
    uv_timer_again(&sampler->timer);
    drain(sampler);
}

static void on_timer(uv_timer_t *timer) {
    drain(timer->data);
}

/* ---- The data source ---- */

static int open_rings(struct tw_sampler *sampler, struct tw_error *error) {
    const struct tw_sample_plan *const plan = sampler->plan;
    bool copies_stacks = false;
    for (size_t i = 0; i < plan->n_triggers; i++)
        copies_stacks |= plan->triggers[i].action.user_stack == TW_USER_STACK_DWARF;
    size_t size_bytes = copies_stacks ? STACK_RING_BYTES : PLAIN_RING_BYTES;
    while (size_bytes * sampler->n_cpus > ALL_RINGS_BYTES)
        size_bytes /= 2;
    sampler->rings =
        (struct tw_rings){.size_bytes = plan->ring_bytes ? plan->ring_bytes : size_bytes,
                          .on_filling = on_filling,
                          .on_record = on_record};
    const int rc =
        tw_rings_open(&sampler->rings, sampler->probe->loop, plan->cpus,
                      copies_stacks ? 2 * plan->stack_bytes : SMALLEST_RING_BYTES, error);
    if (rc == 0 && sampler->rings.size_bytes < plan->ring_bytes)
        tw_probe_warn(sampler->probe,
                      "each ring has only %zu KiB, for want of locked memory; raise 'ulimit -l'",
                      sampler->rings.size_bytes / TW_KIB);
    return rc;
}

static int start_triggers(struct tw_sampler *sampler, struct tw_error *error) {
    int rc = 0;
    for (uint32_t i = 0; rc == 0 && i < sampler->plan->n_triggers; i++) {
        struct tw_trigger *const trigger = &sampler->triggers[sampler->n_triggers++];
        *trigger = (struct tw_trigger){.sampler = sampler,
                                       .probe = sampler->probe,
                                       .plan = &sampler->plan->triggers[i],
                                       .index = i};
        rc = type_of(trigger)->start(trigger, error);
    }
    return rc;
}

static int set_up(struct tw_sampler *sampler, struct tw_error *error) {
    const struct tw_sample_plan *const plan = sampler->plan;
    sampler->filters = tw_filters_of(plan);
    sampler->n_cpus = (uint32_t)sysconf(_SC_NPROCESSORS_CONF);
    sampler->cpus = calloc(sampler->n_cpus, sizeof *sampler->cpus);
    int rc = sampler->cpus ? open_rings(sampler, error) : tw_error_no_memory(error);
    if (rc == 0)
        rc = tw_scribe_new(&sampler->scribe, sampler->probe, plan, error);
    if (rc == 0)
        rc = tw_tasks_new(&sampler->tasks, sampler->probe, &sampler->filters, sampler->scribe,
                          plan->starts_at_exec, error);
    if (rc < 0)
        return rc;

    struct tw_events *const events = &sampler->events;
    *events = (struct tw_events){.probe = sampler->probe,
                                 .plan = plan,
                                 .filters = &sampler->filters,
                                 .rings = &sampler->rings,
                                 .tasks = sampler->tasks};
    tw_events_add(events, (struct tw_feed){.request.counter = tw_dummy_counter,
                                           .filters = sampler->filters.all,
                                           .tracks_tasks = true});
    if (plan->records_switches)
        tw_events_add(
            events, (struct tw_feed){.request = {.counter = tw_dummy_counter, .has_switches = true},
                                     .filters = 1u << TW_SWITCHES_FILTER});
    rc = start_triggers(sampler, error);
    return rc < 0 ? rc : tw_events_open(events, error);
}

static void on_closed(uv_handle_t *timer) {
    free(timer->data);
}

static void stop(struct tw_probe *probe) {
    struct tw_sampler *const sampler = probe->state;
    for (struct tw_trigger *each = sampler->triggers;
         each < sampler->triggers + sampler->n_triggers; each++)
        if (type_of(each)->stop)
            type_of(each)->stop(each);
    if (sampler->tasks)
        tw_tasks_end_round(sampler->tasks);
    tw_events_close(&sampler->events);
    tw_rings_close(&sampler->rings);
    tw_tasks_free(sampler->tasks);
    if (sampler->scribe)
        tw_scribe_free(sampler->scribe);
    tw_sample_plan_free(sampler->plan);
    free(sampler->cpus);
    uv_close((uv_handle_t *)&sampler->timer, on_closed);
    probe->state = NULL;
}

static int start(struct tw_probe *probe, struct tw_error *error) {
    struct tw_sampler *const sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return tw_error_no_memory(error);
    probe->state = sampler;
    sampler->probe = probe;
    uv_timer_init(probe->loop, &sampler->timer);
    sampler->timer.data = sampler;
    int rc = probe->type == &tw_perf_probe
                 ? tw_sample_plan_load_perf(&sampler->plan, probe->config, error)
                 : tw_sample_plan_load(&sampler->plan, probe->config, error);
    if (rc == 0)
        rc = set_up(sampler, error);
    if (rc < 0) {
        stop(probe);
        return rc;
    }
    if (sampler->plan->ignored)
        tw_probe_warn(probe, "these settings mean nothing here, and are ignored: %s",
                      sampler->plan->ignored);
    tw_tasks_introduce_targets(sampler->tasks);
    tw_scribe_submit(sampler->scribe);
    uv_timer_start(&sampler->timer, on_timer, 0, sampler->plan->read_period_ms);
    return 0;
}

/* A ring tells of a loss only with its next record, which may never come. */
static void flush(struct tw_probe *probe) {
    struct tw_sampler *const sampler = probe->state;
    drain(sampler);
    for (size_t i = 0; i < sampler->rings.count; i++) {
        const struct tw_ring *const ring = &sampler->rings.items[i];
        if (ring->has_been_full)
            write_losses(sampler, read_clocks(sampler), ring->cpu,
                         tw_events_count_losses(&sampler->events, ring->cpu));
    }
    tw_scribe_flush(sampler->scribe);
}

const struct tw_probe_type tw_sampler_probe = {.name = "tracewire.sampler",
                                               .config_field =
                                                   perfetto_DataSourceConfig_sampler_config_tag,
                                               .start = start,
                                               .flush = flush,
                                               .stop = stop};

const struct tw_probe_type tw_perf_probe = {.name = "linux.perf",
                                            .config_field =
                                                perfetto_DataSourceConfig_perf_event_config_tag,
                                            .start = start,
                                            .flush = flush,
                                            .stop = stop};
