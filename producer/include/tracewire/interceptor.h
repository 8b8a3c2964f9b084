/* Interceptors. Include <tracewire.h> rather than this file.
 *
 * A data source whose config has `interceptor_config { name: "..." }` gives its packets to that
 * interceptor, inside the process, in place of the session's buffer. One named "console" is built
 * in. Everything here was added in version 0.1. */
#ifndef TRACEWIRE_INTERCEPTOR_H
#define TRACEWIRE_INTERCEPTOR_H

#include "data_source.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Lent until the callback returns. Later versions may append fields. */
struct tw_intercepted {
    void *user;
    void *state;        /* what on_setup returned; threads share it */
    void *thread_state; /* `thread_state_bytes` for this thread and instance, zeroed at first */
    const void *packet; /* an encoded TracePacket. Each thread's are one sequence */
    size_t packet_size;
};

/* Zero in any field but `size`, `name` and `on_packet` chooses the default. */
struct tw_interceptor_options {
    size_t size;      /* sizeof this struct, as you compiled it */
    const char *name; /* 1 to 63 bytes; copied */
    size_t thread_state_bytes;
    void *user;

    /* On the thread that wrote the packet, perhaps in a signal handler. It must not trace. */
    void (*on_packet)(const struct tw_intercepted *intercepted);

    /* On the library's thread: before the first packet of an instance, and after its last. */
    void *(*on_setup)(const struct tw_instance_info *info);
    void (*on_destroy)(const struct tw_instance_info *info);
};

/* Before or after tw_init(). It lasts until tw_shutdown(), so its code must stay loaded, and it
 * hides a built-in one of its name. Returns 0, -EINVAL or -ENOTSUP for the options, -EEXIST for a
 * name in use, or -ENOSPC with 16 interceptors. */
int tw_interceptor_register(const struct tw_interceptor_options *options);

#ifdef __cplusplus
}
#endif

#endif
