/* An authority is a folder:
 *
 *     ca.pem, ca-key.pem    its certificate and key
 *     issued/SERIAL.pem     each certificate that it signed, so that a lost one can be revoked
 *     crl.pem               its revocation list, once it has revoked something
 *
 * The folder is locked while it is open, so that no revocation undoes another. */
#pragma once

#include "consumer/cli/cert/certificate.h"

#define TW_AUTHORITY_KEY_FILE "ca-key.pem"
#define TW_AUTHORITY_ISSUED_FOLDER "issued"

struct tw_authority {
    const char *folder;
    int lock_fd;
    struct tw_identity identity;
    X509_CRL *revocations; /* may be NULL */
};

int tw_authority_create(const char *folder, uint64_t lifetime_s, struct tw_error *error);

/* Call tw_authority_deinit() even after a failure. */
int tw_authority_open(struct tw_authority *authority, const char *folder, struct tw_error *error);

void tw_authority_deinit(struct tw_authority *authority);

/* Writes a credentials folder. Call tw_identity_deinit() on `issued` even after a failure. */
int tw_authority_issue(const struct tw_authority *authority, const struct tw_subject *subject,
                       uint64_t lifetime_s, const char *folder, struct tw_identity *issued,
                       struct tw_error *error);

/* All that it has issued, oldest first. This takes neither the key nor the lock. `*out` is the
 * caller's even after a failure. */
int tw_authority_list(const char *folder, STACK_OF(X509) * *out, struct tw_error *error);

/* Adds them to its list. None may be on it yet. */
int tw_authority_revoke(struct tw_authority *authority, const STACK_OF(X509) * certificates,
                        struct tw_error *error);
