/* A buffer's file and bookmarks, damaged while its daemon is down, then recovered or salvaged, and
 * used again. A record's checksums are mended, so that its fields are believed. */
#include <errno.h>
#include <sys/mman.h>

#include "service/buffers/ring.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/service/intake.h"

enum step {
    RESTART = N_INTAKE_STEPS, /* edits */
    USE_LEDGER,
    N_STEPS,
};

enum place {
    IN_HEADER,
    IN_BOTH_ENDS, /* the tail and the head alike */
    IN_RING,
    IN_RECORD,
    IN_BOOKMARKS,
    N_PLACES,
};

struct edit {
    uint8_t place;
    uint8_t index; /* of a record, or of a block of 256 bytes */
    uint8_t offset;
    uint8_t size;
    uint8_t bytes[8];
};

enum {
    MAX_RECORDS = 128
};

static void overwrite(void *place, size_t size, size_t offset, const struct edit *edit) {
    if (size == 0)
        return;
    const size_t wanted = edit->size % (sizeof edit->bytes + 1), at = offset % size;
    memcpy((uint8_t *)place + at, edit->bytes, TW_MIN(wanted, size - at));
}

static void forge(const struct tw_buffer *buffer, uint64_t position, const struct edit *edit) {
    struct tw_record *record = tw_ring_record(buffer, position);
    const size_t room = tw_ring_room_in_lap(buffer, position);
    overwrite(record, room, edit->offset, edit);
    record->header_sum = tw_record_header_sum(record);
    if (tw_record_extent(record->size) <= room)
        record->data_sum = tw_record_data_sum(record);
}

static void move_ends(struct tw_ring_header *header, const struct edit *edit) {
    overwrite((void *)&header->tail, sizeof header->tail, edit->offset, edit);
    overwrite((void *)&header->head, sizeof header->head, edit->offset, edit);
}

static void damage(struct intake *intake, struct tw_span edits) {
    const struct tw_buffer *buffer = intake->buffer;
    uint64_t positions[MAX_RECORDS];
    size_t count = 0;
    for (uint64_t at = buffer->tail; at < buffer->head && count < MAX_RECORDS;
         at = tw_ring_following(buffer, at))
        positions[count++] = at;
    for (struct edit edit; edits.size > 0;) {
        script_take(&edits, &edit, sizeof edit);
        const size_t far_offset = (size_t)edit.index << 8 | edit.offset;
        const enum place place = edit.place % N_PLACES;
        if (place == IN_HEADER)
            overwrite(buffer->header, sizeof *buffer->header, edit.offset, &edit);
        else if (place == IN_BOTH_ENDS)
            move_ends(buffer->header, &edit);
        else if (place == IN_RING)
            overwrite(buffer->memory, buffer->capacity, far_offset, &edit);
        else if (place == IN_BOOKMARKS)
            overwrite(intake->bookmarks.data, intake->bookmarks.size, far_offset, &edit);
        else if (count > 0)
            forge(buffer, positions[edit.index % count], &edit);
    }
}

static bool has_departed(int32_t pid) {
    return pid % 2 != 0;
}

static void restart(struct intake *intake, struct tw_span edits) {
    damage(intake, edits);
    tw_buffer_free(intake->buffer);
    const struct tw_span bookmarks = tw_bytes_span(&intake->bookmarks);
    const int rc = tw_buffer_recover(&intake->buffer, &intake->options, bookmarks);
    TW_FUZZ_CHECK(rc == 0 || rc == -EBADMSG);
    if (rc < 0) {
        TW_AUTO_CLOSE int damaged_fd = intake->options.fd;
        intake->options.fd = memfd_create("buffer", MFD_CLOEXEC);
        TW_FUZZ_CHECK(tw_buffer_new(&intake->buffer, &intake->options) == 0);
        TW_FUZZ_CHECK(tw_buffer_salvage(intake->buffer, damaged_fd, bookmarks) == 0);
    }
    tw_buffer_close_departed(intake->buffer, has_departed);
    intake->producer.producer_id++;
    tw_buffer_reunite(intake->buffer, &intake->producer);
}

static void take_step(struct intake *intake, unsigned kind, struct tw_span data) {
    if (kind == RESTART) {
        restart(intake, data);
        return;
    }
    tw_buffer_close_producer(intake->buffer, intake->producer.producer_id++);
    intake->producer.has_ledger = true;
    intake->producer.machine_id = 0;
}

static const struct intake_variant variant = {true, N_STEPS, take_step};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    intake_play(&variant, tw_span_of(data, size));
    return 0;
}

/* One writer's packets are read and confirmed before the crash, and another's are not. */
static void add_seed(struct edit edit, size_t n_lost) {
    TW_AUTO_BYTES struct tw_bytes seed = {0};
    SCRIPT_BYTES(&seed, 1, TW_FILL_RING);
    SCRIPT_STEP(&seed, USE_LEDGER);
    intake_put_samples(&seed, 1);
    SCRIPT_STEP(&seed, INTAKE_READ, 8, false);
    SCRIPT_STEP(&seed, INTAKE_CONFIRM);
    intake_put_samples(&seed, 2);
    SCRIPT_STEP(&seed, RESTART);
    tw_bytes_append(&seed, &edit, sizeof edit);
    intake_put_samples(&seed, 3);
    intake_add_seed(&variant, &seed, (size_t)3 * N_SAMPLE_PACKETS - n_lost);
}

/* A ring with shares, which one process floods on both sides of the crash. */
static void add_shared_seed(void) {
    TW_AUTO_BYTES struct tw_bytes seed = {0};
    SCRIPT_BYTES(&seed, 0, TW_FILL_RING, 49);
    intake_put_samples(&seed, 1);
    SCRIPT_STEP(&seed, INTAKE_RECONNECT, 0, 2);
    for (unsigned id = 0; id < 180; id++) {
        if (id == 120)
            SCRIPT_STEP(&seed, RESTART);
        SCRIPT_STEP(&seed, INTAKE_SAMPLE, SAMPLE_WHOLE, 1, 0, (uint8_t)(id % 120), 0);
    }
    tw_fuzz_add_seed(tw_bytes_span(&seed));
}

void tw_fuzz_seeds(void) {
    add_shared_seed();
    /* Positions that would wrap with the next few records. */
    add_seed((struct edit){IN_BOTH_ENDS, 0, 0, 8, {0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}},
             0);
    add_seed((struct edit){.place = IN_BOOKMARKS}, 0);
    add_seed((struct edit){IN_HEADER, 0, offsetof(struct tw_ring_header, head), 1, {1}}, 0);
    add_seed((struct edit){IN_RECORD, 0, offsetof(struct tw_record, pid), 1, {44}}, 0);
    add_seed((struct edit){IN_RECORD, 0, offsetof(struct tw_record, size), 3, {0, 0, 1}}, 2);
}
