/* A thread of the target, stopped and then borrowed.
 *
 * What always holds: if the tracer vanishes, the thread finds its own way back. Before a register
 * changes, a signal frame with the thread's whole state is put on its stack. Whatever it is then
 * made to run ends in libc's `syscall; ret`, returning to libc's rt_sigreturn on that frame. A
 * tracer that is still there steps in just before, and restores the thread itself. */
#pragma once

#include <sys/user.h>

#include "consumer/inject/image.h"

enum {
    TW_RED_ZONE_BYTES = 128,
    TW_XSTATE_MAX_BYTES = 16 * 1024,
    TW_FRAME_MAX_BYTES = TW_RED_ZONE_BYTES + TW_XSTATE_MAX_BYTES + 2048,
};

/* What an interrupted system call returns inside the kernel. Only tracers see these. */
enum {
    TW_ERESTARTSYS = 512,
    TW_ERESTARTNOHAND = 514,
    TW_ERESTART_RESTARTBLOCK = 516,
};

struct tw_thread {
    pid_t tid;
    uint64_t deadline_ms; /* of every wait */
    struct tw_image image;

    /* As it was found. */
    struct user_regs_struct registers;
    uint64_t signal_mask;
    uint8_t xstate[TW_XSTATE_MAX_BYTES];
    size_t xstate_bytes;

    /* Addresses in the target, once it is borrowed. */
    uint64_t syscall_and_return;
    uint64_t frame;
};

/* All return 0 or a negative errno. After -ETIMEDOUT the thread is running and still traced. */

/* -EAGAIN if the process is stopped by job control, and is left so. */
int tw_thread_stop(struct tw_thread *thread);

/* Lets go of a stopped thread, first restoring it if it was borrowed. */
int tw_thread_release(struct tw_thread *thread);

/* Saves the state and writes the frame. */
int tw_thread_borrow(struct tw_thread *thread);

int tw_thread_syscall(struct tw_thread *thread, long number, const uint64_t arguments[6],
                      uint64_t *result);

/* Runs `code` with `argument` until it is about to make the system call of `syscall_and_return`,
 * with its stack pointer back at `frame`. */
int tw_thread_run(struct tw_thread *thread, uint64_t code, uint64_t argument);

/* Lets it make that call. */
int tw_thread_finish(struct tw_thread *thread);

/* Whether it was stopped in a system call that the kernel will restart. */
static inline bool tw_thread_was_blocked(const struct tw_thread *thread) {
    const int64_t code = -(int64_t)thread->registers.rax;
    return (int64_t)thread->registers.orig_rax >= 0 && code >= TW_ERESTARTSYS &&
           code <= TW_ERESTART_RESTARTBLOCK;
}
