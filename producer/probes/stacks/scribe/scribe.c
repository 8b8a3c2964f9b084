/* The queue between the loop and the scribe's thread. The loop gathers jobs without a lock and
 * hands them over in batches. */
#include "producer/probes/stacks/scribe/scribe.h"

#include <stdatomic.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "producer/probes/stacks/scribe/last_stacks.h"
#include "producer/probes/stacks/scribe/pen.h"
#include "producer/probes/stacks/scribe/tally.h"

enum {
    /* A stop is a flush and then the end, and a session waits 5 s for it by default. */
    FLUSH_PATIENCE_MS = 3000,
    END_PATIENCE_MS = 1500,
    /* Beyond the limit, for the small jobs on which later samples' meaning depends. */
    RESERVE_BYTES = 16 * TW_MIB,
};

enum job_kind {
    JOB_SAMPLE,
    JOB_SWITCH,
    JOB_PROCESS,
    JOB_LOSS,
};

struct job {
    struct job *prev, *next;
    enum job_kind kind;
    size_t size_bytes;
    union {
        struct tw_sample sample;
        struct tw_switch change;
        struct tw_process_change process;
        struct tw_sample_loss loss;
    };
    uint64_t tail[]; /* what the above points to */
};

struct tw_scribe {
    const struct tw_probe *probe;
    const struct tw_sample_plan *plan;
    uv_thread_t thread;

    /* The loop's. */
    struct job *gathered;
    struct tw_sample_loss refused; /* not yet in the queue */
    bool has_told_of_ring, has_told_of_queue;

    /* Relaxed: they publish nothing, and a late view only moves a limit slightly. */
    atomic_size_t queued_bytes;
    atomic_bool is_out_of_time;

    /* Under the lock. */
    uv_mutex_t lock;
    uv_cond_t has_work, has_flushed;
    struct job *submitted;
    uint64_t n_flushes_asked, n_flushes_done;
    bool is_ending;

    /* The thread's, until it has been joined. */
    struct tw_unwinder *unwinder;
    struct tw_last_stacks last_stacks;
    struct tw_pen pen;
    struct tw_sample_loss abandoned;
    struct tw_stack_tally tally;
};

static void count_loss(struct tw_sample_loss *loss, uint64_t boot_ns, uint64_t count) {
    loss->boot_ns = boot_ns;
    loss->count += count;
}

/* ---- On the scribe's thread ---- */

static void write_sample(struct tw_scribe *scribe, const struct tw_sample *sample) {
    struct tw_stack stack;
    if (sample->repeats_stack) {
        stack = tw_last_stacks_find(&scribe->last_stacks, sample->trigger, sample->tid);
    } else {
        stack = tw_unwinder_unwind(scribe->unwinder, sample->pid, &sample->stack);
        if (scribe->plan->triggers[sample->trigger].kind == TW_TRIGGER_EVERY_THREAD)
            tw_last_stacks_keep(&scribe->last_stacks, sample->trigger, sample->tid, &stack);
    }
    tw_stack_tally_add(&scribe->tally, stack.end);
    tw_pen_write_sample(&scribe->pen, sample, &stack);
}

static void do_job(struct tw_scribe *scribe, const struct job *job) {
    const bool has_time = !atomic_load_explicit(&scribe->is_out_of_time, memory_order_relaxed);
    switch (job->kind) {
    case JOB_SAMPLE:
        if (has_time)
            write_sample(scribe, &job->sample);
        else
            count_loss(&scribe->abandoned, job->sample.boot_ns, 1);
        break;
    case JOB_SWITCH:
        tw_pen_write_switch(&scribe->pen, &job->change);
        break;
    case JOB_PROCESS:
        if (has_time)
            tw_unwinder_note_process(scribe->unwinder, &job->process);
        break;
    case JOB_LOSS:
        tw_pen_write_loss(&scribe->pen, &job->loss);
        break;
    }
}

static void do_jobs(struct tw_scribe *scribe, struct job *jobs) {
    for (struct job *job; (job = jobs);) {
        jobs = job->next;
        do_job(scribe, job);
        atomic_fetch_sub_explicit(&scribe->queued_bytes, job->size_bytes, memory_order_relaxed);
        free(job);
    }
}

static void run(void *context) {
    struct tw_scribe *scribe = context;
    uv_mutex_lock(&scribe->lock);
    while (scribe->submitted || !scribe->is_ending) {
        struct job *jobs = scribe->submitted;
        const uint64_t n_flushes = scribe->n_flushes_asked;
        const bool is_flushing = n_flushes > scribe->n_flushes_done;
        if (!jobs && !is_flushing) {
            uv_cond_wait(&scribe->has_work, &scribe->lock);
            continue;
        }
        scribe->submitted = NULL;
        uv_mutex_unlock(&scribe->lock);
        do_jobs(scribe, jobs);
        if (is_flushing)
            tw_data_source_commit(scribe->probe->source);
        uv_mutex_lock(&scribe->lock);
        scribe->n_flushes_done = n_flushes;
        uv_cond_signal(&scribe->has_flushed);
    }
    uv_mutex_unlock(&scribe->lock);
    if (scribe->abandoned.count > 0)
        tw_pen_write_loss(&scribe->pen, &scribe->abandoned);
    tw_data_source_commit(scribe->probe->source);
}

/* ---- On the loop ---- */

/* Queues a job for the caller to fill in, or returns NULL if there is no room. */
static struct job *add_job(struct tw_scribe *scribe, enum job_kind kind, size_t tail_bytes) {
    const size_t size = sizeof(struct job) + tail_bytes;
    const bool is_vital = kind == JOB_PROCESS || kind == JOB_LOSS;
    if (atomic_load_explicit(&scribe->queued_bytes, memory_order_relaxed) >
        scribe->plan->max_queue_bytes + (is_vital ? RESERVE_BYTES : 0))
        return NULL;
    struct job *job = malloc(size);
    if (!job)
        return NULL;
    job->kind = kind;
    job->size_bytes = size;
    atomic_fetch_add_explicit(&scribe->queued_bytes, size, memory_order_relaxed);
    DL_APPEND(scribe->gathered, job);
    return job;
}

void tw_scribe_note_process(struct tw_scribe *scribe, const struct tw_process_change *change) {
    const char *path = change->kind == TW_PROCESS_MAPPED ? change->mapping.path : NULL;
    const size_t path_bytes = path ? strlen(path) + 1 : 0;
    struct job *job = add_job(scribe, JOB_PROCESS, path_bytes);
    if (!job) {
        count_loss(&scribe->refused, tw_clock_ns(CLOCK_BOOTTIME), 1);
        return;
    }
    job->process = *change;
    job->process.mapping.path = path ? memcpy(job->tail, path, path_bytes) : NULL;
}

static void move_span(struct tw_span *span, uint8_t **room) {
    if (span->size > 0)
        span->data = memcpy(*room, span->data, span->size);
    *room += span->size;
}

bool tw_scribe_add_sample(struct tw_scribe *scribe, const struct tw_sample *sample) {
    const struct tw_raw_stack *raw = &sample->stack;
    struct job *job = add_job(scribe, JOB_SAMPLE,
                              raw->kernel_chain.size + raw->user_chain.size + raw->registers.size +
                                  raw->stack.size);
    if (!job) {
        count_loss(&scribe->refused, sample->boot_ns, 1);
        return false;
    }
    job->sample = *sample;
    uint8_t *room = (uint8_t *)job->tail;
    move_span(&job->sample.stack.kernel_chain, &room);
    move_span(&job->sample.stack.user_chain, &room);
    move_span(&job->sample.stack.registers, &room);
    move_span(&job->sample.stack.stack, &room); /* last, since only its size can be odd */
    return true;
}

void tw_scribe_add_switch(struct tw_scribe *scribe, uint64_t boot_ns, int32_t pid, int32_t tid,
                          uint32_t cpu, bool is_on_cpu) {
    struct job *job = add_job(scribe, JOB_SWITCH, 0);
    if (job)
        job->change = (struct tw_switch){boot_ns, pid, tid, cpu, is_on_cpu};
    else
        count_loss(&scribe->refused, boot_ns, 1);
}

void tw_scribe_add_loss(struct tw_scribe *scribe, uint64_t boot_ns, uint32_t cpu, uint64_t count) {
    if (count == 0)
        return;
    struct job *job = add_job(scribe, JOB_LOSS, 0);
    if (job)
        job->loss = (struct tw_sample_loss){boot_ns, count, cpu, TW_LOST_IN_RING};
    else
        count_loss(&scribe->refused, boot_ns, count);
    if (!scribe->has_told_of_ring)
        tw_probe_warn(scribe->probe,
                      "samples were lost because the kernel's ring filled before it was read; "
                      "sample less often, or in sampler_config raise ring_kb or lower stack_kb "
                      "(profile's --ring-size and --stack-size)");
    scribe->has_told_of_ring = true;
}

static void tell_of_queue(struct tw_scribe *scribe) {
    if (!scribe->has_told_of_queue)
        tw_probe_warn(scribe->probe,
                      "samples were lost because they came faster than they could be unwound; "
                      "sample less often, use fpstack (profile's --frame-pointers), or raise "
                      "max_queue_kb in sampler_config");
    scribe->has_told_of_queue = true;
}

static void queue_refusals(struct tw_scribe *scribe) {
    struct job *job = scribe->refused.count > 0 ? add_job(scribe, JOB_LOSS, 0) : NULL;
    if (!job)
        return;
    job->loss = scribe->refused;
    scribe->refused.count = 0;
    tell_of_queue(scribe);
}

void tw_scribe_submit(struct tw_scribe *scribe) {
    queue_refusals(scribe);
    if (!scribe->gathered)
        return;
    uv_mutex_lock(&scribe->lock);
    DL_CONCAT(scribe->submitted, scribe->gathered);
    uv_mutex_unlock(&scribe->lock);
    uv_cond_signal(&scribe->has_work);
    scribe->gathered = NULL;
}

static void flush_within(struct tw_scribe *scribe, uint64_t patience_ms) {
    const uint64_t deadline_ms = tw_monotonic_ms() + patience_ms;
    tw_scribe_submit(scribe);
    uv_mutex_lock(&scribe->lock);
    scribe->n_flushes_asked++;
    uv_cond_signal(&scribe->has_work);
    for (uint64_t now_ms; scribe->n_flushes_done < scribe->n_flushes_asked &&
                          (now_ms = tw_monotonic_ms()) < deadline_ms;)
        uv_cond_timedwait(&scribe->has_flushed, &scribe->lock,
                          (deadline_ms - now_ms) * TW_NS_PER_MS);
    uv_mutex_unlock(&scribe->lock);
}

void tw_scribe_flush(struct tw_scribe *scribe) {
    flush_within(scribe, FLUSH_PATIENCE_MS);
}

static const char *remedy_for(enum tw_stack_end end) {
    switch (end) {
    case TW_STACK_COPY_EXHAUSTED:
        return "raise stack_kb in sampler_config (profile's --stack-size), or build with frame "
               "pointers and use fpstack (profile's --frame-pointers)";
    case TW_STACK_TOO_DEEP:
        return "go by self time, which is still right";
    case TW_STACK_NO_MEMORY:
        return "free some memory, or sample fewer threads";
    default:
        return "build with -fasynchronous-unwind-tables, or with frame pointers and use fpstack "
               "(profile's --frame-pointers)";
    }
}

static void tell_of_stacks(const struct tw_scribe *scribe) {
    const char *kernel_problem = tw_unwinder_kernel_problem(scribe->unwinder);
    if (kernel_problem)
        tw_probe_warn(scribe->probe, "the kernel's functions have no names: %s", kernel_problem);
    const enum tw_stack_end usual = tw_stack_tally_fault(&scribe->tally);
    if (usual != TW_STACK_COMPLETE)
        tw_probe_warn(scribe->probe, "%s; %s", tw_stack_tally_text(&scribe->tally).text,
                      remedy_for(usual));
}

static void release(struct tw_scribe *scribe) {
    tw_pen_deinit(&scribe->pen);
    tw_last_stacks_deinit(&scribe->last_stacks);
    tw_unwinder_free(scribe->unwinder);
    uv_cond_destroy(&scribe->has_flushed);
    uv_cond_destroy(&scribe->has_work);
    uv_mutex_destroy(&scribe->lock);
    free(scribe);
}

int tw_scribe_new(struct tw_scribe **out, const struct tw_probe *probe,
                  const struct tw_sample_plan *plan, struct tw_error *error) {
    struct tw_scribe *scribe = malloc(sizeof *scribe);
    if (!scribe)
        return tw_error_no_memory(error);
    *scribe = (struct tw_scribe){.probe = probe,
                                 .plan = plan,
                                 .unwinder = tw_unwinder_new(plan),
                                 .pen = {.probe = probe, .plan = plan}};
    /* On Linux these three cannot fail. */
    uv_mutex_init(&scribe->lock);
    uv_cond_init(&scribe->has_work);
    uv_cond_init(&scribe->has_flushed);
    const int rc = scribe->unwinder ? uv_thread_create(&scribe->thread, run, scribe) : -ENOMEM;
    if (rc < 0) {
        release(scribe);
        return tw_error_set(error, rc,
                            "cannot start unwinding: %s; raise the limits on memory and threads",
                            strerror(-rc));
    }
    *out = scribe;
    return 0;
}

void tw_scribe_free(struct tw_scribe *scribe) {
    if (!scribe)
        return;
    flush_within(scribe, END_PATIENCE_MS);
    atomic_store_explicit(&scribe->is_out_of_time, true, memory_order_relaxed);
    tw_scribe_submit(scribe);
    uv_mutex_lock(&scribe->lock);
    scribe->is_ending = true;
    uv_cond_signal(&scribe->has_work);
    uv_mutex_unlock(&scribe->lock);
    uv_thread_join(&scribe->thread);
    if (scribe->abandoned.count > 0)
        tell_of_queue(scribe);
    tell_of_stacks(scribe);
    release(scribe);
}
