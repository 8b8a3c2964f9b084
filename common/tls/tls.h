/* Mutual TLS 1.3 on a non-blocking socket, for the daemon and its consumers. Nothing here waits
 * for the network or raises SIGPIPE. In a build without TLS, loading credentials fails and says so.
 *
 * A failure is -EACCES if either side refused the other's certificate, -EPROTO if the peer does not
 * speak TLS 1.3, and anything else if the link broke: only then is another try worth while. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"
#include "common/base/role.h"
#include "proto/span.h"

/* The files of a credentials folder. */
#define TW_AUTHORITY_FILE "ca.pem"     /* who may vouch for the peer; one or several */
#define TW_CERTIFICATE_FILE "cert.pem" /* ours, then any intermediates */
#define TW_KEY_FILE "key.pem"
#define TW_REVOCATIONS_FILE "crl.pem" /* optional; one or several lists */

enum tw_tls_side {
    TW_TLS_DAEMON,
    TW_TLS_CONSUMER,
};

struct tw_credentials;

/* Reads the folder, on any thread. */
int tw_credentials_load(struct tw_credentials **out, const char *folder, enum tw_tls_side side,
                        struct tw_error *error);

/* Streams that were made from them go on working. Accepts NULL. */
void tw_credentials_free(struct tw_credentials *credentials);

struct tw_tls;

/* Borrows the socket. A consumer gives the `host` that the daemon's certificate must name, as a
 * name or an address; the daemon gives NULL. */
int tw_tls_new(struct tw_tls **out, const struct tw_credentials *credentials, int fd,
               const char *host, struct tw_error *error);

/* Call before closing the socket. Accepts NULL. */
void tw_tls_free(struct tw_tls *tls);

/* Returns 0 when done, a failure, or -EAGAIN: then wait until the socket is writable if
 * tw_tls_wants_to_write(), and else until it is readable. A consumer is done before the daemon has
 * judged its certificate, so that refusal comes from the first send or receive. */
int tw_tls_handshake(struct tw_tls *tls);

bool tw_tls_wants_to_write(const struct tw_tls *tls);

/* Returns how much was sent, a failure, or -EAGAIN: then wait until the socket is writable, and
 * offer the same bytes again. They may have moved, and more may follow them. */
ssize_t tw_tls_send(struct tw_tls *tls, struct tw_span data);

/* Returns how much arrived, 0 at the end of the stream, a failure, or -EAGAIN. */
ssize_t tw_tls_receive(struct tw_tls *tls, void *buffer, size_t capacity);

/* Whether to receive again without polling, which cannot see what has left the socket. Never true
 * after -EAGAIN. */
bool tw_tls_has_input(const struct tw_tls *tls);

/* The cause and remedy of the first failure; its code is 0 if there has been none. */
const struct tw_error *tw_tls_failure(const struct tw_tls *tls);

struct tw_tls_identity {
    char name[256]; /* the subject's common name, else its first alternative name */
    enum tw_access_role role;
};

/* Who the peer has proved to be. Fails if its certificate leaves the name or the role in doubt. */
int tw_tls_identify(const struct tw_tls *tls, struct tw_tls_identity *out, struct tw_error *error);

/* Judges the peer's certificate again, by today's date and by credentials that may be newer. */
int tw_tls_verify_again(const struct tw_tls *tls, const struct tw_credentials *credentials,
                        struct tw_error *error);
