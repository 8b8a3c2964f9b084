/* The operator's commands, against hosts that the test plays itself. */
#include <pty.h>

#include "consumer/fleet/transfer/chunk.h"
#include "tests/fleet_rig/rig.h"
#include "tests/support/report.h"

/* One packet, with a timestamp. */
#define TRACE "\x0a\x02\x40\x01"

static struct tw_bus *start_fleet(void) {
    const struct tw_nats *nats = tw_start_nats(1);
    setenv("TRACEWIRE_NATS", nats->urls, 1);
    return tw_join_bus(nats, NULL);
}

static void put(struct tw_bus *bus, enum tw_bus_topic topic, const char *host, const char *id,
                struct tw_message message) {
    struct tw_error error;
    ck_assert_msg(tw_bus_publish(bus, tw_bus_address_of(topic, host, id), message, NULL, &error) ==
                      0,
                  "%s", error.text);
}

static void announce(struct tw_bus *bus, const char *host, const char *role) {
    tracewire_FleetLabel label = {tw_span_of_text("role"), tw_span_of_text(role)};
    tracewire_FleetAnnouncement says = {.labels = &label, .labels_count = 1};
    TW_SET(says, interval_ms, 600000);
    put(bus, TW_TOPIC_ANNOUNCEMENT, host, NULL, TW_MESSAGE(tracewire_FleetAnnouncement, &says));
}

static void report(struct tw_bus *bus, const char *host, const char *id,
                   tracewire_FleetReport_Phase phase, const char *detail) {
    tracewire_FleetReport says = {.detail = tw_span_of_text(detail)};
    TW_SET(says, phase, phase);
    put(bus, TW_TOPIC_REPORT, host, id, TW_MESSAGE(tracewire_FleetReport, &says));
}

enum mishap {
    INTACT,
    CORRUPT,
    LOST
};

static void deliver(struct tw_bus *bus, const char *host, const char *id, const char *trace,
                    enum mishap mishap) {
    TW_AUTO(tw_chunk_codec_deinit) struct tw_chunk_codec codec = {0};
    tracewire_FleetChunk chunk = {.has_offset = true, .has_upload = true, .upload = 1};
    ck_assert_int_eq(tw_chunk_pack(&codec, tw_span_of_text(trace), &chunk), 0);
    tracewire_FleetManifest manifest = {.has_upload = true, .upload = 1};
    TW_SET(manifest, trace_bytes, strlen(trace));
    TW_SET(manifest, n_chunks, 1);
    TW_SET(manifest, checksum, tw_chunk_chain(0, chunk.checksum));
    chunk.checksum ^= mishap == CORRUPT;
    if (mishap != LOST)
        put(bus, TW_TOPIC_CHUNK, host, id, TW_MESSAGE(tracewire_FleetChunk, &chunk));
    put(bus, TW_TOPIC_MANIFEST, host, id, TW_MESSAGE(tracewire_FleetManifest, &manifest));
}

static const char *order_recording(const char *flags) {
    return tw_run_ok("tracewire fleet record -t 1ms --start-in 0 --detach %s | tr -d '\\n'", flags);
}

static size_t count_machines(const char *trace) {
    return json_array_size(json_object_get(tw_run_report(trace).json, "machines"));
}

TW_TEST(bad_usage_is_told_before_any_server_is_tried) {
    static const char *const cases[][2] = {
        {"record", "-t 10s"},
        {"record -t 1s --percent 0", "1 to 100"},
        {"record -t 1s --select role", "--select"},
        {"record -t 1s --host 'a/b'", "--host"},
        {"record -t 1s --detach -o x", "--detach"},
        {"record -t 1s --json -o -", "standard output"},
        {"start", "name"},
        {"start x --spread", "--snapshot-on"},
        {"start x -t 1s", "until"},
        {"pull", "which job"},
        {"forget", "which hosts"},
        {"stop a b", "unexpected"},
        {"init --replicas 9", "at most"},
    };
    const unsigned port = tw_reserve_port();
    for (size_t i = 0; i < TW_COUNT(cases); i++) {
        const struct tw_outcome outcome =
            tw_run("tracewire fleet %s --nats nats://127.0.0.1:%u", cases[i][0], port);
        TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 2).err, cases[i][1]);
    }
    TW_ASSERT_CONTAINS(
        TW_ASSERT_STATUS(tw_run("env -u TRACEWIRE_NATS tracewire fleet hosts"), 2).err, "--nats");
}

TW_TEST(an_endless_credentials_file_is_refused) {
    const struct tw_outcome outcome =
        tw_run("tracewire fleet hosts --nats nats://127.0.0.1:%u --nats-creds /dev/zero",
               tw_reserve_port());
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, "under 16384 bytes");
}

TW_TEST(each_mishap_is_reported_for_its_host_alone) {
    TW_AUTO_BUS struct tw_bus *bus = start_fleet();
    static const char *const hosts[] = {"sound", "corrupt", "lost", "junk",
                                        "rude",  "stuck",   "mute"};
    for (size_t i = 0; i < TW_COUNT(hosts); i++)
        announce(bus, hosts[i], "web");
    announce(bus, "uninvited", "\033[2J\xff");
    const char *id = order_recording("--select role=web");
    deliver(bus, "sound", id, TRACE, INTACT);
    deliver(bus, "corrupt", id, TRACE, CORRUPT);
    deliver(bus, "lost", id, TRACE, LOST);
    deliver(bus, "junk", id, "this is no trace", INTACT);
    deliver(bus, "uninvited", id, TRACE, INTACT);
    report(bus, "rude", id, tracewire_FleetReport_Phase_REFUSED, "no\033[2J\n%n");
    report(bus, "stuck", id, tracewire_FleetReport_Phase_UPLOADING, "the stream is full");

    const struct tw_outcome outcome =
        TW_ASSERT_STATUS(tw_run("tracewire fleet pull %s --wait 10ms -o all --json", id), 3);
    static const char *const expected[] = {
        "corrupt: failed",
        "lost: failed",
        "junk: failed",
        "rude: refused: no\\x1b[2J",
        "all: 1 of 7 hosts",
        "stuck: missing: it got no further than 'uploading': the stream is full",
        "mute: missing: it did not answer"};
    for (size_t i = 0; i < TW_COUNT(expected); i++)
        TW_ASSERT_CONTAINS(outcome.err, expected[i]);
    ck_assert_uint_eq(count_machines("all"), 1);
    json_t *json = json_loads(outcome.out, 0, NULL);
    ck_assert_uint_eq(json_array_size(json_object_get(json, "hosts")), 7);
    json_decref(json);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire fleet hosts"), "role=\\x1b[2J\\xff");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire fleet hosts --json"), "\\u001B[2J\\\\xff");

    tw_write_file("kept", "old");
    TW_ASSERT_CONTAINS(
        TW_ASSERT_STATUS(tw_run("tracewire fleet pull %s --wait 0 --max-host-size 3b -o kept", id),
                         1)
            .err,
        "raise --max-host-size");
    ck_assert_str_eq(tw_read_file("kept", NULL), "old");
}

TW_TEST(hosts_are_chosen_by_label_name_share_and_number) {
    static const char *const cases[][2] = {
        {"", "10\n"},
        {"--select role=db", "3\n"},
        {"--select role=db --select role=web", "10\n"},
        {"--host h0,h5 --host unknown", "3\n"},
        {"--percent 25", "3\n"},
        {"--select role=web --percent 100% --max-hosts 4", "4\n"},
    };
    TW_AUTO_BUS struct tw_bus *bus = start_fleet();
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet record -t 1s"), 1).err, "no hosts");
    for (int i = 0; i < 10; i++)
        announce(bus, tw_text("h%d", i), i < 3 ? "db" : "web");
    for (size_t i = 0; i < TW_COUNT(cases); i++)
        ck_assert_str_eq(
            tw_run_ok("tracewire fleet jobs %s | grep -c waiting", order_recording(cases[i][0])),
            cases[i][1]);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet record -t 1s --select a=b"), 1).err,
                       "no host matches");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet hosts --select a=b"), 0).err,
                       "No host matches, of the fleet's 10");
}

TW_TEST(jobs_are_listed_as_json) {
    TW_AUTO_BUS struct tw_bus *bus = start_fleet();
    announce(bus, "web", "web");
    const char *id = order_recording("");
    json_t *jobs = json_loads(tw_run_ok("tracewire fleet jobs --json"), 0, NULL);
    const char *listed_id, *kind;
    json_int_t issued_ns;
    ck_assert_int_eq(json_unpack(jobs, "[{ss ss sn sI}!]", "id", &listed_id, "kind", &kind,
                                 "trigger", "issued_ns", &issued_ns),
                     0);
    ck_assert_str_eq(listed_id, id);
    ck_assert_str_eq(kind, "recording");
    ck_assert_int_gt(issued_ns, 0);
    json_decref(jobs);
}

TW_TEST(a_forgotten_host_is_not_expected_until_it_returns) {
    TW_AUTO_BUS struct tw_bus *bus = start_fleet();
    announce(bus, "stays", "web");
    announce(bus, "gone.example", "web");
    const char *before = order_recording("");
    deliver(bus, "stays", before, TRACE, INTACT);
    deliver(bus, "gone.example", before, TRACE, INTACT);
    tracewire_FleetAnnouncement farewell = {0};
    TW_SET(farewell, is_leaving, true);
    put(bus, TW_TOPIC_ANNOUNCEMENT, "gone.example", NULL,
        TW_MESSAGE(tracewire_FleetAnnouncement, &farewell));
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet forget gone.example stays"), 1).err,
                       "stop its agent");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet forget '*'"), 1).err,
                       "no host '*'");

    tw_run_ok("tracewire fleet forget gone.example");
    const char *after = order_recording("");
    deliver(bus, "stays", after, TRACE, INTACT);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet pull %s", after), 0).err, "1 of 1");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet pull %s", before), 0).err,
                       "2 of 2");
    announce(bus, "gone.example", "web");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire fleet hosts"), "gone.example  up");
}

/* An election takes about ten seconds, so by default there is one server, which comes back. */
TW_TEST(a_recording_is_collected_though_its_server_is_killed) {
    struct tw_nats *nats = tw_start_nats(getenv("TW_TEST_LONG") ? 3 : 1);
    setenv("TRACEWIRE_NATS", nats->urls, 1);
    TW_AUTO_BUS struct tw_bus *bus = tw_join_bus(nats, NULL);
    announce(bus, "early", "web");
    announce(bus, "late", "web");
    const struct tw_process cli = tw_spawn("exec tracewire fleet record -t 5m -o all");
    TW_WAIT_UNTIL(tw_has_printed(cli, "is for 2 hosts"));
    const char *id = tw_run_ok("tracewire fleet jobs | tail -n 1 | cut -d ' ' -f 1 | tr -d '\\n'");
    deliver(bus, "early", id, TRACE, INTACT);
    if (nats->n_nodes > 1) {
        tw_kill_node(tw_leader_of(nats, bus, TW_STREAM_REPORTS));
    } else {
        tw_kill_node(&nats->nodes[0]);
        tw_restart_node(&nats->nodes[0]);
    }
    deliver(bus, "late", id, TRACE, INTACT);
    TW_ASSERT_STATUS(tw_wait(cli), 0);
    ck_assert_uint_eq(count_machines("all"), 2);
}

TW_TEST(many_hosts_need_few_descriptors) {
    TW_AUTO_BUS struct tw_bus *bus = start_fleet();
    const unsigned n_hosts = tw_test_repetitions(2000);
    for (unsigned i = 0; i < n_hosts; i++)
        announce(bus, tw_text("h%u", i), "web");
    const char *id = order_recording("");
    for (unsigned i = 0; i < n_hosts; i++)
        deliver(bus, tw_text("h%u", i), id, TRACE, INTACT);
    tw_run_ok("ulimit -n 32 && tracewire fleet pull %s -o all && "
              "tracewire fleet pull %s --per-host -o each",
              id, id);
    ck_assert_uint_eq(count_machines("all"), n_hosts);
    ck_assert_str_eq(tw_run_ok("ls each | wc -l"), tw_text("%u\n", n_hosts));
}

static void await_on_screen(int terminal, const char *text) {
    char shown[8192] = "";
    for (size_t size = 0; !strstr(shown, text); size = strlen(shown)) {
        if (size > sizeof shown / 2) {
            memmove(shown, shown + size / 2, size - size / 2 + 1);
            continue;
        }
        const ssize_t got = read(terminal, shown + size, sizeof shown - 1 - size);
        ck_assert_int_gt(got, 0);
        shown[size + (size_t)got] = '\0';
    }
}

TW_TEST(a_terminal_shows_each_host_as_it_goes) {
    TW_AUTO_BUS struct tw_bus *bus = start_fleet();
    announce(bus, "one", "web");
    announce(bus, "two", "web");
    const char *id = order_recording("");
    report(bus, "one", id, tracewire_FleetReport_Phase_RECORDING, NULL);
    report(bus, "two", id, tracewire_FleetReport_Phase_RECORDING, NULL);
    int terminal, line;
    ck_assert_int_eq(openpty(&terminal, &line, NULL, NULL, NULL), 0);
    const struct tw_process cli = tw_spawn(
        "TERM=xterm exec tracewire fleet pull %s --wait 5m -o all 2>%s", id, ttyname(line));
    await_on_screen(terminal, "2 recording");
    deliver(bus, "two", id, TRACE, INTACT);
    await_on_screen(terminal,
                    "two                      delivered  4 B\r\n1 recording, 1 delivered");
    deliver(bus, "one", id, TRACE, INTACT);
    await_on_screen(terminal, "Wrote all: 2 of 2 hosts");
    TW_ASSERT_STATUS(tw_wait(cli), 0);
}
