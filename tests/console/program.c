/* console_program SCENE: the program whose events the console prints. It fails if it was harmed. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <tracewire.h>
#include <unistd.h>

#include "common/base/util.h"

static int nest(void) {
    TW_BEGIN("db", "commit", TW_INT("rows", -3), TW_STR("table", "users"));
    {
        TW_SLICE("io", "write");
        TW_INSTANT("net", "accepted");
        usleep(20000);
    }
    TW_COUNTER("net", "queue depth", 7);
    TW_END("db");
    return 0;
}

static int show_values(void) {
    static const double numbers[] = {0, -2.5, 0.9999999, 1e-7, 9.99999999e20, INFINITY, NAN};
    for (size_t i = 0; i < TW_COUNT(numbers); i++)
        TW_COUNTER("v", "double", numbers[i]);
    TW_INSTANT("v", "least", TW_INT("x", INT64_MIN));
    TW_INSTANT("v", "two\nlines", TW_STR("x", "\033[2J\xff"));
    static char long_text[3000];
    memset(long_text, 'x', sizeof long_text - 1);
    TW_INSTANT("v", "long", TW_STR("x", long_text));
    return 0;
}

static int use_tracks(void) {
    TW_BEGIN("net", "request", TW_TRACK("socket", 1), TW_AT(1000000000), TW_FLOW(5));
    TW_DYNAMIC_INSTANT("net", "chosen", TW_UINT("u", UINT64_MAX), TW_BOOL("b", 1),
                       TW_DOUBLE("d", 0.25), TW_PTR("p", NULL));
    TW_DYNAMIC_COUNTER("net", "load", 3, TW_UNIT("bytes"));
    TW_END("net", TW_TRACK("socket", 1), TW_AT(3500000000));
    return 0;
}

static void *work(void *unused) {
    TW_SLICE("work", "all");
    for (int i = 0; i < 2000; i++) {
        TW_SLICE("work", "step");
    }
    return unused;
}

static int crowd(void) {
    pthread_t threads[4];
    for (size_t i = 0; i < TW_COUNT(threads); i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    for (size_t i = 0; i < TW_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    return 0;
}

static void on_signal(int number) {
    (void)number;
    TW_INSTANT("os", "signal");
}

static int interrupt(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    return raise(SIGUSR1);
}

static int reuse_descriptor(void) {
    TW_INSTANT("os", "before");
    if (dup2(open("data", O_WRONLY | O_CREAT, 0600), STDOUT_FILENO) < 0 || tw_init(NULL) < 0)
        return 1;
    TW_INSTANT("os", "after");
    return 0;
}

static int print_in_vain(void) {
    errno = EDOM;
    TW_INSTANT("os", "unheard");
    return errno != EDOM || !TW_ENABLED("os");
}

static int fill_file(void) {
    return setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) < 0 || print_in_vain();
}

static void break_stdout(void) {
    int ends[2];
    if (pipe(ends) < 0 || dup2(ends[1], STDOUT_FILENO) < 0 || close(ends[0]) < 0)
        exit(1);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        int (*play)(void);
    } scenes[] = {
        {"nest", nest},        {"values", show_values},     {"crowd", crowd},
        {"signal", interrupt}, {"reuse", reuse_descriptor}, {"pipe", print_in_vain},
        {"full", fill_file},   {"tracks", use_tracks},
    };
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    if (argc == 2 && strcmp(argv[1], "pipe") == 0)
        break_stdout();
    for (size_t i = 0; argc == 2 && i < TW_COUNT(scenes); i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            return tw_init(NULL) < 0 || scenes[i].play();
    return 2;
}
