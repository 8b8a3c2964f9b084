#include "producer/sdk/attach/profiler.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_ERRNO = 4095
};

static int fail_to_load(const char *library, const char *cause, struct tw_error *error) {
    return tw_error_set(error, -ELIBACC,
                        "cannot load %.400s: %.400s; give a profiler library for this "
                        "architecture that the process can read",
                        library, cause);
}

int tw_profiler_load(struct tw_profiler *profiler, const struct tw_attach_request *request,
                     struct tw_error *error) {
    const char *path = request->library;
    char thread[32] = {0}, passed_path[64];
    if (request->library_fd >= 0) {
        /* dlopen() takes a name that it has seen for the same library. Descriptor numbers repeat,
         * but each client is served by a new thread. */
        if (readlink("/proc/thread-self", thread, sizeof thread - 1) < 0)
            return fail_to_load(path, "a passed library needs /proc mounted", error);
        snprintf(passed_path, sizeof passed_path, "/proc/%s/fd/%d", thread, request->library_fd);
        path = passed_path;
    }
    /* On a pipe, dlopen() would wait for ever with the dynamic linker's lock held. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail_to_load(request->library, "it is not a regular file", error);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail_to_load(request->library, dlerror(), error);
    profiler->attach = dlsym(library, "tw_profiler_attach");
    profiler->detach = dlsym(library, "tw_profiler_detach");
    return profiler->attach
               ? 0
               : fail_to_load(request->library, "it does not export tw_profiler_attach", error);
}

static int errno_of(int result) {
    return result < 0 && result >= -MAX_ERRNO ? result : -EINVAL;
}

int tw_profiler_start(const struct tw_profiler *profiler, struct tw_attach_request *request,
                      struct tw_error *error) {
    char message[512] = {0};
    const struct tw_profiler_request offer = {.size = sizeof offer,
                                              .data = request->data,
                                              .data_size = request->data_bytes,
                                              .fd = request->profiler_fd,
                                              .client_uid = request->client_uid,
                                              .timeout_ms = request->timeout_ms,
                                              .message = message,
                                              .message_size = sizeof message};
    const int rc = profiler->attach(&offer);
    if (rc != 0)
        return tw_error_set(error, errno_of(rc), "the profiler did not start: %.511s",
                            message[0] ? message : strerror(-errno_of(rc)));
    request->profiler_fd = -1;
    return 0;
}

int tw_profiler_stop(const struct tw_profiler *profiler, struct tw_error *error) {
    if (!profiler->detach)
        return tw_error_set(error, -ENOTSUP,
                            "the profiler has no tw_profiler_detach; it ends with the process");
    const int rc = profiler->detach();
    return rc == 0 ? 0
                   : tw_error_set(error, errno_of(rc), "the profiler did not stop: %s; try again",
                                  strerror(-errno_of(rc)));
}
