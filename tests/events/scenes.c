/* The programs that details.c records: `events-scenes SCENE [NUMBER]`. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <tracewire.h>
#include <unistd.h>

#include "common/base/util.h"

#define REQUEST(id) TW_TRACK("requests", 0), TW_TRACK("request", id)
#define TRACEPARENT(parent) "00-0123456789abcdef00000000000000ff-" parent "-01"

static char **arguments;

static void on_a_thread(void *(*work)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL) != 0 || pthread_join(thread, NULL) != 0)
        exit(1);
}

static void in_a_child(void (*work)(void)) {
    const pid_t pid = fork();
    if (pid == 0) {
        work();
        _exit(0);
    }
    int status;
    if (waitpid(pid, &status, 0) != pid || status != 0)
        exit(1);
}

static void *finish_request(void *unused) {
    tw_set_thread_name("a name longer than the kernel keeps");
    TW_INSTANT("net", "reply", TW_FLOW(tw_flow_from_traceparent(TRACEPARENT("2222222222222222"))));
    TW_END("net", REQUEST(1), TW_INT("status", 200));
    return unused;
}

static void log_request(void) {
    TW_INSTANT("net", "log",
               TW_FLOW_END(tw_flow_from_traceparent(TRACEPARENT("3333333333333333"))));
    TW_END("net", TW_GLOBAL_TRACK("deploy", 0));
}

static void tour(long unused) {
    (void)unused;
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    const uint64_t start_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    const uint64_t flow = tw_flow_from_traceparent(TRACEPARENT("1111111111111111"));
    tw_set_process_name("shop");
    TW_INSTANT("db", "values", TW_INT("i", -5), TW_UINT("u", UINT64_C(1) << 40),
               TW_DOUBLE("d", 0.25), TW_BOOL("b", 256), TW_PTR("p", 0x1234), TW_STR("s", "text"));
    TW_INSTANT("db", "located", TW_LOCATION("db.c", "query", 42));
    TW_BEGIN("net", "serve", REQUEST(1), TW_FLOW(flow));
    TW_BEGIN("net", "overlap", REQUEST(2));
    {
        TW_SLICE("net", "parse", REQUEST(1));
        TW_SLICE("db", "query", TW_NAME("SELECT 1"));
        TW_DYNAMIC_SLICE("plugin", "hook", TW_THREAD_TRACK("hooks", 0));
    }
    on_a_thread(finish_request);
    TW_END("net", REQUEST(2));
    TW_BEGIN("net", "roll out", TW_GLOBAL_TRACK("deploy", 0));
    in_a_child(log_request);
    TW_INSTANT("net", "after the flow", TW_FLOW(flow));
    TW_BEGIN("gpu", "draw", TW_TRACK("gpu", 0), TW_AT(start_ns));
    TW_END("gpu", TW_TRACK("gpu", 0), TW_AT(start_ns + 1234));
    TW_COUNTER("db", "cache", 4096, TW_UNIT("bytes"));
    TW_COUNTER("db", "heat", 36.5, TW_UNIT("celsius"), TW_TRACK("gpu", 0));
    TW_COUNTER("db", "plain", 1, TW_AT(start_ns));
    TW_COUNTER("db", "plain", 2);
    TW_DYNAMIC_COUNTER("plugin", "calls", -3);
}

/* Prints by how many KiB the process grew after its first thousand. */
static void distinct(long n_names) {
    struct rusage before = {0}, after;
    for (long i = 0; i < n_names; i++) {
        char text[32];
        snprintf(text, sizeof text, "name %ld", i);
        TW_DYNAMIC_SLICE(text, text, TW_TRACK("all", 0), TW_TRACK(text, i));
        if (i == 1000)
            getrusage(RUSAGE_SELF, &before);
    }
    getrusage(RUSAGE_SELF, &after);
    printf("%ld %d\n", after.ru_maxrss - before.ru_maxrss, TW_ENABLED("new afterwards"));
}

static void ring(long n_slices) {
    for (long i = 0; i < n_slices; i++) {
        TW_SLICE("net", "serve", REQUEST(i % 3));
        TW_COUNTER("net", "sent", i, TW_UNIT("bytes"), TW_TRACK("requests", 0));
    }
}

static void *resume_after_gap(void *unused) {
    TW_INSTANT("net", "resumed");
    TW_END("net", REQUEST(2));
    TW_INSTANT("net", "inside 1", REQUEST(1));
    TW_INSTANT("net", "inside 2", REQUEST(2));
    TW_END("net", REQUEST(1));
    TW_END("net", REQUEST(2));
    return unused;
}

/* The service is stopped while memory fills, and the test says when it has caught up. */
static void gap(long service_pid) {
    TW_BEGIN("net", "outer 1", REQUEST(1));
    TW_BEGIN("net", "ends in the gap", REQUEST(1));
    TW_BEGIN("net", "outer 2", REQUEST(2));
    kill((pid_t)service_pid, SIGSTOP);
    for (int i = 0; i < 100000; i++)
        TW_INSTANT("net", "filler");
    TW_END("net", REQUEST(1));
    TW_BEGIN("net", "begins in the gap", REQUEST(2));
    kill((pid_t)service_pid, SIGCONT);
    puts("resumed");
    fflush(stdout);
    while (access("go", F_OK) != 0)
        usleep(1000);
    on_a_thread(resume_after_gap);
}

static void too_large(long unused) {
    (void)unused;
    static char text[9000];
    memset(text, 'x', sizeof text - 1);
    TW_BEGIN("db", "outer", REQUEST(1));
    {
        TW_SLICE("db", "dropped", REQUEST(1), TW_STR("text", text));
        TW_DYNAMIC_SLICE("db", text);
    }
    TW_INSTANT("db", "inside", REQUEST(1));
    TW_END("db", REQUEST(1), TW_STR("text", text));
}

static void long_ends(long unused) {
    (void)unused;
    static char text[9000];
    memset(text, 'x', sizeof text - 1);
    TW_BEGIN("db", "named");
    TW_END("db", TW_NAME(text));
    TW_BEGIN("db", "located");
    TW_END("db", TW_LOCATION(text, text, 1), TW_UNIT(text));
    TW_BEGIN("db", "dynamic");
    TW_DYNAMIC_END(text);
    TW_INSTANT("db", "after");
}

static void counters(long unused) {
    (void)unused;
    TW_DYNAMIC_COUNTER("db", "depth", 1);
    TW_COUNTER("db", "depth", 2);
    TW_COUNTER("db", "renamed", 4, TW_NAME("depth"));
    TW_COUNTER("db", "size", 8, TW_UNIT("bytes"));
    TW_DYNAMIC_COUNTER("db", "size", 16, TW_UNIT("bytes"));
}

static void *say_hello(void *unused) {
    TW_INSTANT("app", "hello");
    return unused;
}

static void keep_name(void) {
    say_hello(NULL);
}

static void change_argv(void) {
    snprintf(arguments[0], strlen(arguments[0]) + 1, "by argv");
    say_hello(NULL);
}

static void change_kernel_name(void) {
    prctl(PR_SET_NAME, "by prctl");
    say_hello(NULL);
}

static void trace_on_another_thread(void) {
    prctl(PR_SET_NAME, "main thread's");
    on_a_thread(say_hello);
}

static void choose_name(void) {
    prctl(PR_SET_NAME, "ignored");
    tw_set_process_name("chosen");
    say_hello(NULL);
}

static void zygote(long unused) {
    (void)unused;
    tw_set_process_name("zygote");
    in_a_child(keep_name);
    in_a_child(change_argv);
    in_a_child(change_kernel_name);
    in_a_child(trace_on_another_thread);
    in_a_child(choose_name);
}

static void leave_scope_in_child(long unused) {
    (void)unused;
    TW_SLICE("app", "outer", REQUEST(1));
    const pid_t pid = fork();
    if (pid == 0) {
        say_hello(NULL);
        return;
    }
    waitpid(pid, NULL, 0);
    TW_INSTANT("app", "inside", REQUEST(1));
}

static void leave_thread_scopes_in_child(long unused) {
    (void)unused;
    pid_t pid;
    {
        TW_SLICE("app", "first");
        TW_SLICE("app", "plain");
        TW_SLICE("app", "valued", TW_INT("n", 1));
        TW_DYNAMIC_SLICE("app", "dynamic");
        pid = fork();
        if (pid == 0)
            TW_BEGIN("app", "child");
    }
    if (pid != 0) {
        waitpid(pid, NULL, 0);
        return;
    }
    { TW_SLICE("app", "child's scope"); }
    say_hello(NULL);
    TW_END("app");
}

static _Atomic long n_signals;

static void on_signal(int signal_number) {
    TW_DYNAMIC_SLICE("app", "handler", REQUEST(2), TW_INT("signal", signal_number), TW_HERE);
    n_signals++;
}

/* Prints how many events it wrote. */
static void signals(long n_wanted) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    long n_slices = 0;
    for (; n_signals < n_wanted; n_slices++) {
        TW_SLICE("app", "work", REQUEST(1));
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%ld\n", 2 * (n_slices + n_signals));
}

static void tagged(long unused) {
    (void)unused;
    TW_INSTANT("gc", "before its tags");
    tw_category_describe("gc", "Collects garbage", "memory,slow");
    TW_INSTANT("gc", "collect");
    TW_DYNAMIC_INSTANT("gc", "sweep");
    TW_INSTANT("db", "query", TW_NAME("secret"), TW_INT("rows", 1));
    TW_DYNAMIC_INSTANT("db", "secret");
}

static void wait_described(long unused) {
    tagged(unused);
    pause();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*play)(long number);
    } scenes[] = {
        {"tour", tour},
        {"distinct", distinct},
        {"ring", ring},
        {"gap", gap},
        {"too-large", too_large},
        {"zygote", zygote},
        {"tagged", tagged},
        {"fork-in-scope", leave_scope_in_child},
        {"signals", signals},
        {"wait", wait_described},
        {"counters", counters},
        {"long-ends", long_ends},
        {"fork-in-thread-scopes", leave_thread_scopes_in_child},
    };
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < TW_COUNT(scenes); i++) {
        if (strcmp(argv[1], scenes[i].name) == 0 && tw_init(NULL) == 0) {
            scenes[i].play(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
            return 0;
        }
    }
    return 2;
}
