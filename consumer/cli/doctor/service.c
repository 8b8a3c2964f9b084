/* The checks of our own programs: the daemon's sockets, the probes and the state folder. */

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "common/ipc/socket.h"
#include "common/system/folders.h"
#include "common/text/text.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/doctor/checks.h"
#include "consumer/cli/support/message.h"
#include "proto/perfetto/service_state.pb.h"

enum {
    PATIENCE_MS = 3000 /* a daemon that has just restarted keeps consumers waiting for 2 s */
};

/* Connects, and leaves without a word. */
static struct tw_finding knock(const char *name, const char *variable, const char *if_denied,
                               bool has_daemon) {
    char fix[256];
    snprintf(fix, sizeof fix, "correct or unset %s", variable);
    struct tw_address address;
    const int rc = tw_address_parse(&address, name);
    if (rc < 0)
        return tw_finding_broken(fix, "cannot use '%s': %s", tw_shown(name).text,
                                 tw_address_problem(rc));
    TW_AUTO_CLOSE int fd = tw_socket_connect(&address);
    if (fd >= 0)
        return tw_finding_ok("%s accepts this user", tw_shown(name).text);
    if (fd == -EACCES)
        return tw_finding_limited(if_denied, "%s is closed to user %u", tw_shown(name).text,
                                  geteuid());
    if (fd == -EAGAIN)
        return tw_finding_broken("restart the daemon", "the daemon at %s has stopped accepting",
                                 tw_shown(name).text);
    if (fd != -ENOENT && fd != -ECONNREFUSED)
        return tw_finding_broken(fix, "cannot connect to %s: %s", tw_shown(name).text,
                                 strerror(-fd));
    snprintf(fix, sizeof fix,
             has_daemon ? "set %s to the socket that the daemon names in its log"
                        : "start tracewired, or set %s to its socket; `tracewire record -- "
                          "COMMAND` needs no daemon",
             variable);
    return tw_finding_limited(fix, "no daemon is listening at %s", tw_shown(name).text);
}

struct tw_finding tw_check_consumer_socket(struct tw_examination *examination) {
    const char *name = tw_consumer_socket_name();
    const struct tw_finding door =
        knock(name, TW_CONSUMER_SOCKET_VARIABLE,
              "join the socket's group and log in again (under systemd: `sudo usermod -aG "
              "tracewire $USER`), or start tracewired with --consumer-group",
              false);
    if (door.verdict != TW_VERDICT_OK)
        return door;
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_service_open(&consumer, (struct tw_consumer_options){.connect_timeout_ms = PATIENCE_MS},
                        &error) < 0)
        return tw_finding_broken("raise `ulimit -n`", "%s", error.text);
    if (tw_consumer_get_state(consumer, NULL, NULL) < 0)
        return tw_finding_broken(
            "read the daemon's log, and check that " TW_CONSUMER_SOCKET_VARIABLE
            " names its consumer socket",
            "%s", tw_consumer_last_result(consumer)->message);
    const struct tw_span state = tw_service_answer(consumer);
    examination->has_daemon = true;
    examination->has_probes = tw_state_has_source(state, "linux.ftrace");
    return tw_finding_ok(
        "%s answers at %s",
        tw_printable(tw_wire_find(state, perfetto_ServiceState_tracing_service_version_tag).bytes)
            .text,
        tw_shown(name).text);
}

struct tw_finding tw_check_producer_socket(struct tw_examination *examination) {
    const char *name = tw_producer_socket_name();
    struct tw_address address;
    if (tw_address_parse(&address, name) == -EAFNOSUPPORT)
        return tw_finding_limited(
            "for programs on the daemon's machine, set " TW_PRODUCER_SOCKET_VARIABLE
            " to its local socket",
            "%s is a network address, which was not tried", tw_shown(name).text);
    const struct tw_finding door =
        knock(name, TW_PRODUCER_SOCKET_VARIABLE,
              "open it and its folder to this user; see tracewired --set-socket-permissions",
              examination->has_daemon);
    if (door.verdict == TW_VERDICT_LIMITED && examination->has_daemon)
        return tw_finding_broken(
            door.fix, "%s, so programs cannot reach the daemon that is running", door.text);
    return door;
}

struct tw_finding tw_check_probes(struct tw_examination *examination) {
    if (examination->has_probes)
        return tw_finding_ok("the daemon has a producer of kernel events and system statistics");
    if (!examination->has_daemon)
        return tw_finding_limited("see to the consumer socket first; `record -- COMMAND` and "
                                  "`profile` start their own probes",
                                  "there is no daemon to ask");
    return tw_finding_limited(
        "run `sudo systemctl start tracewire-probes`, or `sudo -E tracewire-probes &`",
        "tracewire-probes is not connected to the daemon");
}

/* Whether the folder could be written, or made. */
static int check_writable(struct tw_path folder) {
    struct stat status;
    char *path = folder.text;
    while (stat(path, &status) < 0) {
        if (errno != ENOENT || strcmp(path, ".") == 0)
            return -errno;
        path = dirname(path);
    }
    if (!S_ISDIR(status.st_mode))
        return -ENOTDIR;
    return faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) < 0 ? -errno : 0;
}

struct tw_finding tw_check_state_folder(struct tw_examination *examination) {
    (void)examination;
    static const char fix[] = "set " TW_STATE_VARIABLE " to a folder that you can write";
    const struct tw_path folder = tw_state_folder();
    if (!folder.text[0])
        return tw_finding_limited(
            fix, "there is none, as HOME is not set, so this user's services keep no catalog");
    const int rc = check_writable(folder);
    if (rc < 0)
        return tw_finding_limited(fix, "cannot keep a catalog in %s: %s",
                                  tw_shown(folder.text).text, strerror(-rc));
    return tw_finding_ok("this user can keep a catalog in %s", tw_shown(folder.text).text);
}
