/* Captures its own stacks in a signal handler, as the kernel would, then says "done" and waits.
 * Its argument names a scenario. Most are captured after every single instruction. */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

#include "common/base/util.h"
#include "tests/unwind/capture.h"

#define KEPT __attribute__((noinline))

static int captures_fd;
static volatile sig_atomic_t is_stepping, n_captures;
static volatile unsigned sink;
static uintptr_t stack_top; /* of the thread that is captured */

static void find_stack_top(void) {
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &bottom, &size);
    stack_top = (uintptr_t)bottom + size;
}

static void capture(int signal_number, siginfo_t *info, void *context) {
    (void)signal_number, (void)info;
    static const int order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_RIP, REG_R8,  REG_R9,  REG_R10,
                                REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    static struct tw_capture taken;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    for (size_t i = 0; i < TW_COUNT(order); i++)
        taken.registers[i] = (uint64_t)registers[order[i]];
    const uintptr_t sp = taken.registers[TW_CAPTURED_SP];
    taken.stack_bytes = TW_MIN(stack_top - sp, sizeof taken.stack);
    memcpy(taken.stack, (const void *)sp, taken.stack_bytes);
    if (write(captures_fd, &taken, sizeof taken) != sizeof taken)
        _exit(1);
    n_captures++;

    const greg_t trap_flag = 0x100;
    registers[REG_EFL] = (registers[REG_EFL] & ~trap_flag) | (is_stepping ? trap_flag : 0);
}

static void start_stepping(void) {
    is_stepping = true;
    raise(SIGTRAP);
}

KEPT static void leaf(void) {
    sink++;
}

/* Saves its caller's frame pointer, and uses that register for something else. */
KEPT static void clobbering(void) {
    __asm__ volatile("xor %%ebp, %%ebp; xor %%ebx, %%ebx" ::: "rbp", "rbx");
    leaf();
}

/* Its CFI needs the frame pointer. */
KEPT static void growing(void) {
    volatile char *room = alloca(sink % 64 + 1);
    room[0] = 1;
    clobbering();
}

/* GCC describes this one with expressions. */
KEPT static void realigning(void) {
    _Alignas(64) volatile char aligned[64];
    volatile char *room = alloca(sink % 64 + 1);
    aligned[0] = 1;
    room[0] = aligned[0];
    growing();
}

/* The call of clock_gettime passes the PLT, the loader's resolver and the vdso. */
KEPT static void run_calls(void) {
    start_stepping();
    realigning();
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    is_stepping = false;
}

/* Stepping ends with the handler's trampoline, which restores the flags. */
KEPT static void handler(int signal_number) {
    (void)signal_number;
    start_stepping(); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

KEPT static void run_signal(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    raise(SIGUSR1);
}

KEPT static void run_jit(void) {
    /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    void *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    void (*compiled)(void (*)(void));
    memcpy(&compiled, &page, sizeof compiled);
    start_stepping();
    compiled(clobbering);
    is_stepping = false;
}

KEPT static void *in_thread(void *unused) {
    find_stack_top();
    run_calls();
    return unused;
}

KEPT static void run_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
}

static int compare(const void *left, const void *right) {
    return strcmp(left, right);
}

KEPT static void run_timer(void) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    while (n_captures < 300) {
        static char texts[100][32];
        for (size_t i = 0; i < TW_COUNT(texts); i++)
            snprintf(texts[i], sizeof texts[i], "%g", 1.0 / (sink++ % 997 + 1));
        qsort(texts, TW_COUNT(texts), sizeof texts[0], compare);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

KEPT static _Noreturn void finish(void) {
    puts("done");
    fflush(stdout);
    for (;;)
        pause();
}

KEPT static _Noreturn void never_returning(void) {
    raise(SIGTRAP);
    finish();
}

/* Its return address lies just past its last instruction. */
KEPT static void run_last_call(void) {
    never_returning();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"calls", run_calls},   {"signal", run_signal}, {"jit", run_jit},
        {"thread", run_thread}, {"timer", run_timer},   {"last_call", run_last_call},
    };
    captures_fd = open("captures", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    find_stack_top();
    const struct sigaction action = {.sa_sigaction = capture, .sa_flags = SA_SIGINFO};
    sigaction(SIGTRAP, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    for (size_t i = 0; argc == 2 && i < TW_COUNT(scenarios); i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenarios[i].run();
    finish();
}
