/* Requests and peers that are turned away, while the target carries on. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "common/attach/server.h"
#include "common/attach/target.h"
#include "tests/attach/rig.h"

enum {
    STRANGER = 54322,
    HEADER = sizeof(struct tw_attach_header),
};

#define V1 TW_ATTACH_MAGIC, TW_ATTACH_VERSION

static const struct {
    struct tw_attach_header header;
    char body[8];
    size_t n_sent;
    int code;
    const char *text;
} bad[] = {
    {{V1, HEADER, TW_ATTACH_DETACH, 0, 0, 0, 0}, "", 3, -EBADMSG, "magic"},
    {{V1, HEADER, TW_ATTACH_DETACH, 0, 0, 0, 0}, "", 20, -EBADMSG, "truncated"},
    {{V1, HEADER + 3, TW_ATTACH_ATTACH, 0, 9, 3, 0}, "/a", HEADER + 2, -EBADMSG, "truncated"},
    {{V1, 60000, TW_ATTACH_ATTACH, 0, 9, 3, 0}, "/a", 60000, -EMSGSIZE, "60000 bytes"},
    {{V1, HEADER, 77, 0, 0, 0, 0}, "", HEADER, -EOPNOTSUPP, "type 77"},
    {{7, 1, HEADER, TW_ATTACH_DETACH, 0, 0, 0, 0}, "", HEADER, -EBADMSG, "magic"},
    {{TW_ATTACH_MAGIC, 9, HEADER, TW_ATTACH_DETACH, 0, 0, 0, 0},
     "",
     HEADER,
     -EPROTONOSUPPORT,
     "version 9 and the process version 1"},
    {{V1, HEADER + 3, TW_ATTACH_ATTACH, 0, 9, 4, UINT32_MAX}, "/a", HEADER + 3, -EBADMSG, "add up"},
    {{V1, HEADER + 2, TW_ATTACH_ATTACH, 0, 9, 2, 0}, "/a", HEADER + 2, -EBADMSG, "NUL"},
    {{V1, HEADER + 4, TW_ATTACH_ATTACH, 0, 9, 4, 0}, "/\0a", HEADER + 4, -EBADMSG, "NUL"},
    {{V1, HEADER, TW_ATTACH_ATTACH, 0, 9, 0, 0}, "", HEADER, -EBADMSG, "NUL"},
    {{V1, HEADER + 2, TW_ATTACH_ATTACH, 0, 9, 2, 0}, "a", HEADER + 2, -EBADMSG, "absolute"},
    {{V1, HEADER + 3, TW_ATTACH_ATTACH, 0, 0, 3, 0}, "/a", HEADER + 3, -EBADMSG, "time-out"},
    {{V1, HEADER + 3, TW_ATTACH_ATTACH, 1, 9, 3, 0}, "/a", HEADER + 3, -EBADMSG, "descriptors"},
    {{V1, HEADER + 3, TW_ATTACH_ATTACH, 4, 9, 3, 0}, "/a", HEADER + 3, -EBADMSG, "unknown flags"},
    {{V1, HEADER, TW_ATTACH_DETACH, 0, 9, 0, 0}, "", HEADER, -EBADMSG, "no arguments"},
};

static struct tw_attach_reply read_reply(int fd) {
    struct tw_attach_reply reply = {0};
    ck_assert_int_gt(recv(fd, &reply, sizeof reply, 0), 0);
    close(fd);
    return reply;
}

static void assert_unharmed(pid_t pid) {
    ck_assert_int_eq(status_of(pid), TW_ATTACH_NONE_REQUESTED);
    ck_assert_int_eq(attach_copy(pid, RED, -1), 0);
}

TW_TEST(malformed_requests_are_refused_with_their_fault) {
    const pid_t pid = start_listening_target().pid;
    static char message[60000];
    for (size_t i = 0; i < TW_COUNT(bad); i++) {
        memcpy(message, &bad[i].header, HEADER);
        memcpy(message + HEADER, bad[i].body, sizeof bad[i].body);
        const int fd = knock(pid);
        ck_assert_int_eq(send(fd, message, bad[i].n_sent, 0), (ssize_t)bad[i].n_sent);
        const struct tw_attach_reply reply = read_reply(fd);
        TW_ASSERT_CONTAINS(reply.message, bad[i].text);
        ck_assert_int_eq(reply.code, bad[i].code);
    }
    assert_unharmed(pid);
}

TW_TEST(a_silent_client_is_dropped_and_the_next_is_served) {
    const pid_t pid = start_listening_target().pid;
    const int silent = knock(pid);
    assert_unharmed(pid);
    ck_assert_int_eq(read_reply(silent).code, -ETIMEDOUT);
}

/* The socket is made as root, because the client would not get as far for a stranger. */
static int ask_as_stranger(pid_t pid) {
    struct tw_attach_target target;
    ck_assert_int_eq(tw_attach_target_find(&target, pid, NULL), 0);
    const int fd = tw_attach_target_socket(&target, NULL);
    struct sockaddr_un address;
    const socklen_t length =
        tw_attach_address(&address, TW_ATTACH_DOOR_SDK, target.pid_namespace, target.inner_pid);
    const struct tw_attach_header request = {V1, HEADER, TW_ATTACH_GET_VERSION, 0, 0, 0, 0};
    const pid_t stranger = fork();
    if (stranger == 0) {
        if (setresuid(STRANGER, STRANGER, STRANGER) < 0 || detach(pid) != -EPERM ||
            connect(fd, (struct sockaddr *)&address, length) < 0)
            _exit(1);
        send(fd, &request, sizeof request, MSG_NOSIGNAL);
        _exit(0);
    }
    int status;
    ck_assert_int_eq(waitpid(stranger, &status, 0), stranger);
    ck_assert_int_eq(status, 0);
    return read_reply(fd).code;
}

TW_TEST(another_user_is_refused) {
    if (geteuid() != 0)
        tw_test_skip("root");
    const pid_t pid = start_listening_target().pid;
    ck_assert_int_eq(ask_as_stranger(pid), -EPERM);
    assert_unharmed(pid);
}

static pid_t start_container(const char *arguments) {
    const pid_t pid = start_target("", TW_ATTACH_ALWAYS, arguments).pid;
    if (pid == 0)
        tw_test_skip("root and user namespaces");
    TW_WAIT_UNTIL(is_listening(pid) || last_error.code != -ECONNREFUSED);
    return pid;
}

TW_TEST_ROWS(a_rootless_container_admits_the_hosts_root_but_no_stranger, 2) {
    const pid_t pid = start_container(row ? "0 0" : "0 1000");
    ck_assert_int_eq(ask_as_stranger(pid), -EPERM);
    assert_unharmed(pid);
}

TW_TEST(a_stranger_is_not_taken_for_the_containers_nobody) {
    ck_assert_int_eq(ask_as_stranger(start_container("0 65534")), -EPERM);
}

TW_TEST(the_client_sends_nothing_to_a_squatter) {
    const pid_t pid = start_target("", TW_ATTACH_OFF, "0").pid;
    struct tw_attach_target target;
    ck_assert_int_eq(tw_attach_target_find(&target, pid, NULL), 0);
    struct sockaddr_un address;
    const socklen_t length =
        tw_attach_address(&address, TW_ATTACH_DOOR_SDK, target.pid_namespace, target.inner_pid);
    const int squatter = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    ck_assert_int_eq(bind(squatter, (struct sockaddr *)&address, length), 0);
    ck_assert_int_eq(listen(squatter, 1), 0);
    ck_assert_int_eq(attach_path(pid, RED, "secret"), -EADDRINUSE);
    char byte;
    ck_assert_int_eq(recv(accept(squatter, NULL, NULL), &byte, 1, 0), 0);
}

TW_TEST(the_client_names_both_versions) {
    int ready[2];
    ck_assert_int_eq(pipe(ready), 0);
    const pid_t newer = fork();
    if (newer == 0) {
        const int listener = tw_attach_listen(TW_ATTACH_DOOR_SDK);
        close(ready[1]);
        int client;
        while ((client = tw_attach_accept(listener)) < 0)
            usleep(1000);
        send(client, (uint32_t[]){TW_ATTACH_MAGIC, 5}, 2 * sizeof(uint32_t), 0);
        pause();
    }
    close(ready[1]);
    ck_assert_int_eq(read(ready[0], &(char){0}, 1), 0);
    ck_assert_int_eq(detach(newer), -EPROTONOSUPPORT);
    TW_ASSERT_CONTAINS(last_error.text, tw_text("version 1 and process %d version 5", newer));
    kill(newer, SIGKILL);
    waitpid(newer, NULL, 0);
    ck_assert_int_eq(detach(newer), -ESRCH);
}
