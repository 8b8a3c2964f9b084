/* For a build without TLS. There are no credentials, so there is never a stream to work on. */
#include "common/tls/tls.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static const struct tw_error absence = {
    -ENOTSUP, "this build lacks TLS; use --remote ssh://HOST, or build with -DTRACEWIRE_TLS=ON"};

static int refuse(struct tw_error *error) {
    return tw_error_set(error, absence.code, "%s", absence.text);
}

int tw_credentials_load(struct tw_credentials **out, const char *folder, enum tw_tls_side side,
                        struct tw_error *error) {
    return refuse(error);
}

void tw_credentials_free(struct tw_credentials *credentials) {
}

int tw_tls_new(struct tw_tls **out, const struct tw_credentials *credentials, int fd,
               const char *host, struct tw_error *error) {
    return refuse(error);
}

void tw_tls_free(struct tw_tls *tls) {
}

int tw_tls_handshake(struct tw_tls *tls) {
    return absence.code;
}

bool tw_tls_wants_to_write(const struct tw_tls *tls) {
    return false;
}

ssize_t tw_tls_send(struct tw_tls *tls, struct tw_span data) {
    return absence.code;
}

ssize_t tw_tls_receive(struct tw_tls *tls, void *buffer, size_t capacity) {
    return absence.code;
}

bool tw_tls_has_input(const struct tw_tls *tls) {
    return false;
}

const struct tw_error *tw_tls_failure(const struct tw_tls *tls) {
    return &absence;
}

int tw_tls_identify(const struct tw_tls *tls, struct tw_tls_identity *out, struct tw_error *error) {
    return refuse(error);
}

int tw_tls_verify_again(const struct tw_tls *tls, const struct tw_credentials *credentials,
                        struct tw_error *error) {
    return refuse(error);
}
/* NOLINTEND(misc-unused-parameters) */
