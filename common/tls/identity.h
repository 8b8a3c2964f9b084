/* The name and the role that a certificate gives its holder. Only for builds with TLS. */
#pragma once

#include <openssl/x509.h>

#include "common/text/text.h"
#include "common/tls/tls.h"

/* Fails if the certificate leaves either in doubt. */
int tw_certificate_identify(const X509 *certificate, struct tw_tls_identity *out,
                            struct tw_error *error);

/* Its name, for a message. */
struct tw_printable tw_certificate_label(const X509 *certificate);
