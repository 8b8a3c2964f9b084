/* Issued credentials at work against a daemon, in the ways that docs/remote.md gives. */
#include <signal.h>

#include "tests/tls/rig.h"

static struct tw_outcome status_as(struct tw_remote_daemon daemon, const char *credentials) {
    return tw_run("tracewire --remote %s --credentials %s status", daemon.address, credentials);
}

static void assert_refused(struct tw_outcome outcome, const char *cause) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, cause);
}

TW_TEST(a_key_from_one_daemon_opens_no_other_unless_it_has_a_role) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_run_ok("tracewire cert issue ca db2 -o db2 --host db2 && "
              "tracewire cert issue ca db3 -o db3 --host db3 --role viewer");
    assert_refused(status_as(daemon, "db2"), "are not a consumer's");
    /* Another client has no such scruples. */
    tw_run("openssl s_client -quiet -connect %s -cert db2/cert.pem -key db2/key.pem </dev/null",
           daemon.address);
    TW_WAIT_UNTIL(tw_has_printed(daemon.process, "'db2' was not issued for this use"));
    TW_ASSERT_STATUS(status_as(daemon, "db3"), 0);
    tw_stop_daemon(daemon.process);
}

TW_TEST(a_consumer_can_shut_out_a_revoked_daemon) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_run_ok("tracewire cert revoke ca daemon && cp ca/crl.pem alice");
    assert_refused(status_as(daemon, "alice"), "has been revoked");
    tw_stop_daemon(daemon.process);
}

TW_TEST(the_authority_can_change_under_a_running_daemon) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_run_ok("tracewire cert new-ca next && tracewire cert issue next alice -o renewed && "
              "tracewire cert issue next daemon -o staged --host 127.0.0.1 && "
              "cat ca/ca.pem next/ca.pem | tee daemon/ca.pem alice/ca.pem renewed/ca.pem");
    assert_refused(status_as(daemon, "renewed"), "unknown authority");
    kill(daemon.process.pid, SIGHUP);
    TW_WAIT_UNTIL(status_as(daemon, "renewed").status == 0);
    TW_ASSERT_STATUS(status_as(daemon, "alice"), 0);

    tw_run_ok("mv staged/* daemon && cp next/ca.pem renewed");
    kill(daemon.process.pid, SIGHUP);
    TW_WAIT_UNTIL(status_as(daemon, "renewed").status == 0);
    assert_refused(status_as(daemon, "alice"), "unknown authority");
    tw_stop_daemon(daemon.process);
}
