#include "consumer/inject/x86_64/safe_point.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "consumer/inject/facts.h"

enum {
    CODE_SEGMENT_64 = 0x33
};

/* Calls in which programs wait for work, and which neither malloc nor the loader waits in. */
static bool is_idle_call(uint64_t number, const uint64_t arguments[4]) {
    switch (number) {
    case SYS_futex: /* conditions, semaphores and joins, but not the plain wait of a lock */
        return ((int)arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    case SYS_recvfrom:
        return !(arguments[3] & MSG_WAITALL);
    case SYS_recvmsg:
        return !(arguments[2] & MSG_WAITALL);
    case SYS_read:
    case SYS_readv:
    case SYS_accept:
    case SYS_accept4:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
    case SYS_wait4:
    case SYS_waitid:
        return true;
    default:
        return false;
    }
}

/* The SDK's and the agent's own threads look idle, but the entry point may wait for them. */
static bool is_our_thread(pid_t tid) {
    const struct tw_proc_text name = tw_proc_read(tid, "comm");
    return strcmp(name.text, "tracewire\n") == 0 || strstr(name.text, "tracewire-") == name.text;
}

bool tw_is_worth_stopping(pid_t pid, pid_t tid) {
    if (tid != pid && is_our_thread(tid))
        return false;
    struct tw_proc_text call = tw_proc_read(tid, "syscall");
    char *at;
    const long number = strtol(call.text, &at, 10);
    if (at == call.text || number < 0)
        return true; /* it is running */
    uint64_t arguments[4];
    for (size_t i = 0; i < TW_COUNT(arguments); i++)
        arguments[i] = strtoull(at, &at, 16);
    return is_idle_call((uint64_t)number, arguments);
}

/* The frame needs room, which a coroutine's stack or an alternate signal stack may not have. A
 * thread's own stack lies just below its control block. */
static bool is_on_own_stack(const struct tw_thread *thread) {
    const uint64_t top = thread->registers.rsp, control_block = thread->registers.fs_base;
    const struct tw_mapping *stack = tw_image_mapping_at(&thread->image, top);
    return stack && top - stack->start >= TW_FRAME_MAX_BYTES &&
           (strcmp(stack->name, "[stack]") == 0 ||
            (top < control_block && control_block < stack->end));
}

/* The kernel must abort a restartable sequence, and would not see that we had left one. */
static bool is_in_restartable_sequence(const struct tw_thread *thread) {
    struct __ptrace_rseq_configuration area = {0};
    struct {
        uint64_t cpu, sequence;
    } current;
    struct {
        uint64_t flags, start, size;
    } sequence;
    return ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof area, &area) > 0 &&
           tw_image_read(&thread->image, area.rseq_abi_pointer, &current, sizeof current) &&
           tw_image_read(&thread->image, current.sequence, &sequence, sizeof sequence) &&
           thread->registers.rip - sequence.start < sequence.size;
}

/* An allocator is known by exporting malloc, whatever its name, and even inside the program. */
static bool is_runtime(const struct tw_image *image, const struct tw_mapping *code) {
    static const char *const names[] = {"ld-*",     "libdl[.-]*",     "libpthread[.-]*",
                                        "\\[vdso]", "*libtracewire*", NULL};
    return tw_mapping_is_named(code, names) || tw_image_function(image, code, "malloc");
}

bool tw_is_at_safe_point(const struct tw_thread *thread) {
    static const char *const libpthread[] = {"libpthread[.-]*", NULL};
    const struct user_regs_struct *registers = &thread->registers;
    const struct tw_mapping *libc = tw_image_libc(&thread->image);
    const struct tw_mapping *code = tw_image_mapping_at(&thread->image, registers->rip);
    if (!libc || !code || registers->cs != CODE_SEGMENT_64 || !is_on_own_stack(thread))
        return false;
    if (!tw_thread_was_blocked(thread))
        return !is_runtime(&thread->image, code) && code != libc &&
               !is_in_restartable_sequence(thread);
    const uint64_t arguments[] = {registers->rdi, registers->rsi, registers->rdx, registers->r10};
    return is_idle_call(registers->orig_rax, arguments) &&
           (code == libc || tw_mapping_is_named(code, libpthread) ||
            !is_runtime(&thread->image, code));
}
