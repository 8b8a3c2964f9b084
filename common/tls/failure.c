/* Every way that a stream fails, in words. */
#include "common/tls/model.h"

#define REISSUE "get a new one with 'tracewire cert issue'"

static bool is_daemon(const struct tw_tls *tls) {
    return tls->side == TW_TLS_DAEMON;
}

static const char *word_verdict(long verdict) {
    switch (verdict) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
        return "has expired, or its authority's has; check the clock, or " REISSUE;
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return "is not valid yet; check the clocks of both machines";
    case X509_V_ERR_CERT_REVOKED:
        return "has been revoked; " REISSUE;
    case X509_V_ERR_INVALID_PURPOSE:
        return "was not issued for this use: a daemon's needs serverAuth, and a consumer's "
               "clientAuth; " REISSUE ", with --host for a daemon";
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
        return "comes from an unknown authority; issue both sides' credentials from the same one, "
               "or add it to " TW_AUTHORITY_FILE;
    default:
        return NULL;
    }
}

int tw_tls_explain_verdict(const struct tw_tls *tls, long verdict, const char *subject,
                           struct tw_error *error) {
    const char *whose = is_daemon(tls) ? "the certificate of" : "the daemon's certificate";
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
        return tw_error_set(error, -EACCES,
                            "%s '%s' is not for the host name '%s'; connect by a name that it has, "
                            "or issue it again with that --host",
                            whose, subject, tw_printable(tw_span_of_text(tls->host)).text);
    if (word_verdict(verdict))
        return tw_error_set(error, -EACCES, "%s '%s' %s", whose, subject, word_verdict(verdict));
    return tw_error_set(error, -EACCES, "%s '%s' cannot be trusted: %s; " REISSUE, whose, subject,
                        X509_verify_cert_error_string(verdict));
}

/* What the peer's alert says of our certificate. */
static const char *word_alert(int reason) {
    switch (reason - SSL_AD_REASON_OFFSET) {
    case SSL_AD_CERTIFICATE_EXPIRED:
        return word_verdict(X509_V_ERR_CERT_HAS_EXPIRED);
    case SSL_AD_CERTIFICATE_REVOKED:
        return word_verdict(X509_V_ERR_CERT_REVOKED);
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
        return word_verdict(X509_V_ERR_INVALID_PURPOSE);
    case SSL_AD_UNKNOWN_CA:
    case SSL_AD_DECRYPT_ERROR:
        return word_verdict(X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT);
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_CERTIFICATE_UNKNOWN:
    case SSL_AD_CERTIFICATE_REQUIRED:
    case SSL_AD_ACCESS_DENIED:
        return "is not valid yet, or has the wrong name or role; the other side shows which";
    default:
        return NULL;
    }
}

static int explain(const struct tw_tls *tls, unsigned long report, int code,
                   struct tw_error *error) {
    const char *peer = is_daemon(tls) ? "it" : "the daemon";
    const int reason = ERR_GET_LIB(report) == ERR_LIB_SSL ? ERR_GET_REASON(report) : 0;
    if (SSL_get_verify_result(tls->ssl) != X509_V_OK)
        return tw_tls_explain_verdict(tls, SSL_get_verify_result(tls->ssl), tls->subject.text,
                                      error);
    if (word_alert(reason))
        return tw_error_set(error, -EACCES, "%s refused our certificate, which %s", peer,
                            word_alert(reason));
    switch (reason) {
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
        return tw_error_set(error, -EACCES, "it sent no certificate; connect with --credentials");
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_VERSION_TOO_LOW:
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
        return tw_error_set(error, -EPROTO, "%s offers only TLS 1.2 or older; TLS 1.3 is required",
                            peer);
    case SSL_R_WRONG_VERSION_NUMBER:
    case SSL_R_UNKNOWN_PROTOCOL:
    case SSL_R_HTTP_REQUEST:
    case SSL_R_HTTPS_PROXY_REQUEST:
    case SSL_R_PACKET_LENGTH_TOO_LONG:
        if (SSL_is_init_finished(tls->ssl))
            break;
        return tw_error_set(error, -EPROTO, "%s speaks plain text, not TLS; %s", peer,
                            is_daemon(tls) ? "connect with tracewire --remote and --credentials"
                                           : "check that the port is the one given to --listen");
    case 0:
    case SSL_R_UNEXPECTED_EOF_WHILE_READING:
        return tw_error_set(error, code ? -code : -ECONNRESET,
                            "the connection %s: %s; check the network, and the other side's log",
                            SSL_is_init_finished(tls->ssl) ? "was lost" : "ended in its handshake",
                            code ? strerror(code) : "the peer hung up");
    default:
        break;
    }
    const char *text = ERR_reason_error_string(report);
    return tw_error_set(error, SSL_get0_verified_chain(tls->ssl) ? -EIO : -EPROTO,
                        "TLS failed: %s; check that nothing on the way alters the connection",
                        text ? text : "unknown error");
}

int tw_tls_fail(struct tw_tls *tls, int code) {
    if (tls->failure.code == 0)
        explain(tls, ERR_peek_last_error(), code, &tls->failure);
    ERR_clear_error();
    return tls->failure.code;
}
