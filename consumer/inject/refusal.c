/* Which of the many reasons not to inject applies, in words. */
#include "common/text/text.h"
#include "consumer/inject/facts.h"

static int explain_denial(const struct tw_inject_facts *facts, struct tw_error *error) {
    const pid_t pid = facts->pid;
    if (facts->yama_scope >= 3)
        return tw_error_set(
            error, -EPERM,
            "Yama forbids all use of ptrace until the next boot (kernel.yama.ptrace_scope is 3); "
            "start the program with `tracewire profile --in-process`");
    if (!facts->we_have_ptrace_capability) {
        if (facts->is_other_user)
            return tw_error_set(error, -EPERM,
                                "process %d belongs to another user or group (uid %u); attach as "
                                "that user, or as root with CAP_SYS_PTRACE",
                                pid, facts->uid);
        if (facts->has_more_capabilities)
            return tw_error_set(
                error, -EPERM,
                "process %d holds capabilities that this command lacks; attach with the "
                "capability CAP_SYS_PTRACE",
                pid);
        if (facts->is_undumpable)
            return tw_error_set(
                error, -EPERM,
                "process %d is not dumpable, because it changed its user or asked not to be; "
                "attach as root with CAP_SYS_PTRACE",
                pid);
        if (facts->yama_scope == 2)
            return tw_error_set(
                error, -EPERM,
                "Yama keeps ptrace for administrators (kernel.yama.ptrace_scope is 2); attach as "
                "root with CAP_SYS_PTRACE");
        if (facts->yama_scope == 1)
            return tw_error_set(
                error, -EPERM,
                "Yama lets only its ancestors trace process %d (kernel.yama.ptrace_scope is 1); "
                "attach as root, or have the program call prctl(PR_SET_PTRACER)",
                pid);
    }
    return tw_error_set(
        error, -EPERM,
        "the kernel refuses to let this command trace process %d; attach with CAP_SYS_PTRACE from "
        "outside any container, and look for a seccomp, SELinux or AppArmor rule against ptrace",
        pid);
}

static const char *obstacle_in_program(const struct tw_inject_facts *facts) {
    if (facts->is_kernel_thread)
        return "is a kernel thread";
    if (facts->is_other_architecture)
        return "is of another architecture than x86-64, the only one that injection supports";
    if (facts->is_static)
        return "is statically linked, so it cannot load a library";
    if (facts->has_shadow_stack)
        return "uses a shadow stack, so an injected call would kill it";
    if (facts->has_strict_seccomp)
        return "is in strict seccomp mode, so loading a library would kill it";
    return NULL;
}

int tw_inject_refusal(const struct tw_inject_facts *facts, struct tw_error *error) {
    const pid_t pid = facts->pid;
    if (facts->is_missing)
        return tw_error_set(
            error, -ESRCH,
            "there is no process %d; give the pid as `ps` shows it here, not inside a container",
            pid);
    if (facts->thread_of)
        return tw_error_set(error, -ESRCH, "%d is a thread; give the pid of its process, %d", pid,
                            facts->thread_of);
    if (facts->has_exited)
        return tw_error_set(
            error, -ESRCH,
            "process %d, or its main thread, has exited; attach to one that is running", pid);
    if (facts->tracer)
        return tw_error_set(
            error, -EBUSY, "process %d is already being traced by %s (pid %d); detach that first",
            pid, tw_printable(tw_span_of_text(facts->tracer_name)).text, facts->tracer);
    if (facts->is_denied)
        return explain_denial(facts, error);
    const char *obstacle = obstacle_in_program(facts);
    if (obstacle)
        return tw_error_set(error, -ENOTSUP,
                            "process %d %s; sample it from outside with `tracewire profile -p %d`",
                            pid, obstacle, pid);
    if (facts->has_small_file_limit)
        return tw_error_set(
            error, -EFBIG,
            "process %d has a file size limit too small for a copy of the agent; raise it with "
            "`prlimit --pid %d --fsize=unlimited`",
            pid, pid);
    if (facts->is_stopped)
        return tw_error_set(
            error, -EAGAIN,
            "process %d is stopped, and stays so; continue it with `kill -CONT %d` first", pid,
            pid);
    return 0;
}
