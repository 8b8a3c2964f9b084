#include "service/relay/clocks.h"

#include "common/base/clock.h"
#include "common/wire/message.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "proto/perfetto/relay_port.pb.h"
#include "service/output/machine.h"

/* Perfetto's reader takes readings that are further apart for those of different rounds. */
#define MAX_ROUND_NS (30000 * (uint64_t)TW_NS_PER_MS)

enum {
    NS_PER_NS_OF_DRIFT = 10000 /* two ordinary crystals differ by up to 100 ppm */
};

/* 0 if there is none. */
static uint64_t reading_of(struct tw_span request, uint32_t clock_id) {
    struct tw_wire_reader reader = tw_wire_reader_of(request);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == perfetto_SyncClockRequest_clocks_tag &&
            tw_wire_find(field.bytes, perfetto_Clock_clock_id_tag).value == clock_id)
            return tw_wire_find(field.bytes, perfetto_Clock_timestamp_tag).value;
    return 0;
}

static bool has_boot_time(const perfetto_SyncedClocks *pair) {
    return pair->client_clocks.clocks[0].clock_id == TW_CLOCK_BOOTTIME;
}

bool tw_clocks_pair(perfetto_SyncedClocks *pair, struct tw_span request) {
    const perfetto_ClockSnapshot ours = tw_machine_clocks();
    *pair = (perfetto_SyncedClocks){.has_client_clocks = true, .has_host_clocks = true};
    for (size_t i = 0; i < ours.clocks_count; i++) {
        perfetto_Clock theirs = ours.clocks[i];
        theirs.timestamp = reading_of(request, theirs.clock_id);
        if (theirs.timestamp == 0 || theirs.timestamp > INT64_MAX)
            continue;
        pair->client_clocks.clocks[pair->client_clocks.clocks_count++] = theirs;
        pair->host_clocks.clocks[pair->host_clocks.clocks_count++] = ours.clocks[i];
    }
    return has_boot_time(pair);
}

static uint64_t boot_ns(const perfetto_ClockSnapshot *snapshot) {
    return snapshot->clocks[0].timestamp;
}

bool tw_round_is_usable(const struct tw_clock_round *round) {
    const perfetto_ClockSnapshot *first = &round->ping.client_clocks;
    const perfetto_ClockSnapshot *second = &round->update.client_clocks;
    if (!has_boot_time(&round->ping) || first->clocks_count != second->clocks_count)
        return false;
    for (size_t i = 0; i < first->clocks_count; i++)
        if (first->clocks[i].clock_id != second->clocks[i].clock_id)
            return false;
    return boot_ns(second) - boot_ns(first) < MAX_ROUND_NS;
}

static uint64_t uncertainty_ns(const struct tw_clock_round *round) {
    return (boot_ns(&round->update.host_clocks) - boot_ns(&round->ping.host_clocks)) / 2;
}

bool tw_round_supersedes(const struct tw_clock_round *later, const struct tw_clock_round *earlier) {
    const uint64_t age_ns = boot_ns(&later->ping.host_clocks) - boot_ns(&earlier->ping.host_clocks);
    return !tw_round_is_usable(earlier) ||
           uncertainty_ns(later) <= uncertainty_ns(earlier) + age_ns / NS_PER_NS_OF_DRIFT;
}

/* With readings c1, h1, c2, h2, a reader puts the relay's lead at the mean of (c1 + c2) / 2 - h1
 * and c2 - (h1 + h2) / 2. By that, our clock at c2 was h1 + ((c2 - c1) + (h2 - h1)) / 4. */
void tw_round_collapse(struct tw_clock_round *round) {
    const perfetto_SyncedClocks *ping = &round->ping;
    perfetto_SyncedClocks *update = &round->update;
    for (size_t i = 0; i < update->host_clocks.clocks_count; i++) {
        const uint64_t h1 = ping->host_clocks.clocks[i].timestamp;
        const uint64_t elapsed = update->client_clocks.clocks[i].timestamp -
                                 ping->client_clocks.clocks[i].timestamp +
                                 update->host_clocks.clocks[i].timestamp - h1;
        update->host_clocks.clocks[i].timestamp = h1 + (uint64_t)((int64_t)elapsed / 4);
    }
    round->ping = *update;
}

void tw_round_encode(const struct tw_clock_round *round, struct tw_bytes *out) {
    tw_message_encode_field(out, perfetto_RemoteClockSync_synced_clocks_tag,
                            TW_MESSAGE(perfetto_SyncedClocks, &round->ping));
    tw_message_encode_field(out, perfetto_RemoteClockSync_synced_clocks_tag,
                            TW_MESSAGE(perfetto_SyncedClocks, &round->update));
}

struct tw_clock_round tw_round_decode(struct tw_span encoded) {
    struct tw_clock_round round = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    struct tw_wire_field ping, update;
    const bool is_whole =
        tw_wire_next(&reader, &ping) && tw_wire_next(&reader, &update) &&
        tw_message_decode(TW_MESSAGE(perfetto_SyncedClocks, &round.ping), ping.bytes) &&
        tw_message_decode(TW_MESSAGE(perfetto_SyncedClocks, &round.update), update.bytes);
    return is_whole ? round : (struct tw_clock_round){0};
}
