/* Credentials, a daemon that listens for remote consumers, and a way to it. All on loopback. */
#pragma once

#include "tests/support/daemon.h"

/* Makes the folders `ca`, `daemon` (for 127.0.0.1, ::1 and localhost) and `alice` (a recorder),
 * unless they exist. Skips the test in a build without TLS. */
void tw_make_credentials(void);

/* Makes the folder `name`, with a role such as "viewer". */
void tw_issue(const char *name, const char *role);

struct tw_remote_daemon {
    struct tw_process process;
    uint16_t port;
    const char *address; /* 127.0.0.1:PORT */
};

/* Makes the credentials and starts tracewired on a free port, with these further flags. */
struct tw_remote_daemon tw_start_remote_daemon(const char *flags);

/* For one that the test has spawned itself. */
struct tw_remote_daemon tw_await_remote_daemon(struct tw_process process);

/* A blocking TCP connection to that port of 127.0.0.1. */
int tw_connect_to_port(uint16_t port);

/* A plain, blocking socket whose bytes a child process carries over TLS with these credentials.
 * When either end closes, or the daemon refuses, so does the other. */
int tw_tls_bridge(uint16_t port, const char *credentials);
