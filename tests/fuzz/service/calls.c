#include "tests/fuzz/service/calls.h"

#include <sys/mman.h>

#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "tests/fuzz/fuzz.h"

enum {
    PAGE_BYTES = TW_SHM_MIN_PAGE_BYTES,
    OWN_PAGES = 8,
    READ_SLICE = 2,
    SLICE_DATA = 1,
    SLICE_IS_LAST = 2,
};

static struct tw_bytes partial_packets[N_SEATS + 1];
static size_t n_packets;

static bool is_well_formed(struct tw_span message) {
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        continue;
    return !reader.is_malformed;
}

static void on_reply(enum seat seat, const perfetto_Frame *frame) {
    const struct tw_span result = frame->invoke_reply.reply_proto;
    TW_FUZZ_CHECK(is_well_formed(result));
    if (frame->request_id != TW_RPC_READ_BUFFERS + 1)
        return;
    struct tw_bytes *partial = &partial_packets[seat];
    struct tw_wire_reader reader =
        tw_wire_reader_of(frame->invoke_reply.success ? result : (struct tw_span){0});
    for (struct tw_wire_field slice; tw_wire_next(&reader, &slice);) {
        TW_FUZZ_CHECK(slice.number == READ_SLICE);
        const struct tw_span data = tw_wire_find(slice.bytes, SLICE_DATA).bytes;
        tw_bytes_append(partial, data.data, data.size);
        if (!tw_wire_find(slice.bytes, SLICE_IS_LAST).value)
            continue;
        const struct tw_span packet = tw_bytes_span(partial);
        TW_FUZZ_CHECK(is_well_formed(packet));
        n_packets += tw_wire_find(packet, TW_PACKET_SEQUENCE_ID).value > TW_SERVICE_SEQUENCE_ID;
        tw_bytes_clear(partial);
    }
}

static int renew(struct tw_region *region, size_t size) {
    tw_region_deinit(region);
    const int fd = tw_region_create(region, "fuzz", size);
    TW_FUZZ_CHECK(fd >= 0);
    return fd;
}

static int make_descriptor(struct stage_client *client, enum manner manner) {
    if (manner == WITH_MEMORY)
        return renew(&client->memory, (size_t)OWN_PAGES * PAGE_BYTES);
    if (manner != WITH_LEDGER)
        return manner == WITH_FILE ? memfd_create("trace", MFD_CLOEXEC) : -1;
    const int fd = renew(&client->ledger, sizeof(struct tw_ledger));
    struct tw_ledger *ledger = (void *)client->ledger.base;
    ledger->magic = TW_LEDGER_MAGIC;
    ledger->version = TW_LEDGER_VERSION;
    ledger->pages_used = OWN_PAGES;
    ledger->early_buffer_id = 1;
    return fd;
}

/* Returns whether the service should have a turn. */
static bool call(struct stage *stage, enum seat seat, struct tw_span data, bool is_wrapped) {
    const enum tw_method method = script_byte(&data) % TW_N_METHODS;
    const uint8_t manner = script_byte(&data);
    TW_AUTO_BYTES struct tw_bytes wrapped = {0}, frame = {0};
    if (is_wrapped)
        tw_wire_put_bytes(&wrapped, 1, data);
    stage_put_call(&frame, method, is_wrapped ? tw_bytes_span(&wrapped) : data,
                   !(manner & WITHOUT_REPLY));
    /* No descriptor can cross a network. */
    TW_AUTO_CLOSE int fd = make_descriptor(&stage->clients[seat],
                                           seat == SEAT_RELAY ? PLAINLY : manner & DESCRIPTOR_MASK);
    if (!frame.failed)
        stage_send(stage, seat, tw_bytes_span(&frame), fd);
    return !(manner & HASTILY);
}

static void write_memory(const struct tw_region *memory, struct tw_span data) {
    if (!memory->base)
        return;
    const size_t page = script_byte(&data) % (memory->size / PAGE_BYTES);
    script_poke(data, memory->base + page * PAGE_BYTES, PAGE_BYTES);
}

static void write_ledger(const struct tw_region *ledger, struct tw_span data) {
    const size_t at = script_byte(&data) % 2 ? offsetof(struct tw_ledger, pages) : 0;
    if (ledger->base)
        script_poke(data, ledger->base + at, 4 * sizeof(struct tw_ledger_tally));
}

size_t calls_play(struct tw_span input) {
    struct stage stage;
    stage_open(&stage);
    stage.on_reply = on_reply;
    n_packets = 0;
    enum call_step kind = CALL;
    struct script script = {.rest = input};
    for (struct tw_span step; kind != SHUT_DOWN && script_next(&script, &step);) {
        if (step.size == 0)
            continue;
        kind = script_byte(&step) % N_CALL_STEPS;
        const enum seat seat = script_byte(&step) % N_SEATS;
        bool has_turn = kind == HANG_UP || kind == SKIP_TIME;
        if (kind == CALL || kind == CALL_WRAPPED) {
            has_turn = call(&stage, seat, step, kind == CALL_WRAPPED);
        } else if (kind == WRITE_MEMORY) {
            write_memory(&stage.clients[seat].memory, step);
        } else if (kind == WRITE_LEDGER) {
            write_ledger(&stage.clients[seat].ledger, step);
        } else if (kind == HANG_UP) {
            stage_hang_up(&stage, seat);
            tw_bytes_clear(&partial_packets[seat]);
        } else if (kind == SKIP_TIME) {
            stage_skip_time(&stage);
        }
        if (has_turn)
            stage_settle(&stage);
    }
    stage_close(&stage, kind == SHUT_DOWN);
    for (size_t i = 0; i < TW_COUNT(partial_packets); i++)
        tw_bytes_deinit(&partial_packets[i]);
    return n_packets;
}
