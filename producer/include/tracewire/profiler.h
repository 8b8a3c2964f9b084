/* What a profiler library defines, so that the attach server can load it into a running program.
 * The library need not link libtracewire. docs/sources/attach-server.md has an example. */
#ifndef TRACEWIRE_PROFILER_H
#define TRACEWIRE_PROFILER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Valid during the call only. Later versions may append fields. */
struct tw_profiler_request {
    size_t size;      /* sizeof(struct tw_profiler_request), as the server was compiled */
    const void *data; /* the client's, uninterpreted */
    size_t data_size;
    int32_t fd;          /* the client's descriptor, close-on-exec, or -1 */
    uint32_t client_uid; /* as this process's user namespace sees it */
    uint64_t timeout_ms; /* how long the client waits */
    char *message;       /* on failure, write the cause and the remedy here */
    size_t message_size;
};

/* Both are called on a short-lived thread, one at a time and with every signal blocked, and return
 * 0 or a negative errno. The library is never unloaded. */

/* Starts profiling. On success `request->fd` is the profiler's; on failure the server closes it.
 * It is called again after a failure or a detach. */
__attribute__((visibility("default"))) int
tw_profiler_attach(const struct tw_profiler_request *request);

/* Stops profiling, and puts back what the profiler changed. After a failure it stays attached. A
 * library without this function cannot be detached. */
__attribute__((visibility("default"))) int tw_profiler_detach(void);

#ifdef __cplusplus
}
#endif

#endif
