/* The trace buffer against a simple reference: each writer's list of the packets that it wrote.
 *
 * Writers fill chunks at random. Chunks are scraped while open, committed late and out of order,
 * and patched later still, while passes read in random steps. Whatever the buffer delivers must be
 * the reference's packets, intact, in order and once, with a mark on exactly those that follow a
 * loss; and it may lose only what its size and policy force it to. All that holds too when the
 * buffer is rebuilt from its file at random moments, and the reader goes back to its bookmarks. */
#include <sys/mman.h>

#include "common/base/random.h"
#include "common/shm/layout.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "service/buffers/buffer.h"
#include "tests/support/test.h"

enum {
    N_WRITERS = 4,
    PAYLOAD_BYTES = 280,
    MAX_CHUNKS = 4096,
    N_STEPS = 2500,
    TEST_FIELD = 900
};

/* Check's own assertions write to a file each time that they pass. */
#define EXPECT(condition)                                                                          \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (void)ck_abort_msg("seed %llu: %s", (unsigned long long)world->seed, #condition))

struct chunk {
    uint8_t payload[PAYLOAD_BYTES];
    size_t used;
    uint16_t count, flags;
    bool is_committed, is_end_stored;
    bool has_bare_end; /* its end came with no packet, in a record of its own */
    uint32_t patch_offset;
    uint8_t patch[TW_PATCH_BYTES];
};

struct writer {
    struct tw_identity producer;
    uint32_t first_chunk_id;
    struct chunk chunks[MAX_CHUNKS];
    uint32_t open;        /* the chunks before this one are complete */
    uint32_t n_written;   /* the reference: packets 0 to this */
    uint32_t next_wanted; /* the packet after the last one delivered */
    uint32_t n_delivered;
    uint32_t chunk_of[N_STEPS]; /* where each packet begins */
    bool may_reorder;           /* once the buffer can know where the writer's ids begin */
};

struct world {
    uint64_t seed, random;
    bool is_roomy;
    enum tw_fill_policy policy;
    size_t capacity;
    uint32_t share_percent;
    struct tw_buffer *buffer;
    uint32_t next_sequence_id;
    struct writer writers[N_WRITERS];

    int fd; /* of a buffer that crashes, or -1 */
    struct tw_bytes bookmarks;
    uint32_t safe_next_wanted[N_WRITERS], safe_n_delivered[N_WRITERS];
};

static uint32_t below(struct world *world, uint32_t bound) {
    return (uint32_t)tw_random_below(&world->random, bound);
}

/* A packet follows from its writer and number. Half have the shape of a track event. */
static void build_packet(struct tw_bytes *out, size_t writer, uint32_t number) {
    uint64_t random = number * N_WRITERS + writer;
    const size_t size = tw_random_below(&random, number % 7 == 0 ? 1000 : 30);
    tw_wire_put_varint(out, TW_PACKET_TIMESTAMP, number * N_WRITERS + writer);
    if (number % 2)
        tw_wire_put_varint(out, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_NEEDS_STATE);
    const size_t begun = tw_wire_begin(out, number % 2 ? TW_PACKET_TRACK_EVENT : TEST_FIELD);
    for (size_t i = 0; i < size; i++)
        tw_bytes_append(out, &(uint8_t){(uint8_t)tw_random_next(&random)}, 1);
    tw_wire_end(out, begun);
}

static void store(struct world *world, struct writer *writer, uint32_t index) {
    struct chunk *chunk = &writer->chunks[index];
    const bool is_complete = index < writer->open;
    const struct tw_stored stored = tw_buffer_store(
        world->buffer, &writer->producer,
        &(struct tw_chunk){.writer_id = 1,
                           .id = writer->first_chunk_id + index,
                           .packet_word = (uint16_t)(chunk->flags + chunk->count + !is_complete),
                           .is_complete = is_complete,
                           .payload = tw_span_of(chunk->payload, sizeof chunk->payload)});
    chunk->is_end_stored |= is_complete && stored.sequence_id != 0;
    chunk->has_bare_end |= chunk->is_end_stored && stored.sequence_id != 0 && stored.bytes == 0;
}

static void write_packet(struct world *world, struct writer *writer) {
    TW_AUTO_BYTES struct tw_bytes packet = {0};
    build_packet(&packet, (size_t)(writer - world->writers), writer->n_written++);
    for (size_t at = 0; at < packet.size;) {
        if (writer->chunks[writer->open].used + 12 > PAYLOAD_BYTES || below(world, 50) == 0)
            writer->open += writer->chunks[writer->open].count > 0;
        if (at == 0)
            writer->chunk_of[writer->n_written - 1] = writer->open;
        struct chunk *chunk = &writer->chunks[writer->open];
        const size_t size = TW_MIN(packet.size - at, PAYLOAD_BYTES - chunk->used - TW_PADDED_BYTES);
        uint8_t *data = chunk->payload + chunk->used;
        data = below(world, 2) ? tw_varint_write(data, size)
                               : tw_varint_write_padded(data, (uint32_t)size);
        memcpy(data, packet.data + at, size);
        chunk->used = (size_t)(data - chunk->payload) + size;
        chunk->count++;
        at += size;
        if (at == packet.size)
            break;
        chunk->flags |= TW_CHUNK_TO_NEXT;
        if (below(world, 3) == 0) {
            chunk->flags |= TW_CHUNK_NEEDS_PATCH;
            chunk->patch_offset = (uint32_t)(data - chunk->payload);
            memcpy(chunk->patch, data, TW_PATCH_BYTES);
            memset(data, 0xff, TW_PATCH_BYTES);
        }
        writer->chunks[++writer->open].flags = TW_CHUNK_FROM_PREVIOUS;
    }
}

/* Commits or patches one of the first few chunks that still need it. False if none does. */
static bool settle_one(struct world *world, struct writer *writer) {
    uint32_t index = 0;
    while (index < writer->open && writer->chunks[index].is_committed &&
           !(writer->chunks[index].flags & TW_CHUNK_NEEDS_PATCH))
        index++;
    if (index == writer->open)
        return false;
    if (writer->may_reorder)
        index += below(world, TW_MIN(4, writer->open - index));
    struct chunk *chunk = &writer->chunks[index];
    if (!chunk->is_committed) {
        store(world, writer, index);
        chunk->is_committed = true;
    } else if (chunk->flags & TW_CHUNK_NEEDS_PATCH) {
        perfetto_Patch patch = {.offset = chunk->patch_offset,
                                .data = tw_span_of(chunk->patch, TW_PATCH_BYTES)};
        tw_buffer_patch(world->buffer, writer->producer.producer_id,
                        &(perfetto_ChunkToPatch){.writer_id = 1,
                                                 .chunk_id = writer->first_chunk_id + index,
                                                 .patches_count = 1,
                                                 .patches = &patch});
        chunk->flags &= (uint16_t)~TW_CHUNK_NEEDS_PATCH;
    }
    return true;
}

static void scrape(struct world *world, struct writer *writer) {
    for (uint32_t index = 0; index <= writer->open; index++)
        if (!writer->chunks[index].is_committed)
            store(world, writer, index);
}

static void check_packet(struct world *world, struct writer *writers, struct tw_span packet) {
    const uint64_t stamp = tw_wire_find(packet, TW_PACKET_TIMESTAMP).value;
    struct writer *writer = &writers[stamp % N_WRITERS];
    const uint32_t number = (uint32_t)(stamp / N_WRITERS);
    const bool is_marked = tw_wire_find(packet, TW_PACKET_PREVIOUS_DROPPED).value != 0;
    TW_AUTO_BYTES struct tw_bytes expected = {0};
    build_packet(&expected, stamp % N_WRITERS, number);
    EXPECT(packet.size > expected.size && memcmp(packet.data, expected.data, expected.size) == 0);
    EXPECT(number >= writer->next_wanted && number < writer->n_written);
    /* The buffer cannot know that nothing is missing after a chunk whose end it never got, or
     * before a first chunk whose id is not 0. */
    const uint32_t chunk = writer->chunk_of[number];
    const bool may_doubt =
        chunk > 0 ? !writer->chunks[chunk - 1].is_end_stored : writer->first_chunk_id != 0;
    EXPECT(number > writer->next_wanted ? is_marked : !is_marked || may_doubt);
    EXPECT(tw_wire_find(packet, TW_PACKET_SEQUENCE_ID).value > TW_SERVICE_SEQUENCE_ID);
    const bool may_omit_pid = writer->producer.has_ledger && number % 2 && !is_marked;
    EXPECT(tw_wire_find(packet, TW_PACKET_TRUSTED_PID).value ==
           (may_omit_pid ? 0 : (uint64_t)writer->producer.pid));
    writer->next_wanted = number + 1;
    writer->n_delivered++;
    writer->may_reorder = true;
}

static bool read_step(struct world *world, struct tw_buffer *buffer, struct writer *writers) {
    TW_AUTO_BYTES struct tw_bytes out = {0};
    const bool is_over = tw_buffer_read(buffer, &out, 1 + below(world, 3000));
    struct tw_wire_reader reader = tw_wire_reader_of(tw_bytes_span(&out));
    for (struct tw_wire_field record; tw_wire_next(&reader, &record);)
        check_packet(world, writers, record.bytes);
    EXPECT(!reader.is_malformed);
    if (world->fd < 0)
        tw_buffer_confirm(buffer);
    return is_over;
}

static void read_all(struct world *world, struct tw_buffer *buffer, struct writer *writers) {
    tw_buffer_begin_pass(buffer);
    while (!read_step(world, buffer, writers))
        continue;
}

/* A clone delivers by the same rules, and takes nothing from the original. */
static void check_clone(struct world *world) {
    TW_AUTO_FREE struct writer *writers = malloc(sizeof world->writers);
    struct tw_buffer *clone = NULL;
    EXPECT(tw_buffer_clone(&clone, world->buffer) == 0);
    read_all(world, clone, memcpy(writers, world->writers, sizeof world->writers));
    tw_buffer_free(clone);
}

static struct tw_buffer_options options_of(struct world *world) {
    return (struct tw_buffer_options){.capacity = world->capacity,
                                      .policy = world->policy,
                                      .next_sequence_id = &world->next_sequence_id,
                                      .fd = world->fd,
                                      .share_percent = world->share_percent};
}

static void settle(struct world *world) {
    tw_bytes_clear(&world->bookmarks);
    tw_buffer_write_bookmarks(world->buffer, &world->bookmarks);
    tw_buffer_confirm(world->buffer);
    for (size_t i = 0; i < N_WRITERS; i++) {
        world->safe_next_wanted[i] = world->writers[i].next_wanted;
        world->safe_n_delivered[i] = world->writers[i].n_delivered;
    }
}

static void crash(struct world *world) {
    tw_buffer_free(world->buffer);
    world->next_sequence_id = 0;
    const struct tw_buffer_options options = options_of(world);
    EXPECT(tw_buffer_recover(&world->buffer, &options, tw_bytes_span(&world->bookmarks)) == 0);
    for (size_t i = 0; i < N_WRITERS; i++) {
        struct writer *writer = &world->writers[i];
        writer->next_wanted = world->safe_next_wanted[i];
        writer->n_delivered = world->safe_n_delivered[i];
        /* A full buffer may have reused such a record before its reading was safe. */
        for (uint32_t index = 0; index < writer->open && !world->is_roomy; index++)
            writer->chunks[index].is_end_stored &= !writer->chunks[index].has_bare_end;
        writer->producer.producer_id += N_WRITERS;
        tw_buffer_reunite(world->buffer, &writer->producer);
    }
}

static void read_on(struct world *world) {
    if (!read_step(world, world->buffer, world->writers))
        return;
    if (world->fd >= 0 && below(world, 2))
        settle(world);
    tw_buffer_begin_pass(world->buffer);
}

static void take_step(struct world *world) {
    struct writer *writer = &world->writers[below(world, 1 + below(world, N_WRITERS))];
    const uint32_t roll = below(world, 1000);
    if (roll < 500)
        write_packet(world, writer);
    else if (roll < 930)
        settle_one(world, writer);
    else if (roll < 970)
        scrape(world, writer);
    else if (roll == 970)
        check_clone(world);
    else if (roll < 975 && world->fd >= 0)
        crash(world);
    else
        read_on(world);
}

static void check_end(struct world *world) {
    for (size_t i = 0; i < N_WRITERS; i++)
        while (settle_one(world, &world->writers[i]))
            continue;
    /* With the buffer drained, even a small ring has room for every writer's last packet. */
    read_all(world, world->buffer, world->writers);
    for (size_t i = 0; i < N_WRITERS; i++) {
        struct writer *writer = &world->writers[i];
        do
            write_packet(world, writer);
        while (writer->n_written % 7 == 1);
        while (settle_one(world, writer))
            continue;
        scrape(world, writer);
        tw_buffer_close_producer(world->buffer, writer->producer.producer_id);
        read_all(world, world->buffer, world->writers);
    }
    const perfetto_BufferStats stats = tw_buffer_stats(world->buffer);
    bool is_whole = true;
    for (size_t i = 0; i < N_WRITERS; i++) {
        const struct writer *writer = &world->writers[i];
        is_whole &= writer->n_delivered == writer->n_written;
        EXPECT(world->policy == TW_FILL_DISCARD || writer->next_wanted == writer->n_written);
    }
    EXPECT(stats.abi_violations == 0 && tw_buffer_invalid_packets(world->buffer) == 0);
    EXPECT(is_whole || stats.chunks_overwritten + stats.chunks_discarded > 0);
    EXPECT(world->policy == TW_FILL_RING ? stats.chunks_discarded == 0
                                         : stats.chunks_overwritten == 0);
    EXPECT(is_whole == world->is_roomy);
    EXPECT(tw_buffer_backlog(world->buffer) == 0);
}

static void run_world(uint64_t seed, enum tw_fill_policy policy, bool is_roomy, bool crashes,
                      bool has_shares) {
    TW_AUTO_FREE struct world *world = calloc(1, sizeof *world);
    world->seed = world->random = seed;
    world->policy = policy;
    world->is_roomy = is_roomy;
    world->capacity = is_roomy ? 4 * TW_MIB : ((has_shares ? 6 : 3) + below(world, 6)) * TW_KIB;
    world->share_percent = has_shares ? 5 + below(world, 21) : 0;
    world->fd = crashes ? memfd_create("buffer", MFD_CLOEXEC) : -1;
    const struct tw_buffer_options options = options_of(world);
    EXPECT(tw_buffer_new(&world->buffer, &options) == 0);
    for (size_t i = 0; i < N_WRITERS; i++) {
        struct writer *writer = &world->writers[i];
        writer->producer = (struct tw_identity){.producer_id = i + 1,
                                                .token = (uint64_t)i << 40,
                                                .pid = 100 + (int32_t)i,
                                                .has_ledger = crashes || i % 2 == 0};
        writer->may_reorder = writer->producer.has_ledger;
        writer->first_chunk_id = i == 1 && !crashes ? UINT32_MAX - 20 : 0;
    }
    for (int step = 0; step < N_STEPS; step++)
        take_step(world);
    check_end(world);
    tw_close_slot(&world->fd);
    tw_bytes_deinit(&world->bookmarks);
    tw_buffer_free(world->buffer);
}

TW_TEST_ROWS(the_buffer_agrees_with_the_reference, 16) {
    for (unsigned i = 0; i < tw_test_repetitions(row & 8 ? 100 : 1000); i++)
        run_world(tw_test_seed() + i, row % 2 ? TW_FILL_DISCARD : TW_FILL_RING, row & 2, row & 4,
                  row & 8);
}
