#include "producer/agent/orphan.h"

#include <dirent.h>
#include <pthread.h>

#include "producer/agent/sampling/self.h"
#include "producer/agent/sampling/signals.h"

static uint64_t blocked_in(const struct tw_bytes *status) {
    return strtoull(tw_self_status_field(status, "\nSigBlk:"), NULL, 16);
}

static bool is_zombie(const struct tw_bytes *status) {
    return *tw_self_status_field(status, "\nState:\t") == 'Z';
}

/* The mask tells ours from the threads of a program that has a name like ours. */
static bool is_ours(const struct tw_bytes *status) {
    const char after_name = *tw_self_status_field(status, "Name:\ttracewire");
    return (after_name == '\n' || after_name == '-') && !is_zombie(status) &&
           tw_signal_mask_is_blanket(blocked_in(status));
}

static long count_our_threads(struct tw_bytes *status) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return 0;
    long count = 0;
    for (const struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.' &&
                 tw_self_read_path(status, "/proc/self/task/%s/status", task->d_name) &&
                 is_ours(status);
    closedir(tasks);
    return count;
}

/* A listing can miss threads that come and go, so the kernel's total decides. */
static bool is_orphaned(uint64_t *leader_blocked) {
    TW_AUTO_BYTES struct tw_bytes status = {0};
    const long n_ours = count_our_threads(&status);
    if (!tw_self_read_path(&status, "/proc/self/status") || !is_zombie(&status))
        return false;
    *leader_blocked = blocked_in(&status);
    return strtol(tw_self_status_field(&status, "\nThreads:"), NULL, 10) == n_ours + 1;
}

/* The link lasts as long as the main thread, and reading it takes no descriptor from the host. */
static bool has_live_leader(void) {
    char first;
    return readlink("/proc/self/exe", &first, sizeof first) >= 0;
}

/* With the main thread's mask, pending signals arrive and exit handlers can be interrupted. */
void tw_agent_exit_if_orphaned(void) {
    uint64_t blocked;
    if (has_live_leader() || !is_orphaned(&blocked))
        return;
    sigset_t mask;
    sigemptyset(&mask);
    for (int number = 1; number < NSIG; number++) {
        if (blocked & tw_signal_bit(number))
            sigaddset(&mask, number);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    exit(EXIT_SUCCESS);
}
