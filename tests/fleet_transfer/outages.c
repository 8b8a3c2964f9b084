/* Real agents whose uploads are interrupted. A cap stretches an upload over hundreds of chunks and
 * tens of seconds; once it has got past the fault, an agent without a cap finishes it. */
#include <limits.h>
#include <poll.h>

#include "consumer/fleet/bus/jetstream/api.h"
#include "consumer/fleet/bus/jetstream/record.h"
#include "consumer/fleet/bus/jetstream/streams.h"
#include "tests/cli/rig.h"
#include "tests/fleet_rig/rig.h"
#include "tests/links/proxy.h"

/* Events that come at an even pace compress a hundredfold, to under 30 KiB in all. */
#define SLOWLY "--max-upload-rate 4kb"
#define ASSERT_OK(call) ck_assert_msg((call) >= 0, "%s", error.text)

enum {
    N_EVENTS = 200000
};

static struct tw_nats *nats;
static struct tw_bus *bus;
static struct tw_error error;

static void start_servers(unsigned n_nodes, struct tw_bus_limits limits) {
    nats = tw_start_nats(n_nodes);
    bus = tw_join_bus(nats, NULL);
    ASSERT_OK(tw_bus_ensure_streams(bus, &limits, &error));
    setenv("TRACEWIRE_NATS", nats->urls, 1);
}

/* Its catalog keeps nothing that is not pinned. */
static struct tw_host *join_host(const char *name, const char *urls, const char *flags) {
    struct tw_host *host = tw_start_host(name, "", "--keep-bytes 1kb");
    tw_start_agent(host, urls, flags);
    tw_await_host(bus, host);
    return host;
}

static void start_recorder(void) {
    tw_write_file("ring.cfg",
                  "buffers { size_kb: 16384 } data_sources { config { name: 'track_event' } }");
    tw_run_ok("tracewire fleet start ring -c ring.cfg");
}

static void emit(const struct tw_host *host, unsigned n_events) {
    const struct tw_process emitter =
        tw_spawn("exec %s TRACEWIRE_SHM_SIZE=16mb cli_emit %u stay", host->env, n_events);
    TW_WAIT_UNTIL(tw_has_printed(emitter, "emitted"));
}

static void raise_incident(void) {
    tw_run_ok("tracewire fleet trigger ring");
}

static struct tw_host *begin_upload(const char *urls, const char *flags) {
    struct tw_host *host = join_host("web", urls, flags);
    start_recorder();
    emit(host, N_EVENTS);
    raise_incident();
    return host;
}

static uint64_t count_chunks(void) {
    struct tw_bus_stream_state state;
    ASSERT_OK(tw_bus_stream_state(bus, TW_STREAM_TRACES, &state, &error));
    return state.n_records;
}

static void await_more_chunks(void) {
    const uint64_t n_before = count_chunks();
    TW_WAIT_UNTIL(count_chunks() >= n_before + 3);
}

static void replace_agent(struct tw_host *host, const char *flags) {
    tw_signal_and_wait(host->agent, SIGKILL);
    tw_start_agent(host, nats->urls, flags);
}

/* The numbers alone. */
static tracewire_FleetManifest await_manifest(const char *host) {
    const struct tw_bus_address address = tw_bus_address_of(TW_TOPIC_MANIFEST, host, NULL);
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    TW_WAIT_UNTIL(tw_bus_read_next(bus, address, &(uint64_t){0}, &record, NULL) == 1);
    tracewire_FleetManifest manifest = {0};
    ASSERT_OK(tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetManifest, &manifest), &error));
    tw_message_release(TW_MESSAGE(tracewire_FleetManifest, &manifest));
    return manifest;
}

/* Each interruption may cost one chunk, which is stored twice. */
static void expect_every_event_once(unsigned n_interruptions) {
    const tracewire_FleetManifest manifest = await_manifest("web");
    tw_run_ok("tracewire fleet pull ring -o all.pftrace");
    ck_assert_uint_eq(tw_count_events("all.pftrace"), N_EVENTS);
    ck_assert_uint_le(count_chunks(), manifest.n_chunks + n_interruptions);
    tw_bus_free(bus);
}

TW_TEST(an_agent_and_its_daemon_are_killed_in_mid_upload) {
    start_servers(1, (struct tw_bus_limits){0});
    struct tw_host *host = begin_upload(nats->urls, SLOWLY);
    await_more_chunks();
    replace_agent(host, SLOWLY);
    await_more_chunks();

    /* Retention spares a live session's newest trace in any case. */
    tw_run_ok("%s sh -c 'tracewire snapshot $(tracewire status | grep -om1 fleet-[0-9a-f-]*-web)'",
              host->env);
    tw_signal_and_wait(host->daemon, SIGKILL);
    tw_restart_daemon(host, "--keep-bytes 1kb");
    replace_agent(host, "");
    expect_every_event_once(2);
    TW_WAIT_UNTIL(strcmp(tw_run_ok("ls web/state/traces | wc -l"), "1\n") == 0); /* released */
}

TW_TEST(the_leader_of_three_servers_is_killed_in_mid_upload) {
    start_servers(3, (struct tw_bus_limits){0});
    struct tw_host *host = begin_upload(nats->urls, SLOWLY);
    await_more_chunks();
    tw_kill_node(tw_leader_of(nats, bus, TW_STREAM_TRACES));
    await_more_chunks();
    replace_agent(host, "");
    expect_every_event_once(3);
}

/* The link first loses an answer, so the agent cannot know that its last chunk was stored. */
TW_TEST(a_host_is_cut_off_past_the_deduplication_window) {
    const unsigned window_ms = getenv("TW_TEST_LONG") ? 120000 : 200;
    start_servers(1, (struct tw_bus_limits){.duplicate_window_ms = window_ms});
    struct tw_proxy *proxy = tw_proxy_to_port((uint16_t)nats->nodes[0].port);
    const int address_length = (int)strcspn(proxy->address, " ");
    struct tw_host *host =
        begin_upload(tw_text("nats://%.*s", address_length, proxy->address), SLOWLY);
    await_more_chunks();

    tw_proxy_plan_faults(proxy, UINT_MAX, 0);
    TW_WAIT_UNTIL(proxy->n_happened > 0);
    poll(NULL, 0, (int)window_ms + 300);
    tw_proxy_plan_faults(proxy, 0, 0);
    await_more_chunks();
    replace_agent(host, "");
    expect_every_event_once(2);
}

TW_TEST(an_agent_says_that_the_stream_is_full_and_waits_for_room) {
    start_servers(1, (struct tw_bus_limits){.max_trace_bytes = TW_KIB});
    const struct tw_host *host = begin_upload(nats->urls, "");
    TW_WAIT_UNTIL(tw_has_printed(host->agent, "is full"));
    tw_run_ok("tracewire fleet init --max-bytes 64mb");
    expect_every_event_once(0);
}

/* The host's trace is one chunk, which is replaced with a damaged copy or with nothing. */
static void spoil_chunk(const char *host, bool leaves_copy) {
    uint64_t cursor = await_manifest(host).first_sequence - 1;
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    tracewire_FleetChunk chunk = {0};
    ck_assert_int_eq(tw_bus_read_stream(bus, TW_STREAM_TRACES, &cursor, &record, NULL), 1);
    ASSERT_OK(tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetChunk, &chunk), &error));
    ASSERT_OK(tw_bus_ask(bus, "MSG.DELETE", TW_STREAM_TRACES,
                         json_pack("{sI}", "seq", (json_int_t)cursor), NULL, &error));
    chunk.checksum ^= 2;
    if (leaves_copy)
        ASSERT_OK(tw_bus_publish(bus, record.address, TW_MESSAGE(tracewire_FleetChunk, &chunk),
                                 NULL, &error));
}

TW_TEST(a_corrupt_or_missing_chunk_costs_only_its_own_host) {
    start_servers(1, (struct tw_bus_limits){0});
    tw_make_traces_erasable(bus);
    const struct tw_host *hosts[] = {join_host("cache", nats->urls, ""),
                                     join_host("db", nats->urls, ""),
                                     join_host("web", nats->urls, "")};
    start_recorder();
    for (unsigned i = 0; i < TW_COUNT(hosts); i++)
        emit(hosts[i], 100U << i);
    raise_incident();
    spoil_chunk("cache", true);
    spoil_chunk("web", false);

    const char *err = TW_ASSERT_STATUS(tw_run("tracewire fleet pull ring -o all.pftrace"), 3).err;
    tw_write_file("said", err);
    tw_run_ok(
        "grep 'cache.*chunk 1 of 1 is corrupt' said && grep 'web.*chunk 1 of 1 is missing' said");
    ck_assert_uint_eq(tw_count_events("all.pftrace"), 200);
    tw_bus_free(bus);
}
