#include "consumer/inject/seccomp.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "consumer/inject/facts.h"

#define OVERRIDE "TRACEWIRE_TRUST_SECCOMP"
#define CALL(name)                                                                                 \
    { #name, SYS_##name }

/* What the loader and the agent call. */
static const struct {
    const char *name;
    uint32_t number;
} needed_calls[] = {
    CALL(mmap),
    CALL(mprotect),
    CALL(munmap),
    CALL(madvise),
    CALL(brk),
    CALL(memfd_create),
    CALL(openat),
    CALL(read),
    CALL(pread64),
    CALL(write),
    CALL(close),
    CALL(fstat),
    CALL(newfstatat),
    CALL(fcntl),
    CALL(getdents64),
    CALL(clone),
    CALL(clone3),
    CALL(futex),
    CALL(prctl),
    CALL(getpid),
    CALL(gettid),
    CALL(rt_sigaction),
    CALL(rt_sigprocmask),
    CALL(rt_sigreturn),
    CALL(socket),
    CALL(bind),
    CALL(listen),
    CALL(accept4),
    CALL(getsockopt),
    CALL(sendmsg),
    CALL(recvmsg),
    CALL(poll),
    CALL(eventfd2),
    CALL(timer_create),
    CALL(timer_settime),
    CALL(timer_delete),
    CALL(process_vm_readv),
    CALL(clock_gettime),
    CALL(clock_nanosleep),
    CALL(connect),
    CALL(exit),
    CALL(exit_group),
    CALL(ftruncate),
    CALL(getrandom),
    CALL(lseek),
    CALL(prlimit64),
    CALL(readlink),
    CALL(recvfrom),
    CALL(rseq),
    CALL(rt_sigpending),
    CALL(rt_sigtimedwait),
    CALL(sendto),
    CALL(set_robust_list),
    CALL(setsockopt),
    CALL(shutdown),
    CALL(socketpair),
    CALL(geteuid),
    CALL(getuid),
};

struct walk {
    const struct sock_filter *program;
    size_t length;
    uint32_t call;
    size_t steps_left;
};

static bool is_lethal(uint32_t verdict) {
    const uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
    return action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
           action != SECCOMP_RET_ERRNO && action != SECCOMP_RET_TRACE &&
           action != SECCOMP_RET_USER_NOTIF;
}

static bool jump_is_taken(struct sock_filter jump, uint32_t value) {
    switch (BPF_OP(jump.code)) {
    case BPF_JEQ:
        return value == jump.k;
    case BPF_JGT:
        return value > jump.k;
    case BPF_JGE:
        return value >= jump.k;
    default:
        return value & jump.k;
    }
}

/* Runs the filter knowing only the call and the architecture. A test of anything else, such as an
 * argument, is followed both ways. */
static bool can_kill(struct walk *walk, size_t at) {
    uint32_t value = 0;
    bool is_known = false;
    for (; at < walk->length && walk->steps_left; at++) {
        walk->steps_left--;
        const struct sock_filter step = walk->program[at];
        if (BPF_CLASS(step.code) == BPF_RET)
            return BPF_RVAL(step.code) != BPF_K || is_lethal(step.k);
        if (step.code == (BPF_LD | BPF_W | BPF_ABS)) {
            is_known = step.k <= offsetof(struct seccomp_data, arch);
            value = step.k == offsetof(struct seccomp_data, nr) ? walk->call : AUDIT_ARCH_X86_64;
        } else if (BPF_CLASS(step.code) != BPF_JMP) {
            is_known = false;
        } else if (BPF_OP(step.code) == BPF_JA) {
            at += step.k;
        } else if (is_known && BPF_SRC(step.code) == BPF_K) {
            at += jump_is_taken(step, value) ? step.jt : step.jf;
        } else if (can_kill(walk, at + 1 + step.jt)) {
            return true;
        } else {
            at += step.jf;
        }
    }
    return true;
}

static uint64_t count_filters(pid_t tid) {
    const struct tw_proc_text status = tw_proc_read(tid, "status");
    const uint64_t count = tw_proc_number(&status, "Seccomp_filters", 10);
    return count ? count : tw_proc_number(&status, "Seccomp", 10) != 0;
}

int tw_seccomp_check(pid_t pid, pid_t tid, struct tw_error *error) {
    const char *trust = getenv(OVERRIDE);
    const uint64_t n_filters = count_filters(tid);
    /* As many filters as we have are taken for those of a container that we share. */
    if ((trust && strcmp(trust, "1") == 0) || n_filters <= count_filters(getpid()))
        return 0;

    struct sock_filter program[BPF_MAXINSNS] = {0};
    for (uintptr_t filter = 0; filter < n_filters; filter++) {
        const long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, filter, program);
        if (length < 0)
            return tw_error_set(
                error, -EPERM,
                "process %d has a seccomp filter that could kill it, and reading that needs "
                "CAP_SYS_ADMIN; attach as root on the host, or set " OVERRIDE
                "=1 if the filter only makes calls fail",
                pid);
        for (size_t i = 0; i < TW_COUNT(needed_calls); i++) {
            struct walk walk = {program, (size_t)length, needed_calls[i].number, 16 * BPF_MAXINSNS};
            if (can_kill(&walk, 0))
                return tw_error_set(error, -EPERM,
                                    "the seccomp filter of process %d could kill it for calling "
                                    "%s, which the agent needs; allow that call, or sample from "
                                    "outside with `tracewire profile -p %d`",
                                    pid, needed_calls[i].name, pid);
        }
    }
    return 0;
}
