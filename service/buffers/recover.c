/* Rebuilding a buffer's index from its records, and from bookmarks of what was safely read. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "service/buffers/ring.h"

/* A rebuilding under way. */
struct replay {
    struct tw_buffer *buffer;
    bool has_horizon;
    uint32_t horizon;        /* the id of the first sequence to begin after the bookmarks */
    struct tw_bytes sequels; /* of struct sequel */
};

/* A record that came before the earlier part of its chunk, because that part had been moved. */
struct sequel {
    uint64_t position;
    uint16_t first_fragment;
};

static void deinit_replay(struct replay *replay) {
    tw_bytes_deinit(&replay->sequels);
}

/* ---- Bookmarks: the position that passes had reached, one for each sequence, the horizon ---- */

void tw_buffer_write_bookmarks(const struct tw_buffer *buffer, struct tw_bytes *out) {
    tw_bytes_append(out, &buffer->visited, sizeof buffer->visited);
    for (const struct tw_sequence *each = buffer->index.sequences; each; each = each->by_id.next) {
        const struct tw_bookmark bookmark = {.token = tw_stored_token(&each->producer),
                                             .sequence_id = each->id,
                                             .generation = each->generation,
                                             .uid = each->producer.uid,
                                             .pid = each->producer.pid,
                                             .chunk_id = each->cursor.chunk_id,
                                             .gap = each->gap,
                                             .fragment = each->cursor.fragment,
                                             .writer_id = each->writer_id,
                                             .has_cursor = each->has_cursor,
                                             .has_ledger = each->producer.has_ledger,
                                             .is_closed = !each->origin,
                                             .is_remote = each->producer.machine_id != 0};
        tw_bytes_append(out, &bookmark, sizeof bookmark);
    }
    if (buffer->index.next_sequence_id) /* a clone has none, and needs none */
        tw_bytes_append(out, buffer->index.next_sequence_id, sizeof(uint32_t));
}

static int load_bookmarks(struct replay *replay, struct tw_span bookmarks) {
    struct tw_buffer *buffer = replay->buffer;
    uint32_t *next_id = buffer->index.next_sequence_id;
    replay->has_horizon = next_id && bookmarks.size % sizeof(struct tw_bookmark) ==
                                         sizeof buffer->visited + sizeof replay->horizon;
    if (replay->has_horizon) {
        memcpy(&replay->horizon, bookmarks.data + bookmarks.size - sizeof replay->horizon,
               sizeof replay->horizon);
        *next_id = TW_MAX(*next_id, replay->horizon);
    }
    buffer->visited = 0;
    if (bookmarks.size >= sizeof buffer->visited)
        memcpy(&buffer->visited, bookmarks.data, sizeof buffer->visited);
    struct tw_bookmark bookmark;
    for (size_t at = sizeof buffer->visited; at + sizeof bookmark <= bookmarks.size;
         at += sizeof bookmark) {
        memcpy(&bookmark, bookmarks.data + at, sizeof bookmark);
        if (!tw_index_restore(&buffer->index, &bookmark))
            return -ENOMEM;
    }
    return 0;
}

/* ---- Replaying records ---- */

static struct tw_bookmark first_bookmark(const struct tw_record *record) {
    const bool has_ledger = record->stored_flags & TW_RECORD_HAS_LEDGER;
    return (struct tw_bookmark){.token = record->token,
                                .sequence_id = record->sequence_id,
                                .generation = record->generation,
                                .uid = record->uid,
                                .pid = record->pid,
                                .writer_id = record->writer_id,
                                .has_cursor = has_ledger,
                                .has_ledger = has_ledger,
                                .is_remote = (record->stored_flags & TW_RECORD_IS_REMOTE) != 0};
}

/* Writes only what differs, so that recovery dirties few pages. */
static void set_unread(struct tw_record *record, uint16_t flags) {
    if (record->read_bytes == 0 && record->flags == flags &&
        record->first_fragment == record->stored_first_fragment &&
        record->n_fragments == record->stored_n_fragments)
        return;
    record->read_bytes = 0;
    record->first_fragment = record->stored_first_fragment;
    record->n_fragments = record->stored_n_fragments;
    record->flags = flags;
}

/* Whether the record carries on its chunk from where the sequence has it, and if so from which
 * fragment. One whose beginning was overwritten does not. */
static bool is_wanted(const struct tw_buffer *buffer, const struct tw_sequence *sequence,
                      const struct tw_record *record, uint16_t *from) {
    const unsigned end = record->stored_first_fragment + record->stored_n_fragments;
    return tw_ring_find_missing(buffer, sequence, record->chunk_id, from) &&
           record->stored_first_fragment <= *from &&
           (end > *from || (end == *from && record->stored_flags & TW_RECORD_ENDS_CHUNK));
}

/* A sequence that was read to its end has no bookmark. The horizon tells it from a new one, or in
 * bookmarks that have none, whether a pass had come to the record. */
static int replay_record(struct replay *replay, struct tw_record *record, bool was_visited) {
    struct tw_buffer *buffer = replay->buffer;
    const bool is_new =
        replay->has_horizon ? !tw_id_precedes(record->sequence_id, replay->horizon) : !was_visited;
    struct tw_sequence *sequence = tw_index_by_id(&buffer->index, record->sequence_id);
    const bool is_void = record->stored_flags & (TW_RECORD_DEAD | TW_RECORD_GIVEN_UP);
    if (!sequence && !is_void && is_new) {
        const struct tw_bookmark bookmark = first_bookmark(record);
        if (!(sequence = tw_index_restore(&buffer->index, &bookmark)))
            return -ENOMEM;
    }
    uint16_t from = UINT16_MAX;
    if (is_void || !sequence || !is_wanted(buffer, sequence, record, &from)) {
        if (buffer->shares.bytes > 0 && from < record->stored_first_fragment) {
            const struct sequel sequel = {record->position, record->stored_first_fragment};
            tw_bytes_append(&replay->sequels, &sequel, sizeof sequel);
        }
        set_unread(record, record->stored_flags | TW_RECORD_DEAD);
        return 0;
    }
    if (!tw_sequence_reserve(sequence))
        return -ENOMEM;
    set_unread(record, record->stored_flags);
    tw_record_skip_to(record, from);
    tw_sequence_insert(sequence, (struct tw_index_piece){record->position, record->chunk_id});
    return 0;
}

static int by_first_fragment(const void *left, const void *right) {
    return ((const struct sequel *)left)->first_fragment -
           ((const struct sequel *)right)->first_fragment;
}

static int replay_sequels(struct replay *replay) {
    TW_AUTO_BYTES struct tw_bytes list = replay->sequels;
    replay->sequels = (struct tw_bytes){0};
    struct sequel *sequels = (void *)list.data;
    const size_t count = list.size / sizeof *sequels;
    if (count > 0)
        qsort(sequels, count, sizeof *sequels, by_first_fragment);
    int rc = list.failed ? -ENOMEM : 0;
    for (size_t i = 0; i < count && rc == 0; i++)
        if (sequels[i].position >= replay->buffer->tail)
            rc = replay_record(replay, tw_ring_record(replay->buffer, sequels[i].position), true);
    return rc;
}

static void expect_holes(struct tw_buffer *buffer) {
    if (buffer->shares.bytes == 0)
        return;
    for (struct tw_sequence *each = buffer->index.sequences; each; each = each->by_id.next) {
        each->may_have_holes = true;
        each->last_rebuilt_id = each->n_pieces > 0
                                    ? tw_sequence_piece(each, each->n_pieces - 1)->chunk_id
                                    : each->cursor.chunk_id - 1;
    }
}

/* What a ring has overwritten since the bookmarks were taken is not worth waiting for. */
static void settle_sequences(struct tw_buffer *buffer, bool has_lost_data) {
    struct tw_sequence *sequence, *following;
    HASH_ITER(by_id, buffer->index.sequences, sequence, following) {
        if (has_lost_data && sequence->has_cursor && sequence->n_pieces > 0) {
            const struct tw_cursor first = tw_record_cursor(tw_ring_piece(buffer, sequence, 0));
            sequence->gap |= tw_cursor_equal(sequence->cursor, first) ? 0 : TW_GAP_OVERWRITTEN;
            sequence->cursor = first;
        }
        tw_index_collect(&buffer->index, sequence);
    }
    tw_shares_restore(buffer);
}

/* `room` is how many bytes there are from the record's start. */
static bool is_sound(const struct tw_record *record, size_t room) {
    if (room < sizeof *record || record->header_sum != tw_record_header_sum(record) ||
        tw_record_extent(record->size) > room)
        return false;
    return record->data_sum == 0 || record->data_sum == tw_record_data_sum(record);
}

static void count_what_was_at_risk(struct tw_buffer *buffer) {
    perfetto_BufferStats *stats = &buffer->stats;
    const bool is_ring = buffer->policy == TW_FILL_RING;
    *(is_ring ? &stats->chunks_overwritten : &stats->chunks_discarded) +=
        buffer->header->chunks_at_risk;
    *(is_ring ? &stats->bytes_overwritten : &stats->bytes_discarded) +=
        buffer->header->bytes_at_risk;
}

static int rebuild(struct tw_buffer *buffer, struct tw_span bookmarks, bool checks) {
    TW_AUTO(deinit_replay) struct replay replay = {.buffer = buffer};
    int rc = load_bookmarks(&replay, bookmarks);
    buffer->safely_visited = buffer->visited;
    count_what_was_at_risk(buffer);
    uint64_t position = buffer->tail;
    for (; rc == 0 && position < buffer->head; position = tw_ring_following(buffer, position)) {
        struct tw_record *record = tw_ring_record(buffer, position);
        if (checks && (!is_sound(record, tw_ring_room_in_lap(buffer, position)) ||
                       record->position != position))
            return -EBADMSG;
        rc = replay_record(&replay, record, position < buffer->visited);
    }
    if (rc == 0)
        rc = replay_sequels(&replay);
    settle_sequences(buffer, buffer->stats.chunks_overwritten + buffer->header->chunks_at_risk > 0);
    if (buffer->header->chunks_at_risk > 0)
        expect_holes(buffer);
    if (rc == 0 && (position != buffer->head || buffer->visited > position))
        return -EBADMSG;
    buffer->header->chunks_at_risk = buffer->header->bytes_at_risk = 0;
    return rc;
}

static void forget_index(struct tw_buffer *buffer) {
    tw_shares_deinit(&buffer->shares);
    tw_index_deinit(&buffer->index);
}

int tw_buffer_rewind(struct tw_buffer *buffer, struct tw_span bookmarks) {
    forget_index(buffer);
    buffer->read_through = 0;
    const int rc = rebuild(buffer, bookmarks, false);
    if (rc < 0) { /* better empty than with records that no sequence knows */
        forget_index(buffer);
        buffer->tail = buffer->head;
    }
    return rc;
}

/* ---- A sound file ---- */

static bool is_written_from(const struct tw_buffer *buffer, uint64_t position) {
    const struct tw_record *record = tw_ring_record(buffer, position);
    const size_t offset = TW_RING_HEADER_BYTES + (size_t)(position % buffer->capacity);
    return tw_mapping_reserve(buffer->mapping, offset, sizeof *record) &&
           record->header_sum == tw_record_header_sum(record) && record->position >= position;
}

/* The header has no checksum, as it cannot change in one step. But a crash leaves at most one
 * record beyond its head. */
static bool is_head_behind(const struct tw_buffer *buffer) {
    return is_written_from(buffer, buffer->head) &&
           (tw_ring_record(buffer, buffer->head)->position > buffer->head ||
            is_written_from(buffer, tw_ring_following(buffer, buffer->head)));
}

static int load_header(struct tw_buffer *buffer) {
    const struct tw_ring_header *header = buffer->header;
    if (header->magic != TW_RING_MAGIC || header->version != TW_RING_VERSION ||
        header->capacity != buffer->capacity)
        return -EBADMSG;
    if (header->tail > INT64_MAX) /* no ring comes so far, and positions must not wrap */
        return -EBADMSG;
    buffer->given_back = buffer->tail = header->tail;
    buffer->head = header->head;
    /* An empty ring skips to the next lap, and its tail goes first. */
    if (buffer->tail == buffer->head + tw_ring_room_in_lap(buffer, buffer->head))
        buffer->head = buffer->tail;
    if (buffer->head - buffer->tail > buffer->capacity || buffer->tail > buffer->head ||
        (buffer->tail | buffer->head) % TW_RECORD_ALIGNMENT != 0 ||
        tw_ring_room_in_lap(buffer, buffer->head) < sizeof(struct tw_record) ||
        header->is_full > (buffer->policy == TW_FILL_DISCARD) || is_head_behind(buffer))
        return -EBADMSG;
    buffer->is_full = header->is_full;
    TW_COPY_COUNTERS(buffer->stats, *header);
    return 0;
}

int tw_buffer_recover(struct tw_buffer **out, const struct tw_buffer_options *options,
                      struct tw_span bookmarks) {
    struct stat file;
    if (fstat(options->fd, &file) < 0 || (uint64_t)file.st_size != tw_ring_bytes(options->capacity))
        return -EBADMSG;
    struct tw_buffer *buffer = tw_ring_map(options);
    if (!buffer)
        return -ENOMEM;
    int rc = load_header(buffer);
    if (rc == 0)
        rc = rebuild(buffer, bookmarks, true);
    if (rc < 0) {
        tw_buffer_free(buffer);
        return rc;
    }
    tw_ring_publish_state(buffer);
    *out = buffer;
    return 0;
}

/* ---- A damaged file ---- */

typedef const struct tw_record *found_record;

/* Skips the holes, which a full file system could not even map. */
static void find_sound_records(int fd, struct tw_span file, size_t capacity,
                               struct tw_bytes *found) {
    for (off_t at = TW_RING_HEADER_BYTES; (at = lseek(fd, at, SEEK_DATA)) >= 0;) {
        const off_t end = TW_MIN(lseek(fd, at, SEEK_HOLE), (off_t)file.size);
        while (at + (off_t)sizeof(struct tw_record) <= end) {
            found_record record = (const void *)(file.data + at);
            const bool is_found =
                record->position % capacity == (uint64_t)at - TW_RING_HEADER_BYTES &&
                !(record->stored_flags & TW_RECORD_DEAD) && is_sound(record, (size_t)(end - at));
            if (is_found)
                tw_bytes_append(found, &record, sizeof(found_record));
            at += is_found ? (off_t)tw_record_extent(record->size) : TW_RECORD_ALIGNMENT;
        }
        if ((at = end) < 0 || at == (off_t)file.size)
            return;
    }
}

static int by_position(const void *left, const void *right) {
    const uint64_t a = (*(const found_record *)left)->position;
    const uint64_t b = (*(const found_record *)right)->position;
    return (a > b) - (a < b);
}

static int refill(struct replay *replay, const found_record *records, size_t count) {
    struct tw_buffer *buffer = replay->buffer;
    const uint64_t visited = buffer->visited, newest = records[count - 1]->position;
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++) {
        if (newest - records[i]->position >= buffer->capacity) /* from an earlier lap */
            continue;
        struct tw_record *record = tw_ring_append(buffer, records[i]->size);
        if (!record)
            break;
        const uint64_t position = record->position;
        memcpy(record, records[i], sizeof *record + records[i]->size);
        record->position = position;
        tw_ring_publish(buffer, record);
        buffer->stats.bytes_written += record->size;
        if ((rc = replay_record(replay, record, records[i]->position < visited)) < 0)
            record->flags = TW_RECORD_DEAD;
    }
    return rc < 0 ? rc : replay_sequels(replay);
}

int tw_buffer_salvage(struct tw_buffer *buffer, int damaged_fd, struct tw_span bookmarks) {
    struct stat status;
    const size_t size = fstat(damaged_fd, &status) == 0 ? (size_t)status.st_size : 0;
    void *file = mmap(NULL, size, PROT_READ, MAP_SHARED, damaged_fd, 0);
    TW_AUTO_BYTES struct tw_bytes found = {0};
    if (file != MAP_FAILED)
        find_sound_records(damaged_fd, tw_span_of(file, size), buffer->capacity, &found);
    const size_t count = found.size / sizeof(found_record);
    TW_AUTO(deinit_replay) struct replay replay = {.buffer = buffer};
    int rc = load_bookmarks(&replay, bookmarks);
    if (rc == 0 && count > 0) {
        qsort(found.data, count, sizeof(found_record), by_position);
        rc = refill(&replay, (const void *)found.data, count);
    }
    buffer->visited = 0;
    settle_sequences(buffer, true);
    expect_holes(buffer);
    tw_ring_publish_state(buffer);
    if (file != MAP_FAILED)
        munmap(file, size);
    return rc;
}
