#include "producer/agent/sampling/threads.h"

#include <dirent.h>
#include <stdalign.h>
#include <sys/syscall.h>

#include "common/base/random.h"
#include "producer/agent/sampling/signals.h"

#define LOOK_PERIOD_NS (100 * TW_NS_PER_MS)
#define BUSY_BLOCKER_NS (50 * TW_NS_PER_MS)

#define FOR_EACH_THREAD(thread, threads)                                                           \
    for (struct tw_own_thread * (thread) = (void *)(threads)->items.data;                          \
         (uint8_t *)(thread) != (threads)->items.data + (threads)->items.size; (thread)++)

/* ---- Timers ---- */

/* As pthread_getcpuclockid() would give it, if other threads' handles were to be had. */
static clockid_t cpu_clock_of(const struct tw_own_thread *thread) {
    return (clockid_t)(~(uint32_t)thread->tid << 3 | 6);
}

static uint64_t cpu_time_of(const struct tw_own_thread *thread) {
    struct timespec time;
    if (clock_gettime(cpu_clock_of(thread), &time) < 0)
        return thread->cpu_ns;
    return (uint64_t)time.tv_sec * TW_NS_PER_S + (uint64_t)time.tv_nsec;
}

static struct timespec timespec_of(uint64_t ns) {
    return (struct timespec){(time_t)(ns / TW_NS_PER_S), (long)(ns % TW_NS_PER_S)};
}

/* The first expiry is at random, so that a thread that runs for less than a period has its fair
 * chance. */
static void arm(struct tw_own_threads *threads, struct tw_own_thread *thread) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = threads->signal,
                             .sigev_value = tw_capture_cookie(threads->capture, thread->key),
                             ._sigev_un._tid = thread->tid};
    if (syscall(SYS_timer_create, cpu_clock_of(thread), &event, &thread->timer) < 0) {
        if (errno != EINVAL) /* else it has just ended */
            threads->timer_errno = errno;
        return;
    }
    const struct itimerspec times = {
        .it_interval = timespec_of(threads->period_ns),
        .it_value = timespec_of(1 + tw_random_below(&threads->random, threads->period_ns))};
    syscall(SYS_timer_settime, thread->timer, 0, &times, NULL);
    thread->state = TW_THREAD_TIMED;
    thread->blocked_cpu_ns = 0;
}

static void disarm(struct tw_own_thread *thread) {
    if (thread->state != TW_THREAD_TIMED)
        return;
    syscall(SYS_timer_delete, thread->timer);
    thread->state = TW_THREAD_BLOCKING;
}

/* ---- Looking at one thread ---- */

static bool read_status(struct tw_own_threads *threads, int32_t key, uint64_t *blocked) {
    if (!tw_self_read_path(&threads->text, "/proc/self/task/%d/status", key))
        return false;
    *blocked = strtoull(tw_self_status_field(&threads->text, "\nSigBlk:"), NULL, 16);
    return true;
}

/* The last of its ids is the one in its own namespace. */
static int32_t tid_in(const struct tw_bytes *status, int32_t key) {
    int32_t tid = key;
    for (char *at = (char *)tw_self_status_field(status, "\nNSpid:"); *at == '\t';)
        tid = (int32_t)strtol(at, &at, 10);
    return tid;
}

static bool is_tracewires(const struct tw_own_thread *thread, const struct tw_bytes *status) {
    static const char start[] = "Name:\ttracewire";
    return thread->tid != getpid() &&
           strncmp((const char *)status->data, start, strlen(start)) == 0;
}

/* Its mask then leaves out the signals that it waits for. */
static bool is_in_sigwait(struct tw_own_threads *threads, int32_t key) {
    return tw_self_read_path(&threads->text, "/proc/self/task/%d/syscall", key) &&
           strtol((const char *)threads->text.data, NULL, 10) == SYS_rt_sigtimedwait;
}

static bool is_chosen(const struct tw_own_threads *threads, const struct tw_own_thread *thread) {
    return !threads->only || tw_id_list_has(*threads->only, thread->tid) ||
           tw_id_list_has(*threads->only, thread->key);
}

static void judge(struct tw_own_threads *threads, struct tw_own_thread *thread) {
    uint64_t blocked;
    if (!read_status(threads, thread->key, &blocked))
        return;
    thread->tid = tid_in(&threads->text, thread->key);
    const bool blocks = blocked & tw_signal_bit(threads->signal);
    if (!is_chosen(threads, thread) || (blocks && is_tracewires(thread, &threads->text))) {
        disarm(thread);
        thread->state = TW_THREAD_LEFT_OUT;
    } else if (blocks) {
        disarm(thread);
        if (thread->blocked_cpu_ns >= BUSY_BLOCKER_NS)
            threads->blocker_tid = thread->tid;
    } else if (thread->state == TW_THREAD_BLOCKING && !is_in_sigwait(threads, thread->key)) {
        arm(threads, thread);
    }
}

/* Only a thread that has run and given no sample is worth reading about. One that is new has every
 * signal blocked for a moment, so the young are looked at more often. */
static void look_at(struct tw_own_threads *threads, struct tw_own_thread *thread, uint64_t now_ns) {
    if (thread->state == TW_THREAD_LEFT_OUT || now_ns < thread->next_look_ns)
        return;
    const bool is_new = thread->tid == 0;
    if (is_new)
        judge(threads, thread);
    const uint64_t cpu_ns = thread->tid ? cpu_time_of(thread) : 0;
    if (!is_new && cpu_ns != thread->cpu_ns && !thread->has_sampled) {
        if (thread->state == TW_THREAD_BLOCKING)
            thread->blocked_cpu_ns += cpu_ns - thread->cpu_ns;
        judge(threads, thread);
    } else if (!is_new && thread->state == TW_THREAD_BLOCKING) {
        thread->found_ns = now_ns; /* asleep, so it is looked at as soon as it wakes */
    }
    thread->cpu_ns = cpu_ns;
    thread->has_sampled = false;
    thread->next_look_ns = now_ns + (thread->state == TW_THREAD_TIMED
                                         ? LOOK_PERIOD_NS
                                         : TW_MIN((now_ns - thread->found_ns) / 4, LOOK_PERIOD_NS));
}

/* ---- The list ---- */

static int compare_keys(const void *left, const void *right) {
    return ((const struct tw_own_thread *)left)->key - ((const struct tw_own_thread *)right)->key;
}

static size_t count_of(const struct tw_own_threads *threads) {
    return threads->items.size / sizeof(struct tw_own_thread);
}

struct tw_own_thread *tw_own_threads_find(const struct tw_own_threads *threads, int32_t key) {
    if (threads->items.size == 0)
        return NULL;
    return bsearch(&(struct tw_own_thread){.key = key}, threads->items.data, count_of(threads),
                   sizeof(struct tw_own_thread), compare_keys);
}

static void forget_absent(struct tw_own_threads *threads) {
    struct tw_own_thread *kept = (void *)threads->items.data;
    size_t n_kept = 0;
    FOR_EACH_THREAD(thread, threads) {
        if (!thread->is_present) {
            disarm(thread);
            continue;
        }
        thread->is_present = false;
        kept[n_kept++] = *thread;
    }
    threads->items.size = n_kept * sizeof *kept;
}

static bool list(struct tw_own_threads *threads, uint64_t now_ns) {
    const int fd = tw_self_keep_open(&threads->folder, "/proc/self/task");
    if (fd < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return false;
    forget_absent(threads);
    TW_AUTO_BYTES struct tw_bytes arrivals = {0};
    alignas(struct dirent64) char entries[8192];
    for (ssize_t size; (size = getdents64(fd, entries, sizeof entries)) > 0;) {
        for (const struct dirent64 *entry = (void *)entries; (const char *)entry < entries + size;
             entry = (const void *)((const char *)entry + entry->d_reclen)) {
            const int32_t key = (int32_t)strtol(entry->d_name, NULL, 10);
            struct tw_own_thread *known = tw_own_threads_find(threads, key);
            const struct tw_own_thread fresh = {.key = key, .is_present = true, .found_ns = now_ns};
            if (known)
                known->is_present = true;
            else if (key > 0)
                tw_bytes_append(&arrivals, &fresh, sizeof fresh);
        }
    }
    if (arrivals.size > 0) {
        threads->items.failed = false;
        tw_bytes_append(&threads->items, arrivals.data, arrivals.size);
        qsort(threads->items.data, count_of(threads), sizeof(struct tw_own_thread), compare_keys);
        threads->last_arrival_ns = now_ns;
    }
    return true;
}

void tw_own_threads_scan(struct tw_own_threads *threads, uint64_t now_ns) {
    if (!list(threads, now_ns))
        return;
    FOR_EACH_THREAD(thread, threads) {
        look_at(threads, thread, now_ns);
    }
}

/* A signal that is blocked on purpose is probably read with sigwait() or a signalfd. */
static uint64_t awaited_signals(struct tw_own_threads *threads) {
    uint64_t awaited = 0, blocked;
    FOR_EACH_THREAD(thread, threads) {
        if (read_status(threads, thread->key, &blocked) && !tw_signal_mask_is_blanket(blocked))
            awaited |= blocked;
    }
    return awaited;
}

int tw_own_threads_start(struct tw_own_threads *threads, struct tw_error *error) {
    if (!list(threads, tw_clock_ns(CLOCK_MONOTONIC)))
        return tw_error_set(error, -ENOENT,
                            "the agent cannot list the program's threads (%s); mount /proc for it",
                            strerror(errno));
    const int number = tw_signal_borrow(awaited_signals(threads), error);
    if (number < 0)
        return number;
    threads->signal = number;
    threads->random = tw_random_fresh();
    FOR_EACH_THREAD(thread, threads) {
        judge(threads, thread);
        thread->cpu_ns = thread->tid ? cpu_time_of(thread) : 0;
    }
    return 0;
}

void tw_own_threads_stop(struct tw_own_threads *threads) {
    FOR_EACH_THREAD(thread, threads) {
        disarm(thread);
    }
    if (threads->signal)
        tw_signal_return(threads->signal);
    threads->signal = 0;
}

void tw_own_threads_deinit(struct tw_own_threads *threads) {
    tw_own_threads_stop(threads);
    tw_descriptor_close(&threads->folder);
    tw_bytes_deinit(&threads->items);
    tw_bytes_deinit(&threads->text);
}
