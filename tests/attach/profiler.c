/* A profiler that says what happens to it. It does not finish loading while `hold` exists. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <tracewire/profiler.h>
#include <unistd.h>

__attribute__((constructor)) static void load(void) {
    dprintf(STDOUT_FILENO, "loading\n");
    while (access("hold", F_OK) == 0)
        usleep(1000);
}

int tw_profiler_attach(const struct tw_profiler_request *request) {
    if (request->data_size == 4 && memcmp(request->data, "fail", 4) == 0) {
        snprintf(request->message, request->message_size, "told to \033fail");
        return -EDOM;
    }
    dprintf(request->fd < 0 ? STDOUT_FILENO : request->fd, COLOUR " attached with '%.*s'\n",
            (int)request->data_size, (const char *)request->data);
    if (request->fd >= 0)
        close(request->fd);
    return 0;
}

int tw_profiler_detach(void) {
    dprintf(STDOUT_FILENO, COLOUR " detached\n");
    return 0;
}
