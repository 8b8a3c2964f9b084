#include "tests/fuzz/service/intake.h"

#include <sys/mman.h>

#include "common/base/clock.h"
#include "common/wire/message.h"
#include "service/buffers/ring.h"
#include "tests/fuzz/fuzz.h"

enum {
    PAGE_BYTES = TW_SHM_MIN_PAGE_BYTES,
    BATCH_UNIT_BYTES = 64,
    MAX_SHARE_PERCENT = 25
};

static size_t read_pass(struct tw_buffer *buffer, size_t batch_bytes, bool is_cut) {
    TW_AUTO_BYTES struct tw_bytes batch = {0};
    size_t n_packets = 0;
    tw_buffer_begin_pass(buffer);
    if (is_cut)
        tw_buffer_cut_pass(buffer, false);
    for (bool is_over = false; !is_over; tw_bytes_clear(&batch)) {
        is_over = tw_buffer_read(buffer, &batch, batch_bytes);
        TW_FUZZ_CHECK(!batch.failed);
        n_packets += check_producer_packets(tw_bytes_span(&batch));
    }
    return n_packets;
}

/* Nothing waits in a sealed buffer, so one pass takes all. */
static size_t drain(struct tw_buffer *buffer) {
    tw_buffer_seal(buffer);
    const size_t n_packets = read_pass(buffer, TW_MIB, false);
    TW_FUZZ_CHECK(read_pass(buffer, TW_MIB, false) == 0 && tw_buffer_backlog(buffer) == 0);
    return n_packets;
}

static void read_clone(const struct intake *intake) {
    struct tw_buffer *clone;
    TW_FUZZ_CHECK(tw_buffer_clone(&clone, intake->buffer) == 0);
    TW_AUTO_BYTES struct tw_bytes start = {0};
    tw_buffer_write_bookmarks(clone, &start);
    drain(clone);
    TW_FUZZ_CHECK(tw_buffer_rewind(clone, tw_bytes_span(&start)) == 0);
    drain(clone);
    tw_buffer_free(clone);
}

static void store(struct intake *intake, const struct tw_chunk *chunk) {
    TW_FUZZ_CHECK(tw_buffer_store(intake->buffer, &intake->producer, chunk).bytes <=
                  chunk->payload.size);
}

static void store_found(struct intake *intake, const struct tw_found_chunk *found) {
    const uint8_t *page = intake->memory.region.base + (size_t)found->page * PAGE_BYTES;
    const struct tw_span payload = found->chunk.payload;
    TW_FUZZ_CHECK(found->page < INTAKE_PAGES && payload.data > page &&
                  payload.data + payload.size <= page + PAGE_BYTES);
    store(intake, &found->chunk);
}

static void commit(struct intake *intake, struct tw_span data) {
    const uint8_t page = script_byte(&data), index = script_byte(&data);
    struct tw_found_chunk found, again;
    if (!tw_memory_take(&intake->memory, page, index, &found))
        return;
    store_found(intake, &found);
    if (!script_byte(&data))
        tw_memory_release(&intake->memory, &found);
    TW_FUZZ_CHECK(!tw_memory_take(&intake->memory, page, index, &again));
}

static void commit_inline(struct intake *intake, struct tw_span data) {
    const bool is_complete = script_byte(&data);
    struct tw_chunk chunk;
    if (tw_chunk_parse_inline(&chunk, data, is_complete))
        store(intake, &chunk);
}

/* Few bytes say much here, so mutations soon reach ids that are far apart, or that wrap. */
static void store_sample(struct intake *intake, struct tw_span data) {
    const enum sample_chunk which = script_byte(&data) % N_SAMPLE_CHUNKS;
    TW_AUTO_BYTES struct tw_bytes bytes = {0};
    put_sample_chunk(&bytes, script_byte(&data) % 4, which);
    struct tw_chunk chunk;
    TW_FUZZ_CHECK(tw_chunk_parse_inline(&chunk, tw_bytes_span(&bytes), which != SAMPLE_OPEN));
    const uint32_t top = script_byte(&data), bottom = script_byte(&data);
    chunk.id = (top << 24) + bottom - (bottom > INT8_MAX ? UINT8_MAX + 1U : 0U);
    chunk.packet_word ^= (uint16_t)(script_byte(&data) * TW_CHUNK_FROM_PREVIOUS);
    store(intake, &chunk);
}

static void forget(struct intake *intake, bool is_all_old) {
    const uint64_t now_ns = tw_clock_ns(CLOCK_BOOTTIME);
    tw_buffer_forget_before(intake->buffer, is_all_old ? now_ns + TW_NS_PER_S : intake->began_ns);
}

static void patch(struct intake *intake, struct tw_span data) {
    perfetto_ChunkToPatch request = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_ChunkToPatch, &request), data))
        return;
    bool is_valid = true;
    for (size_t i = 0; i < request.patches_count; i++)
        is_valid &= request.patches[i].data.size == TW_PATCH_BYTES;
    if (is_valid)
        tw_buffer_patch(intake->buffer, intake->producer.producer_id, &request);
    tw_message_release(TW_MESSAGE(perfetto_ChunkToPatch, &request));
}

static void scrape(struct intake *intake) {
    TW_AUTO_BYTES struct tw_bytes list = {0};
    tw_memory_scrape(&intake->memory, &list);
    const struct tw_found_chunk *found = (const void *)list.data;
    size_t complete_bytes = 0;
    for (size_t i = 0; i < list.size / sizeof *found; i++) {
        store_found(intake, &found[i]);
        complete_bytes += found[i].chunk.is_complete ? found[i].chunk.payload.size : 0;
    }
    TW_FUZZ_CHECK(complete_bytes == tw_memory_uncommitted_bytes(&intake->memory));
}

static void take_step(struct intake *intake, enum intake_step kind, struct tw_span data) {
    switch (kind) {
    case INTAKE_WRITE: {
        const size_t page = script_byte(&data) % INTAKE_PAGES;
        script_poke(data, intake->memory.region.base + page * PAGE_BYTES, PAGE_BYTES);
        break;
    }
    case INTAKE_COMMIT:
        commit(intake, data);
        break;
    case INTAKE_INLINE:
        commit_inline(intake, data);
        break;
    case INTAKE_PATCH:
        patch(intake, data);
        break;
    case INTAKE_SAMPLE:
        store_sample(intake, data);
        break;
    case INTAKE_SCRAPE:
        scrape(intake);
        break;
    case INTAKE_READ: {
        const size_t batch_bytes = 1 + (size_t)script_byte(&data) * BATCH_UNIT_BYTES;
        intake->n_packets += read_pass(intake->buffer, batch_bytes, script_byte(&data));
        break;
    }
    case INTAKE_CONFIRM:
        tw_bytes_clear(&intake->bookmarks);
        tw_buffer_write_bookmarks(intake->buffer, &intake->bookmarks);
        tw_buffer_confirm(intake->buffer);
        break;
    case INTAKE_CLONE:
        read_clone(intake);
        break;
    case INTAKE_CLEAR:
        tw_buffer_clear(intake->buffer);
        break;
    case INTAKE_FORGET:
        forget(intake, script_byte(&data));
        break;
    case INTAKE_RECONNECT:
        tw_buffer_close_producer(intake->buffer, intake->producer.producer_id++);
        intake->producer.machine_id = intake->producer.has_ledger ? 0 : script_byte(&data);
        intake->producer.pid += script_byte(&data) % 4;
        break;
    case N_INTAKE_STEPS:
        break;
    }
}

/* Every unread record is charged to one process, once. */
static void check_accounts(const struct tw_buffer *buffer) {
    size_t unread = 0, charged = 0;
    for (const struct tw_sequence *each = buffer->index.sequences; each; each = each->by_id.next) {
        TW_FUZZ_CHECK(each->holder ? each->holder->heap[each->heap_rank] == each : !each->n_pieces);
        for (size_t rank = 0; rank < each->n_pieces; rank++)
            unread += tw_record_extent(tw_ring_piece(buffer, each, rank)->size);
    }
    for (const struct tw_holder *each = buffer->shares.holders.table; each; each = each->hh.next)
        charged += each->bytes;
    TW_FUZZ_CHECK(charged == unread && buffer->shares.holders.bytes == unread);
}

size_t intake_play(const struct intake_variant *variant, struct tw_span input) {
    struct script script = {.rest = input};
    struct tw_span step = {0};
    script_next(&script, &step);
    struct intake intake = {.memory = TW_NO_MEMORY,
                            .producer = {.producer_id = 1, .token = 7, .uid = 1000, .pid = 42}};
    intake.began_ns = tw_clock_ns(CLOCK_BOOTTIME);
    intake.options.capacity = TW_KIB << script_byte(&step) % 4;
    intake.options.policy = script_byte(&step) % 2 ? TW_FILL_DISCARD : TW_FILL_RING;
    const uint8_t share_choice = script_byte(&step);
    if (share_choice % 2) {
        intake.options.share_percent = 1U + share_choice / 2U % MAX_SHARE_PERCENT;
        intake.options.capacity *= 8; /* or most chunks would be too large for a share */
    }
    intake.options.next_sequence_id = &intake.next_sequence_id;
    intake.options.fd = variant->has_file ? memfd_create("buffer", MFD_CLOEXEC) : -1;
    TW_AUTO_CLOSE int memory_fd =
        tw_memory_create(&intake.memory, (uint64_t)INTAKE_PAGES * PAGE_BYTES, PAGE_BYTES);
    TW_FUZZ_CHECK(memory_fd >= 0 && tw_buffer_new(&intake.buffer, &intake.options) == 0);

    while (script_next(&script, &step)) {
        const unsigned kind = script_byte(&step) % variant->n_steps;
        if (kind < N_INTAKE_STEPS)
            take_step(&intake, kind, step);
        else
            variant->take_own_step(&intake, kind, step);
        if (intake.options.share_percent > 0)
            check_accounts(intake.buffer);
    }
    scrape(&intake);
    intake.n_packets += drain(intake.buffer);

    tw_buffer_free(intake.buffer);
    tw_close_slot(&intake.options.fd);
    tw_memory_deinit(&intake.memory);
    tw_bytes_deinit(&intake.bookmarks);
    return intake.n_packets;
}

void intake_put_samples(struct tw_bytes *seed, uint16_t writer_id) {
    for (enum sample_chunk which = 0; which < N_SAMPLE_CHUNKS; which++) {
        SCRIPT_STEP(seed, INTAKE_WRITE, (uint8_t)which, 0, 0);
        put_sample_page(seed, writer_id, which);
    }
    SCRIPT_STEP(seed, INTAKE_COMMIT, SAMPLE_WHOLE, 0, false);
    SCRIPT_STEP(seed, INTAKE_COMMIT, SAMPLE_ENDED, 0, false);
    SCRIPT_STEP(seed, INTAKE_COMMIT, SAMPLE_BEGUN, 0, false);
    SCRIPT_STEP(seed, INTAKE_PATCH);
    put_sample_patch(seed, writer_id, INTAKE_BUFFER_ID);
    SCRIPT_STEP(seed, INTAKE_SCRAPE);
}

void intake_add_seed(const struct intake_variant *variant, struct tw_bytes *seed,
                     size_t n_packets) {
    TW_FUZZ_CHECK(intake_play(variant, tw_bytes_span(seed)) == n_packets);
    tw_fuzz_add_seed(tw_bytes_span(seed));
    tw_bytes_clear(seed);
}
