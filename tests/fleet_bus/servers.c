/* The bus against real servers: the shipped permissions, credentials, TLS and each failure. */
#include <signal.h>

#include "consumer/fleet/bus/jetstream/api.h"
#include "consumer/fleet/bus/jetstream/clock.h"
#include "consumer/fleet/bus/jetstream/record.h"
#include "consumer/fleet/bus/jetstream/streams.h"
#include "consumer/fleet/bus/request.h"
#include "tests/fleet_rig/rig.h"

static struct tw_error error;

#define EXPECT(call, code) ck_assert_msg((call) == (code), "%s: %s", #call, error.text)

static int publish(struct tw_bus *bus, enum tw_bus_topic topic, const char *host) {
    const tracewire_FleetReport report = {.detail = tw_span_of_text("genuine")};
    return tw_bus_publish(bus, tw_bus_address_of(topic, host, "job"),
                          TW_MESSAGE(tracewire_FleetReport, &report), NULL, &error);
}

static int request(struct tw_bus *bus, const char *subject, const char *payload) {
    struct tw_bus_request sent = {.subject = subject, .payload = tw_span_of_text(payload)};
    TW_AUTO_REPLY natsMsg *reply = NULL;
    return tw_bus_exchange(bus, &sent, &reply, &error);
}

static int try_connecting(struct tw_bus_options options) {
    TW_AUTO_BUS struct tw_bus *bus = NULL;
    return tw_bus_connect(&bus, &options, &error);
}

TW_TEST_ROWS(the_shipped_permissions_confine_a_host, 2) {
    const struct tw_nats *nats = tw_start_guarded_nats(row ? 3 : 1, "web web.eu");
    TW_AUTO_BUS struct tw_bus *admin = tw_join_bus(nats, NULL);
    TW_AUTO_BUS struct tw_bus *web = tw_join_bus(nats, "web");
    TW_AUTO_BUS struct tw_bus *other = tw_join_bus(nats, "web.eu");
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    const struct tw_bus_address chunks = tw_bus_address_of(TW_TOPIC_CHUNK, "web.eu", "job");
    uint64_t cursor = 0;
    struct tw_bus_stream_state state;
    EXPECT(tw_bus_stream_state(admin, TW_STREAM_TRACES, &state, &error), 0);
    ck_assert_uint_eq(state.n_replicas, nats->n_nodes);

    EXPECT(publish(other, TW_TOPIC_CHUNK, "web.eu"), 0);
    EXPECT(publish(web, TW_TOPIC_CHUNK, "web.eu"), -EPERM);
    EXPECT(publish(web, TW_TOPIC_MANIFEST, "web.eu"), -EPERM);
    EXPECT(publish(web, TW_TOPIC_ORDER, NULL), -EPERM);
    EXPECT(tw_bus_read_next(web, chunks, &cursor, &record, &error), -EPERM);
    EXPECT(tw_bus_read_last(web, chunks, &record, &error), -EPERM);
    EXPECT(tw_bus_watch(web, chunks, &error), -EPERM);
    EXPECT(request(web, "$JS.API.CONSUMER.CREATE.TRACEWIRE_JOBS", "{}"), -EPERM);
    EXPECT(request(web, "$JS.API.STREAM.PURGE.TRACEWIRE_TRACES", ""), -EPERM);
    EXPECT(try_connecting((struct tw_bus_options){.urls = nats->urls,
                                                  .host = "web.eu",
                                                  .user = "web",
                                                  .password_file = "nats/hosts/web"}),
           -EPERM);
    TW_ASSERT_CONTAINS(error.text, "permission denied");

    EXPECT(tw_bus_read_next(admin, chunks, &cursor, &record, &error), 1);
    ck_assert_str_eq(record.address.host.text, "web.eu");
    EXPECT(tw_bus_read_next(admin, chunks, &cursor, &record, &error), 0);
    EXPECT(publish(admin, TW_TOPIC_ORDER, NULL), 0);
    cursor = 0;
    EXPECT(tw_bus_read_stream(web, TW_STREAM_JOBS, &cursor, &record, &error), 1);

    struct tw_bus_clock clock;
    const uint64_t before_ns = tw_clock_ns(CLOCK_REALTIME);
    EXPECT(tw_bus_measure_clock(web, &clock, &error), 0);
    ck_assert(before_ns <= clock.fleet_ns && clock.fleet_ns <= tw_clock_ns(CLOCK_REALTIME));
}

/* A host can have its acknowledgements sent to these subjects, so nobody may be obeyed there. */
TW_TEST(an_acknowledgement_erases_nothing) {
    TW_AUTO_BUS struct tw_bus *bus = tw_join_bus(tw_start_nats(1), NULL);
    static const enum tw_bus_topic topics[] = {TW_TOPIC_ORDER, TW_TOPIC_ANNOUNCEMENT,
                                               TW_TOPIC_MANIFEST, TW_TOPIC_CHUNK, TW_TOPIC_PROBE};
    static const char *const verbs[] = {"PURGE", "MSG.DELETE", "DELETE", "UPDATE"};
    for (size_t i = 0; i < TW_COUNT(topics); i++) {
        const enum tw_bus_stream stream = tw_bus_stream_of(topics[i]);
        EXPECT(publish(bus, topics[i], "web"), 0);
        for (size_t j = 0; j < TW_COUNT(verbs); j++) {
            json_t *ack = json_pack("{ss si}", "stream", tw_bus_stream_name(stream), "seq", 1);
            ck_assert_msg(tw_bus_ask(bus, verbs[j], stream, ack, NULL, &error) < 0, "%s", verbs[j]);
        }
        struct tw_bus_stream_state state;
        EXPECT(tw_bus_stream_state(bus, stream, &state, &error), 0);
        ck_assert_uint_eq(state.n_records, 1);
    }
}

TW_TEST(junk_hides_no_record_and_a_later_version_is_named) {
    TW_AUTO_BUS struct tw_bus *bus = tw_join_bus(tw_start_nats(1), NULL);
    const struct tw_bus_address address = tw_bus_address_of(TW_TOPIC_REPORT, "web", "job");
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    tracewire_FleetReport report = {0};
    EXPECT(publish(bus, TW_TOPIC_REPORT, "web"), 0);
    EXPECT(request(bus, tw_bus_subject_of(&address).text, "{\"seq\":1}"), 0);
    EXPECT(tw_bus_read_last(bus, address, &record, &error), 1);
    EXPECT(tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetReport, &report), &error), 0);
    ck_assert(tw_span_is(report.detail, "genuine"));

    EXPECT(request(bus, tw_bus_subject_of(&address).text, "TWF\2"), 0);
    EXPECT(tw_bus_read_last(bus, address, &record, &error), 1);
    EXPECT(tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetReport, &report), &error),
           -EPROTONOSUPPORT);
}

TW_TEST(each_failure_has_its_own_message) {
    const char *nowhere = tw_text("nats://me:hunter2@127.0.0.1:%u", tw_reserve_port());
    EXPECT(try_connecting((struct tw_bus_options){.urls = nowhere}), -EHOSTUNREACH);
    TW_ASSERT_CONTAINS(error.text, "cannot reach a NATS server at nats://127.0.0.1");

    const struct tw_nats *nats = tw_start_nats_with("authorization {user: web, password: 'a\"b'}");
    const struct tw_bus_options options = {
        .urls = nats->urls, .host = "web", .password_file = "pw"};
    tw_write_file("pw", "wrong\n");
    EXPECT(try_connecting(options), -EACCES);
    TW_ASSERT_CONTAINS(error.text, "refused the credentials");
    tw_write_file("pw", "a\"b\r\n");
    TW_AUTO_BUS struct tw_bus *plain = NULL;
    EXPECT(tw_bus_connect(&plain, &options, &error), 0);
    EXPECT(tw_bus_ensure_streams(plain, NULL, &error), -ENOTSUP);

    TW_AUTO_BUS struct tw_bus *bus = tw_join_bus(tw_start_nats(1), NULL);
    EXPECT(tw_bus_ensure_streams(bus, &(struct tw_bus_limits){.max_trace_bytes = 1024}, &error), 0);
    const tracewire_FleetChunk chunk = {.zstd = tw_span_of_text(tw_text("%600s", ""))};
    for (int i = 0; i < 2; i++)
        EXPECT(tw_bus_publish(bus, tw_bus_address_of(TW_TOPIC_CHUNK, "web", "job"),
                              TW_MESSAGE(tracewire_FleetChunk, &chunk), NULL, &error),
               i ? -ENOSPC : 0);
    TW_ASSERT_CONTAINS(error.text, "is full");
}

TW_TEST(an_nkey_seed_logs_in) {
    /* Of the bytes 0 to 31. */
    tw_write_file("seed", "SUAAAAICAMCAKBQHBAEQUCYMBUHA6EARCIJRIFIWC4MBSGQ3DQOR4H776Y\n");
    const struct tw_nats *nats =
        tw_start_nats_with("authorization {users: [{nkey: "
                           "UAB2CB576PHBBPQ5ODORRZ2LYCMWPZGWGCN2KDK7DXOIMZASKUY3RLKK}]}");
    EXPECT(try_connecting((struct tw_bus_options){.urls = nats->urls}), -EACCES);
    EXPECT(try_connecting((struct tw_bus_options){.urls = nats->urls, .nkey_file = "seed"}), 0);
}

TW_TEST(tls_checks_both_ends) {
    if (tw_run("command -v openssl").status != 0)
        tw_test_skip("openssl");
    tw_run_ok(
        "for n in ours theirs; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
        "-nodes -subj /CN=$n -addext subjectAltName=IP:127.0.0.1 -keyout $n.key -out $n.pem; done");
    const struct tw_nats *nats =
        tw_start_nats_with("tls {cert_file: ours.pem, key_file: ours.key, ca_file: ours.pem, "
                           "verify: true, timeout: 30}");
    struct tw_bus_options options = {.urls = nats->urls, .tls_ca_file = "ours.pem"};
    ck_assert_int_lt(try_connecting(options), 0);
    options.tls_cert_file = "ours.pem";
    options.tls_key_file = "ours.key";
    EXPECT(try_connecting(options), 0);
    options.tls_ca_file = "theirs.pem";
    EXPECT(try_connecting(options), -EPROTO);
}

TW_TEST(the_local_fleet_records_under_the_shipped_permissions) {
    tw_require_nats();
    const struct tw_process fleet = tw_spawn("exec '%s/deploy/local-fleet' f 2", TW_SOURCE_DIR);
    TW_WAIT_UNTIL(tw_has_printed(fleet, "The fleet is up"));
    const struct tw_process cli = tw_spawn("exec bash -c '. f/env && exec tracewire fleet record "
                                           "-t 5m --start-in 0 -o fleet.pftrace'");
    for (int i = 1; i <= 2; i++)
        tw_run_ok("bash -c '. f/host%d/env && fleet_actor ticks 10'", i);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0).err, "2 of 2 hosts");
    const char *report = tw_run_ok("tracewire report fleet.pftrace");
    TW_ASSERT_CONTAINS(report, "host1");
    TW_ASSERT_CONTAINS(report, "host2");
    TW_ASSERT_STATUS(tw_signal_and_wait(fleet, SIGTERM), 0);
}
