#include "consumer/cli/attach/agent.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "common/base/clock.h"
#include "common/ipc/socket.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/support/message.h"

enum {
    ANSWER_MS = 3000,
    OPENING_MS = 1000, /* a server that is off never says so */
    KNOCK_PERIOD_MS = 5,
};

int tw_agent_copy(struct tw_error *error) {
    char path[PATH_MAX];
    if (tw_agent_find(path, error) < 0)
        return error->code;
    TW_AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    int copy = file < 0 ? -1 : memfd_create(TW_AGENT_LIBRARY, MFD_CLOEXEC);
    ssize_t n_copied = copy;
    while (n_copied >= 0 && (n_copied = sendfile(copy, file, NULL, TW_MIB)) > 0)
        continue;
    if (n_copied == 0)
        return copy;
    tw_error_set(error, -ELIBACC, "cannot copy the agent from %s: %s", tw_shown(path).text,
                 strerror(errno));
    tw_close_slot(&copy);
    return error->code;
}

int tw_agent_connect(const char *producer_socket) {
    struct tw_address address;
    const int rc = tw_address_parse(&address, producer_socket);
    return rc < 0 ? rc : tw_socket_connect(&address);
}

static int knock(pid_t pid, enum tw_attach_door door, struct tw_error *error) {
    return tw_attach_get_version(pid, door, ANSWER_MS, NULL, error);
}

int tw_agent_look_for(pid_t pid, struct tw_error *error) {
    return knock(pid, TW_ATTACH_DOOR_AGENT, error);
}

static bool ask_daemon_to_open(pid_t pid) {
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error ignored;
    return tw_service_open(&consumer, (struct tw_consumer_options){0}, &ignored) == 0 &&
           tw_consumer_open_attach_server(consumer, pid, NULL, NULL) == 0;
}

int tw_attach_server_reach(pid_t pid, struct tw_error *error) {
    int rc = knock(pid, TW_ATTACH_DOOR_SDK, error);
    if (rc != -ECONNREFUSED || !ask_daemon_to_open(pid))
        return rc;
    const uint64_t until_ms = tw_monotonic_ms() + OPENING_MS;
    while ((rc = knock(pid, TW_ATTACH_DOOR_SDK, error)) == -ECONNREFUSED &&
           tw_monotonic_ms() < until_ms)
        poll(NULL, 0, KNOCK_PERIOD_MS);
    return rc;
}

static int request(pid_t pid, enum tw_attach_door door, int library_fd, int service_fd,
                   struct tw_error *error) {
    const struct tw_attach_args args = {.library = library_fd < 0 ? "/" TW_AGENT_LIBRARY
                                                                  : TW_AGENT_LIBRARY,
                                        .library_fd = library_fd,
                                        .profiler_fd = service_fd,
                                        .timeout_ms = TW_ATTACH_PATIENCE_MS};
    return tw_attach_attach(pid, door, &args, error);
}

int tw_agent_load(pid_t pid, int service_fd, struct tw_error *error) {
    TW_AUTO_CLOSE int library_fd = tw_agent_copy(error);
    return library_fd < 0 ? library_fd
                          : request(pid, TW_ATTACH_DOOR_SDK, library_fd, service_fd, error);
}

int tw_agent_hand_over(pid_t pid, int service_fd, struct tw_error *error) {
    return request(pid, TW_ATTACH_DOOR_AGENT, -1, service_fd, error);
}

static int detach_at(pid_t pid, enum tw_attach_door door, struct tw_error *error) {
    const int rc = tw_attach_detach(pid, door, TW_ATTACH_PATIENCE_MS, error);
    return rc == -ECONNREFUSED ? -ENOENT : rc;
}

/* The server goes first, since it must learn that what it loaded is gone. */
int tw_profiler_remove(pid_t pid, struct tw_error *error) {
    int rc = tw_attach_server_reach(pid, error);
    if (rc == 0)
        rc = detach_at(pid, TW_ATTACH_DOOR_SDK, error);
    if (rc == -ENOENT || rc == -ECONNREFUSED)
        rc = detach_at(pid, TW_ATTACH_DOOR_AGENT, error);
    if (rc == -ENOENT)
        return tw_error_set(error, rc,
                            "nothing is attached to process %d; 'tracewire attach %d' loads the "
                            "agent",
                            pid, pid);
    return rc;
}
