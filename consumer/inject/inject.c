#include "consumer/inject/inject.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "consumer/inject/facts.h"
#include "consumer/inject/job.h"

static void *trace(void *argument) {
    struct tw_inject_job *job = argument;
#ifdef TW_CAN_INJECT
    job->result = tw_inject_job_run(job);
#else
    const struct tw_inject_facts facts = {.pid = job->pid, .is_other_architecture = true};
    job->result = tw_inject_refusal(&facts, job->error);
#endif
    return NULL;
}

/* PTRACE_DETACH works only on a stopped thread, but a tracer's exit lets go of any. So the tracer
 * is a thread of its own, and giving up takes the same path as being killed. */
static int run_in_tracer_thread(struct tw_inject_job *job) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_t tracer;
    const int failure = pthread_create(&tracer, NULL, trace, job);
    if (!failure)
        pthread_join(tracer, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return tw_error_set(job->error, -failure, "cannot start a thread: %s; check `ulimit -u`",
                            strerror(failure));
    return job->result;
}

int tw_inject(pid_t pid, int library_fd, const char *entry, uint32_t timeout_ms,
              struct tw_error *error) {
    struct stat file;
    const size_t size = fstat(library_fd, &file) == 0 ? (size_t)file.st_size : 0;
    const struct tw_inject_facts facts = tw_inject_facts_of(pid, size);
    int rc = tw_inject_refusal(&facts, error);
    if (rc < 0)
        return rc;

    void *library = mmap(NULL, size, PROT_READ, MAP_PRIVATE, library_fd, 0);
    if (library == MAP_FAILED)
        return tw_error_set(error, -EINVAL,
                            "the library to inject is empty or unreadable; install it again");
    struct tw_inject_job job = {.pid = pid,
                                .library = tw_span_of(library, size),
                                .entry = entry,
                                .timeout_ms = timeout_ms,
                                .error = error};
    rc = run_in_tracer_thread(&job);
    munmap(library, size);
    return rc;
}
