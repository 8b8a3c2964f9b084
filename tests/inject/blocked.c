/* inject_blocked CALL [RESTRICTION]
 *
 * Blocks in one call until signalled. Prints how the call ended, and how many signals had come. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/base/util.h"

static volatile sig_atomic_t n_signals;

static void count(int signal_number) {
    n_signals += signal_number > 0;
}

static int filter(unsigned call, unsigned verdict) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {TW_COUNT(steps), steps};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static int restrict_self(const char *how) {
    if (strcmp(how, "no-perf") == 0)
        return filter(SYS_perf_event_open, SECCOMP_RET_ERRNO | EPERM);
    if (strcmp(how, "no-memfd") == 0)
        return filter(SYS_memfd_create, SECCOMP_RET_ERRNO | EPERM);
    if (strcmp(how, "lethal-memfd") == 0)
        return filter(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS);
    return prctl(PR_SET_DUMPABLE, 0);
}

static long block_in(const char *call) {
    static char bytes[TW_MIB];
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int ends[2];
    sem_t semaphore;
    sigset_t none;
    if (pipe(ends) < 0 || sem_init(&semaphore, 0, 0) < 0 || sigemptyset(&none) < 0)
        abort();
    if (strcmp(call, "read") == 0)
        return read(ends[0], bytes, 1);
    if (strcmp(call, "write") == 0)
        return write(ends[1], bytes, sizeof bytes);
    if (strcmp(call, "sleep") == 0)
        return nanosleep(&(struct timespec){.tv_sec = 600}, NULL);
    if (strcmp(call, "poll") == 0)
        return poll(NULL, 0, 600000);
    if (strcmp(call, "epoll") == 0)
        return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    if (strcmp(call, "semaphore") == 0)
        return sem_wait(&semaphore);
    if (strcmp(call, "suspend") == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
        return sigsuspend(&none);
    }
    pthread_mutex_lock(&lock);
    return pthread_mutex_lock(&lock);
}

int main(int argc, char **argv) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count}, NULL);
    if (argc < 2 || (argc > 2 && restrict_self(argv[2]) < 0))
        return 2;
    fputs("ready\n", stderr);
    const long result = block_in(argv[1]);
    printf("%s after %d signals\n", result < 0 ? strerror(errno) : "returned", n_signals);
    return 0;
}
