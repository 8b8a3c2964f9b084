#include "consumer/inject/x86_64/thread.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "consumer/inject/x86_64/frame.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
    DIRECTION_FLAG = 1 << 10,
    SIGSETXID = 33,
};

/* All other signals wait while the thread is borrowed. A fault cannot wait, and a thread that calls
 * setuid() holds a lock of pthread_create() until every other has answered glibc's SIGSETXID. */
static const uint64_t urgent_signals =
    SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |
    SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGSETXID);

static int request(const struct tw_thread *thread, int what, uintptr_t address, const void *data) {
    return syscall(SYS_ptrace, what, thread->tid, address, data) < 0 ? -errno : 0;
}

static int resume(const struct tw_thread *thread, int how, int signal_number) {
    return request(thread, how, 0, (void *)(uintptr_t)signal_number);
}

/* Returns the stop's code. It is only peeked at: collecting a stop takes its signal out of the
 * kernel's hands, and the signal would be lost if we died then. */
static int wait_for_stop(const struct tw_thread *thread) {
    for (unsigned pause_us = 10;; pause_us = TW_MIN(pause_us * 2, 2000)) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)thread->tid, &info,
                   WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) < 0)
            return -ESRCH;
        if (info.si_pid)
            return info.si_code == CLD_TRAPPED ? info.si_status : -ESRCH;
        if (tw_monotonic_ms() >= thread->deadline_ms)
            return -ETIMEDOUT;
        usleep(pause_us);
    }
}

static bool is_event(int stop) {
    return stop >> 8 == PTRACE_EVENT_STOP;
}

/* Stops the thread where the kernel delivers signals and restarts calls. Returns the stop's code.
 */
static int interrupt(const struct tw_thread *thread, bool is_stopped) {
    for (int signal_number = 0;; is_stopped = true) {
        int rc = request(thread, PTRACE_INTERRUPT, 0, NULL);
        if (rc == 0 && is_stopped)
            rc = resume(thread, PTRACE_CONT, signal_number);
        const int stop = rc < 0 ? rc : wait_for_stop(thread);
        if (stop < 0 || is_event(stop))
            return stop;
        signal_number = stop;
    }
}

/* These calls fail with EINTR after any stop, having done nothing. Marked like this, they restart
 * unless a signal handler runs. */
static void hide_interruption(struct tw_thread *thread) {
    static const uint64_t calls[] = {
        SYS_epoll_wait, SYS_epoll_pwait,  SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,
        SYS_semtimedop, SYS_io_getevents, SYS_read,         SYS_readv,           SYS_recvfrom,
        SYS_recvmsg,    SYS_recvmmsg,     SYS_accept,       SYS_accept4,         SYS_write,
        SYS_writev,     SYS_sendto,       SYS_sendmsg};
    for (size_t i = 0; i < TW_COUNT(calls); i++) {
        if (thread->registers.orig_rax == calls[i] && thread->registers.rax == (uint64_t)-EINTR) {
            thread->registers.rax = (uint64_t)-TW_ERESTARTNOHAND;
            request(thread, PTRACE_SETREGS, 0, &thread->registers);
        }
    }
}

int tw_thread_stop(struct tw_thread *thread) {
    int rc = request(thread, PTRACE_SEIZE, 0, (void *)PTRACE_O_TRACESYSGOOD);
    const int stop = rc < 0 ? rc : interrupt(thread, false);
    if (stop < 0)
        return stop;
    rc =
        (stop & 0xff) == SIGTRAP ? request(thread, PTRACE_GETREGS, 0, &thread->registers) : -EAGAIN;
    if (rc == 0) {
        hide_interruption(thread);
        rc = tw_image_init(&thread->image, thread->tid);
    }
    if (rc < 0)
        tw_thread_release(thread);
    return rc;
}

/* The registers come last, because until then they lead to the frame. */
static int restore(struct tw_thread *thread) {
    const struct iovec xstate = {thread->xstate, thread->xstate_bytes};
    int rc = interrupt(thread, true);
    if (rc >= 0)
        rc = request(thread, PTRACE_SETREGSET, NT_X86_XSTATE, &xstate);
    if (rc >= 0)
        rc = request(thread, PTRACE_SETSIGMASK, sizeof thread->signal_mask, &thread->signal_mask);
    return rc < 0 ? rc : request(thread, PTRACE_SETREGS, 0, &thread->registers);
}

int tw_thread_release(struct tw_thread *thread) {
    const int rc = thread->frame ? restore(thread) : 0;
    return rc < 0 ? rc : resume(thread, PTRACE_DETACH, 0);
}

int tw_thread_borrow(struct tw_thread *thread) {
    struct iovec xstate = {thread->xstate, sizeof thread->xstate};
    int rc = request(thread, PTRACE_GETREGSET, NT_X86_XSTATE, &xstate);
    thread->xstate_bytes = xstate.iov_len;
    if (rc == 0)
        rc = request(thread, PTRACE_GETSIGMASK, sizeof thread->signal_mask, &thread->signal_mask);
    return rc < 0 ? rc : tw_frame_write(thread);
}

/* Runs to the next entry to or exit from the last system call, passing signals on. */
static int run_to_last_call(const struct tw_thread *thread, struct user_regs_struct *registers) {
    for (int signal_number = 0;;) {
        int rc = resume(thread, PTRACE_SYSCALL, signal_number);
        const int stop = rc < 0 ? rc : wait_for_stop(thread);
        rc = stop < 0 ? stop : request(thread, PTRACE_GETREGS, 0, registers);
        if (rc < 0)
            return rc;
        if (stop == SYSCALL_STOP && registers->rsp == thread->frame &&
            registers->rip == thread->syscall_and_return + 2)
            return 0;
        if (tw_monotonic_ms() >= thread->deadline_ms)
            return -ETIMEDOUT;
        signal_number = stop == SYSCALL_STOP || is_event(stop) ? 0 : stop;
    }
}

/* The mask comes second, because only the new registers lead to its being restored. */
static int divert(const struct tw_thread *thread, uint64_t code,
                  struct user_regs_struct *registers) {
    const uint64_t mask = thread->signal_mask | ~urgent_signals;
    registers->rip = code;
    registers->rsp = thread->frame;
    registers->orig_rax = UINT64_MAX; /* no call to restart */
    registers->eflags &= ~(uint64_t)DIRECTION_FLAG;
    int rc = request(thread, PTRACE_SETREGS, 0, registers);
    if (rc == 0)
        rc = request(thread, PTRACE_SETSIGMASK, sizeof mask, &mask);
    return rc < 0 ? rc : run_to_last_call(thread, registers);
}

int tw_thread_syscall(struct tw_thread *thread, long number, const uint64_t arguments[6],
                      uint64_t *result) {
    struct user_regs_struct registers = thread->registers;
    registers.rax = (uint64_t)number;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    int rc = divert(thread, thread->syscall_and_return, &registers);
    if (rc == 0)
        rc = run_to_last_call(thread, &registers);
    *result = registers.rax;
    return rc == 0 && (int64_t)*result < 0 ? (int)*result : rc;
}

int tw_thread_run(struct tw_thread *thread, uint64_t code, uint64_t argument) {
    struct user_regs_struct registers = thread->registers;
    registers.rdi = argument;
    return divert(thread, code, &registers);
}

int tw_thread_finish(struct tw_thread *thread) {
    struct user_regs_struct registers;
    return run_to_last_call(thread, &registers);
}
