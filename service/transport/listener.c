#include "service/transport/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "common/ipc/socket.h"
#include "common/text/text.h"

enum {
    RETRY_MS = 100,
    NETWORK_BATCH = 8,
};

struct tw_listener {
    uv_poll_t poll;
    int fd;
    struct tw_timer retry;
    struct tw_listener_events events;
    void *context;
    bool is_network, is_abstract;
    mode_t mode;
    gid_t group;
    char *path; /* of the file that we made, if any */
    struct stat file;
};

#define NAME(endpoint) tw_printable(tw_span_of_text((endpoint)->name)).text

static bool is_in_group(int fd, const struct ucred *peer, gid_t group) {
    TW_AUTO_FREE gid_t *groups = malloc(NGROUPS_MAX * sizeof *groups);
    socklen_t size = NGROUPS_MAX * sizeof *groups;
    if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        size = 0;
    for (size_t i = 0; i < size / sizeof *groups; i++)
        if (groups[i] == group)
            return true;
    return peer->gid == group;
}

/* What the kernel would decide, if the socket had a file. */
static bool may_connect(const struct tw_listener *listener, int fd) {
    struct ucred peer = {.uid = (uid_t)-1, .gid = (gid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (listener->mode & S_IWOTH || peer.uid == 0 || peer.uid == geteuid() ||
        (listener->mode & S_IWGRP && is_in_group(fd, &peer, listener->group)))
        return true;
    listener->events.refuse(listener->context, peer.uid);
    return false;
}

static void hand_over(const struct tw_listener *listener, int fd) {
    if (listener->is_network)
        tw_tcp_tune(fd);
    if (listener->is_abstract && !may_connect(listener, fd))
        close(fd);
    else
        listener->events.accept(listener->context, fd);
}

static void on_pending(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct tw_listener *listener = TW_CONTAINER_OF(poll, struct tw_listener, poll);
    for (int i = 0; i < (listener->is_network ? NETWORK_BATCH : SOMAXCONN + 1); i++) {
        const int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        const int code = errno;
        const bool is_full = code == EMFILE || code == ENFILE;
        if (fd >= 0) {
            hand_over(listener, fd);
        } else if (code == EAGAIN || (is_full && i > 0)) {
            return; /* a full table fails the call even if nobody is waiting; the poll will tell */
        } else if (code != ECONNABORTED && code != EINTR &&
                   !(is_full && listener->events.free_descriptor(listener->context))) {
            /* The connection stays pending, so polling on would spin. */
            tw_log(listener->retry.loop, TW_LOG_ERROR,
                   "cannot accept a client: %s; raise the limit on open files (ulimit -n)",
                   strerror(code));
            uv_poll_stop(poll);
            tw_timer_start(&listener->retry, RETRY_MS);
            return;
        }
    }
}

static void on_retry(struct tw_timer *timer) {
    struct tw_listener *listener = TW_CONTAINER_OF(timer, struct tw_listener, retry);
    uv_poll_start(&listener->poll, UV_READABLE, on_pending);
}

static int remove_stale(const struct tw_endpoint *endpoint, const struct tw_address *address,
                        struct tw_error *error) {
    TW_AUTO_CLOSE int probe = tw_socket_connect(address);
    struct stat file;
    if (probe >= 0 || probe == -EAGAIN || endpoint->name[0] == '@')
        return tw_error_set(error, -EADDRINUSE,
                            "another tracing service is running on %s; stop it, or choose other "
                            "sockets with " TW_PRODUCER_SOCKET_VARIABLE
                            " and " TW_CONSUMER_SOCKET_VARIABLE,
                            NAME(endpoint));
    if (lstat(endpoint->name, &file) == 0 && !S_ISSOCK(file.st_mode))
        return tw_error_set(error, -EEXIST, "%s exists and is not a socket; move it away",
                            NAME(endpoint));
    if (probe != -ECONNREFUSED || unlink(endpoint->name) < 0)
        return tw_error_set(error, -EACCES,
                            "%s belongs to another user's service; remove it as that user, or "
                            "choose another socket",
                            NAME(endpoint));
    return 0;
}

static int bind_name(struct tw_listener *listener, const struct tw_endpoint *endpoint,
                     struct tw_error *error) {
    struct tw_address address;
    int rc = tw_address_parse(&address, endpoint->name);
    if (rc < 0)
        return tw_error_set(error, rc, "cannot listen on '%s': %s", NAME(endpoint),
                            tw_address_problem(rc));
    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    rc = listener->fd < 0 ? -1 : bind(listener->fd, (struct sockaddr *)&address.un, address.size);
    if (rc < 0 && errno == EADDRINUSE) {
        if ((rc = remove_stale(endpoint, &address, error)) < 0)
            return rc;
        rc = bind(listener->fd, (struct sockaddr *)&address.un, address.size);
    }
    if (rc < 0)
        return tw_error_set(
            error, -errno, "cannot listen on %s: %s; %s", NAME(endpoint), strerror(errno),
            tw_remedy(-errno, "choose a folder that exists and that you can write"));
    if (endpoint->name[0] == '@')
        return 0;
    /* Nobody can connect before listen(), so there is no moment with the wrong mode. */
    listener->path = realpath(endpoint->name, NULL);
    if (!listener->path || stat(listener->path, &listener->file) < 0 ||
        (endpoint->group != (gid_t)-1 && chown(listener->path, (uid_t)-1, endpoint->group) < 0) ||
        chmod(listener->path, endpoint->mode) < 0)
        return tw_error_set(error, -errno,
                            "cannot set the permissions of %s: %s; choose a group that you are in",
                            NAME(endpoint), strerror(errno));
    return 0;
}

/* By the socket itself, since of an inherited one nothing else is known. */
static int classify_local(struct tw_listener *listener, const struct tw_endpoint *endpoint,
                          struct tw_error *error) {
    struct sockaddr_un own = {.sun_family = AF_UNIX};
    getsockname(listener->fd, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    listener->is_abstract = own.sun_path[0] == '\0';
    if (own.sun_family == AF_UNIX)
        return 0;
    return tw_error_set(error, -EAFNOSUPPORT,
                        "%s is a network socket, whose peers would not be authenticated; pass a "
                        "Unix socket, and use --listen or --enable-relay-endpoint-on",
                        NAME(endpoint));
}

static int bind_address(const struct addrinfo *address) {
    TW_AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* A restart need not wait for the last run's connections to time out. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) < 0)
        return -errno;
    return tw_take_fd(&fd);
}

static int bind_port(struct tw_listener *listener, const struct tw_endpoint *endpoint,
                     struct tw_error *error) {
    struct tw_host_port where;
    struct addrinfo *addresses;
    int rc = tw_host_port_parse(&where, endpoint->name, error);
    if (rc < 0 || (rc = tw_host_port_resolve(&where, &addresses, error)) < 0)
        return rc;
    rc = -EADDRNOTAVAIL;
    for (const struct addrinfo *each = addresses; each && rc < 0 && rc != -EADDRINUSE;
         each = each->ai_next)
        rc = bind_address(each);
    freeaddrinfo(addresses);
    if (rc < 0)
        return tw_error_set(
            error, rc,
            "cannot listen on %s: %s; choose an address of this machine, and a free "
            "port above 1023",
            NAME(endpoint), strerror(-rc));
    listener->fd = rc;
    return 0;
}

struct tw_tcp_name tw_listener_name(const struct tw_listener *listener) {
    return tw_tcp_own_name(listener->fd);
}

static void release_socket(struct tw_listener *listener) {
    struct stat now;
    if (listener->path && stat(listener->path, &now) == 0 && now.st_ino == listener->file.st_ino &&
        now.st_dev == listener->file.st_dev)
        unlink(listener->path);
    free(listener->path);
    tw_close_slot(&listener->fd);
}

static int start(struct tw_listener **out, struct tw_loop *loop, bool is_network,
                 const struct tw_endpoint *endpoint, struct tw_listener_events events,
                 void *context, struct tw_error *error) {
    struct tw_listener *listener = malloc(sizeof *listener);
    if (!listener)
        return tw_error_no_memory(error);
    *listener =
        (struct tw_listener){.fd = endpoint->inherited_fd,
                             .events = events,
                             .context = context,
                             .is_network = is_network,
                             .mode = endpoint->mode,
                             .group = endpoint->group == (gid_t)-1 ? getegid() : endpoint->group};
    int rc =
        listener->fd >= 0 ? 0 : (is_network ? bind_port : bind_name)(listener, endpoint, error);
    if (rc == 0 && !is_network)
        rc = classify_local(listener, endpoint, error);
    /* Inherited on accepting, so that no first byte comes without its sender's name. */
    setsockopt(listener->fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    if (rc == 0 &&
        (listen(listener->fd, SOMAXCONN) < 0 || fcntl(listener->fd, F_SETFD, FD_CLOEXEC) < 0 ||
         uv_poll_init(&loop->uv, &listener->poll, listener->fd) < 0))
        rc = tw_error_set(error, -EINVAL, "cannot listen on %s: %s; pass a bound stream socket",
                          NAME(endpoint), strerror(errno));
    if (rc < 0) {
        release_socket(listener);
        free(listener);
        return rc;
    }
    tw_timer_init(&listener->retry, loop, on_retry);
    on_retry(&listener->retry);
    *out = listener;
    return 0;
}

int tw_listener_new(struct tw_listener **out, struct tw_loop *loop,
                    const struct tw_endpoint *endpoint, struct tw_listener_events events,
                    void *context, struct tw_error *error) {
    return start(out, loop, false, endpoint, events, context, error);
}

int tw_listener_new_on_network(struct tw_listener **out, struct tw_loop *loop, const char *name,
                               struct tw_listener_events events, void *context,
                               struct tw_error *error) {
    return start(out, loop, true, &(struct tw_endpoint){name, .inherited_fd = -1}, events, context,
                 error);
}

static void on_closed(uv_handle_t *handle) {
    free(TW_CONTAINER_OF(handle, struct tw_listener, poll));
}

void tw_listener_close(struct tw_listener *listener) {
    if (!listener)
        return;
    tw_timer_stop(&listener->retry);
    uv_close((uv_handle_t *)&listener->poll, on_closed);
    release_socket(listener);
}
