#include "consumer/inject/inject.h"

int tw_inject(pid_t pid, int library_fd, const char *entry, uint32_t timeout_ms,
              struct tw_error *error) {
    (void)library_fd, (void)entry, (void)timeout_ms;
    return tw_error_set(error, -ENOSYS, "this build cannot inject into process %d", pid);
}
