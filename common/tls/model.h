/* What the files of this folder share. */
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "common/tls/identity.h"

struct tw_credentials {
    SSL_CTX *context;
    enum tw_tls_side side;
};

struct tw_tls {
    SSL *ssl;
    int fd;
    enum tw_tls_side side;
    char host[256];

    struct tw_bytes records; /* encrypted, and gathered so that one system call takes many */
    size_t n_sent;           /* of `records` */
    size_t n_encrypted;      /* of the caller's bytes, and not yet reported as sent */
    bool has_input;

    struct tw_printable subject; /* of the certificate that failed verification */
    struct tw_error failure;
};

/* Words a verdict of X509_verify_cert() on the peer. Returns -EACCES. */
int tw_tls_explain_verdict(const struct tw_tls *tls, long verdict, const char *subject,
                           struct tw_error *error);

/* Words what OpenSSL has just reported, or else the errno `code` (0 for a hang-up), as the stream's
 * failure. Returns the failure's code. */
int tw_tls_fail(struct tw_tls *tls, int code);
