/* Hosts whose signal handlers trace. Each signal is made to arrive at the worst moment, in a thread
 * that has traced, in one that has not, and in a forked child that has not. */
#include <malloc.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "tests/host/programs/scenarios.h"

enum {
    TEXT_BYTES = 4096
};

static char *guarded_text;
static volatile sig_atomic_t was_handled;
static void (*provocation)(void);

static void on_signal(int signal_number) {
    if (signal_number == SIGSEGV)
        mprotect(guarded_text, TEXT_BYTES, PROT_READ);
    TW_SLICE("signal", "handler");
    was_handled = true;
}

static void provoke(void) {
    was_handled = false;
    provocation();
    REQUIRE(was_handled);
    WRITE_SLICES("afterwards", 1);
    linger_if_asked();
}

static void *provoke_on_thread(void *unused) {
    provoke();
    return unused;
}

static void provoke_everywhere(int signal_number, void (*how)(void)) {
    provocation = how;
    sigaction(signal_number, &(struct sigaction){.sa_handler = on_signal}, NULL);
    start_tracing();
    WRITE_SLICES("before", 1);
    run_in_child(provoke);
    pthread_join(start_thread(provoke_on_thread, NULL), NULL);
    provoke();
}

/* The text is hidden once the macro has measured it, so the SDK faults as it makes its copy. */
static void fault_in_an_event(void) {
    guarded_text =
        mmap(NULL, TEXT_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    guarded_text[0] = 'x';
    TW_SLICE("test", "interrupted", TW_STR("text", guarded_text),
             TW_INT("rc", mprotect(guarded_text, TEXT_BYTES, PROT_NONE)));
}

void interrupt_events(long unused) {
    (void)unused;
    provoke_everywhere(SIGSEGV, fault_in_an_event);
}

static sigjmp_buf landing;

static void jump(int signal_number) {
    siglongjmp(landing, signal_number);
}

void jump_out_of_event(long unused) {
    (void)unused;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = jump}, NULL);
    start_tracing();
    WRITE_SLICES("before", 1);
    if (sigsetjmp(landing, true) == 0)
        fault_in_an_event();
    WRITE_SLICES("afterwards", 5);
}

static ssize_t raise_once(void *cookie, const char *text, size_t size) {
    (void)cookie, (void)text;
    if (!was_handled)
        raise(SIGUSR1);
    return (ssize_t)size;
}

/* glibc's malloc_stats() writes to stderr while it holds the heap's lock, so a handler that
 * allocated would hang every time. AddressSanitizer has another heap, with no such way in. */
static void raise_inside_malloc(void) {
    FILE *const real_stderr = stderr;
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = raise_once});
    setvbuf(stderr, NULL, _IONBF, 0);
#ifdef __SANITIZE_ADDRESS__
    fputs("in place of the statistics", stderr);
#else
    malloc_stats();
#endif
    fclose(stderr);
    stderr = real_stderr;
}

void interrupt_malloc(long unused) {
    (void)unused;
    mallopt(M_ARENA_MAX, 1);
    provoke_everywhere(SIGUSR1, raise_inside_malloc);
}
