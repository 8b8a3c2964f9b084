/* A user's own profiler, which says what happens to it. */
#include <stdio.h>
#include <tracewire/profiler.h>

int tw_profiler_attach(const struct tw_profiler_request *request) {
    fprintf(stderr, "attached with '%.*s'\n", (int)request->data_size, (const char *)request->data);
    return 0;
}

int tw_profiler_detach(void) {
    fputs("detached\n", stderr);
    return 0;
}
