/* What goes into a certificate. Nothing here touches a file.
 *
 * A certificate serves only the side that it was asked for. One with hosts may be a daemon, and one
 * with a role may be a consumer. So a key taken from one traced machine opens no other, and a
 * consumer cannot pose as a daemon, whatever its name. */
#pragma once

#include <openssl/x509v3.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/role.h"

enum {
    TW_DAY_S = 24 * 60 * 60,
    /* Whatever is signed counts from this long ago, for machines whose clock is behind. */
    TW_CLOCK_SLACK_S = TW_DAY_S,
};

struct tw_subject {
    X509_NAME *name;
    GENERAL_NAMES *hosts; /* NULL unless it is a daemon */
    bool is_consumer;
};

void tw_subject_deinit(struct tw_subject *subject);

int tw_subject_set_name(struct tw_subject *subject, const char *name, struct tw_error *error);

/* After the name. */
int tw_subject_set_role(struct tw_subject *subject, enum tw_access_role role,
                        struct tw_error *error);

/* Host names and IP addresses, separated by commas. */
int tw_subject_add_hosts(struct tw_subject *subject, const char *list, struct tw_error *error);

struct tw_identity {
    EVP_PKEY *key;
    X509 *certificate;
};

void tw_identity_deinit(struct tw_identity *identity);

/* A new key with its certificate, which ends no later than the issuer's. With no `issuer` it is an
 * authority. Call tw_identity_deinit() even after a failure. */
int tw_identity_init(struct tw_identity *identity, const struct tw_subject *subject,
                     const struct tw_identity *issuer, uint64_t lifetime_s, struct tw_error *error);

#define TW_AUTO_CERTIFICATES TW_AUTO(tw_certificates_drop)

static inline void tw_certificates_drop(STACK_OF(X509) * *slot) {
    sk_X509_pop_free(*slot, X509_free);
}

/* Lives until the end of the full expression. */
struct tw_certificate_text {
    char text[64];
};

/* In hexadecimal, as `openssl x509 -serial` prints it. */
struct tw_certificate_text tw_certificate_serial(const X509 *certificate);

/* Such as "2024-02-29T15:30:00Z". */
struct tw_certificate_text tw_certificate_end(const X509 *certificate);

/* Words the failure of an OpenSSL call that was to do `what`. */
int tw_openssl_fail(const char *what, struct tw_error *error);
