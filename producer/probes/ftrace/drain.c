#include "producer/probes/ftrace/drain.h"

#include "common/base/clock.h"

enum {
    BATCHES_PER_TURN = 8
};

struct cpu {
    uv_poll_t watermark; /* initialized if there is a descriptor */
    int fd;
    uint32_t number;
    bool is_online, has_backlog;
};

struct tw_ftrace_drain {
    struct tw_ftrace_drain_options options;
    uv_timer_t period;
    uv_idle_t backlog;
    size_t n_handles;
    uint8_t *pages; /* one batch */
    uint32_t n_cpus;
    struct cpu cpus[];
};

static uint64_t time_of(const uint8_t *page) {
    uint64_t first_event_ns;
    memcpy(&first_event_ns, page, sizeof first_event_ns);
    return first_event_ns;
}

/* Stops at the present, rather than chase a busy writer for pages of a few events each. Returns the
 * number of pages. */
static size_t drain_cpu(struct tw_ftrace_drain *drain, struct cpu *cpu, size_t max_batches) {
    const size_t page_bytes = drain->options.page_bytes;
    const uint64_t now_ns = tw_clock_ns(drain->options.clock);
    size_t n_taken = 0;
    do {
        const ssize_t n_pages = tw_cpu_read(cpu->fd, drain->pages, page_bytes);
        cpu->is_online = n_pages >= 0;
        cpu->has_backlog = false;
        if (n_pages <= 0)
            break;
        const size_t size = (size_t)n_pages * page_bytes;
        for (struct tw_ftrace_session *each = *drain->options.sessions; each; each = each->next)
            tw_ftrace_decoder_write(each->decoder, cpu->number, drain->pages, size);
        cpu->has_backlog =
            n_pages == TW_CPU_BATCH_PAGES && time_of(drain->pages + size - page_bytes) <= now_ns;
        n_taken += (size_t)n_pages;
    } while (cpu->has_backlog && --max_batches > 0);
    return n_taken;
}

static void on_backlog(uv_idle_t *idle);

static void finish_turn(struct tw_ftrace_drain *drain) {
    for (struct tw_ftrace_session *each = *drain->options.sessions; each; each = each->next) {
        size_t n_tasks;
        const struct tw_task *tasks = tw_ftrace_decoder_take_tasks(each->decoder, &n_tasks);
        tw_probe_announce_tasks(each->probe, tasks, n_tasks);
    }
    uv_idle_stop(&drain->backlog);
    for (uint32_t i = 0; i < drain->n_cpus; i++)
        if (drain->cpus[i].has_backlog)
            uv_idle_start(&drain->backlog, on_backlog);
}

static void on_backlog(uv_idle_t *idle) {
    struct tw_ftrace_drain *drain = idle->data;
    for (uint32_t i = 0; i < drain->n_cpus; i++)
        if (drain->cpus[i].has_backlog)
            drain_cpu(drain, &drain->cpus[i], BATCHES_PER_TURN);
    finish_turn(drain);
}

static void on_watermark(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct tw_ftrace_drain *drain = poll->data;
    /* A kernel that wakes us for less than a page would do so for the events of our own waking, and
     * one whose CPU is offline would never stop. That CPU waits for the timer. */
    if (drain_cpu(drain, TW_CONTAINER_OF(poll, struct cpu, watermark), BATCHES_PER_TURN) <= 1)
        uv_poll_stop(poll);
    finish_turn(drain);
}

static void watch(struct cpu *cpu) {
    if (cpu->is_online && !uv_is_active((uv_handle_t *)&cpu->watermark))
        uv_poll_start(&cpu->watermark, UV_READABLE, on_watermark);
}

static void drain_all(struct tw_ftrace_drain *drain, size_t max_batches) {
    for (uint32_t i = 0; i < drain->n_cpus; i++) {
        drain_cpu(drain, &drain->cpus[i], max_batches);
        watch(&drain->cpus[i]);
    }
    finish_turn(drain);
}

static void on_period(uv_timer_t *timer) {
    drain_all(timer->data, BATCHES_PER_TURN);
}

void tw_ftrace_drain_flush(struct tw_ftrace_drain *drain) {
    drain_all(drain, SIZE_MAX);
    /* A CPU that has been quiet since a loss has had no bundle to say so. */
    for (struct tw_ftrace_session *each = *drain->options.sessions; each; each = each->next)
        for (uint32_t i = 0; i < drain->n_cpus; i++)
            tw_ftrace_decoder_write(each->decoder, drain->cpus[i].number, drain->pages, 0);
}

void tw_ftrace_drain_set_period(struct tw_ftrace_drain *drain, uint32_t period_ms) {
    uv_timer_start(&drain->period, on_period, period_ms, period_ms);
}

static int add_cpu(struct tw_ftrace_drain *drain, uint32_t number) {
    TW_AUTO_CLOSE int fd = tw_cpu_open(drain->options.instance_fd, number);
    if (fd < 0)
        return fd == -ENOENT || fd == -ENODEV ? 0 : fd;
    struct cpu *cpu = &drain->cpus[drain->n_cpus];
    const int rc = uv_poll_init(drain->options.loop, &cpu->watermark, fd);
    if (rc < 0)
        return rc;
    cpu->watermark.data = drain;
    cpu->fd = tw_take_fd(&fd);
    cpu->number = number;
    drain->n_cpus++;
    drain->n_handles++;
    return 0;
}

int tw_ftrace_drain_new(struct tw_ftrace_drain **out,
                        const struct tw_ftrace_drain_options *options) {
    struct tw_ftrace_drain *drain = calloc(1, sizeof *drain + options->n_cpus * sizeof(struct cpu));
    if (!drain)
        return -ENOMEM;
    drain->options = *options;
    uv_timer_init(options->loop, &drain->period);
    uv_idle_init(options->loop, &drain->backlog);
    drain->period.data = drain->backlog.data = drain;
    drain->n_handles = 2;
    drain->pages = malloc(TW_CPU_BATCH_PAGES * options->page_bytes);
    int rc = drain->pages ? 0 : -ENOMEM;
    for (uint32_t cpu = 0; cpu < options->n_cpus && rc == 0; cpu++)
        rc = add_cpu(drain, cpu);
    if (rc < 0)
        tw_ftrace_drain_free(drain);
    else
        *out = drain;
    return rc;
}

static void on_closed(uv_handle_t *handle) {
    struct tw_ftrace_drain *drain = handle->data;
    if (--drain->n_handles == 0)
        free(drain);
}

void tw_ftrace_drain_free(struct tw_ftrace_drain *drain) {
    if (!drain)
        return;
    for (uint32_t i = 0; i < drain->n_cpus; i++) {
        uv_close((uv_handle_t *)&drain->cpus[i].watermark, on_closed);
        close(drain->cpus[i].fd);
    }
    uv_close((uv_handle_t *)&drain->period, on_closed);
    uv_close((uv_handle_t *)&drain->backlog, on_closed);
    free(drain->pages);
}
