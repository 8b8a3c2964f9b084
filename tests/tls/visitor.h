/* Clients of a listening daemon: one of bare OpenSSL, which shares none of the product's code, and
 * a scripted consumer. */
#pragma once

#include <openssl/ssl.h>

#include "tests/service/rig/scenario.h"
#include "tests/tls/rig.h"

/* Shakes hands on `fd`, which it closes, and makes one request. Returns "served", or OpenSSL's
 * words for the failure. `credentials` may be NULL. */
const char *visit_on(int fd, const char *credentials, int newest_version);

const char *visit(struct tw_remote_daemon daemon, const char *credentials);

struct consumer *remote_consumer(struct tw_remote_daemon daemon, const char *credentials);

/* The audit table of a daemon that has stopped, a row a line: "NAME|ACTION|OUTCOME|DETAIL". */
const char *audit_rows(void);

/* Reads and discards until the daemon hangs up. */
void await_hangup(int fd);
