/* An authority's revocation list. It lasts as long as the authority does: one that ran out would
 * lock everybody out of a daemon that nobody had visited. */
#pragma once

#include "consumer/cli/cert/certificate.h"

/* A signed list of all that `old` has, and `added`. `old` may be NULL. NULL if OpenSSL fails. */
X509_CRL *tw_revocations_new(const struct tw_identity *authority, X509_CRL *old,
                             const STACK_OF(X509) * added);

/* `list` may be NULL. */
static inline bool tw_revocations_have(X509_CRL *list, X509 *certificate) {
    return list && X509_CRL_get0_by_cert(list, NULL, certificate) == 1;
}
