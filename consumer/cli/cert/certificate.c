#include "consumer/cli/cert/certificate.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <openssl/err.h>

#include "common/text/text.h"
#include "consumer/cli/support/message.h"

enum {
    MAX_HOST_LENGTH = 253,
    MAX_LABEL_LENGTH = 63,
    SERIAL_BITS = 127,
};

int tw_openssl_fail(const char *what, struct tw_error *error) {
    const char *reason = ERR_reason_error_string(ERR_get_error());
    return tw_error_set(error, -EIO, "OpenSSL cannot %s: %s", what,
                        reason ? reason : "it gives no reason");
}

void tw_subject_deinit(struct tw_subject *subject) {
    X509_NAME_free(subject->name);
    GENERAL_NAMES_free(subject->hosts);
}

/* At the front, as a name runs from the general to the particular. */
static bool add_to_name(X509_NAME *name, int nid, const char *text) {
    return X509_NAME_add_entry_by_NID(name, nid, MBSTRING_UTF8, (const uint8_t *)text, -1, 0, 0);
}

/* A name owns sessions and stands in the audit table, so it must read as what it is. */
int tw_subject_set_name(struct tw_subject *subject, const char *name, struct tw_error *error) {
    subject->name = X509_NAME_new();
    if (!subject->name)
        return tw_error_no_memory(error);
    const struct tw_printable shown = tw_shown(name);
    if (strcmp(shown.text, name) == 0 && add_to_name(subject->name, NID_commonName, name) &&
        name[0] != ' ' && name[strlen(name) - 1] != ' ')
        return 0;
    return tw_error_set(error, -EINVAL,
                        "'%s' cannot be a name; give 1 to %d printable characters, with no space "
                        "at either end",
                        shown.text, ub_common_name);
}

int tw_subject_set_role(struct tw_subject *subject, enum tw_access_role role,
                        struct tw_error *error) {
    char unit[32];
    snprintf(unit, sizeof unit, TW_ROLE_UNIT_PREFIX "%s", tw_role_name(role));
    subject->is_consumer = true;
    return add_to_name(subject->name, NID_organizationalUnitName, unit) ? 0
                                                                        : tw_error_no_memory(error);
}

static bool is_address(const char *host) {
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

static bool is_host_name(const char *host) {
    /* Verifiers honour a wildcard only before two labels or more. */
    if (strncmp(host, "*.", 2) == 0 && strchr(host + 2, '.'))
        host += 2;
    for (const char *label = host;;) {
        size_t length = 0;
        while (isalnum((uint8_t)label[length]) || label[length] == '-' || label[length] == '_')
            length++;
        if (length == 0 || length > MAX_LABEL_LENGTH)
            return false;
        if (label[length] != '.') /* a number at the end is a mistyped address */
            return !label[length] && strspn(label, "0123456789") < length;
        label += length + 1;
    }
}

/* Without the brackets of "[::1]" or the last dot of "example.com.". */
static struct tw_span bare_host(struct tw_span host) {
    const uint8_t last = host.size > 1 ? host.data[host.size - 1] : 0;
    if (last == ']' && host.data[0] == '[')
        return tw_span_of(host.data + 1, host.size - 2);
    return tw_span_of(host.data, host.size - (last == '.'));
}

static int add_host(struct tw_subject *subject, struct tw_span typed, struct tw_error *error) {
    const struct tw_span bare = bare_host(typed);
    char host[MAX_HOST_LENGTH + 1];
    snprintf(host, sizeof host, "%.*s", TW_SPAN_FORMAT(bare));
    if (bare.size > MAX_HOST_LENGTH || !(is_address(host) || is_host_name(host)))
        return tw_error_set(error, -EINVAL,
                            "'%s' is neither a host name nor an IP address; give what consumers "
                            "will write after --remote, in ASCII and without the port",
                            tw_printable(typed).text);
    if (strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0)
        return tw_error_set(error, -EINVAL,
                            "%s is an address to listen on, not one to connect to; give what "
                            "consumers will write after --remote",
                            host);
    if (!subject->hosts)
        subject->hosts = GENERAL_NAMES_new();
    GENERAL_NAME *name =
        a2i_GENERAL_NAME(NULL, NULL, NULL, is_address(host) ? GEN_IPADD : GEN_DNS, host, false);
    if (name && subject->hosts && sk_GENERAL_NAME_push(subject->hosts, name) > 0)
        return 0;
    GENERAL_NAME_free(name);
    return tw_error_no_memory(error);
}

int tw_subject_add_hosts(struct tw_subject *subject, const char *list, struct tw_error *error) {
    for (const char *at = list;; at++) {
        at += strspn(at, " ");
        const size_t length = strcspn(at, ",");
        const int rc = add_host(subject, tw_span_of(at, length), error);
        at += length;
        if (rc < 0 || !*at)
            return rc;
    }
}

void tw_identity_deinit(struct tw_identity *identity) {
    EVP_PKEY_free(identity->key);
    X509_free(identity->certificate);
}

static bool set_serial(X509 *certificate) {
    BIGNUM *number = BN_new();
    const bool ok = number && BN_rand(number, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                    BN_to_ASN1_INTEGER(number, X509_get_serialNumber(certificate));
    BN_free(number);
    return ok;
}

static bool set_validity(X509 *certificate, const X509 *issuer, uint64_t lifetime_s) {
    ASN1_TIME *end = X509_getm_notAfter(certificate);
    return X509_gmtime_adj(X509_getm_notBefore(certificate), -TW_CLOCK_SLACK_S) &&
           X509_time_adj_ex(end, (int)(lifetime_s / TW_DAY_S), (long)(lifetime_s % TW_DAY_S),
                            NULL) &&
           (ASN1_TIME_compare(end, X509_get0_notAfter(issuer)) <= 0 ||
            X509_set1_notAfter(certificate, X509_get0_notAfter(issuer)));
}

/* `value` is in OpenSSL's configuration language, so it never holds a user's text. */
static bool extend(X509 *certificate, X509 *issuer, int nid, const char *value) {
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
    const bool ok = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return ok;
}

static bool make_authority(X509 *certificate) {
    return extend(certificate, certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
           extend(certificate, certificate, NID_key_usage, "critical,keyCertSign,cRLSign");
}

static bool make_peer(X509 *certificate, X509 *issuer, const struct tw_subject *subject) {
    const char *sides = !subject->hosts        ? "clientAuth"
                        : subject->is_consumer ? "serverAuth,clientAuth"
                                               : "serverAuth";
    return extend(certificate, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
           extend(certificate, issuer, NID_key_usage, "critical,digitalSignature") &&
           extend(certificate, issuer, NID_ext_key_usage, sides) &&
           extend(certificate, issuer, NID_authority_key_identifier, "keyid,issuer") &&
           (!subject->hosts || X509_add1_ext_i2d(certificate, NID_subject_alt_name, subject->hosts,
                                                 false, X509V3_ADD_DEFAULT) == 1);
}

int tw_identity_init(struct tw_identity *identity, const struct tw_subject *subject,
                     const struct tw_identity *issuer, uint64_t lifetime_s,
                     struct tw_error *error) {
    *identity = (struct tw_identity){.key = EVP_EC_gen("P-256"), .certificate = X509_new()};
    const struct tw_identity *signer = issuer ? issuer : identity;
    X509 *certificate = identity->certificate;
    const bool ok = identity->key && certificate && X509_set_version(certificate, X509_VERSION_3) &&
                    set_serial(certificate) && X509_set_pubkey(certificate, identity->key) &&
                    X509_set_subject_name(certificate, subject->name) &&
                    X509_set_issuer_name(certificate, X509_get_subject_name(signer->certificate)) &&
                    set_validity(certificate, signer->certificate, lifetime_s) &&
                    extend(certificate, signer->certificate, NID_subject_key_identifier, "hash") &&
                    (issuer ? make_peer(certificate, issuer->certificate, subject)
                            : make_authority(certificate)) &&
                    X509_sign(certificate, signer->key, NULL) > 0;
    return ok ? 0 : tw_openssl_fail("make a certificate", error);
}

struct tw_certificate_text tw_certificate_serial(const X509 *certificate) {
    struct tw_certificate_text result = {""};
    const ASN1_INTEGER *serial = X509_get0_serialNumber(certificate);
    OPENSSL_buf2hexstr_ex(result.text, sizeof result.text, NULL, ASN1_STRING_get0_data(serial),
                          (size_t)ASN1_STRING_length(serial), '\0');
    return result;
}

struct tw_certificate_text tw_certificate_end(const X509 *certificate) {
    struct tw_certificate_text result = {""};
    struct tm end;
    if (ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end))
        strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%SZ", &end);
    return result;
}
