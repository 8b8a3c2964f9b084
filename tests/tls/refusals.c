/* Whom the daemon turns away, and what it tells them, its log and its audit table. */
#include <sys/socket.h>

#include "tests/tls/visitor.h"

/* Credentials in the folder `mallory`, from our authority but by openssl's own hand. */
#define SIGNED(subject, extension)                                                                 \
    "mkdir mallory && openssl req -x509 -CA ca/ca.pem -CAkey ca/ca-key.pem -newkey ed25519 "       \
    "-noenc "                                                                                      \
    "-keyout mallory/key.pem -out mallory/cert.pem -subj '" subject "' -addext " extension
#define FOR_CLIENTS "extendedKeyUsage=clientAuth"
#define ISSUED "tracewire cert issue ca mallory -o mallory"

static void assert_refusal_is_recorded(struct tw_remote_daemon daemon, const char *cause) {
    TW_WAIT_UNTIL(tw_has_printed(daemon.process, "refused a remote consumer at 127.0.0.1:"));
    ck_assert_str_eq(visit(daemon, "alice"), "served");
    TW_ASSERT_CONTAINS(tw_stop_daemon(daemon.process), cause);
    TW_ASSERT_CONTAINS(audit_rows(), "|handshake|refused|");
    TW_ASSERT_CONTAINS(audit_rows(), cause);
}

static const struct {
    const char *preparation, *credentials, *alert, *cause;
} strangers[] = {
    {"true", NULL, "certificate required", "it sent no certificate"},
    {"tracewire cert new-ca other && tracewire cert issue other mallory -o mallory --role admin",
     "mallory", "unknown ca", "'mallory' comes from an unknown authority"},
    {ISSUED " --valid-for 1ms", "mallory", "certificate expired", "'mallory' has expired"},
    {ISSUED " && tracewire cert revoke ca mallory && cp ca/crl.pem daemon", "mallory",
     "certificate revoked", "'mallory' has been revoked"},
    {"true", "daemon", "unsupported certificate", "'daemon' was not issued for this use"},
    {SIGNED("/CN=mallory/OU=tracewire-veiwer", FOR_CLIENTS), "mallory", "bad certificate",
     "an unknown role"},
    {SIGNED("/CN=mallory/OU=tracewire-viewer/OU=tracewire-admin", FOR_CLIENTS), "mallory",
     "bad certificate", "or several"},
    {SIGNED("/O=nameless", FOR_CLIENTS), "mallory", "bad certificate", "no usable name"},
};

TW_TEST_ROWS(a_bad_certificate_is_refused_with_its_cause, TW_COUNT(strangers)) {
    tw_make_credentials();
    tw_run_ok("%s", strangers[row].preparation);
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    TW_ASSERT_CONTAINS(visit(daemon, strangers[row].credentials), strangers[row].alert);
    assert_refusal_is_recorded(daemon, strangers[row].cause);
}

TW_TEST(tls_1_2_is_refused_even_with_a_good_certificate) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    TW_ASSERT_CONTAINS(visit_on(tw_connect_to_port(daemon.port), "alice", TLS1_2_VERSION),
                       "protocol version");
    assert_refusal_is_recorded(daemon, "only TLS 1.2 or older");
}

TW_TEST_ROWS(plain_text_is_refused, 2) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    TW_AUTO_BYTES struct tw_bytes request = {0};
    if (row == 0)
        tw_frame_put_bind(&request, 1, TW_PORT_CONSUMER);
    else
        tw_bytes_printf(&request, "GET / HTTP/1.1\r\n\r\n");
    const int fd = tw_connect_to_port(daemon.port);
    ck_assert_int_eq(write(fd, request.data, request.size), (ssize_t)request.size);
    await_hangup(fd);
    assert_refusal_is_recorded(daemon, "it speaks plain text");
}

TW_TEST(a_health_check_leaves_no_trace) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    const int fd = tw_connect_to_port(daemon.port);
    shutdown(fd, SHUT_WR);
    await_hangup(fd);
    ck_assert_ptr_null(strstr(tw_stop_daemon(daemon.process), "refused"));
}

#define LISTEN "--listen 127.0.0.1:0 --credentials daemon"

static const struct {
    const char *preparation, *flags;
    int status;
    const char *message;
} bad_starts[] = {
    {"true", "--listen 127.0.0.1:0", 2, "--listen needs --credentials"},
    {"true", "--credentials daemon", 2, "add --listen"},
    {"true", "--listen 127.0.0.1", 2, "does not end in a port"},
    {"true", "--listen 127.0.0.1:65536", 2, "does not end in a port"},
    {"true", "--listen :0", 2, "names no host"},
    {"true", "--listen ::1:0", 2, "in brackets"},
    {"true", LISTEN " --handshake-timeout 0s", 2, "from 1ms to 1h"},
    {"true", "--listen 127.0.0.1:0 --credentials alice", 1, "are not a daemon's"},
    {"rm daemon/ca.pem", LISTEN, 1, "cannot read daemon/ca.pem"},
    {"cp alice/key.pem daemon", LISTEN, 1, "it must hold the key of cert.pem"},
    {"openssl pkey -in daemon/key.pem -aes128 -passout pass:secret -out key && mv key "
     "daemon/key.pem",
     LISTEN, 1, "without a passphrase"},
    {"touch daemon/crl.pem", LISTEN, 1, "it must hold a revocation list"},
};

TW_TEST(it_does_not_start_with_bad_flags_or_credentials) {
    tw_make_credentials();
    tw_run_ok("mv daemon good");
    for (size_t i = 0; i < TW_COUNT(bad_starts); i++) {
        tw_run_ok("rm -rf daemon && cp -r good daemon && %s", bad_starts[i].preparation);
        const struct tw_outcome outcome = tw_run("tracewired %s", bad_starts[i].flags);
        TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, bad_starts[i].status).err,
                           bad_starts[i].message);
    }
}

TW_TEST(a_port_in_use_is_named) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    const struct tw_outcome second = tw_run(
        "TRACEWIRE_STATE_DIR=second tracewired --listen %s --credentials daemon", daemon.address);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(second, 1).err,
                       tw_text("cannot listen on %s: Address already in use", daemon.address));
    tw_stop_daemon(daemon.process);
}
