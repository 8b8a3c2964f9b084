#include "consumer/cli/attach/choice.h"

#include <linux/perf_event.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "consumer/cli/attach/agent.h"
#include "consumer/cli/process/preload.h"
#include "consumer/cli/process/probes.h"
#include "consumer/cli/process/watched.h"

const char *tw_agent_lacks(const struct tw_sample_plan *plan) {
    const struct tw_sample_action *action = &plan->triggers[0].action;
    if (plan->n_triggers != 1 || plan->triggers[0].kind != TW_TRIGGER_TIMER)
        return "triggers other than one timer";
    if (action->user_stack == TW_USER_STACK_FRAME_POINTERS)
        return "walks of frame pointers";
    if (action->has_kernel_stack)
        return "kernel stacks";
    if (action->has_thread_state || action->n_counters > 0)
        return "thread states or counters";
    if (action->filter.pids.count + action->filter.cmdlines.count > 0)
        return "samples of other processes";
    if (plan->fetches_debug_files)
        return "fetching of debug files";
    return plan->records_switches ? "switches" : NULL;
}

int tw_agent_check_subject(char *const *command, pid_t pid, struct tw_error *error) {
    if (command)
        return tw_preload_check(command[0], error);
    TW_AUTO_CLOSE int process_fd = tw_process_watch(pid, error);
    int rc = process_fd < 0 ? process_fd : tw_agent_look_for(pid, error);
    if (rc == -ECONNREFUSED)
        rc = tw_attach_server_reach(pid, error);
    if (rc == -ECONNREFUSED)
        tw_error_set(error, rc,
                     "process %d has no agent, and no attach server to let one in; 'tracewire "
                     "attach %d' injects it",
                     pid, pid);
    return rc;
}

static _Noreturn void try_perf(pid_t pid) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    struct perf_event_attr timer = {.size = sizeof timer,
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .disabled = true,
                                    .exclude_kernel = true,
                                    .exclude_hv = true};
    _exit(syscall(SYS_perf_event_open, &timer, pid, -1, -1, 0) < 0 ? errno : 0);
}

/* A child tries, since a seccomp filter may kill whoever does. */
const char *tw_perf_refusal(pid_t pid) {
    signal(SIGCHLD, SIG_DFL);
    const pid_t child = fork();
    if (child == 0)
        try_perf(pid);
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return NULL;
    if (WIFSIGNALED(status))
        return WTERMSIG(status) == SIGSYS ? "a seccomp filter forbids it" : NULL;
    const int failure = WEXITSTATUS(status);
    const bool is_refused =
        failure == EPERM || failure == ENOSYS || (failure == EACCES && !tw_probes_are_privileged());
    return is_refused ? strerror(failure) : NULL;
}
