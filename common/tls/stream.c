/* One connection. OpenSSL reads the socket itself, but writes into `records`: it would make a
 * system call for every 16 KiB, and raise SIGPIPE. */
#include "common/ipc/socket.h"
#include "common/tls/model.h"

enum {
    BATCH_BYTES = 320 * 1024, /* encrypted or read at once; it stays in the processor's cache */
};

static BIO_METHOD *gatherer;

static int gather(BIO *bio, const char *data, int size) {
    struct tw_bytes *records = BIO_get_data(bio);
    tw_bytes_append(records, data, (size_t)size);
    return records->failed ? -1 : size;
}

static long control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void define_gatherer(void) {
    gatherer = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "tracewire records");
    if (gatherer) {
        BIO_meth_set_write(gatherer, gather);
        BIO_meth_set_ctrl(gatherer, control);
    }
}

/* A consumer reads many records at once. OpenSSL's own read-ahead would move all the rest to the
 * front of its buffer after each one. */
static BIO *new_source(const struct tw_tls *tls) {
    BIO *socket = BIO_new_socket(tls->fd, BIO_NOCLOSE);
    if (!socket || tls->side == TW_TLS_DAEMON)
        return socket;
    BIO *buffer = BIO_new(BIO_f_buffer());
    if (buffer && BIO_set_read_buffer_size(buffer, BATCH_BYTES) > 0)
        return BIO_push(buffer, socket);
    BIO_free(buffer);
    BIO_free(socket);
    return NULL;
}

static bool holds_input(const struct tw_tls *tls) {
    return SSL_has_pending(tls->ssl) || BIO_pending(SSL_get_rbio(tls->ssl)) > 0;
}

static bool attach(struct tw_tls *tls) {
    static CRYPTO_ONCE once = CRYPTO_ONCE_STATIC_INIT;
    CRYPTO_THREAD_run_once(&once, define_gatherer);
    BIO *in = new_source(tls), *out = gatherer ? BIO_new(gatherer) : NULL;
    SSL_set_bio(tls->ssl, in, out);
    if (!in || !out)
        return false;
    BIO_set_data(out, &tls->records);
    BIO_set_init(out, true);
    return SSL_set_app_data(tls->ssl, tls);
}

static bool expect_host(struct tw_tls *tls, const char *host) {
    snprintf(tls->host, sizeof tls->host, "%s", host);
    /* Or a consumer who is named after a host could pose as its daemon. */
    SSL_set_hostflags(tls->ssl, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls->ssl), host))
        return true;
    return SSL_set1_host(tls->ssl, host) && SSL_set_tlsext_host_name(tls->ssl, tls->host);
}

int tw_tls_new(struct tw_tls **out, const struct tw_credentials *credentials, int fd,
               const char *host, struct tw_error *error) {
    struct tw_tls *tls = malloc(sizeof *tls);
    if (!tls)
        return tw_error_no_memory(error);
    *tls = (struct tw_tls){SSL_new(credentials->context), fd, .side = credentials->side};
    if (!tls->ssl || !attach(tls) || (tls->side == TW_TLS_CONSUMER && !expect_host(tls, host))) {
        tw_tls_free(tls);
        return tw_error_no_memory(error);
    }
    if (tls->side == TW_TLS_DAEMON) {
        SSL_set_accept_state(tls->ssl);
        /* Or an endless run of key updates would keep one read from returning. */
        SSL_clear_mode(tls->ssl, SSL_MODE_AUTO_RETRY);
    } else {
        SSL_set_connect_state(tls->ssl);
    }
    *out = tls;
    return 0;
}

bool tw_tls_wants_to_write(const struct tw_tls *tls) {
    return tls->n_sent < tls->records.size;
}

static int flush(struct tw_tls *tls) {
    while (tw_tls_wants_to_write(tls)) {
        const ssize_t sent = tw_socket_send(
            tls->fd, tw_span_of(tls->records.data + tls->n_sent, tls->records.size - tls->n_sent),
            -1);
        if (sent < 0)
            return (int)sent;
        tls->n_sent += (size_t)sent;
    }
    tls->records.size = tls->n_sent = 0;
    return 0;
}

void tw_tls_free(struct tw_tls *tls) {
    if (!tls)
        return;
    if (tls->ssl && tls->failure.code == 0 && SSL_is_init_finished(tls->ssl)) {
        SSL_shutdown(tls->ssl);
        flush(tls);
    }
    ERR_clear_error();
    SSL_free(tls->ssl);
    tw_bytes_deinit(&tls->records);
    free(tls);
}

/* OpenSSL judges a call by what these hold after it. */
static void forget_errors(void) {
    ERR_clear_error();
    errno = 0;
}

/* For an SSL call that did not succeed. */
static int wait_or_fail(struct tw_tls *tls, int result) {
    const int code = errno, kind = SSL_get_error(tls->ssl, result);
    if (kind == SSL_ERROR_WANT_READ)
        return -EAGAIN;
    flush(tls); /* the alert, which tells the peer why */
    return tw_tls_fail(tls, kind == SSL_ERROR_SYSCALL ? code : 0);
}

static int flush_or_fail(struct tw_tls *tls) {
    const int rc = flush(tls);
    if (rc == 0 || rc == -EAGAIN)
        return rc;
    /* A peer that has refused us said why before it hung up. */
    forget_errors();
    SSL_peek(tls->ssl, &(char){0}, 1);
    return tw_tls_fail(tls, -rc);
}

int tw_tls_handshake(struct tw_tls *tls) {
    if (tls->failure.code < 0)
        return tls->failure.code;
    forget_errors();
    const int result = SSL_do_handshake(tls->ssl);
    const int rc = result == 1 ? 0 : wait_or_fail(tls, result);
    if (rc < 0 && rc != -EAGAIN)
        return rc;
    tls->has_input = rc == 0 && holds_input(tls);
    const int flushed = flush_or_fail(tls);
    return flushed < 0 ? flushed : rc;
}

ssize_t tw_tls_send(struct tw_tls *tls, struct tw_span data) {
    if (tls->failure.code < 0)
        return tls->failure.code;
    if (tls->n_encrypted == 0 && data.size > 0) {
        forget_errors();
        if (!SSL_write_ex(tls->ssl, data.data, TW_MIN(data.size, BATCH_BYTES), &tls->n_encrypted))
            return wait_or_fail(tls, 0);
    }
    const int rc = flush_or_fail(tls);
    if (rc < 0)
        return rc;
    const size_t sent = TW_MIN(tls->n_encrypted, data.size);
    tls->n_encrypted -= sent;
    return (ssize_t)sent;
}

ssize_t tw_tls_receive(struct tw_tls *tls, void *buffer, size_t capacity) {
    size_t total = 0, got;
    forget_errors();
    while (total < capacity &&
           SSL_read_ex(tls->ssl, (uint8_t *)buffer + total, capacity - total, &got))
        total += got;
    if (total == capacity) {
        tls->has_input = holds_input(tls);
        return (ssize_t)total;
    }
    const bool has_ended = SSL_get_error(tls->ssl, 0) == SSL_ERROR_ZERO_RETURN;
    const int rc = has_ended ? 0 : tls->failure.code < 0 ? tls->failure.code : wait_or_fail(tls, 0);
    tls->has_input = total > 0 && rc != -EAGAIN; /* the ending is still to be told */
    return total > 0 ? (ssize_t)total : rc;
}

bool tw_tls_has_input(const struct tw_tls *tls) {
    return tls->has_input;
}

const struct tw_error *tw_tls_failure(const struct tw_tls *tls) {
    return &tls->failure;
}
