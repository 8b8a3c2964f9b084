/* The subcommands over TLS. This side has no daemon's socket, so only the link can lead to one. */
#include "common/base/bytes.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "tests/cli/rig.h"
#include "tests/tls/rig.h"

static const char *as(const char *credentials, struct tw_remote_daemon daemon) {
    return tw_text("env PERFETTO_CONSUMER_SOCK_NAME=absent PERFETTO_PRODUCER_SOCK_NAME=absent "
                   "tracewire --remote %s --credentials %s",
                   daemon.address, credentials);
}

/* Two sessions stamp the same events apart, so `with_stamps` is for two copies of one. */
static void join_events(const char *path, bool with_stamps, struct tw_bytes *out) {
    size_t size;
    const char *trace = tw_read_file(path, &size);
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(trace, size));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);) {
        const struct tw_wire_field event = tw_wire_find(packet.bytes, TW_PACKET_TRACK_EVENT);
        const struct tw_span kept = with_stamps ? packet.bytes : event.bytes;
        if (event.number)
            tw_bytes_append(out, kept.data, kept.size);
    }
}

static void assert_same_events(const char *one, const char *other, bool with_stamps) {
    TW_AUTO_BYTES struct tw_bytes expected = {0};
    TW_AUTO_BYTES struct tw_bytes actual = {0};
    join_events(one, with_stamps, &expected);
    join_events(other, with_stamps, &actual);
    ck_assert_uint_gt(expected.size, 0);
    ck_assert_uint_eq(actual.size, expected.size);
    ck_assert_int_eq(memcmp(actual.data, expected.data, expected.size), 0);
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
    assert_same_events("near", "far", false);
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
    tw_run_ok("tracewire snapshot ring -o near");
    tw_run_ok("%s snapshot ring -o copy && %s stop ring -o final", cli, cli);
    tw_run_ok("%s sessions get ring -o stored && cmp final stored", cli);
    ck_assert_uint_eq(tw_count_events("copy"), 100);
    ck_assert_uint_eq(tw_count_events("final"), 100);
    assert_same_events("near", "copy", true);
    tw_stop_emitters();
    tw_stop_daemon(daemon.process);
}

TW_TEST(a_refused_credential_is_explained) {
    tw_make_credentials();
    tw_issue("bob", "recorder");
    tw_run_ok("tracewire cert issue ca old -o old --valid-for 1ms");
    tw_run_ok("tracewire cert revoke ca bob && cp ca/crl.pem daemon && tracewire cert new-ca other "
              "&& tracewire cert issue other eve -o eve && cat ca/ca.pem >> eve/ca.pem");
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    TW_ASSERT_SAYS(tw_text("%s sessions", as("bob", daemon)), 1, "has been revoked");
    TW_ASSERT_SAYS(tw_text("%s sessions", as("eve", daemon)), 1, "unknown authority");
    TW_ASSERT_SAYS(tw_text("%s sessions", as("old", daemon)), 1, "has expired");
    TW_ASSERT_SAYS(tw_text("tracewire --remote %s status", daemon.address), 2, "--credentials");
    TW_ASSERT_SAYS(tw_text("tracewire --remote unencrypted://%s status", daemon.address), 1,
                   "a port of tracewired --listen");
    tw_stop_daemon(daemon.process);
}

static const struct {
    const char *flags, *cause;
} false_daemons[] = {
    {"ca db1 --host db1.invalid", "is not for the host name '127.0.0.1'"},
    {"other db1 --host 127.0.0.1", "unknown authority"},
};

TW_TEST_ROWS(a_daemon_that_is_not_the_one_named_is_refused, TW_COUNT(false_daemons)) {
    tw_make_credentials();
    tw_run_ok("tracewire cert new-ca other && tracewire cert issue %s -o db1 && "
              "cp db1/cert.pem db1/key.pem daemon",
              false_daemons[row].flags);
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    TW_ASSERT_SAYS(tw_text("%s start ring", as("alice", daemon)), 1, false_daemons[row].cause);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire status"), "There is no session");
    tw_stop_daemon(daemon.process);
}

TW_TEST(advice_can_be_pasted_and_leads_to_the_same_daemon) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_run_ok("mv alice 'my $keys'");
    const char *cli = as("'my $keys'", daemon);
    tw_run_ok("%s start ring -b 1mb", cli);
    const char *said = TW_ASSERT_STATUS(tw_run("%s stop ring", cli), 0).err;
    TW_ASSERT_CONTAINS(said, "Get it with: tracewire --remote ");
    tw_run_ok("%s", strstr(said, "tracewire --remote "));
    tw_stop_daemon(daemon.process);
}
