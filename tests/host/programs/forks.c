/* Hosts that make processes. */
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "tests/host/programs/scenarios.h"

static atomic_long n_children_made;

static void write_as_child(void) {
    WRITE_SLICES("child", 20);
    linger_if_asked();
}

/* A hundred slices for each fork, set off just as it begins. */
static void *write_during_forks(void *n_forks) {
    for (long i = 0; i < *(const long *)n_forks; i++) {
        while (n_children_made <= i)
            sched_yield();
        WRITE_SLICES("parent", 100);
    }
    return NULL;
}

/* Prints each child's pid. */
void fork_under_load(long n_forks) {
    start_tracing();
    const pthread_t writers[] = {start_thread(write_during_forks, &n_forks),
                                 start_thread(write_during_forks, &n_forks)};
    while (n_children_made < n_forks) {
        TW_INSTANT("test", "forking");
        n_children_made++;
        print_number(run_in_child(write_as_child));
    }
    for (size_t i = 0; i < TW_COUNT(writers); i++)
        pthread_join(writers[i], NULL);
}

static void list_descriptors(void) {
    REQUIRE(execlp("ls", "ls", "-m", "/proc/self/fd", (char *)NULL) == 0);
}

static void write_and_list_descriptors(void) {
    write_as_child();
    list_descriptors();
}

void exec_after_tracing(long unused) {
    (void)unused;
    start_tracing();
    WRITE_SLICES("parent", 5);
    REQUIRE(count_sockets() > 0);
    run_in_child(list_descriptors);
    run_in_child(write_and_list_descriptors);
    list_descriptors();
}

/* As Android does it: the uid, the thread's name, and the text of argv[0]. */
static void become_an_app(void) {
    const uid_t uid = 10000 + (uid_t)n_children_made;
    REQUIRE(setresuid(uid, uid, uid) == 0);
    snprintf(program_invocation_name, strlen(program_invocation_name) + 1, "app%u", uid);
    prctl(PR_SET_NAME, program_invocation_name);
    write_as_child();
}

/* Prints each child's pid. */
void be_a_zygote(long n_children) {
    start_tracing();
    for (; n_children_made < n_children; n_children_made++) {
        TW_INSTANT("test", "forking");
        print_number(run_in_child(become_an_app));
    }
}

static bool is_tracing_inherited;

static void *write_as_worker(void *unused) {
    prctl(PR_SET_NAME, "worker");
    WRITE_SLICES("worker", 10 + n_children_made);
    return unused;
}

static void be_init(void) {
    REQUIRE(getpid() == 1);
    if (!is_tracing_inherited)
        start_tracing();
    write_as_child();
    pthread_join(start_thread(write_as_worker, NULL), NULL);
}

static void make_container(void) {
    REQUIRE(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    print_number(run_in_child(be_init));
}

/* Prints the host pid of each container's pid 1. Only they start tracing. */
void start_containers(long n_containers) {
    for (; n_children_made < n_containers; n_children_made++)
        run_in_child(make_container);
}

/* The same, but they carry on this process's sessions. */
void fork_containers(long n_containers) {
    start_tracing();
    is_tracing_inherited = true;
    start_containers(n_containers);
}
