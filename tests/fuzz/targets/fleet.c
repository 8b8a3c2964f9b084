/* What a fleet's streams hold: a subject, a time, and a record as each of its messages. */
#include "common/base/checksum.h"
#include "consumer/fleet/bus/jetstream/api.h"
#include "consumer/fleet/selector.h"
#include "consumer/fleet/transfer/chunk.h"
#include "tests/fuzz/files/sketch.h"
#include "tests/fuzz/fuzz.h"

void tw_fuzz_seeds(void) {
    tw_fuzz_add_seed(tw_span_of_text("tracewire.host.web~1.chunk.20240131-154502-9f3ac1"));
    tw_fuzz_add_seed(tw_span_of_text("tracewire.order.job"));
    tw_fuzz_add_seed(tw_span_of_text("2024-01-31T15:45:02.123456789Z"));
    /* An order, an announcement, a report and a manifest. */
    tw_sketch_add_seeds(
        "#1:1 2\"job\" 4{1{1\"role\" 2\"web\"} 2\"web.1\" 3:50} 5\"web.1\" 6{3:9} 8:9");
    tw_sketch_add_seeds("#1{1\"role\" 2\"web\"} 2\"0.1\" 3=7 4:1000 11\"job\"");
    tw_sketch_add_seeds("#1:3 2\"job\" 3\"detail\" 4:10 5:20");
    tw_sketch_add_seeds(
        "#1\"job\" 2:20 3:10 4:1 6=7 7{1:1 2:2 3:3 4\"n1\"} 8{1\"role\" 2\"web\"} 9:1");

    TW_AUTO(tw_chunk_codec_deinit) struct tw_chunk_codec codec = {0};
    tracewire_FleetChunk chunk = {0};
    const struct tw_span piece = tw_span_of_text("a piece of a trace, a piece of a trace, a piece");
    TW_FUZZ_CHECK(tw_chunk_pack(&codec, piece, &chunk) == 0);
    TW_AUTO_BYTES struct tw_bytes body = {0};
    tw_message_encode(&body, TW_MESSAGE(tracewire_FleetChunk, &chunk));
    tw_fuzz_add_seed(tw_bytes_span(&body));
}

/* An address has one subject, or a host could write in another's name. */
static void read_subject(const char *subject) {
    struct tw_bus_address address;
    if (!tw_bus_parse_subject(subject, &address))
        return;
    TW_FUZZ_CHECK(strcmp(tw_bus_subject_of(&address).text, subject) == 0);
    TW_FUZZ_CHECK(!strchr(address.host.text, '/') && !strchr(address.id.text, '/'));
}

static void read_chunk(const struct tw_bus_record *record) {
    tracewire_FleetChunk chunk = {0};
    if (tw_bus_decode(record, TW_MESSAGE(tracewire_FleetChunk, &chunk), NULL) < 0)
        return;
    TW_AUTO(tw_chunk_codec_deinit) struct tw_chunk_codec codec = {0};
    struct tw_span piece;
    const int rc = tw_chunk_unpack(&codec, &chunk, &piece);
    TW_FUZZ_CHECK(rc == 0 || rc == -EBADMSG);

    /* With the checksum mended, a chunk is taken exactly if its frame holds the size it states. */
    static uint8_t plain[TW_CHUNK_MAX_BYTES];
    const size_t size = ZSTD_decompress(plain, sizeof plain, chunk.zstd.data, chunk.zstd.size);
    if (size == 0 || size != chunk.size) {
        TW_FUZZ_CHECK(rc < 0);
        return;
    }
    const uint32_t checksum = tw_checksum(tw_span_of(plain, size));
    TW_FUZZ_CHECK(rc < 0 || chunk.checksum == checksum);
    chunk.checksum = checksum;
    TW_FUZZ_CHECK(tw_chunk_unpack(&codec, &chunk, &piece) == 0);
    TW_FUZZ_CHECK(tw_span_equal(piece, tw_span_of(plain, size)));
}

static void read_order(const struct tw_bus_record *record) {
    tracewire_FleetOrder order = {0};
    if (tw_bus_decode(record, TW_MESSAGE(tracewire_FleetOrder, &order), NULL) < 0)
        return;
    tracewire_FleetLabel label = {0};
    TW_FUZZ_CHECK(tw_label_parse("role=web", &label, NULL) == 0);
    tw_selector_matches(&order.selector, "web.1", &label, 1);
    tw_selector_draws(&order.selector, "job", "web.1");
    tw_message_release(TW_MESSAGE(tracewire_FleetOrder, &order));
}

static void read_message(const struct tw_bus_record *record, struct tw_message message) {
    if (tw_bus_decode(record, message, NULL) == 0)
        tw_message_release(message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TW_AUTO_FREE char *text = tw_span_to_text(tw_span_of(data, size));
    read_subject(text);
    tw_bus_parse_time(text);

    TW_AUTO_RECORD struct tw_bus_record record = {.version = TW_BUS_VERSION};
    tw_sketch_encode(&record.storage, tw_span_of(data, size));
    record.body = tw_bytes_span(&record.storage);
    read_chunk(&record);
    read_order(&record);
    tracewire_FleetAnnouncement announcement = {0};
    read_message(&record, TW_MESSAGE(tracewire_FleetAnnouncement, &announcement));
    tracewire_FleetReport report = {0};
    read_message(&record, TW_MESSAGE(tracewire_FleetReport, &report));
    tracewire_FleetManifest manifest = {0};
    read_message(&record, TW_MESSAGE(tracewire_FleetManifest, &manifest));
    return 0;
}
