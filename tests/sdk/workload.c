/* The traced program of the SDK's tests: `sdk-workload SCENARIO [NUMBER [WORD]]`.
 *
 * The process is named after NUMBER, so a trace says how many events each should have. Scenarios
 * whose output depends on timing print how many events they wrote. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tracewire.h>

#include "common/base/random.h"
#include "common/base/util.h"
#include "common/shm/layout.h"
#include "proto/span.h"

static long number;
static const char *word = "";
static sem_t written;

static void write_slices(long n_slices) {
    for (long i = 0; i < n_slices; i++) {
        TW_SLICE("test", "work");
    }
}

static pthread_t start_thread(void *(*body)(void *), const char *name) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, (void *)name) != 0)
        abort();
    return thread;
}

static void *write_and_exit(void *name) {
    prctl(PR_SET_NAME, name);
    write_slices(number);
    return NULL;
}

static void *write_and_block(void *name) {
    prctl(PR_SET_NAME, name);
    for (long i = 0; i < number; i++) {
        TW_SLICE("test", "rare");
    }
    sem_post(&written);
    while (pause() < 0)
        continue;
    return NULL;
}

static void start_blocking_thread(void) {
    sem_init(&written, 0, 0);
    start_thread(write_and_block, "blocks");
    sem_wait(&written);
}

static void end_by(const char *how) {
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGSEGV, SIG_DFL);
    if (strcmp(how, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(how, "segv") == 0)
        raise(SIGSEGV);
    if (strcmp(how, "abort") == 0)
        abort();
}

static void await_session(void) {
    while (!TW_ENABLED("test"))
        usleep(1000);
}

static void slices(void) {
    write_slices(number);
    end_by(word);
}

static void threads(void) {
    pthread_join(start_thread(write_and_exit, "exits"), NULL);
    start_blocking_thread();
    end_by(word);
}

/* The children fork from inside a slice, whose end is the parent's alone. */
static void forks(void) {
    const pthread_t bystander = start_thread(write_and_exit, "bystander");
    for (long i = 0; i < number; i++) {
        pid_t child;
        {
            TW_SLICE("test", "fork");
            child = fork();
        }
        if (child == 0) {
            write_slices(20);
            _exit(0);
        }
        waitpid(child, NULL, 0);
    }
    pthread_join(bystander, NULL);
}

static bool is_enabled(void) {
    return TW_ENABLED("test");
}

/* A server's worker, whose trace points had run and were off when it was forked. */
static void fork_then_await(void) {
    if (is_enabled())
        abort();
    if (fork() == 0) {
        while (!is_enabled())
            usleep(1000);
        write_slices(number);
        _exit(0);
    }
    puts("forked");
    fflush(stdout);
    wait(NULL);
}

static void say_and_await(const char *text, const sigset_t *signals) {
    puts(text);
    fflush(stdout);
    while (sigwaitinfo(signals, NULL) < 0)
        continue;
}

/* Writes at one SIGUSR1, and exits at the next. */
static void when_told(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    say_and_await("ready", &signals);
    write_slices(number);
    say_and_await("written", &signals);
}

static void flood(void) {
    const pthread_t others[] = {start_thread(write_and_exit, "second"),
                                start_thread(write_and_exit, "third")};
    write_slices(number);
    for (size_t i = 0; i < TW_COUNT(others); i++)
        pthread_join(others[i], NULL);
}

/* A nearly idle thread, then NUMBER rounds of a thousand slices and a counter value. */
static void ring(void) {
    const long n_rounds = number;
    number = 3;
    start_blocking_thread();
    for (long round = 0; round < n_rounds; round++) {
        write_slices(1000);
        TW_COUNTER("test", "round", round);
    }
}

static bool has_line(const char *path, const char *part, char *line, int capacity) {
    FILE *file = fopen(path, "re");
    bool is_found = false;
    while (file && !is_found && fgets(line, capacity, file))
        is_found = strstr(line, part);
    if (file)
        fclose(file);
    return is_found;
}

static void await_free_memory(void) {
    char line[256];
    if (!has_line("/proc/self/maps", "memfd:tracewire ", line, sizeof line))
        abort();
    const struct tw_page_header *first_page = (void *)(uintptr_t)strtoull(line, NULL, 16);
    while (atomic_load(&first_page->word) != 0)
        usleep(1000);
    usleep(1000); /* longer than the SDK rests after finding its memory full */
}

/* Stops the service, whose pid is NUMBER, and overflows. With WORD "resume", goes on after that. */
static void gap(void) {
    char path[64];
    char line[256];
    snprintf(path, sizeof path, "/proc/%ld/status", number);
    TW_BEGIN("test", "outer");
    TW_BEGIN("test", "ends in the gap");
    kill((pid_t)number, SIGSTOP);
    while (!has_line(path, "(stopped)", line, sizeof line))
        usleep(1000);
    write_slices(50000);
    TW_END("test");
    TW_BEGIN("test", "begins in the gap");
    if (strcmp(word, "resume") != 0)
        return;
    kill((pid_t)number, SIGCONT);
    await_free_memory();
    for (int i = 0; i < 100; i++) {
        TW_SLICE("test", "after");
    }
    TW_END("test");
    TW_INSTANT("test", "still in outer");
    TW_END("test");
}

static void long_strings(void) {
    static char text[20001];
    memset(text, 'x', sizeof text - 1);
    TW_SLICE("test", "outer");
    for (size_t size = 0; size <= 7000; size += size < 300 ? 1 : 100)
        TW_INSTANT("test", "fits", TW_INT("size", size),
                   TW_STR("text", text + sizeof text - 1 - size));
    { TW_SLICE("test", "too large", TW_STR("text", text)); }
    TW_INSTANT("test", "still in outer");
}

static atomic_long n_handled;

static void on_alarm(int signal_number) {
    (void)signal_number;
    TW_SLICE("test", "handler"); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
    n_handled++;
}

static void signals(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    long n_slices = 0;
    for (; n_handled < number; n_slices++)
        write_slices(1);
    signal(SIGALRM, SIG_IGN);
    printf("%ld", 2 * (n_slices + n_handled));
}

/* A probe carries the time just before it, and its check the time just after. The gaps range from
 * nothing to longer than the clock keeps its rate. */
static void timestamps(void) {
    uint64_t random = 1;
    for (long i = 0; i < number; i++) {
        const uint64_t gap_ns = i % 8 ? 0 : UINT64_C(1) << tw_random_below(&random, 20);
        for (const uint64_t until_ns = tw_clock_ns(CLOCK_BOOTTIME) + gap_ns;
             tw_clock_ns(CLOCK_BOOTTIME) < until_ns;)
            continue;
        if (i == number / 2)
            usleep(120000);
        TW_INSTANT("test", "probe", TW_INT("i", i), TW_INT("ns", tw_clock_ns(CLOCK_BOOTTIME)));
        TW_INSTANT("test", "check", TW_INT("i", i), TW_INT("ns", tw_clock_ns(CLOCK_BOOTTIME)));
    }
}

static void categories(void) {
    TW_INSTANT("db", "db");
    TW_INSTANT("net", "net");
    TW_INSTANT("net.io", "net.io");
    TW_INSTANT("test", "test", TW_INT("secret", 1));
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"await", await_session}, {"categories", categories},
        {"flood", flood},         {"fork-then-await", fork_then_await},
        {"forks", forks},         {"gap", gap},
        {"ring", ring},           {"long-strings", long_strings},
        {"signals", signals},     {"slices", slices},
        {"threads", threads},     {"timestamps", timestamps},
        {"when-told", when_told},
    };
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    word = argc > 3 ? argv[3] : "";
    const struct tw_options options = {
        .size = sizeof options, .name = argc > 2 ? argv[2] : NULL, .wait_ms = 60000};
    for (size_t i = 0; argc > 1 && i < TW_COUNT(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0 && tw_init(&options) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
