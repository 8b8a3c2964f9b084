/* A connection to the fleet's NATS servers. Calls block, and any thread may make them. A lost
 * connection is made again for ever, and a call retries through that, or through an election, for
 * as long as its patience lasts.
 *
 * Failures, each with a text that names the remedy:
 *   -EHOSTUNREACH  no server can be reached       -ETIMEDOUT  a stream has no leader, or no answer
 *   -EACCES        the credentials are refused    -EPERM      the permissions forbid it
 *   -EPROTO        TLS failed                     -ENOTSUP    the server has no JetStream
 *   -ENOENT        the stream does not exist      -ENOSPC     the stream is full
 *   -EMSGSIZE      the record is too large        -ECANCELED  tw_bus_interrupt() was called
 *   -EINVAL        bad options                    -EIO        any other refusal
 *   -EBUSY         the stream is being pruned */
#pragma once

#include "common/base/error.h"
#include "consumer/fleet/bus/names.h"

/* The strings are borrowed for the life of the bus. All but `urls` may be NULL. */
struct tw_bus_options {
    const char *urls;          /* separated by commas */
    const char *host;          /* an agent's name; NULL for an operator */
    const char *user;          /* with a password, defaults to `host`, or to "operator" */
    const char *password_file; /* else TRACEWIRE_NATS_PASSWORD */
    const char *creds_file;
    const char *nkey_file; /* holds the seed */
    const char *tls_ca_file;
    const char *tls_cert_file;
    const char *tls_key_file;
    uint32_t patience_ms; /* 0 is 20 s, which outlasts an election */
};

struct tw_bus;

/* Tries each server once. */
int tw_bus_connect(struct tw_bus **out, const struct tw_bus_options *options,
                   struct tw_error *error);

void tw_bus_free(struct tw_bus *bus);

#define TW_AUTO_BUS TW_AUTO(tw_bus_drop)

static inline void tw_bus_drop(struct tw_bus **slot) {
    tw_bus_free(*slot);
}

/* Whether the same call may succeed later with nobody changing anything. */
static inline bool tw_bus_is_transient(int code) {
    return code == -EHOSTUNREACH || code == -ETIMEDOUT;
}

/* Fails the calls in progress and all later ones, until tw_bus_resume(). Not for signal handlers.
 */
void tw_bus_interrupt(struct tw_bus *bus);

void tw_bus_resume(struct tw_bus *bus);

/* For the calls that begin from now on. */
void tw_bus_set_patience(struct tw_bus *bus, uint32_t patience_ms);

/* Makes tw_bus_wait() return when something is published to `filter`. */
int tw_bus_watch(struct tw_bus *bus, struct tw_bus_address filter, struct tw_error *error);

/* Returns true if a watch fired, the connection came back or tw_bus_wake() was called since the
 * last call. That is a hint: the record may be readable only a moment later, and hints get lost,
 * so read again soon and also at the timeout. For one thread. */
bool tw_bus_wait(struct tw_bus *bus, uint32_t timeout_ms);

void tw_bus_wake(struct tw_bus *bus);
