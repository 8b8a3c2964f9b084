/* agent_host SCENE MS: a program for the agent to be loaded into. It fails if it is harmed. */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "common/base/util.h"
#include "tests/profile/spin.h"

#define REQUIRE(condition) ((condition) ? (void)0 : errx(EXIT_FAILURE, "failed: %s", #condition))

static int64_t duration_us;
static atomic_int n_caught;

static void run_threads(size_t count, void *(*body)(void *)) {
    pthread_t threads[4];
    for (size_t i = 0; i < count; i++)
        REQUIRE(pthread_create(&threads[i], NULL, body, NULL) == 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void work(void) {
    errno = EDOM;
    spin(duration_us);
    REQUIRE(errno == EDOM);
}

static void *work_late(void *unused) {
    pthread_setname_np(pthread_self(), "late");
    work();
    return unused;
}

static void both(void) {
    work();
    run_threads(1, work_late);
}

static void brief(void) {
    for (int i = 0; i < 10; i++)
        run_threads(1, work_late);
}

static void *churn(void *unused) {
    for (size_t i = 0; thread_cpu_us() < duration_us; i++) {
        void *volatile memory = malloc(1 + i * 977 % 200000);
        void *plugin = dlopen(PLUGIN, RTLD_NOW);
        REQUIRE(memory && plugin);
        dlclose(plugin);
        free(memory);
    }
    return unused;
}

static void loader(void) {
    run_threads(4, churn);
}

static void plugin(void) {
    work();
    void (*plugin_spin)(int64_t);
    *(void **)&plugin_spin = dlsym(dlopen(PLUGIN, RTLD_NOW), "plugin_spin");
    plugin_spin(duration_us);
}

static void on_signal(int number) {
    (void)number;
    n_caught++;
}

static void take_signals(int last) {
    signal(SIGPROF, on_signal);
    for (int number = SIGRTMIN; number <= last; number++)
        signal(number, on_signal);
    signal(SIGURG, on_signal);
}

static void await_other_signal(void) {
    for (struct sigaction action = {0}; action.sa_handler == SIG_DFL; poll(NULL, 0, 1))
        sigaction(SIGRTMAX - 1, NULL, &action);
}

/* It takes the agent's signal too, and leaves one free. */
static void signals(void) {
    signal(SIGRTMAX, on_signal);
    take_signals(SIGRTMAX - 2);
    await_other_signal();
    n_caught = 0;
    work();
    REQUIRE(n_caught == 0);
    const int raised[] = {SIGPROF, SIGURG, SIGRTMIN, SIGRTMAX};
    for (size_t i = 0; i < TW_COUNT(raised); i++)
        raise(raised[i]);
    REQUIRE(n_caught == TW_COUNT(raised));
}

static void greedy(void) {
    take_signals(SIGRTMAX);
    work();
}

static void reset(void) {
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    work();
}

static void blocker(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    work();
}

static void sleeper(void) {
    while (thread_cpu_us() < duration_us) {
        spin(500);
        REQUIRE(usleep(50) == 0);
        REQUIRE(poll(NULL, 0, 1) == 0);
    }
}

static void forker(void) {
    const pid_t child = fork();
    if (child == 0) {
        work_late(NULL);
        exit(EXIT_SUCCESS);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/* The signal is pending at the exec, and the new program is without the agent. */
static void execer(void) {
    blocker();
    unsetenv("LD_PRELOAD");
    execlp("agent_host", "agent_host", "unblocker", "20", NULL);
    err(EXIT_FAILURE, "exec");
}

static void unblocker(void) {
    sigset_t set;
    sigpending(&set);
    REQUIRE(sigisemptyset(&set));
    sigprocmask(SIG_SETMASK, &set, NULL);
    work();
}

static void detacher(void) {
    struct sigaction action;
    work();
    REQUIRE(sigaction(SIGURG, NULL, &action) == 0 && action.sa_handler != SIG_DFL);
    int (*detach)(void);
    *(void **)&detach = dlsym(RTLD_DEFAULT, "tw_profiler_detach");
    REQUIRE(detach() == 0);
    REQUIRE(sigaction(SIGURG, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    signal(SIGURG, on_signal);
    work();
    REQUIRE(n_caught == 0);
}

static void *outlive_main(void *unused) {
    poll(NULL, 0, 1200);   /* past the agent's first check */
    printf("worker done"); /* only exit() flushes it */
    return unused;
}

static void leaver(void) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, outlive_main, NULL) == 0);
    pthread_exit(NULL);
}

static bool work_touches_alternate_stack(void) {
    static char stack[1 << 16];
    static const char blank[sizeof stack];
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    work();
    return memcmp(stack, blank, sizeof stack) != 0;
}

static void stacker(void) {
    REQUIRE(!work_touches_alternate_stack());
}

static void gopher(void) {
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    signal(SIGRTMAX, on_signal);
    sigaction(SIGCHLD, &action, NULL);
    signal(SIGURG, on_signal);
    await_other_signal();
    REQUIRE(work_touches_alternate_stack());
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"work", work},           {"both", both},         {"brief", brief},
                  {"loader", loader},       {"plugin", plugin},     {"signals", signals},
                  {"greedy", greedy},       {"reset", reset},       {"blocker", blocker},
                  {"sleeper", sleeper},     {"forker", forker},     {"execer", execer},
                  {"unblocker", unblocker}, {"detacher", detacher}, {"leaver", leaver},
                  {"stacker", stacker},     {"gopher", gopher}};
    REQUIRE(argc == 3);
    duration_us = strtol(argv[2], NULL, 10) * 1000;
    for (size_t i = 0; i < TW_COUNT(scenes); i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            return EXIT_SUCCESS;
        }
    }
    return EXIT_FAILURE;
}
