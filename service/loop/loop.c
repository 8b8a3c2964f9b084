#include "service/loop/loop.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "common/base/clock.h"

enum {
    MAX_LINES_PER_SECOND = 20,
    LIBUV_DESCRIPTORS = 6, /* epoll, two pipes for signals and an event counter */
};

/* The loop's own clock stands still during a suspend, so such timers are looked at this often. */
#define SUSPEND_CHECK_NS TW_NS_PER_S

static uint64_t timer_now_ns(const struct tw_timer *timer) {
    return tw_clock_ns(timer->counts_suspend ? CLOCK_BOOTTIME : CLOCK_MONOTONIC);
}

static void enqueue(struct tw_timer *timer, struct tw_timer **queue) {
    tw_timer_stop(timer);
    timer->queue = queue;
    DL_APPEND(*queue, timer);
}

static void wait_for_expiry(struct tw_timer *timer) {
    struct tw_loop *loop = timer->loop;
    const uint64_t now_ns = timer_now_ns(timer);
    if (timer->expiry_ns <= now_ns) {
        enqueue(timer, &loop->due);
        return;
    }
    timer->due_ns = timer->expiry_ns;
    if (timer->counts_suspend)
        timer->due_ns =
            tw_clock_ns(CLOCK_MONOTONIC) + TW_MIN(timer->expiry_ns - now_ns, SUSPEND_CHECK_NS);

    tw_timer_stop(timer);
    timer->queue = &loop->waiting;
    struct tw_timer *later = loop->waiting;
    while (later && later->due_ns <= timer->due_ns)
        later = later->next;
    DL_PREPEND_ELEM(loop->waiting, later, timer);
}

void tw_timer_init(struct tw_timer *timer, struct tw_loop *loop, tw_timer_fn *fire) {
    *timer = (struct tw_timer){.loop = loop, .fire = fire};
}

void tw_timer_start_at(struct tw_timer *timer, uint64_t expiry_ns) {
    timer->expiry_ns = expiry_ns;
    wait_for_expiry(timer);
}

void tw_timer_start(struct tw_timer *timer, uint64_t delay_ms) {
    tw_timer_start_at(timer, timer_now_ns(timer) + delay_ms * TW_NS_PER_MS);
}

void tw_timer_start_aligned(struct tw_timer *timer, uint64_t period_ms) {
    const uint64_t period_ns = period_ms * TW_NS_PER_MS;
    tw_timer_start_at(timer, (timer_now_ns(timer) / period_ns + 1) * period_ns);
}

void tw_timer_soon(struct tw_timer *timer) {
    if (!tw_timer_is_started(timer))
        enqueue(timer, &timer->loop->due);
}

void tw_timer_stop(struct tw_timer *timer) {
    if (timer->queue)
        DL_DELETE(*timer->queue, timer);
    timer->queue = NULL;
}

static void on_alarm(uv_timer_t *alarm) {
    (void)alarm; /* it only bounds the poll */
}

static void on_before_poll(uv_prepare_t *handle) {
    struct tw_loop *loop = TW_CONTAINER_OF(handle, struct tw_loop, before_poll);
    uv_update_time(&loop->uv);
    const uint64_t now_ns = tw_clock_ns(CLOCK_MONOTONIC);
    while (loop->waiting && loop->waiting->due_ns <= now_ns)
        wait_for_expiry(loop->waiting);
    while (loop->due)
        enqueue(loop->due, &loop->ready);

    if (loop->ready)
        uv_timer_start(&loop->alarm, on_alarm, 0, 0);
    else if (loop->waiting)
        uv_timer_start(&loop->alarm, on_alarm, (loop->waiting->due_ns - now_ns) / TW_NS_PER_MS + 1,
                       0);
    else
        uv_timer_stop(&loop->alarm);
}

static void on_after_poll(uv_check_t *handle) {
    struct tw_loop *loop = TW_CONTAINER_OF(handle, struct tw_loop, after_poll);
    while (loop->ready) {
        struct tw_timer *timer = loop->ready;
        tw_timer_stop(timer);
        timer->fire(timer);
    }
}

static int check_free_descriptors(int count) {
    TW_AUTO_CLOSE int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    return count > 1 ? check_free_descriptors(count - 1) : 0;
}

/* Short of descriptors, libuv aborts, or in older versions fails with its epoll left open. */
static int init_libuv(uv_loop_t *uv) {
    int rc = check_free_descriptors(LIBUV_DESCRIPTORS);
    if (rc == 0 && (rc = uv_loop_init(uv)) < 0 && uv_backend_fd(uv) > STDERR_FILENO)
        close(uv_backend_fd(uv));
    return rc;
}

int tw_loop_init(struct tw_loop *loop) {
    const int rc = init_libuv(&loop->uv);
    if (rc < 0)
        return rc;
    uv_prepare_init(&loop->uv, &loop->before_poll);
    uv_check_init(&loop->uv, &loop->after_poll);
    uv_timer_init(&loop->uv, &loop->alarm);
    uv_prepare_start(&loop->before_poll, on_before_poll);
    uv_check_start(&loop->after_poll, on_after_poll);
    uv_unref((uv_handle_t *)&loop->before_poll);
    uv_unref((uv_handle_t *)&loop->after_poll);
    return 0;
}

void tw_loop_run(struct tw_loop *loop) {
    /* libuv cannot see a timer that was started since the alarm was last set. */
    do
        uv_run(&loop->uv, UV_RUN_DEFAULT);
    while ((loop->due || loop->waiting) && uv_timer_start(&loop->alarm, on_alarm, 1, 0) == 0);
}

void tw_loop_deinit(struct tw_loop *loop) {
    uv_close((uv_handle_t *)&loop->before_poll, NULL);
    uv_close((uv_handle_t *)&loop->after_poll, NULL);
    uv_close((uv_handle_t *)&loop->alarm, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
}

static bool may_write_line(struct tw_loop *loop) {
    const uint64_t second = tw_monotonic_ms() / 1000;
    if (second != loop->log_second) {
        loop->log_second = second;
        loop->n_logged = 0;
    }
    struct pollfd log = {.fd = STDERR_FILENO, .events = POLLOUT};
    return ++loop->n_logged <= MAX_LINES_PER_SECOND && TEMP_FAILURE_RETRY(poll(&log, 1, 0)) == 1;
}

void tw_log(struct tw_loop *loop, enum tw_log_level level, const char *format, ...) {
    loop->n_messages[level]++;
    if (!loop->logs || !tw_log_shows(level))
        return;
    if (loop->n_dropped > loop->n_dropped_told && may_write_line(loop)) {
        tw_log_line(TW_LOG_WARNING,
                    "%" PRIu64 " lines were left out of this log, as they came too fast",
                    loop->n_dropped - loop->n_dropped_told);
        loop->n_dropped_told = loop->n_dropped;
    }
    if (!may_write_line(loop)) {
        loop->n_dropped++;
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    tw_log_vline(level, format, arguments);
    va_end(arguments);
}
