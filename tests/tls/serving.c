/* Consumers that are let in: their traffic, certificates from elsewhere, and reloads. */
#include <signal.h>

#include "tests/tls/visitor.h"

TW_TEST(a_trace_larger_than_every_queue_arrives_whole) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    struct consumer *alice = remote_consumer(daemon, "alice");
    struct producer *producer = producer_with_source("producer", NO_FLUSH);
    consumer_enable(alice, "buffers { size_kb: 32768 }" WANT_SOURCE, -1);
    struct writer *writer = producer_started_writer(producer);
    TW_AUTO_BYTES struct tw_bytes labels = {0};
    for (int i = 0; i < 200; i++) {
        writer_put(writer, packet_of(tw_text("%d", i), 60000));
        link_sync(producer->link);
        tw_bytes_printf(&labels, i ? " %d" : "%d", i);
    }
    consumer_stop(alice);
    ASSERT_READS(alice, (const char *)labels.data);
    end_scenario(daemon.process);
}

TW_TEST(requests_that_come_in_one_burst_are_all_answered) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    struct link *link = remote_consumer(daemon, "alice")->link;
    const struct tw_span padding = packet_of("padding", 100000);
    uint64_t ids[20];
    for (size_t i = 0; i < TW_COUNT(ids); i++)
        ids[i] = link_send(link, TW_RPC_QUERY_CAPABILITIES, bytes_field(1000, padding), -1);
    for (size_t i = 0; i < TW_COUNT(ids); i++)
        ck_assert(link_wait(link, ids[i]).succeeded);
    end_scenario(daemon.process);
}

static void reload(struct tw_remote_daemon daemon, const char *outcome) {
    kill(daemon.process.pid, SIGHUP);
    TW_WAIT_UNTIL(tw_has_printed(daemon.process, outcome));
}

TW_TEST(a_reload_drops_the_revoked_and_nobody_else) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_issue("bob", "admin");
    struct consumer *alice = remote_consumer(daemon, "alice"),
                    *bob = remote_consumer(daemon, "bob");
    tw_run_ok("tracewire cert revoke ca bob && cp ca/crl.pem daemon");
    link_sync(bob->link);

    reload(daemon, "reloaded the credentials");
    link_wait_closed(bob->link);
    TW_ASSERT_CONTAINS(visit(daemon, "bob"), "certificate revoked");
    link_sync(alice->link);
    TW_ASSERT_CONTAINS(end_scenario(daemon.process), "dropped the remote consumer at 127.0.0.1:");
    TW_ASSERT_CONTAINS(audit_rows(),
                       "bob|revoke|refused|the certificate of 'bob' has been revoked");
}

/* On a slow machine it may expire before its handshake, and then gets more time. */
TW_TEST(a_certificate_that_expires_ends_its_connection) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("--handshake-timeout 500ms");
    for (int seconds = 1; !tw_has_printed(daemon.process, "dropped the remote"); seconds *= 2) {
        const char *name = tw_text("brief%d", seconds);
        tw_run_ok("tracewire cert issue ca %s -o %s --valid-for %ds", name, name, seconds);
        await_hangup(tw_tls_bridge(daemon.port, name));
    }
    end_scenario(daemon.process);
    TW_ASSERT_CONTAINS(audit_rows(), "|revoke|refused|the certificate of 'brief");
}

TW_TEST(a_reload_takes_a_new_authority_and_survives_a_broken_folder) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_write_file("daemon/cert.pem", "half written");
    reload(daemon, "keeping the old credentials: cannot use daemon/cert.pem");
    struct consumer *alice = remote_consumer(daemon, "alice");

    tw_run_ok("rm -r ca daemon && mv alice former");
    tw_make_credentials();
    reload(daemon, "reloaded the credentials");
    link_wait_closed(alice->link);
    ck_assert_str_ne(visit(daemon, "former"), "served");
    link_sync(remote_consumer(daemon, "alice")->link);
    end_scenario(daemon.process);
}

/* A root, two branches, and on each a user who is known only by an alternative name. */
static const char existing_pki[] =
    "new() { mkdir -p $1; name=$1; shift; openssl req -x509 -config /dev/null -newkey ed25519 "
    "-noenc "
    "  -keyout $name/key.pem -out $name/cert.pem \"$@\"; }\n"
    "under() { issuer=$1; shift; new \"$@\" -CA $issuer/cert.pem -CAkey $issuer/key.pem; }\n"
    "set -e\n"
    "new root -subj /CN=root -addext basicConstraints=CA:true\n"
    "for branch in staff guests; do\n"
    "  under root $branch -subj /CN=$branch -addext basicConstraints=CA:true\n"
    "  under $branch $branch-user -subj /O=example -addext "
    "subjectAltName=email:$branch@example.org\n"
    "  cat $branch/cert.pem >>$branch-user/cert.pem\n"
    "done\n"
    "under staff daemon -subj /CN=daemon -addext subjectAltName=IP:127.0.0.1\n"
    "cat staff/cert.pem >>daemon/cert.pem\n"
    "cp root/cert.pem staff-user/ca.pem\n"
    /* As an editor on Windows saves it. */
    "{ printf '\\357\\273\\277'; sed 's/$/\\r/' root/cert.pem; } >daemon/ca.pem\n";

static const char *const narrowings[] = {
    "cp staff/cert.pem daemon/ca.pem",
    "printf '[ca]\\ndefault_ca=c\\n[c]\\ndatabase=index\\ndefault_md=default\\n' >ca.cnf && touch "
    "index && "
    "ca='openssl ca -config ca.cnf -cert root/cert.pem -keyfile root/key.pem' && "
    "$ca -revoke guests/cert.pem && $ca -gencrl -crldays 1 -out daemon/crl.pem",
};

TW_TEST_ROWS(an_existing_pki_works_and_a_branch_of_it_can_be_shut_out, TW_COUNT(narrowings)) {
    tw_run_ok("%s", existing_pki);
    const struct tw_remote_daemon daemon = tw_await_remote_daemon(
        tw_spawn("exec tracewired --listen 127.0.0.1:0 --credentials daemon"));
    struct consumer *staff = remote_consumer(daemon, "staff-user");
    ck_assert_str_eq(visit(daemon, "guests-user"), "served");

    tw_run_ok("%s", narrowings[row]);
    reload(daemon, "reloaded the credentials");
    TW_ASSERT_CONTAINS(visit(daemon, "guests-user"), row == 0 ? "unknown ca" : "revoked");
    consumer_enable(staff, PLAIN_CONFIG, -1);
    ck_assert_str_eq(first_session_state(staff), "STARTED");
    TW_ASSERT_CONTAINS(end_scenario(daemon.process), "'guests@example.org'");
    TW_ASSERT_CONTAINS(audit_rows(), "staff@example.org|connect|");
}
