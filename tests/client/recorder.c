/* client_recorder FILE ENDING: a program that records itself, writes 1000 events, and then:
 *
 *   exit   returns, with one more event from an exit handler and one from a destructor
 *   stay   waits to be killed
 *   fork   has children that trace and exit, the last into a file of its own; then 1000 more */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tracewire-consumer.h>
#include <tracewire.h>
#include <unistd.h>

enum {
    N_EVENTS = 1000,
    N_CHILDREN = 10
};

static int traces_at_exit;

static void emit(int n_events) {
    for (int i = 0; i < n_events; i++)
        TW_INSTANT("test", "tick");
}

static void emit_at_exit(void) {
    emit(traces_at_exit);
}

__attribute__((destructor)) static void emit_in_destructor(void) {
    emit(traces_at_exit);
}

static void record(const char *path) {
    char message[256];
    if (tw_consumer_record_self(path, NULL, message, sizeof message) < 0) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static _Noreturn void be_child(int number) {
    if (number == N_CHILDREN)
        record("child");
    emit(7);
    exit(number == 1 && tw_consumer_stop_self(NULL, 0) != -ENOENT);
}

static void run_children(void) {
    for (int number = 1, status; number <= N_CHILDREN; number++) {
        const pid_t child = fork();
        if (child == 0)
            be_child(number);
        if (waitpid(child, &status, 0) < 0 || status != 0)
            exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    atexit(emit_at_exit);
    record(argv[1]);
    emit(N_EVENTS);
    traces_at_exit = strcmp(argv[2], "exit") == 0;
    if (strcmp(argv[2], "stay") == 0)
        pause();
    if (strcmp(argv[2], "fork") == 0) {
        run_children();
        emit(N_EVENTS);
    }
    return 0;
}
