#include "tests/tls/visitor.h"

#include <openssl/err.h>
#include <signal.h>
#include <sqlite3.h>

static bool is_answered(SSL *ssl) {
    TW_AUTO_BYTES struct tw_bytes request = {0};
    tw_frame_put_bind(&request, 1, TW_PORT_CONSUMER);
    uint8_t reply[TW_FRAME_PREFIX_BYTES];
    SSL_write(ssl, request.data, (int)request.size);
    return SSL_read(ssl, reply, sizeof reply) == sizeof reply;
}

const char *visit_on(int fd, const char *credentials, int newest_version) {
    signal(SIGPIPE, SIG_IGN);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_max_proto_version(context, newest_version);
    if (credentials) {
        ck_assert(SSL_CTX_use_certificate_chain_file(context, tw_text("%s/cert.pem", credentials)));
        ck_assert(SSL_CTX_use_PrivateKey_file(context, tw_text("%s/key.pem", credentials),
                                              SSL_FILETYPE_PEM));
    }
    SSL *ssl = SSL_new(context);
    SSL_set_fd(ssl, fd);
    ERR_clear_error();
    const char *outcome = SSL_connect(ssl) == 1 && is_answered(ssl)
                              ? "served"
                              : ERR_reason_error_string(ERR_peek_last_error());
    SSL_free(ssl);
    SSL_CTX_free(context);
    close(fd);
    return outcome ? outcome : "hung up";
}

const char *visit(struct tw_remote_daemon daemon, const char *credentials) {
    return visit_on(tw_connect_to_port(daemon.port), credentials, TLS1_3_VERSION);
}

struct consumer *remote_consumer(struct tw_remote_daemon daemon, const char *credentials) {
    struct consumer *consumer = tw_test_keep(malloc(sizeof *consumer));
    *consumer = (struct consumer){
        .link = link_adopt(tw_tls_bridge(daemon.port, credentials), TW_PORT_CONSUMER)};
    return consumer;
}

void await_hangup(int fd) {
    char block[4096];
    while (read(fd, block, sizeof block) > 0)
        continue;
    close(fd);
}

static int append_row(void *rows, int n_columns, char **values, char **names) {
    (void)n_columns, (void)names;
    tw_bytes_printf(rows, "%s\n", values[0]);
    return 0;
}

const char *audit_rows(void) {
    sqlite3 *db;
    TW_AUTO_BYTES struct tw_bytes rows = {0};
    ck_assert_int_eq(sqlite3_open_v2(tw_text("%s/catalog.db", getenv("TRACEWIRE_STATE_DIR")), &db,
                                     SQLITE_OPEN_READONLY, NULL),
                     SQLITE_OK);
    ck_assert_int_eq(sqlite3_exec(db,
                                  "SELECT printf('%s|%s|%s|%s', name, action, outcome, detail) "
                                  "FROM audit WHERE address LIKE '127.0.0.1:%'",
                                  append_row, &rows, NULL),
                     SQLITE_OK);
    sqlite3_close(db);
    return tw_text("%.*s", TW_SPAN_FORMAT(tw_bytes_span(&rows)));
}
