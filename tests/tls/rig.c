#include "tests/tls/rig.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>

#include "common/ipc/network.h"
#include "common/tls/tls.h"

void tw_issue(const char *name, const char *role) {
    tw_run_ok("tracewire cert issue ca %s -o %s --role %s", name, name, role);
}

void tw_make_credentials(void) {
    if (!TW_HAS_TLS)
        tw_test_skip("a build with TLS");
    if (access("ca", F_OK) == 0)
        return;
    tw_run_ok("tracewire cert new-ca ca && tracewire cert issue ca daemon -o daemon "
              "--host 127.0.0.1 --host ::1 --host localhost");
    tw_issue("alice", "recorder");
}

struct tw_remote_daemon tw_await_remote_daemon(struct tw_process process) {
    static const char prefix[] = "listening on 127.0.0.1:";
    TW_WAIT_UNTIL(tw_has_printed(process, " for producers and "));
    const char *line = strstr(tw_read_file(process.err_path, NULL), prefix);
    ck_assert_ptr_nonnull(line);
    const uint16_t port = (uint16_t)strtoul(line + strlen(prefix), NULL, 10);
    return (struct tw_remote_daemon){process, port, tw_text("127.0.0.1:%u", port)};
}

struct tw_remote_daemon tw_start_remote_daemon(const char *flags) {
    tw_make_credentials();
    return tw_await_remote_daemon(
        tw_spawn("exec tracewired --listen 127.0.0.1:0 --credentials daemon %s", flags));
}

int tw_connect_to_port(uint16_t port) {
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(fd, (const struct sockaddr *)&address, sizeof address), 0);
    tw_tcp_tune(fd);
    return fd;
}

static void await(int fd, bool writes) {
    poll(&(struct pollfd){fd, .events = writes ? POLLOUT : POLLIN}, 1, -1);
}

static bool carry_out(struct tw_tls *tls, int far, int near) {
    uint8_t block[64 * TW_KIB];
    const ssize_t got = recv(near, block, sizeof block, MSG_DONTWAIT);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    for (ssize_t at = 0; at < got;) {
        const ssize_t sent = tw_tls_send(tls, tw_span_of(block + at, (size_t)(got - at)));
        if (sent == -EAGAIN)
            await(far, true);
        else if (sent < 0)
            return false;
        else
            at += sent;
    }
    return true;
}

/* The test may not read until it has sent everything, so that must go on meanwhile. */
static bool carry_in(struct tw_tls *tls, int far, int near) {
    uint8_t block[64 * TW_KIB];
    const ssize_t got = tw_tls_receive(tls, block, sizeof block);
    for (ssize_t at = 0; at < got;) {
        const ssize_t sent =
            send(near, block + at, (size_t)(got - at), MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0)
            at += sent;
        else if (errno == EAGAIN && carry_out(tls, far, near))
            poll(&(struct pollfd){near, .events = POLLIN | POLLOUT}, 1, -1);
        else
            return false;
    }
    return got > 0 || got == -EAGAIN;
}

static _Noreturn void carry(struct tw_tls *tls, int far, int near) {
    while (tw_tls_handshake(tls) == -EAGAIN)
        await(far, tw_tls_wants_to_write(tls));
    struct pollfd both[] = {{far, .events = POLLIN}, {near, .events = POLLIN}};
    while (carry_in(tls, far, near) && carry_out(tls, far, near))
        poll(both, TW_COUNT(both), tw_tls_has_input(tls) ? 0 : -1);
    _exit(0);
}

int tw_tls_bridge(uint16_t port, const char *credentials) {
    struct tw_credentials *loaded = NULL;
    struct tw_tls *tls = NULL;
    struct tw_error error = {0};
    TW_AUTO_CLOSE int far = tw_connect_to_port(port);
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    ck_assert_int_eq(fcntl(far, F_SETFL, O_NONBLOCK), 0);
    if (tw_credentials_load(&loaded, credentials, TW_TLS_CONSUMER, &error) < 0 ||
        tw_tls_new(&tls, loaded, far, "127.0.0.1", &error) < 0)
        ck_abort_msg("%s", error.text);
    if (fork() == 0) {
        /* The test's other connections must end when it closes them. */
        for (int fd = STDERR_FILENO + 1; fd < ends[1] + 4096; fd++)
            if (fd != far && fd != ends[1])
                close(fd);
        carry(tls, far, ends[1]);
    }
    tw_tls_free(tls);
    tw_credentials_free(loaded);
    close(ends[1]);
    return ends[0];
}
