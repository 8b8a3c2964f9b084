#include "consumer/cli/cert/revocations.h"

/* Takes over `entry`, which may be NULL. */
static bool add_entry(X509_CRL *list, X509_REVOKED *entry) {
    if (entry && X509_CRL_add0_revoked(list, entry))
        return true;
    X509_REVOKED_free(entry);
    return false;
}

static X509_REVOKED *new_entry(X509 *certificate, ASN1_TIME *when) {
    X509_REVOKED *entry = X509_REVOKED_new();
    if (entry && X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(certificate)) &&
        X509_REVOKED_set_revocationDate(entry, when))
        return entry;
    X509_REVOKED_free(entry);
    return NULL;
}

static bool add_entries(X509_CRL *list, X509_CRL *old, const STACK_OF(X509) * added) {
    const STACK_OF(X509_REVOKED) *kept = old ? X509_CRL_get_REVOKED(old) : NULL;
    ASN1_TIME *now = X509_gmtime_adj(NULL, 0);
    bool ok = now;
    for (int i = 0; ok && i < sk_X509_REVOKED_num(kept); i++)
        ok = add_entry(list, X509_REVOKED_dup(sk_X509_REVOKED_value(kept, i)));
    for (int i = 0; ok && i < sk_X509_num(added); i++)
        ok = add_entry(list, new_entry(sk_X509_value(added, i), now));
    ASN1_TIME_free(now);
    return ok;
}

static bool set_period(X509_CRL *list, const X509 *authority) {
    ASN1_TIME *start = X509_gmtime_adj(NULL, -TW_CLOCK_SLACK_S);
    const bool ok = start && X509_CRL_set1_lastUpdate(list, start) &&
                    X509_CRL_set1_nextUpdate(list, X509_get0_notAfter(authority));
    ASN1_TIME_free(start);
    return ok;
}

static bool set_number(X509_CRL *list, const X509_CRL *old) {
    ASN1_INTEGER *number = old ? X509_CRL_get_ext_d2i(old, NID_crl_number, NULL, NULL) : NULL;
    const long next = number ? ASN1_INTEGER_get(number) + 1 : 1;
    if (!number)
        number = ASN1_INTEGER_new();
    const bool ok = number && ASN1_INTEGER_set(number, next) &&
                    X509_CRL_add1_ext_i2d(list, NID_crl_number, number, false, 0) == 1;
    ASN1_INTEGER_free(number);
    return ok;
}

static bool set_issuer(X509_CRL *list, X509 *authority) {
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, authority, NULL, NULL, list, 0);
    X509_EXTENSION *key_id =
        X509V3_EXT_nconf_nid(NULL, &context, NID_authority_key_identifier, "keyid,issuer");
    const bool ok = key_id && X509_CRL_add_ext(list, key_id, -1) &&
                    X509_CRL_set_issuer_name(list, X509_get_subject_name(authority));
    X509_EXTENSION_free(key_id);
    return ok;
}

X509_CRL *tw_revocations_new(const struct tw_identity *authority, X509_CRL *old,
                             const STACK_OF(X509) * added) {
    X509_CRL *list = X509_CRL_new();
    if (list && X509_CRL_set_version(list, X509_CRL_VERSION_2) &&
        set_issuer(list, authority->certificate) && set_period(list, authority->certificate) &&
        set_number(list, old) && add_entries(list, old, added) && X509_CRL_sort(list) &&
        X509_CRL_sign(list, authority->key, NULL) > 0)
        return list;
    X509_CRL_free(list);
    return NULL;
}
