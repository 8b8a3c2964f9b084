#include "tests/links/proxy.h"

#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/un.h>

#include "common/ipc/socket.h"

enum {
    CHECK_MS = 5
};

union address {
    struct sockaddr any;
    struct sockaddr_in ip;
    struct sockaddr_un local;
};

static socklen_t size_of(const union address *address) {
    return address->any.sa_family == AF_INET ? sizeof address->ip : sizeof address->local;
}

static void send_all(int fd, const uint8_t *data, size_t size) {
    if (size > 0 && send(fd, data, size, MSG_NOSIGNAL) != (ssize_t)size)
        _exit(0);
}

static size_t receive(int fd, uint8_t *block, size_t size) {
    const ssize_t got = read(fd, block, size);
    if (got <= 0)
        _exit(0);
    return (size_t)got;
}

/* `sent` counts this connection's bytes. A fault falls at an exact byte, so usually in a frame. */
static void pass_down(struct tw_proxy *proxy, int daemon, int client, size_t *sent) {
    static uint8_t block[64 * TW_KIB];
    size_t size = receive(daemon, block, sizeof block);
    const size_t limit = proxy->bytes_per_fault;
    const bool fails = proxy->n_happened<proxy->n_faults && * sent + size> limit;
    const size_t sound = !fails ? size : limit > *sent ? limit - *sent : 0;
    if (fails && proxy->flips)
        block[sound] ^= 1;
    else
        size = sound;
    const unsigned index = fails ? proxy->n_happened++ : 0;
    proxy->bytes_passed += size;
    *sent += size;
    send_all(client, block, size);
    if (!fails || proxy->flips)
        return;
    while (index < proxy->n_freezes && !proxy->is_down)
        poll(NULL, 0, CHECK_MS);
    _exit(0);
}

static _Noreturn void carry(struct tw_proxy *proxy, int client, const union address *target) {
    const int daemon = socket(target->any.sa_family, SOCK_STREAM, 0);
    if (connect(daemon, &target->any, size_of(target)) < 0)
        _exit(0);
    for (size_t sent = 0; !proxy->is_down;) {
        struct pollfd ready[] = {{.fd = client, .events = POLLIN},
                                 {.fd = daemon, .events = POLLIN}};
        poll(ready, proxy->is_stalled ? 0 : TW_COUNT(ready), CHECK_MS);
        uint8_t block[4 * TW_KIB];
        if (ready[0].revents)
            send_all(daemon, block, receive(client, block, sizeof block));
        if (ready[1].revents)
            pass_down(proxy, daemon, client, &sent);
    }
    _exit(0);
}

/* `own` gets the port that was chosen. */
static struct tw_proxy *start(union address *own, union address target) {
    struct tw_proxy *proxy =
        mmap(NULL, sizeof *proxy, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(proxy != MAP_FAILED);
    TW_AUTO_CLOSE int listener = socket(own->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(bind(listener, &own->any, size_of(own)) == 0 && listen(listener, SOMAXCONN) == 0);
    ck_assert(getsockname(listener, &own->any, &(socklen_t){size_of(own)}) == 0);
    const pid_t pid = fork();
    ck_assert_int_ge(pid, 0);
    if (pid > 0)
        return proxy;
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        TW_AUTO_CLOSE int client = accept(listener, NULL, NULL);
        if (client >= 0 && fork() == 0)
            carry(proxy, client, &target);
    }
}

static union address loopback(uint16_t port) {
    return (union address){.ip = {.sin_family = AF_INET,
                                  .sin_port = htons(port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
}

static union address socket_at(const char *path) {
    union address address = {.local.sun_family = AF_UNIX};
    snprintf(address.local.sun_path, sizeof address.local.sun_path, "%s", path);
    return address;
}

struct tw_proxy *tw_proxy_to_port(uint16_t port) {
    union address own = loopback(0);
    struct tw_proxy *proxy = start(&own, loopback(port));
    proxy->address = tw_text("127.0.0.1:%d --credentials alice", ntohs(own.ip.sin_port));
    return proxy;
}

struct tw_proxy *tw_proxy_to_socket(void) {
    const char *path = tw_text("%s.proxy", tw_consumer_socket_name());
    union address own = socket_at(path);
    struct tw_proxy *proxy = start(&own, socket_at(tw_consumer_socket_name()));
    proxy->address = path;
    return proxy;
}

void tw_proxy_plan_faults(struct tw_proxy *proxy, unsigned n_faults, size_t bytes_per_fault) {
    proxy->bytes_per_fault = bytes_per_fault;
    proxy->n_faults = proxy->n_happened + n_faults;
}
