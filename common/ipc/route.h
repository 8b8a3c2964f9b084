/* How a remote daemon is named, and what each spelling means. */
#pragma once

#include <stdbool.h>

#include "common/ipc/network.h"

enum tw_route_kind {
    TW_ROUTE_TLS,         /* HOST:PORT */
    TW_ROUTE_SSH,         /* ssh://[USER@]HOST[:PORT] */
    TW_ROUTE_UNENCRYPTED, /* unencrypted://HOST:PORT, on loopback */
    TW_ROUTE_SOCKET,      /* a path or an @name that something forwards */
};

/* No part begins with a dash, or holds anything that a shell would act on: ssh pastes the host and
 * the user into the commands of its configuration. A part that was not given is empty, or 0. */
struct tw_route {
    enum tw_route_kind kind;
    char user[128];
    struct tw_host_port peer;
};

/* Returns 0, or -EINVAL with `error` set. */
int tw_route_parse(struct tw_route *route, const char *text, struct tw_error *error);

/* Likewise: TLS needs credentials, and no other route may have any. */
int tw_route_check_credentials(const struct tw_route *route, const char *text, bool has_credentials,
                               struct tw_error *error);
