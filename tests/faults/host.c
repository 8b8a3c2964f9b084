/* faults_host [self|crowded]: traces on two threads and in a forked child, shuts the SDK down, and
 * prints how many events it wrote while a session wanted them. It exits with 1 if a library returns
 * an error, and with HARMED if it finds that it was harmed.
 *
 *   self      records itself, to "trace", and does not fork
 *   crowded   starts the SDK with no descriptor free, then frees them and waits to be recorded */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tracewire-consumer.h>
#include <tracewire.h>
#include <unistd.h>

#include "tests/faults/host.h"

enum {
    MAX_CROWD = 64
};

static atomic_uint *n_written; /* shared with the child */

static void require(int condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "%s\n", what);
    _exit(HARMED);
}

static void *write_events(void *unused) {
    for (int i = 0; i < N_ROUNDS; i++) {
        errno = EDOM;
        TW_BEGIN("test", "round", TW_INT("number", i), TW_STR("text", "some words"));
        TW_INSTANT("test", "tick");
        TW_COUNTER("test", "level", i);
        TW_END("test");
        if (TW_ENABLED("test"))
            *n_written += EVENTS_PER_ROUND;
        require(errno == EDOM, "a trace point changed errno");
    }
    return unused;
}

static void write_in_child(void) {
    const pid_t child = fork();
    if (child == 0) {
        write_events(NULL);
        tw_init(NULL); /* which waits for the service, so that it can be told of a gap */
        _exit(tw_shutdown());
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "the child did not end well");
}

static void work(int forks) {
    pthread_t thread;
    write_events(NULL);
    require(pthread_create(&thread, NULL, write_events, NULL) == 0, "no thread");
    pthread_join(thread, NULL);
    if (forks)
        write_in_child();
    tw_trigger("nothing");
    write_events(NULL);
}

static void start_crowded(void) {
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    prlimit(0, RLIMIT_NOFILE, &(struct rlimit){MAX_CROWD, usual.rlim_max}, NULL);
    while (dup(STDIN_FILENO) >= 0)
        continue;
    require(tw_init(NULL) == 0 && !TW_ENABLED("test"), "the SDK did not start untraced");
    usleep(200 * 1000); /* in which an SDK that spins would show it */
    closefrom(STDERR_FILENO + 1);
    prlimit(0, RLIMIT_NOFILE, &usual, NULL);
    while (!TW_ENABLED("test"))
        usleep(1000);
}

int main(int argc, char **argv) {
    const int records_itself = argc > 1 && strcmp(argv[1], "self") == 0;
    n_written =
        mmap(NULL, sizeof *n_written, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (argc > 1 && strcmp(argv[1], "crowded") == 0)
        start_crowded();
    char message[512] = "tw_init() failed";
    int rc = records_itself ? tw_consumer_record_self("trace", NULL, message, sizeof message)
                            : tw_init(NULL);
    work(!records_itself);
    if (rc == 0 && records_itself)
        rc = tw_consumer_stop_self(message, sizeof message);
    require(tw_shutdown() == 0, "tw_shutdown() failed");

    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    require(sigisemptyset(&blocked), "signals were left blocked");
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        require(fcntl(fd, F_GETFD) == 0, "a standard descriptor was closed");
    printf("%u\n", *n_written);
    if (rc < 0)
        fprintf(stderr, "%s (%s)\n", message, strerror(-rc));
    return rc < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
