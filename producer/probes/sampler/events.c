#include "producer/probes/sampler/events.h"

#include <utlist.h>

#include "common/base/hash.h"
#include "producer/probes/perf/counter.h"
#include "producer/probes/perf/refusal.h"

enum {
    MAX_PASSES = 8,
    CLONE_GRACE_MS = 2,
    MAX_STACK_BYTES = UINT16_MAX & ~7,
};

struct tw_opened_event {
    UT_hash_handle hh;
    struct tw_event event;
    const struct tw_feed *feed;
    uint32_t cpu;
    struct tw_opened_event *first;           /* of this feed and CPU */
    uint64_t totals[TW_MAX_SAMPLE_COUNTERS]; /* in the first: over all threads */
};

/* What one thread has had from one feed on one CPU. */
struct stream {
    struct stream *next;
    const struct tw_opened_event *source;
    uint64_t counters[TW_MAX_SAMPLE_COUNTERS];
};

struct tw_followed_thread {
    UT_hash_handle hh;
    int32_t tid;
    bool is_attached, has_exited;
    struct stream *streams;
};

static struct tw_followed_thread *thread_of(struct tw_events *events, int32_t tid) {
    struct tw_followed_thread *thread;
    HASH_FIND_INT(events->threads, &tid, thread);
    if (thread || !(thread = calloc(1, sizeof *thread)))
        return thread;
    thread->tid = tid;
    HASH_ADD_INT(events->threads, tid, thread);
    if (thread->hh.tbl)
        return thread;
    free(thread);
    return NULL;
}

static void remove_threads(struct tw_events *events, bool only_exited) {
    struct tw_followed_thread *thread, *next;
    HASH_ITER(hh, events->threads, thread, next) {
        if (only_exited && !thread->has_exited)
            continue;
        struct stream *stream, *later;
        LL_FOREACH_SAFE(thread->streams, stream, later) {
            free(stream);
        }
        HASH_DEL(events->threads, thread);
        free(thread);
    }
}

/* ---- What to ask of the kernel ---- */

void tw_events_add(struct tw_events *events, struct tw_feed feed) {
    struct tw_feed *const added = malloc(sizeof *added);
    events->lacks_memory |= !added;
    if (!added)
        return;
    *added = feed;
    added->is_cpu_wide = feed.request.is_cpu_wide || feed.filters & ~events->filters->by_id;
    LL_APPEND(events->feeds, added);
}

static void add_action(struct tw_event_form *form, const struct tw_sample_action *action,
                       uint32_t stack_bytes) {
    struct perf_event_attr *const attr = &form->attr;
    const bool walks_user_stack =
        action->user_stack == TW_USER_STACK_FRAME_POINTERS ||
        (action->user_stack == TW_USER_STACK_DWARF && !TW_SAMPLE_REGISTER_MASK);
    if (walks_user_stack || action->has_kernel_stack) {
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
        attr->exclude_callchain_user = !walks_user_stack;
        attr->exclude_callchain_kernel = !action->has_kernel_stack;
    }
    if (action->user_stack == TW_USER_STACK_DWARF && !walks_user_stack) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr->sample_regs_user = TW_SAMPLE_REGISTER_MASK;
        attr->sample_stack_user = TW_MIN(stack_bytes & ~7u, (uint32_t)MAX_STACK_BYTES);
    }
    if (action->n_counters > 0)
        attr->sample_type |= PERF_SAMPLE_READ;
    memcpy(form->followers, action->counters, sizeof form->followers);
    form->n_followers = action->n_counters;
}

static int prepare(struct tw_feed *feed, const struct tw_sample_plan *plan,
                   struct tw_error *error) {
    const struct tw_event_request *const request = &feed->request;
    struct tw_event_form *const form = &feed->form;
    struct perf_event_attr *const attr = &form->attr;
    form->counter = request->counter;
    attr->freq = request->frequency_hz > 0;
    attr->sample_period = attr->freq ? request->frequency_hz : request->period;
    /* Asked for its period, a software event with a fixed one would sample every count. */
    if (attr->freq || request->period == 1)
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    if (request->has_raw)
        attr->sample_type |= PERF_SAMPLE_RAW;
    if (request->has_action)
        add_action(form, &feed->trigger->plan->action, plan->stack_bytes);
    attr->context_switch = request->has_switches;
    attr->task = attr->comm = attr->comm_exec = attr->mmap = attr->mmap2 = feed->tracks_tasks;

    int rc = tw_counter_resolve(&form->counter, error);
    feed->is_left_out = rc < 0 && request->is_optional;
    if (feed->is_left_out)
        return 0;
    attr->exclude_idle =
        form->counter.type == PERF_TYPE_SOFTWARE && form->counter.config == PERF_COUNT_SW_CPU_CLOCK;
    form->needs_kernel = request->needs_kernel || tw_counter_needs_kernel(&form->counter);
    for (size_t i = 0; rc == 0 && i < form->n_followers; i++) {
        rc = tw_counter_resolve(&form->followers[i], error);
        form->needs_kernel |= tw_counter_needs_kernel(&form->followers[i]);
    }
    return rc;
}

/* ---- Opening ---- */

static int keep(struct tw_events *events, const struct tw_feed *feed, uint32_t cpu,
                struct tw_event event) {
    struct tw_opened_event *const opened = malloc(sizeof *opened);
    if (!opened)
        return -ENOMEM;
    *opened =
        (struct tw_opened_event){.event = event, .feed = feed, .cpu = cpu, .first = events->opened};
    while (opened->first && (opened->first->feed != feed || opened->first->cpu != cpu))
        opened->first = opened->first->hh.next;
    if (!opened->first)
        opened->first = opened;
    HASH_ADD(hh, events->opened, event.id, sizeof event.id, opened);
    if (opened->hh.tbl)
        return 0;
    free(opened);
    return -ENOMEM;
}

static int open_on_each_cpu(struct tw_events *events, struct tw_feed *feed,
                            struct tw_event_target target, struct tw_error *error) {
    for (size_t i = 0; i < events->rings->count && !feed->is_left_out; i++) {
        target.cpu = events->rings->items[i].cpu;
        target.ring_fd = events->rings->items[i].owner.fds[0];
        struct tw_event event;
        const int rc = tw_event_open(&event, &feed->form, &target, error);
        feed->is_left_out = rc == -ENOENT && feed->request.is_optional;
        if (rc < 0)
            return feed->is_left_out ? 0 : rc;
        if (keep(events, feed, target.cpu, event) < 0) {
            tw_event_close(&event);
            return tw_error_no_memory(error);
        }
    }
    return 0;
}

struct attachment {
    struct tw_events *events;
    struct tw_error *error;
    int rc;
    size_t n_met, n_attached;
    bool has_warned;
};

/* A feed that tracks tasks follows every thread, since any of them may map code for the rest. */
static int attach_feeds(struct tw_events *events, const struct tw_choice *choice,
                        struct tw_error *error) {
    int rc = 0;
    for (struct tw_feed *feed = events->feeds; rc == 0 && feed; feed = feed->next) {
        const struct tw_event_target target = {
            .tid = choice->tid,
            .is_inherited = feed->tracks_tasks || feed->filters & choice->by_lineage,
            .starts_at_exec = events->plan->starts_at_exec && choice->by_lineage};
        if (!feed->is_cpu_wide && (target.is_inherited || feed->filters & choice->by_tid))
            rc = open_on_each_cpu(events, feed, target, error);
    }
    return rc;
}

static void attach_thread(void *user, const struct tw_choice *choice) {
    struct attachment *const job = user;
    struct tw_events *const events = job->events;
    struct tw_followed_thread *const thread = thread_of(events, choice->tid);
    if (job->rc < 0 || (thread && thread->is_attached))
        return;
    job->n_met++;
    const int rc =
        thread ? attach_feeds(events, choice, job->error) : tw_error_no_memory(job->error);
    if (thread)
        thread->is_attached = true;
    job->n_attached += rc == 0;
    const bool is_descendant =
        choice->by_lineage && !tw_filters_judge_pid(events->filters, choice->pid).chosen;
    if (rc != -EACCES || !is_descendant || job->n_attached == 0) {
        job->rc = rc == -ESRCH ? 0 : rc;
    } else if (!job->has_warned) {
        tw_probe_warn(events->probe, "a descendant is not sampled: %s", job->error->text);
        job->has_warned = true;
    }
}

/* A thread that is started meanwhile may or may not inherit the events, and nothing says which. So
 * we go round until no new one shows, and tw_events_read() drops what then comes twice. */
static int attach(struct tw_events *events, uint32_t filters, struct tw_error *error) {
    struct attachment job = {.events = events, .error = error};
    tw_error_set(error, -ESRCH, "the chosen processes have ended; choose one that is running");
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        job.n_met = 0;
        tw_tasks_list(events->tasks, filters, attach_thread, &job);
        /* Only the very first thread is sure to be older than every event. */
        events->may_repeat |= job.n_met > (pass == 0 ? 1 : 0);
        if (job.rc < 0 || job.n_met == 0 || events->plan->starts_at_exec)
            break;
        /* A clone that began before we attached inherits nothing, and is not in /proc until it is
         * done. */
        uv_sleep(CLONE_GRACE_MS);
        tw_tasks_scan(events->tasks);
    }
    if (job.rc == 0 && job.n_attached == 0 && events->filters->by_id == events->filters->all)
        return error->code;
    return job.rc;
}

static void warn_of_kernel_stacks(const struct tw_events *events) {
    for (const struct tw_feed *feed = events->feeds; feed; feed = feed->next) {
        if (!feed->form.is_user_only || !feed->request.has_action ||
            !feed->trigger->plan->action.has_kernel_stack)
            continue;
        struct tw_refusal refusal = {
            .code = -EACCES, .counter = &feed->form.counter, .needs_kernel = true};
        struct tw_error why;
        tw_refusal_investigate(&refusal);
        tw_refusal_explain(&refusal, &why);
        tw_probe_warn(events->probe, "kernel stacks are left out: %s", why.text);
        return;
    }
}

int tw_events_open(struct tw_events *events, struct tw_error *error) {
    int rc = events->lacks_memory ? tw_error_no_memory(error) : 0;
    for (struct tw_feed *feed = events->feeds; rc == 0 && feed; feed = feed->next)
        rc = prepare(feed, events->plan, error);
    uint32_t followed = 0;
    for (struct tw_feed *feed = events->feeds; rc == 0 && feed; feed = feed->next)
        if (feed->is_cpu_wide)
            rc = open_on_each_cpu(events, feed, (struct tw_event_target){.tid = -1}, error);
        else
            followed |= feed->filters;
    if (rc < 0)
        return rc;
    if (!events->plan->starts_at_exec || events->filters->by_id != events->filters->all)
        tw_tasks_scan(events->tasks);
    if (followed && (rc = attach(events, followed, error)) < 0)
        return rc;
    warn_of_kernel_stacks(events);
    return 0;
}

void tw_events_close(struct tw_events *events) {
    struct tw_opened_event *opened = events->opened;
    HASH_CLEAR(hh, events->opened);
    for (struct tw_opened_event *next; opened; opened = next) {
        next = opened->hh.next;
        tw_event_close(&opened->event);
        free(opened);
    }
    remove_threads(events, false);
    struct tw_feed *feed, *next;
    LL_FOREACH_SAFE(events->feeds, feed, next) {
        free(feed);
    }
    events->feeds = NULL;
}

/* ---- Reading ---- */

/* Of the copies of a feed that a thread has on a CPU, the first to write is the one that counts. */
static struct stream *stream_of(struct tw_followed_thread *thread,
                                const struct tw_opened_event *opened) {
    struct stream *stream = thread->streams;
    while (stream && stream->source->first != opened->first)
        stream = stream->next;
    if (!stream && (stream = calloc(1, sizeof *stream))) {
        stream->source = opened;
        LL_PREPEND(thread->streams, stream);
    }
    return stream && stream->source == opened ? stream : NULL;
}

/* The kernel gives the thread's totals, and a sample holds those of all followed threads on its
 * CPU. */
static void sum_counters(struct stream *stream, uint64_t *totals, uint64_t *counters) {
    for (size_t i = 0; i < TW_MAX_SAMPLE_COUNTERS; i++) {
        totals[i] += counters[i] - TW_MIN(stream->counters[i], counters[i]);
        stream->counters[i] = counters[i];
        counters[i] = totals[i];
    }
}

static bool follow(struct tw_events *events, const struct tw_opened_event *opened,
                   const struct tw_record_label *label, struct tw_record *record) {
    const bool has_counters =
        record->kind == TW_RECORD_SAMPLE && opened->feed->form.n_followers > 0;
    tw_tasks_meet(events->tasks, label->pid);
    if (!events->may_repeat && !has_counters)
        return true;
    struct tw_followed_thread *const thread = thread_of(events, label->tid);
    struct stream *const stream = thread ? stream_of(thread, opened) : NULL;
    if (!stream)
        return false;
    if (has_counters)
        sum_counters(stream, opened->first->totals, record->sample.counters);
    return true;
}

const struct tw_feed *tw_events_read(struct tw_events *events, const struct tw_ring *ring,
                                     struct tw_record *record) {
    const struct tw_opened_event *opened;
    HASH_FIND(hh, events->opened, &ring->label.event_id, sizeof ring->label.event_id, opened);
    if (!opened || !tw_record_parse(ring->record, opened->feed->form.attr.sample_type, record))
        return NULL;
    const struct tw_feed *const feed = opened->feed;
    record->cpu = ring->cpu;
    if (record->kind == TW_RECORD_SAMPLE && !(feed->form.attr.sample_type & PERF_SAMPLE_PERIOD))
        record->sample.period = feed->request.period;
    const bool is_wanted = feed->is_cpu_wide || record->kind == TW_RECORD_LOST ||
                           follow(events, opened, &ring->label, record);
    struct tw_followed_thread *const ended =
        record->kind == TW_RECORD_EXIT ? thread_of(events, record->tid) : NULL;
    if (ended)
        ended->has_exited = true;
    return is_wanted ? feed : NULL;
}

void tw_events_end_round(struct tw_events *events) {
    remove_threads(events, true);
}

uint64_t tw_events_count_losses(const struct tw_events *events, uint32_t cpu) {
    uint64_t count = 0;
    for (const struct tw_opened_event *opened = events->opened; opened; opened = opened->hh.next)
        if (opened->cpu == cpu)
            count += tw_event_count_losses(&opened->event);
    return count;
}
