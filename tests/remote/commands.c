/* The subcommands over TLS. This side has no daemon's socket, so only the link can lead to one. */
#include "tests/cli/rig.h"
#include "tests/tls/rig.h"

static const char *as(const char *credentials, struct tw_remote_daemon daemon) {
    return tw_text("env PERFETTO_CONSUMER_SOCK_NAME=absent PERFETTO_PRODUCER_SOCK_NAME=absent "
                   "tracewire --remote %s --credentials %s",
                   daemon.address, credentials);
}

TW_TEST(a_remote_recording_equals_a_local_one) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "write_into_file: true");
    const struct tw_process near = tw_start_recording("-c config -o near");
    const struct tw_process far = tw_spawn("exec %s record -c config -o far", as("alice", daemon));
    TW_WAIT_UNTIL(tw_has_printed(far, "Recording to"));
    tw_start_emitter(2000);
    TW_ASSERT_STATUS(tw_signal_and_wait(near, SIGINT), 0);
    TW_ASSERT_STATUS(tw_signal_and_wait(far, SIGINT), 0);
    ck_assert_uint_eq(tw_count_events("near"), 2000);
    ck_assert_uint_eq(tw_count_events("far"), 2000);
    tw_stop_emitters();
    tw_stop_daemon(daemon.process);
}

TW_TEST(an_owned_session_is_run_from_afar) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    const char *cli = as("alice", daemon);
    tw_run_ok("%s start ring -b 4mb --snapshot-on slow", cli);
    tw_start_emitter(100);
    TW_ASSERT_CONTAINS(tw_run_ok("%s status", cli), "alice");
    tw_run_ok("%s flush ring", cli);
    TW_ASSERT_CONTAINS(tw_run_ok("%s stats ring --json", cli), "track_event");
    tw_run_ok("%s trigger slow", cli);
    TW_WAIT_UNTIL(strstr(tw_run_ok("%s sessions show ring --json", cli), "\"snapshot\""));
    tw_run_ok("%s snapshot ring -o copy && %s stop ring -o final", cli, cli);
    tw_run_ok("%s sessions get ring -o stored && cmp final stored", cli);
    ck_assert_uint_eq(tw_count_events("copy"), 100);
    ck_assert_uint_eq(tw_count_events("final"), 100);
    tw_stop_emitters();
    tw_stop_daemon(daemon.process);
}

TW_TEST(a_refused_credential_is_explained) {
    tw_make_credentials();
    tw_issue("bob", "recorder");
    tw_run_ok("tracewire cert revoke ca bob && cp ca/crl.pem daemon && tracewire cert new-ca other "
              "&& tracewire cert issue other eve -o eve && cat ca/ca.pem >> eve/ca.pem");
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    TW_ASSERT_SAYS(tw_text("%s sessions", as("bob", daemon)), 1, "has been revoked");
    TW_ASSERT_SAYS(tw_text("%s sessions", as("eve", daemon)), 1, "unknown authority");
    TW_ASSERT_SAYS(tw_text("tracewire --remote %s status", daemon.address), 1, "--credentials");
    tw_stop_daemon(daemon.process);
}
