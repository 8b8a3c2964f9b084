#include "producer/agent/sampling/sampler.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/sysinfo.h>

#include "common/base/clock.h"
#include "producer/agent/sampling/packets.h"
#include "producer/agent/sampling/signals.h"

#define TURN_NS (10 * TW_NS_PER_MS)
#define EAGER_TURN_NS (2 * TW_NS_PER_MS) /* while threads keep coming */
#define EAGER_FOR_NS (100 * TW_NS_PER_MS)
#define MAPPINGS_PERIOD_NS (50 * TW_NS_PER_MS)
#define NOTABLE_CPU_NS (100 * TW_NS_PER_MS)

enum {
    REST_FACTOR = 50, /* a chore rests this many times as long as it took */
    SNAPSHOTS_PER_CPU = 64,
    MIN_SAMPLES_FOR_RATE = 20,
    SETTLED_SAMPLES = 500,
    GOOD_PERCENT = 75,
};

enum request {
    REQUEST_FLUSH,
    REQUEST_STOP,
    REQUEST_EXIT,
};

/* Each is given once. */
enum notice {
    NOTICE_RATE,
    NOTICE_BLOCKED,
    NOTICE_TIMER,
    NOTICE_STACK,
    NOTICE_SIGNAL,
    NOTICE_COVERAGE,
};

struct tw_own_sampler {
    pthread_t thread;
    sem_t asked, answered; /* the first publishes `request` */
    enum request request;

    struct tw_capture *capture;
    struct tw_own_threads threads;
    struct tw_raw_writer writer;
    uint64_t next_scan_ns, mappings_read_ns, mappings_rest_ns;
    uint64_t process_cpu_ns; /* at the start */
    uint64_t n_unwritten_losses;
    bool has_lost, has_stack, has_news;
    uint32_t given_notices;
};

TW_PRINTF(3, 4)
static void tell(struct tw_own_sampler *sampler, enum notice notice, const char *format, ...) {
    if (sampler->given_notices & 1u << notice)
        return;
    sampler->given_notices |= 1u << notice;
    sampler->has_news = true;
    char text[TW_NOTICE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tw_data_source_notice(sampler->writer.source, sampler->writer.instance, text, 0);
}

/* The first few samples misjudge the rate, so it waits for many, or for a flush or the end. */
static void tell_rate(struct tw_own_sampler *sampler, uint64_t min_samples) {
    const struct tw_raw_writer *writer = &sampler->writer;
    const uint32_t asked_hz = writer->trigger->frequency_hz, real_hz = tw_raw_real_hz(writer);
    if (writer->n_samples >= min_samples && real_hz * 100 < asked_hz * GOOD_PERCENT)
        tell(sampler, NOTICE_RATE,
             "the agent got about %u Hz of the %u Hz asked for, since CPU timers fire only at the "
             "kernel's tick; samples are weighted to match. For more, sample with perf events",
             real_hz, asked_hz);
}

static void tell_shortfalls(struct tw_own_sampler *sampler) {
    const struct tw_raw_writer *writer = &sampler->writer;
    const bool has_enough = writer->n_samples >= MIN_SAMPLES_FOR_RATE;
    tell_rate(sampler, SETTLED_SAMPLES);
    if (has_enough && tw_raw_has_stacks(writer) && !sampler->has_stack)
        tell(sampler, NOTICE_STACK,
             "samples have no callers, since the program may use neither /proc/self/mem nor "
             "process_vm_readv; allow one of them");
    if (sampler->threads.blocker_tid)
        tell(sampler, NOTICE_BLOCKED,
             "thread %d blocks signal %d, so it is not sampled, nor is any other that does; "
             "unblock it there, or sample with perf events",
             sampler->threads.blocker_tid, sampler->threads.signal);
    if (sampler->threads.timer_errno)
        tell(sampler, NOTICE_TIMER,
             "some threads are not sampled, for want of a timer (%s); raise 'ulimit -i', or let "
             "the program call timer_create",
             strerror(sampler->threads.timer_errno));
}

/* Threads that ended before they were found show only in the process's clock. */
static void tell_coverage(struct tw_own_sampler *sampler) {
    const uint64_t used_ns = tw_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - sampler->process_cpu_ns;
    const uint64_t known_ns = sampler->writer.sampled_ns + tw_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    const uint32_t other_causes = 1u << NOTICE_BLOCKED | 1u << NOTICE_TIMER | 1u << NOTICE_SIGNAL;
    if (sampler->threads.only || sampler->has_lost || (sampler->given_notices & other_causes) ||
        used_ns < known_ns + NOTABLE_CPU_NS + sampler->writer.period_ns ||
        known_ns * 100 >= used_ns * GOOD_PERCENT)
        return;
    tell(sampler, NOTICE_COVERAGE,
         "samples cover %" PRIu64 "%% of the program's CPU time, since the agent misses threads "
         "that live only a few milliseconds or block signals; sample with perf events to see them",
         sampler->writer.sampled_ns * 100 / used_ns);
}

/* ---- The thread's chores ---- */

static void read_mappings(struct tw_own_sampler *sampler, uint64_t now_ns) {
    const uint64_t began_ns = tw_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    tw_own_mappings_refresh(&sampler->writer.mappings);
    sampler->mappings_read_ns = now_ns;
    sampler->mappings_rest_ns = (tw_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * REST_FACTOR;
}

/* A strange address shows new code at once. New callers and replaced libraries do not, so time
 * alone is a reason too. */
static bool needs_mappings(const struct tw_own_sampler *sampler, const struct tw_snapshot *snapshot,
                           uint64_t now_ns) {
    const uint64_t age_ns = now_ns - sampler->mappings_read_ns;
    if (!tw_raw_has_stacks(&sampler->writer) || age_ns == 0)
        return false;
    if (!tw_own_mappings_find(&sampler->writer.mappings, snapshot->registers[TW_REGISTER_PC]))
        return age_ns >= sampler->mappings_rest_ns / 10;
    return age_ns >= TW_MAX(MAPPINGS_PERIOD_NS, 4 * sampler->mappings_rest_ns);
}

/* It stops at snapshots from well after it began, so that busy threads cannot keep it here. */
static void drain(struct tw_own_sampler *sampler, uint64_t now_ns) {
    const uint64_t until_ns = tw_clock_ns(CLOCK_BOOTTIME) + TURN_NS;
    uint64_t n_lost = tw_capture_take_losses(sampler->capture);
    for (const struct tw_snapshot *snapshot;
         (snapshot = tw_capture_peek(sampler->capture)) && snapshot->time_ns <= until_ns;
         tw_capture_pop(sampler->capture)) {
        struct tw_own_thread *thread = tw_own_threads_find(&sampler->threads, snapshot->thread_key);
        if (!thread) {
            n_lost++;
            continue;
        }
        if (needs_mappings(sampler, snapshot, now_ns))
            read_mappings(sampler, now_ns);
        thread->has_sampled = true;
        sampler->has_stack |= snapshot->stack_size > 0;
        tw_raw_write_sample(&sampler->writer, snapshot, thread);
    }
    sampler->has_lost |= n_lost > 0;
    sampler->n_unwritten_losses += n_lost;
    if (sampler->n_unwritten_losses > 0 &&
        tw_raw_write_status(&sampler->writer, sampler->n_unwritten_losses))
        sampler->n_unwritten_losses = 0;
}

/* A host that starts to use the signal keeps it. */
static void yield_signal(struct tw_own_sampler *sampler) {
    if (!sampler->threads.signal || tw_signal_is_ours(sampler->threads.signal))
        return;
    tw_own_threads_stop(&sampler->threads);
    struct tw_error error;
    if (tw_own_threads_start(&sampler->threads, &error) < 0)
        tell(sampler, NOTICE_SIGNAL, "sampling ended early: %s", error.text);
}

static void follow_threads(struct tw_own_sampler *sampler, uint64_t now_ns) {
    if (!sampler->threads.signal || now_ns < sampler->next_scan_ns)
        return;
    const uint64_t began_ns = tw_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    tw_own_threads_scan(&sampler->threads, now_ns);
    sampler->next_scan_ns =
        now_ns + (tw_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * REST_FACTOR;
}

/* Returns false if the time for the next turn came first. */
static bool await_request(struct tw_own_sampler *sampler) {
    const uint64_t now_ns = tw_clock_ns(CLOCK_MONOTONIC);
    const bool is_eager = now_ns - sampler->threads.last_arrival_ns < EAGER_FOR_NS;
    const uint64_t until_ns = now_ns + (is_eager ? EAGER_TURN_NS : TURN_NS);
    const struct timespec until = {(time_t)(until_ns / TW_NS_PER_S),
                                   (long)(until_ns % TW_NS_PER_S)};
    return sem_clockwait(&sampler->asked, CLOCK_MONOTONIC, &until) == 0;
}

static void deliver(struct tw_own_sampler *sampler) {
    sampler->mappings_rest_ns = 0;
    drain(sampler, tw_clock_ns(CLOCK_MONOTONIC));
    tell_rate(sampler, MIN_SAMPLES_FOR_RATE);
    tw_raw_write_status(&sampler->writer, 0);
    tw_data_source_commit(sampler->writer.source);
}

static void wind_up(struct tw_own_sampler *sampler) {
    tell_shortfalls(sampler);
    tw_own_threads_stop(&sampler->threads);
    deliver(sampler);
    tell_coverage(sampler);
    /* An update returns when the service has heard it, and so the notices before it. */
    if (sampler->request == REQUEST_EXIT && sampler->has_news)
        tw_data_source_update(sampler->writer.source, NULL, 0);
}

static void *run(void *argument) {
    struct tw_own_sampler *sampler = argument;
    prctl(PR_SET_NAME, "tracewire-agent");
    for (;;) {
        if (await_request(sampler)) {
            if (sampler->request != REQUEST_FLUSH)
                break;
            deliver(sampler);
            sem_post(&sampler->answered);
        }
        const uint64_t now_ns = tw_clock_ns(CLOCK_MONOTONIC);
        tw_capture_maintain(sampler->capture);
        drain(sampler, now_ns);
        yield_signal(sampler);
        follow_threads(sampler, now_ns);
        tell_shortfalls(sampler);
    }
    wind_up(sampler);
    sem_post(&sampler->answered);
    return NULL;
}

/* ---- From other threads ---- */

static void free_sampler(struct tw_own_sampler *sampler) {
    tw_own_threads_deinit(&sampler->threads);
    tw_capture_close(sampler->capture);
    tw_own_mappings_deinit(&sampler->writer.mappings);
    free(sampler);
}

static int launch(struct tw_own_sampler *sampler, const struct tw_sample_plan *plan,
                  struct tw_error *error) {
    const uint32_t stack_bytes = tw_raw_has_stacks(&sampler->writer) ? plan->stack_bytes : 0;
    const size_t cpu_bytes = plan->ring_bytes
                                 ? plan->ring_bytes
                                 : SNAPSHOTS_PER_CPU * (sizeof(struct tw_snapshot) + stack_bytes);
    int rc =
        tw_capture_open(&sampler->capture, stack_bytes, cpu_bytes * (size_t)get_nprocs(), error);
    if (rc < 0)
        return rc;
    if (stack_bytes > 0)
        tw_own_mappings_refresh(&sampler->writer.mappings);
    sampler->threads.capture = sampler->capture;
    sampler->process_cpu_ns = tw_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    rc = tw_own_threads_start(&sampler->threads, error);
    if (rc < 0)
        return rc;
    rc = -pthread_create(&sampler->thread, NULL, run, sampler);
    if (rc < 0)
        return tw_error_set(error, rc, "the agent cannot start a thread (%s); raise 'ulimit -u'",
                            strerror(-rc));
    return 0;
}

int tw_own_sampler_start(struct tw_own_sampler **out, struct tw_data_source *source,
                         uint64_t instance, const struct tw_sample_plan *plan,
                         const struct tw_id_list *only, struct tw_error *error) {
    struct tw_own_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return tw_error_no_memory(error);
    const uint64_t period_ns = TW_NS_PER_S / plan->triggers[0].frequency_hz;
    sampler->threads = (struct tw_own_threads){.period_ns = period_ns, .only = only};
    sampler->writer = (struct tw_raw_writer){
        .source = source, .instance = instance, .trigger = plan->triggers, .period_ns = period_ns};
    sem_init(&sampler->asked, 0, 0);
    sem_init(&sampler->answered, 0, 0);
    const int rc = launch(sampler, plan, error);
    if (rc < 0)
        free_sampler(sampler);
    else
        *out = sampler;
    return rc;
}

static void ask(struct tw_own_sampler *sampler, enum request request) {
    sampler->request = request;
    sem_post(&sampler->asked);
}

void tw_own_sampler_flush(struct tw_own_sampler *sampler) {
    ask(sampler, REQUEST_FLUSH);
    while (sem_wait(&sampler->answered) < 0)
        continue;
}

void tw_own_sampler_stop(struct tw_own_sampler *sampler) {
    ask(sampler, REQUEST_STOP);
    pthread_join(sampler->thread, NULL);
    free_sampler(sampler);
}

void tw_own_sampler_finish(struct tw_own_sampler *sampler, const struct timespec *deadline) {
    ask(sampler, REQUEST_EXIT);
    while (sem_clockwait(&sampler->answered, CLOCK_MONOTONIC, deadline) < 0 && errno == EINTR)
        continue;
}

void tw_own_sampler_disown(struct tw_own_sampler *sampler) {
    tw_descriptor_close(&sampler->threads.folder);
    tw_descriptor_close(&sampler->writer.mappings.file);
}
