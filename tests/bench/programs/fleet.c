/* The parts of the row `fleet` that a shell cannot do. Times are by the server's own stamps, so
 * they do not depend on how soon this program looks.
 *
 *   bench-fleet fill N_EVENTS TEXT_BYTES  writes events that carry so much random text
 *   bench-fleet started URL N_HOSTS       prints the seconds from the last order until all record
 *   bench-fleet collected URL N_HOSTS     the same until all have uploaded, then the capture's id
 *   bench-fleet upload URL CAPTURE        prints a host's trace bytes and stored bytes, the seconds
 *                                         of its upload, and those of publishing as much directly
 */
#include <err.h>
#include <inttypes.h>
#include <nats/nats.h>
#include <tracewire.h>

#include "common/base/clock.h"
#include "common/base/random.h"
#include "consumer/fleet/bus/jetstream/record.h"

enum {
    PATIENCE_MS = 300000,
    POLL_MS = 100,
    RAW_MESSAGE_BYTES = 1000 * 1024,
};

static struct tw_error error;
static struct tw_bus_record record;

static int check(int rc) {
    if (rc < 0)
        errx(1, "%s", error.text);
    return rc;
}

static void check_nats(natsStatus status) {
    if (status != NATS_OK)
        errx(1, "%s", natsStatus_GetText(status));
}

static double seconds(uint64_t ns) {
    return (double)ns / 1e9;
}

static void fill(uint64_t n_events, size_t text_bytes) {
    TW_AUTO_FREE char *text = calloc(1, text_bytes + 1);
    if (!text || tw_init(NULL) != 0 || !TW_ENABLED("bench"))
        errx(1, "no session is recording");
    uint64_t random = 1;
    for (uint64_t i = 0; i < n_events; i++) {
        for (size_t at = 0; at < text_bytes; at++)
            text[at] = (char)(1 + tw_random_below(&random, UINT8_MAX));
        TW_INSTANT("bench", "request", TW_INT("id", (int64_t)i), TW_STR("text", text));
    }
}

static uint64_t last_order_ns(struct tw_bus *bus) {
    uint64_t cursor = 0, stamp_ns = 0;
    while (check(tw_bus_read_stream(bus, TW_STREAM_JOBS, &cursor, &record, &error)))
        stamp_ns = record.fleet_ns;
    return stamp_ns;
}

static tracewire_FleetReport_Phase phase_of_report(void) {
    tracewire_FleetReport report = {0};
    check(tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetReport, &report), &error));
    if (report.phase == tracewire_FleetReport_Phase_FAILED ||
        report.phase == tracewire_FleetReport_Phase_REFUSED)
        errx(1, "%s: %.*s", record.address.host.text, TW_SPAN_FORMAT(report.detail));
    return report.phase;
}

static bool is_new_host(struct tw_bus_name *seen, size_t n_seen) {
    for (size_t i = 0; i < n_seen; i++)
        if (strcmp(seen[i].text, record.address.host.text) == 0)
            return false;
    seen[n_seen] = record.address.host;
    return true;
}

static void await_hosts(struct tw_bus *bus, size_t n_hosts, bool wants_manifests) {
    TW_AUTO_FREE struct tw_bus_name *seen = calloc(n_hosts, sizeof *seen);
    const uint64_t order_ns = last_order_ns(bus), began_ms = tw_monotonic_ms();
    uint64_t cursor = 0;
    for (size_t n_seen = 0; seen && n_seen < n_hosts;) {
        if (tw_monotonic_ms() - began_ms > PATIENCE_MS)
            errx(1, "only %zu of %zu hosts answered", n_seen, n_hosts);
        if (!check(tw_bus_read_stream(bus, TW_STREAM_REPORTS, &cursor, &record, &error))) {
            tw_bus_wait(bus, POLL_MS);
        } else if (record.fleet_ns >= order_ns) {
            const bool is_manifest = record.address.topic == TW_TOPIC_MANIFEST;
            const bool is_recording =
                !is_manifest && phase_of_report() == tracewire_FleetReport_Phase_RECORDING;
            n_seen += (wants_manifests ? is_manifest : is_recording) && is_new_host(seen, n_seen);
        }
    }
    printf("%.4f %s\n", seconds(record.fleet_ns - order_ns), record.address.id.text);
}

/* Like an upload, it waits for each acknowledgement, from a stream on disk. */
static uint64_t publish_raw_ns(const char *url, uint64_t n_bytes) {
    static uint64_t message[RAW_MESSAGE_BYTES / sizeof(uint64_t)];
    uint64_t random = 1;
    for (size_t i = 0; i < TW_COUNT(message); i++)
        message[i] = tw_random_next(&random);
    natsConnection *connection;
    jsCtx *streams;
    jsStreamConfig config;
    check_nats(natsConnection_ConnectTo(&connection, url));
    check_nats(natsConnection_JetStream(&streams, connection, NULL));
    jsStreamConfig_Init(&config);
    config.Name = "RAW";
    config.Storage = js_FileStorage;
    check_nats(js_AddStream(NULL, streams, &config, NULL, NULL));

    const uint64_t began_ns = tw_clock_ns(CLOCK_MONOTONIC);
    for (uint64_t sent = 0; sent < n_bytes; sent += sizeof message)
        check_nats(js_Publish(NULL, streams, config.Name, message,
                              (int)TW_MIN(n_bytes - sent, sizeof message), NULL, NULL));
    const uint64_t took_ns = tw_clock_ns(CLOCK_MONOTONIC) - began_ns;

    check_nats(js_DeleteStream(streams, config.Name, NULL, NULL));
    jsCtx_Destroy(streams);
    natsConnection_Destroy(connection);
    return took_ns;
}

static void read_first(struct tw_bus *bus, enum tw_bus_topic topic, const char *capture) {
    uint64_t cursor = 0;
    if (!check(tw_bus_read_next(bus, tw_bus_address_of(topic, NULL, capture), &cursor, &record,
                                &error)))
        errx(1, "%s has no upload", capture);
}

/* The first chunk's stamp ends that chunk, so both ways are timed for the rest. */
static void compare_upload(struct tw_bus *bus, const char *url, const char *capture) {
    tracewire_FleetChunk first = {0};
    read_first(bus, TW_TOPIC_CHUNK, capture);
    check(tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetChunk, &first), &error));
    const uint64_t began_ns = record.fleet_ns;

    tracewire_FleetManifest manifest = {0};
    const struct tw_message message = TW_MESSAGE(tracewire_FleetManifest, &manifest);
    read_first(bus, TW_TOPIC_MANIFEST, capture);
    check(tw_bus_decode(&record, message, &error));
    const uint64_t trace_bytes = manifest.trace_bytes - first.size;
    printf("%" PRIu64 " %" PRIu64 " %.4f %.4f\n", trace_bytes,
           manifest.stored_bytes - first.zstd.size, seconds(record.fleet_ns - began_ns),
           seconds(publish_raw_ns(url, trace_bytes)));
    tw_message_release(message);
}

int main(int argc, char **argv) {
    if (argc != 4)
        errx(2, "run tests/bench/run fleet instead");
    const char *action = argv[1];
    const uint64_t count = strtoull(argv[3], NULL, 10);
    if (strcmp(action, "fill") == 0) {
        fill(strtoull(argv[2], NULL, 10), count);
        return 0;
    }
    TW_AUTO_BUS struct tw_bus *bus = NULL;
    check(tw_bus_connect(&bus, &(struct tw_bus_options){.urls = argv[2]}, &error));
    if (strcmp(action, "upload") == 0)
        compare_upload(bus, argv[2], argv[3]);
    else
        await_hosts(bus, count, strcmp(action, "collected") == 0);
    return 0;
}
