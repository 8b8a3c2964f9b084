/* The parts of the row `remote` that a shell cannot do. All but the first print the bytes moved
 * and the seconds that took, without the time to connect.
 *
 *   bench-remote fill N_EVENTS TEXT_BYTES              writes events that carry so much text
 *   bench-remote read NAME [ADDRESS CREDENTIALS]       reads back a clone of that session
 *   bench-remote get ID [ADDRESS CREDENTIALS]          reads that stored trace
 *   bench-remote stream BYTES DAEMON_DIR CONSUMER_DIR  is bare TLS between two processes */
#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <openssl/ssl.h>
#include <sys/wait.h>
#include <tracewire-consumer.h>
#include <tracewire.h>

#include "common/base/clock.h"
#include "common/ipc/network.h"
#include "common/system/path.h"
#include "common/tls/tls.h"

enum {
    BLOCK_BYTES = 256 * TW_KIB,
    GRACE_MS = 60000,
};

static char block[BLOCK_BYTES];

static uint64_t number_in(const char *text) {
    return strtoull(text, NULL, 10);
}

static int report(uint64_t n_bytes, uint64_t began_ns) {
    printf("%" PRIu64 " %.6f\n", n_bytes, (double)(tw_clock_ns(CLOCK_MONOTONIC) - began_ns) / 1e9);
    return 0;
}

static int fill(uint64_t n_events, size_t text_bytes) {
    if (tw_init(NULL) != 0 || !TW_ENABLED("bench"))
        errx(1, "no session is recording");
    memset(block, 'x', TW_MIN(text_bytes, sizeof block - 1));
    for (uint64_t i = 0; i < n_events; i++) {
        if (text_bytes > 0)
            TW_INSTANT("bench", "query", TW_STR("text", block));
        else
            TW_INSTANT("bench", "tick");
    }
    return 0;
}

static int count(void *n_bytes, const void *data, size_t size) {
    (void)data;
    *(uint64_t *)n_bytes += size;
    return 0;
}

static void check(const struct tw_consumer *consumer, int rc) {
    if (rc < 0)
        errx(1, "%s", tw_consumer_last_result(consumer)->message);
}

static struct tw_consumer *connect_to(const char *remote, const char *credentials) {
    const struct tw_consumer_options options = {
        .size = sizeof options, .remote = remote, .credentials = credentials};
    struct tw_consumer *consumer;
    if (tw_consumer_new(&consumer, &options) < 0)
        errx(1, "cannot make a consumer");
    check(consumer, tw_consumer_get_capabilities(consumer, NULL, NULL));
    return consumer;
}

/* From afar, this and the next take the calls that survive a lost link, as the CLI does. */
static int read_back(struct tw_consumer *consumer, bool is_remote, const char *name) {
    const struct tw_consumer_clone_options source = {.size = sizeof source, .name = name};
    check(consumer, tw_consumer_clone(consumer, &source, NULL, NULL));
    if (is_remote)
        check(consumer, tw_consumer_hold_session(consumer, GRACE_MS, NULL, NULL));
    uint64_t n_bytes = 0;
    const uint64_t began_ns = tw_clock_ns(CLOCK_MONOTONIC);
    check(consumer, tw_consumer_read(consumer, 0, count, NULL, &n_bytes));
    report(n_bytes, began_ns);
    check(consumer, tw_consumer_free_session(consumer, NULL, NULL));
    return 0;
}

static int download(struct tw_consumer *consumer, bool is_remote, int64_t id) {
    struct tw_consumer_download *progress;
    if (tw_consumer_download_new(&progress, id, 0) < 0)
        errx(1, "out of memory");
    uint64_t n_bytes = 0;
    const uint64_t began_ns = tw_clock_ns(CLOCK_MONOTONIC);
    check(consumer, is_remote
                        ? tw_consumer_continue_download(consumer, progress, count, NULL, &n_bytes)
                        : tw_consumer_read_stored_trace(consumer, id, 0, count, NULL, &n_bytes));
    tw_consumer_download_free(progress);
    return report(n_bytes, began_ns);
}

/* Plain OpenSSL on a blocking socket, with the daemon's cipher and few, large system calls. */
static SSL *shake_hands(int fd, const char *folder, int (*begin)(SSL *)) {
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_load_verify_file(context, tw_path_of("%s/" TW_AUTHORITY_FILE, folder).text);
    SSL_CTX_use_certificate_chain_file(context, tw_path_of("%s/" TW_CERTIFICATE_FILE, folder).text);
    SSL_CTX_use_PrivateKey_file(context, tw_path_of("%s/" TW_KEY_FILE, folder).text,
                                SSL_FILETYPE_PEM);
    SSL *ssl = SSL_new(context);
    SSL_CTX_free(context);
    BIO *buffered = BIO_push(BIO_new(BIO_f_buffer()), BIO_new_socket(fd, BIO_CLOSE));
    BIO_set_buffer_size(buffered, BLOCK_BYTES);
    SSL_set_bio(ssl, buffered, buffered);
    tw_tcp_tune(fd);
    if (begin(ssl) != 1)
        errx(1, "the handshake failed with the credentials in %s", folder);
    return ssl;
}

static _Noreturn void serve(int listener, const char *folder, uint64_t n_bytes) {
    SSL *ssl = shake_hands(accept(listener, NULL, NULL), folder, SSL_accept);
    bool ok = SSL_read(ssl, block, 1) == 1;
    for (size_t sent = 0; ok && n_bytes > 0; n_bytes -= sent)
        ok = SSL_write_ex(ssl, block, TW_MIN(n_bytes, sizeof block), &sent);
    _exit(!(ok && BIO_flush(SSL_get_wbio(ssl)) == 1));
}

static int stream(uint64_t n_bytes, const char *daemon_folder, const char *consumer_folder) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, size) < 0 ||
        listen(listener, 1) < 0 || getsockname(listener, (struct sockaddr *)&address, &size) < 0)
        err(1, "cannot listen");
    const pid_t server = fork();
    if (server == 0)
        serve(listener, daemon_folder, n_bytes);
    close(listener);
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (server < 0 || fd < 0 || connect(fd, (struct sockaddr *)&address, size) < 0)
        err(1, "cannot connect");
    SSL *ssl = shake_hands(fd, consumer_folder, SSL_connect);

    const uint64_t began_ns = tw_clock_ns(CLOCK_MONOTONIC);
    bool ok = SSL_write(ssl, block, 1) == 1 && BIO_flush(SSL_get_wbio(ssl)) == 1;
    for (size_t n_left = n_bytes, received = 0; ok && n_left > 0; n_left -= received)
        ok = SSL_read_ex(ssl, block, sizeof block, &received);
    if (!ok)
        errx(1, "the stream broke");
    report(n_bytes, began_ns);
    SSL_free(ssl);
    return waitpid(server, NULL, 0) < 0;
}

int main(int argc, char **argv) {
    const char *mode = argc > 2 ? argv[1] : "";
    if (strcmp(mode, "fill") == 0 && argc == 4)
        return fill(number_in(argv[2]), number_in(argv[3]));
    if (strcmp(mode, "stream") == 0 && argc == 5)
        return stream(number_in(argv[2]), argv[3], argv[4]);
    const bool reads = strcmp(mode, "read") == 0;
    if (!(reads || strcmp(mode, "get") == 0) || (argc != 3 && argc != 5))
        errx(2, "bad usage; see tests/bench/programs/remote.c");
    const bool is_remote = argc == 5;
    struct tw_consumer *consumer = connect_to(argv[3], is_remote ? argv[4] : NULL);
    const int status = reads ? read_back(consumer, is_remote, argv[2])
                             : download(consumer, is_remote, (int64_t)number_in(argv[2]));
    tw_consumer_free(consumer);
    return status;
}
