/* Stops one thread after another until one is at a safe point. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/base/clock.h"
#include "consumer/inject/facts.h"
#include "consumer/inject/seccomp.h"
#include "consumer/inject/x86_64/loader.h"
#include "consumer/inject/x86_64/safe_point.h"

enum {
    KEEP_LOOKING = 1,
    PAUSE_BETWEEN_ROUNDS_US = 500,
    MIN_WAIT_MS = 1000, /* for a thread to be scheduled, however short the time-out */
};

static int explain_failed_stop(const struct tw_inject_job *job, pid_t tid, int rc) {
    if (rc == -ESRCH)
        return KEEP_LOOKING;
    if (rc == -ETIMEDOUT)
        return tw_error_set(job->error, rc,
                            "no safe point: thread %d of process %d does not stop, being frozen or "
                            "waiting for a device; try again later",
                            tid, job->pid);
    struct tw_inject_facts facts = tw_inject_facts_of(tid, 0);
    if (facts.is_missing || facts.has_exited)
        return KEEP_LOOKING;
    facts.pid = job->pid;
    facts.thread_of = 0;
    facts.is_stopped = rc == -EAGAIN;
    facts.is_denied = rc == -EPERM || rc == -EACCES;
    const int refusal = tw_inject_refusal(&facts, job->error);
    return refusal < 0 ? refusal
                       : tw_error_set(job->error, rc, "cannot examine process %d: %s; try again",
                                      job->pid, strerror(-rc));
}

static int try_stopped(struct tw_thread *thread, const struct tw_inject_job *job) {
    const int rc = tw_is_at_safe_point(thread) ? tw_seccomp_check(job->pid, thread->tid, job->error)
                                               : KEEP_LOOKING;
    if (rc == 0)
        return tw_loader_run(thread, job);
    tw_thread_release(thread);
    return rc;
}

static int try_thread(const struct tw_inject_job *job, pid_t tid) {
    struct tw_thread thread = {.tid = tid,
                               .image.memory_fd = -1,
                               .deadline_ms =
                                   tw_monotonic_ms() + TW_MAX(job->timeout_ms, MIN_WAIT_MS)};
    int rc = tw_thread_stop(&thread);
    rc = rc < 0 ? explain_failed_stop(job, tid, rc) : try_stopped(&thread, job);
    tw_image_deinit(&thread.image);
    return rc;
}

static int try_each_thread(const struct tw_inject_job *job) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", job->pid);
    DIR *threads = opendir(path);
    if (!threads)
        return tw_error_set(job->error, -ESRCH,
                            "process %d has exited; attach to one that is running", job->pid);
    int rc = KEEP_LOOKING;
    for (const struct dirent *entry; rc == KEEP_LOOKING && (entry = readdir(threads));) {
        const pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (tid > 0 && tw_is_worth_stopping(job->pid, tid))
            rc = try_thread(job, tid);
    }
    closedir(threads);
    return rc;
}

static bool is_waiting_for_us(int signal_number) {
    sigset_t pending;
    struct sigaction action;
    return sigpending(&pending) == 0 && sigismember(&pending, signal_number) &&
           sigaction(signal_number, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}

int tw_inject_job_run(const struct tw_inject_job *job) {
    const uint64_t deadline_ms = tw_monotonic_ms() + job->timeout_ms;
    do {
        if (is_waiting_for_us(SIGINT) || is_waiting_for_us(SIGTERM))
            return tw_error_set(job->error, -EINTR, "interrupted; process %d is unchanged",
                                job->pid);
        const int rc = try_each_thread(job);
        if (rc != KEEP_LOOKING)
            return rc;
        usleep(PAUSE_BETWEEN_ROUNDS_US);
    } while (tw_monotonic_ms() < deadline_ms);
    return tw_error_set(job->error, -ETIMEDOUT,
                        "no safe point came in process %d within %u ms: every thread stayed inside "
                        "libc, the loader, an allocator or a coroutine. It is unchanged; try "
                        "again, or use `tracewire profile -p %d`",
                        job->pid, job->timeout_ms, job->pid);
}
