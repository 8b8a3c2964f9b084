/* Who holds how much of a buffer that has shares. A holder is a process, however many connections
 * and writers it uses, and it exists for as long as it has unread records. */
#pragma once

#include "service/buffers/sequence.h"

struct tw_holder_key {
    uint64_t token; /* stands in for a pid that is unknown */
    uint32_t uid;
    int32_t pid;
};

struct tw_holder {
    struct tw_holder_key key;
    char name[TW_IDENTITY_NAME_BYTES];
    size_t bytes; /* the extents of its records */
    uint32_t last_stored_ms;
    uint64_t burden; /* of one that has gone: its claim, times its age */
    bool has_lapsed; /* it has gone, and others need its share */

    struct tw_sequence **heap; /* those with records, by the age of their first */
    size_t n_sequences, capacity;
    UT_hash_handle hh;
};

struct tw_holders {
    struct tw_holder *table;
    size_t bytes;
    size_t level; /* what each may keep: the share, or less while there are too many to honour */
};

/* NULL if the process holds nothing. */
struct tw_holder *tw_holder_find(const struct tw_buffer *buffer,
                                 const struct tw_identity *producer);

/* Charges a sequence's records to its process. Without the memory for that, they have no share. */
void tw_holder_enrol(struct tw_buffer *buffer, struct tw_sequence *sequence);

void tw_holder_note_stored(struct tw_buffer *buffer, struct tw_sequence *sequence,
                           const struct tw_identity *producer, const struct tw_record *record);

/* After the sequence has lost this piece. May free its holder. */
void tw_holder_note_removed(struct tw_buffer *buffer, struct tw_sequence *sequence,
                            const struct tw_record *record);

void tw_holder_note_moved(const struct tw_buffer *buffer, struct tw_sequence *sequence);

/* Sets the level so that the shares in use come to at most `budget`. */
void tw_holders_review(struct tw_holders *holders, size_t share, size_t budget);

void tw_holders_deinit(struct tw_holders *holders);

static inline bool tw_holder_is_within_share(const struct tw_holders *holders,
                                             const struct tw_holder *holder) {
    return !holder->has_lapsed && holder->bytes <= holders->level;
}
