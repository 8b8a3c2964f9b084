#include <strings.h>

#include "common/tls/model.h"

/* Returns the whole length, or 0 for what is not text. */
static size_t copy_text(const ASN1_STRING *string, char *out, size_t capacity) {
    unsigned char *text = NULL;
    const int length = ASN1_STRING_to_UTF8(&text, string);
    const bool is_text = length > 0 && !memchr(text, '\0', (size_t)length);
    snprintf(out, capacity, "%s", is_text ? (const char *)text : "");
    OPENSSL_free(text);
    return is_text ? (size_t)length : 0;
}

static const ASN1_STRING *next_in_subject(const X509 *certificate, int field, int *at) {
    const X509_NAME *subject = X509_get_subject_name(certificate);
    *at = X509_NAME_get_index_by_NID(subject, field, *at);
    return *at < 0 ? NULL : X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, *at));
}

static size_t find_name(const X509 *certificate, char *name, size_t capacity) {
    /* The last is the most specific: a directory may put CN=Users before a person's. */
    const ASN1_STRING *common = NULL, *next;
    for (int at = -1; (next = next_in_subject(certificate, NID_commonName, &at));)
        common = next;
    if (common)
        return copy_text(common, name, capacity);
    GENERAL_NAMES *others = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    size_t length = 0;
    for (int i = 0; length == 0 && i < sk_GENERAL_NAME_num(others); i++) {
        const GENERAL_NAME *other = sk_GENERAL_NAME_value(others, i);
        if (other->type == GEN_DNS || other->type == GEN_EMAIL || other->type == GEN_URI)
            length = copy_text(other->d.ia5, name, capacity);
    }
    GENERAL_NAMES_free(others);
    return length;
}

struct tw_printable tw_certificate_label(const X509 *certificate) {
    char name[128];
    const bool has_name = find_name(certificate, name, sizeof name) > 0;
    return tw_printable(tw_span_of_text(has_name ? name : "(no name)"));
}

/* A misspelt "viewer" must not become the default role, which may do more. */
static bool find_role(const X509 *certificate, enum tw_access_role *found) {
    const size_t prefix = strlen(TW_ROLE_UNIT_PREFIX);
    const ASN1_STRING *field;
    size_t n_roles = 0;
    *found = TW_ROLE_RECORDER;
    for (int at = -1; (field = next_in_subject(certificate, NID_organizationalUnitName, &at));) {
        char unit[64];
        if (copy_text(field, unit, sizeof unit) < prefix ||
            strncasecmp(unit, TW_ROLE_UNIT_PREFIX, prefix) != 0)
            continue;
        enum tw_access_role role = 0;
        while (role < TW_N_ROLES && strcasecmp(unit + prefix, tw_role_name(role)) != 0)
            role++;
        if (role == TW_N_ROLES || ++n_roles > 1)
            return false;
        *found = role;
    }
    return true;
}

int tw_certificate_identify(const X509 *certificate, struct tw_tls_identity *out,
                            struct tw_error *error) {
    const size_t length = find_name(certificate, out->name, sizeof out->name);
    if (length == 0 || length >= sizeof out->name)
        return tw_error_set(error, -EACCES,
                            "the certificate has no usable name; issue one with a common name, or "
                            "a DNS, email or URI alternative name, of at most %zu bytes",
                            sizeof out->name - 1);
    if (!find_role(certificate, &out->role))
        return tw_error_set(error, -EACCES,
                            "the certificate of '%s' has an unknown role, or several; issue one "
                            "with one unit (OU) of tracewire-viewer, -recorder or -admin",
                            tw_certificate_label(certificate).text);
    return 0;
}

int tw_tls_identify(const struct tw_tls *tls, struct tw_tls_identity *out, struct tw_error *error) {
    return tw_certificate_identify(SSL_get0_peer_certificate(tls->ssl), out, error);
}
