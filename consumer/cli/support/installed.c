#include "consumer/cli/support/installed.h"

#include <string.h>

#include "consumer/cli/support/message.h"

int tw_path_beside_us(char path[static PATH_MAX], const char *name, struct tw_error *error) {
    const size_t name_size = strlen(name) + 1;
    const ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - name_size);
    char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;
    if (!slash)
        return tw_error_set(error, -ENOENT, "cannot find %s without /proc; mount it", name);
    memcpy(slash + 1, name, name_size);
    return 0;
}

int tw_agent_find(char path[static PATH_MAX], struct tw_error *error) {
    char beside[PATH_MAX];
    if (tw_path_beside_us(beside, "../lib/" TW_AGENT_LIBRARY, error) < 0)
        return error->code;
    if (!realpath(beside, path))
        return tw_error_set(error, -ELIBACC, "cannot find the agent at %s: %s; install it there",
                            tw_shown(beside).text, strerror(errno));
    return 0;
}
