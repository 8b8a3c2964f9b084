/* Reading a buffer back: records become whole, checked packets in trace file form. */
#include "service/buffers/fragment.h"
#include "service/buffers/ring.h"

enum {
    BLOCK_BYTES = 16,
    MAX_MARK_BYTES = 8 + 3, /* of a gap, and of a clock */
    /* The most that a packet grows by: tag, length, trailer and marks. */
    MAX_GROWTH_BYTES = 1 + 5 + TW_TRAILER_MAX_BYTES + MAX_MARK_BYTES,
    RECORD_TAG = TW_TAG(TW_TRACE_PACKET, TW_WIRE_BYTES),
};

_Static_assert(TW_USUAL_PACKET_MAX_BYTES + TW_TRAILER_MAX_BYTES < 128, "a one-byte length");
_Static_assert((size_t)TW_USUAL_PACKET_PEEK_BYTES <= TW_RING_SLACK_BYTES,
               "a peek stays in the ring");

enum progress {
    ADVANCED,
    STALLED
};

struct reader {
    struct tw_buffer *buffer;
    struct tw_sequence *sequence;
    struct tw_bytes *out;
};

static uint8_t *put_packet(struct reader *reader, uint8_t *out, struct tw_span packet) {
    struct tw_sequence *sequence = reader->sequence;
    if (packet.size == 0)
        return out;
    const enum tw_packet_kind kind = tw_packet_check(packet);
    if (kind == TW_PACKET_INVALID) {
        reader->buffer->invalid_packets++;
        return out;
    }
    uint8_t mark[MAX_MARK_BYTES], *mark_end = mark;
    if (sequence->gap) {
        mark_end = tw_varint_write(mark, TW_TAG(TW_PACKET_PREVIOUS_DROPPED, TW_WIRE_VARINT));
        mark_end = tw_varint_write(mark_end, sequence->gap | TW_GAP_ANY);
    }
    if (sequence->producer.machine_id != 0 && tw_packet_implies_boot_time(packet)) {
        mark_end = tw_varint_write(mark_end, TW_TAG(TW_PACKET_TIMESTAMP_CLOCK_ID, TW_WIRE_VARINT));
        mark_end = tw_varint_write(mark_end, TW_CLOCK_BOOTTIME);
    }
    const size_t mark_size = (size_t)(mark_end - mark);
    const size_t trailer_size = kind == TW_PACKET_DEPENDENT && !sequence->gap
                                    ? sequence->trailer.dependent_size
                                    : sequence->trailer.size;
    sequence->gap = 0;
    *out++ = RECORD_TAG;
    out = tw_varint_write(out, packet.size + trailer_size + mark_size);
    out = mempcpy(out, packet.data, packet.size);
    out = mempcpy(out, sequence->trailer.bytes, trailer_size);
    return mempcpy(out, mark, mark_size);
}

/* Whole blocks compile to single vector moves; the excess is overwritten by what comes next. */
static inline uint8_t *copy_blocks(uint8_t *out, const uint8_t *data, size_t size) {
    memcpy(out, data, BLOCK_BYTES);
    for (size_t done = BLOCK_BYTES; TW_UNLIKELY(done < size); done += BLOCK_BYTES)
        memcpy(out + done, data + done, BLOCK_BYTES);
    return out + size;
}

static inline uint8_t *put_usual_packet(uint8_t *out, struct tw_span packet,
                                        const struct tw_trailer *trailer) {
    out[0] = RECORD_TAG;
    out[1] = (uint8_t)(packet.size + trailer->dependent_size);
    out = copy_blocks(out + 2, packet.data, packet.size);
    return copy_blocks(out, trailer->bytes, trailer->dependent_size);
}

static void consume(struct reader *reader, struct tw_record *record, const uint8_t *up_to,
                    uint16_t n_fragments) {
    const uint16_t read_bytes = (uint16_t)(up_to - record->data);
    reader->buffer->stats.bytes_read += (uint64_t)(read_bytes - record->read_bytes);
    record->read_bytes = read_bytes;
    record->first_fragment = (uint16_t)(record->first_fragment + n_fragments);
    record->n_fragments = (uint16_t)(record->n_fragments - n_fragments);
    if (n_fragments > 0)
        record->flags &= (uint16_t)~TW_RECORD_FROM_PREVIOUS;
    reader->sequence->cursor = tw_record_cursor(record);
}

/* The lengths differ from those seen when the chunk was stored: a patch or a race changed them. */
static void abandon_corrupt(struct reader *reader, struct tw_record *record) {
    reader->buffer->stats.abi_violations++;
    reader->sequence->gap |= TW_GAP_CORRUPT_CHUNK;
    consume(reader, record, record->data + record->size, record->n_fragments);
}

/* The hot loop: checks and copies the record's next `count` fragments, all whole packets. */
static enum progress put_whole_packets(struct reader *reader, struct tw_record *record,
                                       uint16_t count) {
    const size_t most = record->size + (size_t)count * MAX_GROWTH_BYTES + BLOCK_BYTES;
    uint8_t *out = tw_bytes_reserve(reader->out, most);
    if (!out)
        return STALLED;
    const struct tw_trailer trailer = reader->sequence->trailer;
    const uint8_t *at = record->data + record->read_bytes, *const end = record->data + record->size;
    bool has_gap = reader->sequence->gap != 0;
    uint16_t done = 0;
    for (struct tw_span packet; done < count && tw_fragment_take(&at, end, &packet); done++) {
        if (TW_LIKELY(!has_gap && tw_packet_is_usual(packet))) {
            out = put_usual_packet(out, packet, &trailer);
        } else {
            out = put_packet(reader, out, packet);
            has_gap = reader->sequence->gap != 0;
        }
    }
    reader->out->size = (size_t)(out - reader->out->data);
    consume(reader, record, at, done);
    if (done < count)
        abandon_corrupt(reader, record);
    return ADVANCED;
}

static bool peek_fragment(const struct tw_record *record, struct tw_span *fragment) {
    const uint8_t *at = record->data + record->read_bytes;
    return tw_fragment_take(&at, record->data + record->size, fragment);
}

static void skip_fragment(struct reader *reader, struct tw_record *record) {
    struct tw_span fragment;
    if (peek_fragment(record, &fragment))
        consume(reader, record, fragment.data + fragment.size, 1);
    else
        abandon_corrupt(reader, record);
}

/* Retires the sequence's first record, which has no fragments left. */
static void finish_record(struct reader *reader, const struct tw_record *record) {
    struct tw_sequence *sequence = reader->sequence;
    sequence->gap |= record->gap_after;
    if (record->flags & TW_RECORD_ENDS_CHUNK) {
        sequence->cursor = (struct tw_cursor){record->chunk_id + 1, 0};
        reader->buffer->stats.chunks_read++;
    }
    tw_ring_kill(reader->buffer, sequence, 0);
}

static bool may_wait(const struct reader *reader) {
    return reader->sequence->origin && !reader->buffer->is_sealed;
}

/* A packet that begins in the last fragment of the sequence's first record. */
struct chain {
    enum {
        CHAIN_WHOLE,
        CHAIN_PENDING,
        CHAIN_BROKEN
    } state;
    size_t n_records;
    size_t size;
};

static struct chain follow_chain(const struct reader *reader) {
    const struct tw_sequence *sequence = reader->sequence;
    const uint32_t first_id = tw_sequence_piece(sequence, 0)->chunk_id;
    struct chain chain = {.state = CHAIN_PENDING};
    while (chain.n_records < sequence->n_pieces) {
        const struct tw_record *record = tw_ring_piece(reader->buffer, sequence, chain.n_records);
        if (record->chunk_id != first_id + (uint32_t)chain.n_records)
            break;
        struct tw_span fragment;
        const bool is_linked = chain.n_records == 0 || record->flags & TW_RECORD_FROM_PREVIOUS;
        if (!is_linked || !peek_fragment(record, &fragment))
            return (struct chain){.state = CHAIN_BROKEN};
        const unsigned flags = record->n_fragments == 1 ? record->flags : 0;
        if (flags & TW_RECORD_NEEDS_PATCH)
            break;
        chain.n_records++;
        chain.size += fragment.size;
        if (!(flags & TW_RECORD_TO_NEXT)) {
            chain.state = CHAIN_WHOLE;
            break;
        }
    }
    return chain;
}

static enum progress put_chain(struct reader *reader, struct chain chain) {
    TW_AUTO_BYTES struct tw_bytes joined = {0};
    uint8_t *out = tw_bytes_reserve(reader->out, chain.size + MAX_GROWTH_BYTES);
    if (!out || !tw_bytes_reserve(&joined, chain.size)) {
        reader->out->failed = true;
        return STALLED;
    }
    for (size_t i = 0; i < chain.n_records; i++) {
        struct tw_record *record = tw_ring_piece(reader->buffer, reader->sequence, 0);
        struct tw_span fragment = {0};
        peek_fragment(record, &fragment);
        tw_bytes_append(&joined, fragment.data, fragment.size);
        skip_fragment(reader, record);
        if (record->n_fragments == 0)
            finish_record(reader, record);
    }
    const struct tw_span packet = tw_bytes_span(&joined);
    out = put_packet(reader, out, packet);
    reader->out->size = (size_t)(out - reader->out->data);
    reader->buffer->stats.readaheads_succeeded++;
    return ADVANCED;
}

static bool ends_at_hole(const struct tw_sequence *sequence, struct chain chain) {
    return sequence->may_have_holes && chain.n_records < sequence->n_pieces &&
           tw_sequence_piece(sequence, chain.n_records)->chunk_id !=
               tw_sequence_piece(sequence, 0)->chunk_id + (uint32_t)chain.n_records;
}

static enum progress read_chain(struct reader *reader, struct tw_record *record) {
    const struct chain chain = follow_chain(reader);
    if (chain.state == CHAIN_WHOLE)
        return put_chain(reader, chain);
    reader->buffer->stats.readaheads_failed++;
    if (chain.state == CHAIN_PENDING && may_wait(reader) && !ends_at_hole(reader->sequence, chain))
        return STALLED;
    /* The later pieces are then met as orphans. */
    reader->sequence->gap |=
        chain.state == CHAIN_BROKEN ? TW_GAP_BROKEN_CHAIN : TW_GAP_INSIDE_PACKET;
    skip_fragment(reader, record);
    return ADVANCED;
}

/* Does the next thing that the sequence's first record calls for. */
static enum progress advance(struct reader *reader) {
    struct tw_sequence *sequence = reader->sequence;
    struct tw_record *record = tw_ring_piece(reader->buffer, sequence, 0);
    if (!tw_cursor_equal(sequence->cursor, tw_record_cursor(record))) {
        if (sequence->has_cursor && may_wait(reader) && !sequence->may_have_holes)
            return STALLED;
        sequence->gap |= TW_GAP_MISSING_CHUNK;
        sequence->cursor = tw_record_cursor(record);
    }
    sequence->has_cursor = true;
    if (sequence->may_have_holes && tw_id_precedes(sequence->last_rebuilt_id, record->chunk_id))
        sequence->may_have_holes = false;

    if (record->n_fragments == 0) {
        finish_record(reader, record);
        return ADVANCED;
    }
    if (record->flags & TW_RECORD_FROM_PREVIOUS) {
        sequence->gap |= TW_GAP_ORPHAN_FRAGMENT;
        skip_fragment(reader, record);
        return ADVANCED;
    }
    const bool ends_unfinished = record->flags & (TW_RECORD_TO_NEXT | TW_RECORD_NEEDS_PATCH);
    uint16_t n_whole = (uint16_t)(record->n_fragments - ends_unfinished);
    if (sequence->cut_in_pass == reader->buffer->pass_number &&
        !tw_id_precedes(record->chunk_id, sequence->cut.chunk_id)) {
        if (record->chunk_id != sequence->cut.chunk_id ||
            record->first_fragment >= sequence->cut.fragment)
            return STALLED;
        n_whole = TW_MIN(n_whole, (uint16_t)(sequence->cut.fragment - record->first_fragment));
    }
    return n_whole > 0 ? put_whole_packets(reader, record, n_whole) : read_chain(reader, record);
}

void tw_buffer_begin_pass(struct tw_buffer *buffer) {
    buffer->pass_number++;
    buffer->pass_position = buffer->tail;
    buffer->pass_end = buffer->head;
}

/* Advances the record's sequence once. Returns whether the pass is done with the record. */
static bool visit(struct tw_buffer *buffer, const struct tw_record *record, struct tw_bytes *out) {
    if (record->flags & TW_RECORD_DEAD)
        return true;
    struct reader reader = {buffer, tw_index_by_id(&buffer->index, record->sequence_id), out};
    if (reader.sequence->stalled_in_pass == buffer->pass_number)
        return true;
    if (advance(&reader) == STALLED)
        reader.sequence->stalled_in_pass = buffer->pass_number;
    tw_index_collect(&buffer->index, reader.sequence);
    return false;
}

/* Returns where the next record begins. Noting how far all is dead spares the confirmation a second
 * walk over a whole ring, in one turn of the loop. */
static uint64_t pass_over(struct tw_buffer *buffer, uint64_t position) {
    const uint64_t following = tw_ring_following(buffer, position);
    if (tw_ring_record(buffer, position)->flags & TW_RECORD_DEAD &&
        position == TW_MAX(buffer->read_through, buffer->tail))
        buffer->read_through = following;
    return following;
}

bool tw_buffer_read(struct tw_buffer *buffer, struct tw_bytes *out, size_t enough) {
    uint64_t position = TW_MAX(buffer->pass_position, buffer->tail);
    /* Invalid packets and dead records yield nothing, so the input is rationed as well. */
    const uint64_t bytes_read_limit = buffer->stats.bytes_read + enough;
    size_t visits_left = enough / sizeof(struct tw_record) + 1;
    for (; visits_left > 0 && out->size < enough && !out->failed &&
           buffer->stats.bytes_read < bytes_read_limit;
         visits_left--) {
        const struct tw_record *owed = buffer->shares.owed ? tw_shares_next_owed(buffer) : NULL;
        if (owed)
            visit(buffer, owed, out);
        else if (position >= buffer->pass_end)
            break;
        else if (visit(buffer, tw_ring_record(buffer, position), out))
            position = pass_over(buffer, position);
    }
    buffer->pass_position = position;
    buffer->visited = TW_MAX(buffer->visited, position);
    return TW_MAX(position, buffer->tail) >= buffer->pass_end && !buffer->shares.owed;
}
