/* A credentials folder as an SSL_CTX, and the verification of peers against it. */
#include <limits.h>
#include <openssl/pem.h>

#include "common/tls/model.h"

#define QUOTED(value) tw_printable(tw_span_of_text(value)).text

/* OpenSSL's own check wants a current list from every authority in a chain. Ours are local files,
 * as trusted as ca.pem: an authority needs none, and an outdated one still counts. */
static bool is_revoked(X509_STORE_CTX *check, X509 *certificate) {
    STACK_OF(X509_CRL) *lists = X509_STORE_CTX_get1_crls(check, X509_get_issuer_name(certificate));
    bool is_listed = false;
    X509_REVOKED *entry;
    for (int i = 0; i < sk_X509_CRL_num(lists); i++)
        is_listed |= X509_CRL_get0_by_cert(sk_X509_CRL_value(lists, i), &entry, certificate) == 1;
    sk_X509_CRL_pop_free(lists, X509_CRL_free);
    return is_listed;
}

/* Called for each certificate of the peer's chain. */
static int judge(int is_sound, X509_STORE_CTX *check) {
    X509 *certificate = X509_STORE_CTX_get_current_cert(check);
    const SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct tw_tls *tls = ssl ? SSL_get_app_data(ssl) : NULL;
    const bool names_consumer =
        tls && tls->side == TW_TLS_DAEMON && X509_STORE_CTX_get_error_depth(check) == 0;
    struct tw_tls_identity identity;
    if (is_sound && is_revoked(check, certificate))
        X509_STORE_CTX_set_error(check, X509_V_ERR_CERT_REVOKED);
    else if (is_sound && names_consumer &&
             tw_certificate_identify(certificate, &identity, &tls->failure) < 0)
        X509_STORE_CTX_set_error(check, X509_V_ERR_CERT_REJECTED);
    else if (is_sound)
        return true;
    if (tls)
        tls->subject = tw_certificate_label(X509_STORE_CTX_get0_cert(check));
    return false;
}

int tw_tls_verify_again(const struct tw_tls *tls, const struct tw_credentials *credentials,
                        struct tw_error *error) {
    X509 *peer = SSL_get0_peer_certificate(tls->ssl);
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    if (!check || !X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(credentials->context), peer,
                                       SSL_get_peer_cert_chain(tls->ssl))) {
        X509_STORE_CTX_free(check);
        return tw_error_no_memory(error);
    }
    X509_STORE_CTX_set_default(check, tls->side == TW_TLS_DAEMON ? "ssl_client" : "ssl_server");
    X509_STORE_CTX_set_verify_cb(check, judge);
    const int rc = X509_verify_cert(check) == 1
                       ? 0
                       : tw_tls_explain_verdict(tls, X509_STORE_CTX_get_error(check),
                                                tw_certificate_label(peer).text, error);
    X509_STORE_CTX_free(check);
    return rc;
}

static int load_trust(SSL_CTX *context, const char *path,
                      int (*load)(X509_LOOKUP *, const char *, int)) {
    X509_LOOKUP *files = X509_STORE_add_lookup(SSL_CTX_get_cert_store(context), X509_LOOKUP_file());
    return files && load(files, path, X509_FILETYPE_PEM) > 0;
}

static int load_authorities(SSL_CTX *context, const char *path) {
    return load_trust(context, path, X509_load_cert_file);
}

static int load_revocations(SSL_CTX *context, const char *path) {
    return load_trust(context, path, X509_load_crl_file);
}

static int load_key(SSL_CTX *context, const char *path) {
    return SSL_CTX_use_PrivateKey_file(context, path, SSL_FILETYPE_PEM) &&
           SSL_CTX_check_private_key(context);
}

static const struct part {
    const char *file;
    int (*load)(SSL_CTX *context, const char *path);
    const char *content;
    bool is_optional;
} parts[] = {
    {TW_AUTHORITY_FILE, load_authorities, "the authority's certificate", false},
    {TW_CERTIFICATE_FILE, SSL_CTX_use_certificate_chain_file,
     "the holder's certificate, then any intermediates,", false},
    {TW_KEY_FILE, load_key, "the key of " TW_CERTIFICATE_FILE ", without a passphrase,", false},
    {TW_REVOCATIONS_FILE, load_revocations, "a revocation list", true},
};

static int load_part(SSL_CTX *context, const char *folder, const struct part *part,
                     struct tw_error *error) {
    char path[PATH_MAX];
    const bool fits = snprintf(path, sizeof path, "%s/%s", folder, part->file) < (int)sizeof path;
    const int code = !fits ? ENAMETOOLONG : eaccess(path, R_OK) < 0 ? errno : 0;
    if (code == ENOENT && part->is_optional)
        return 0;
    if (code != 0)
        return tw_error_set(error, -code,
                            "cannot read %s: %s; name a folder with a readable " TW_AUTHORITY_FILE
                            ", " TW_CERTIFICATE_FILE " and " TW_KEY_FILE
                            ", as made by 'tracewire cert issue'",
                            QUOTED(path), strerror(code));
    ERR_clear_error();
    if (part->load(context, path))
        return 0;
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return tw_error_set(error, -EINVAL, "cannot use %s (%s); it must hold %s in PEM form",
                        QUOTED(path), reason ? reason : "unreadable", part->content);
}

static int check_purpose(const struct tw_credentials *credentials, const char *folder,
                         struct tw_error *error) {
    const bool is_daemon = credentials->side == TW_TLS_DAEMON;
    if (X509_check_purpose(SSL_CTX_get0_certificate(credentials->context),
                           is_daemon ? X509_PURPOSE_SSL_SERVER : X509_PURPOSE_SSL_CLIENT, 0) == 1)
        return 0;
    return tw_error_set(error, -EINVAL, "the credentials in %s are not %s", QUOTED(folder),
                        is_daemon ? "a daemon's (they lack serverAuth); issue some with --host"
                                  : "a consumer's (they lack clientAuth); issue some with --role");
}

static SSL_CTX *new_context(enum tw_tls_side side) {
    SSL_CTX *context =
        SSL_CTX_new(side == TW_TLS_DAEMON ? TLS_server_method() : TLS_client_method());
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, judge);
    /* An intermediate in ca.pem trusts one branch of a larger PKI. */
    X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
    /* A resumed session would skip verification, and so outlive a revocation. */
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    /* The fastest first, where the processor has AES. */
    SSL_CTX_set_ciphersuites(
        context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    /* With a passphrase given, OpenSSL does not ask for one on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, (void *)"");
    return context;
}

int tw_credentials_load(struct tw_credentials **out, const char *folder, enum tw_tls_side side,
                        struct tw_error *error) {
    struct tw_credentials *credentials = malloc(sizeof *credentials);
    if (!credentials)
        return tw_error_no_memory(error);
    *credentials = (struct tw_credentials){new_context(side), side};
    int rc = credentials->context ? 0 : tw_error_no_memory(error);
    for (size_t i = 0; rc == 0 && i < TW_COUNT(parts); i++)
        rc = load_part(credentials->context, folder, &parts[i], error);
    if (rc == 0)
        rc = check_purpose(credentials, folder, error);
    if (rc < 0)
        tw_credentials_free(credentials);
    else
        *out = credentials;
    return rc;
}

void tw_credentials_free(struct tw_credentials *credentials) {
    if (credentials)
        SSL_CTX_free(credentials->context);
    free(credentials);
}
