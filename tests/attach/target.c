/* attach-target MODE IDLE_MS [INNER_UID]: links the SDK, prints its host pid, and obeys signals.
 * With INNER_UID it first becomes that user of a rootless container. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tracewire.h>
#include <unistd.h>

enum {
    OWNER = 54321
};

static void enter_container(const char *inner_uid) {
    const int spaces = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWNS;
    if (setresuid(OWNER, OWNER, OWNER) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0 ||
        unshare(spaces) < 0 ||
        dprintf(open("/proc/self/uid_map", O_WRONLY), "%s %d 1", inner_uid, OWNER) < 0) {
        dprintf(STDOUT_FILENO, "0 ready\n");
        _exit(0);
    }
    if (fork() > 0)
        _exit(wait(NULL) < 0);
}

static void say_ready(void) {
    char pid[16] = {0};
    if (readlink("/proc/self", pid, sizeof pid - 1) > 0)
        dprintf(STDOUT_FILENO, "%s ready\n", pid);
}

int main(int argc, char **argv) {
    sigset_t orders;
    sigemptyset(&orders);
    sigaddset(&orders, SIGUSR1);
    sigaddset(&orders, SIGUSR2);
    sigaddset(&orders, SIGHUP);
    sigprocmask(SIG_BLOCK, &orders, NULL);
    if (argc > 3)
        enter_container(argv[3]);
    /* A set-uid program would not find the test's service, but the machine's. */
    const struct tw_options options = {.size = sizeof options,
                                       .flags =
                                           getauxval(AT_SECURE) ? TW_INIT_NO_SYSTEM_BACKEND : 0,
                                       .attach_mode = strtoul(argv[1], NULL, 10),
                                       .attach_idle_ms = strtoul(argv[2], NULL, 10)};
    if (tw_init(&options) < 0)
        return 1;
    say_ready();
    for (int order; sigwait(&orders, &order) == 0;) {
        if (order == SIGUSR1)
            tw_shutdown();
        else if (order == SIGHUP)
            closefrom(STDERR_FILENO + 1);
        else if (fork() == 0)
            say_ready();
        dprintf(STDOUT_FILENO, "obeyed\n");
    }
    return 1;
}
