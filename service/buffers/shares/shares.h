/* Shares: keeping a process that floods a buffer from pushing the others out.
 *
 * A share is a floor, not a ceiling: anyone may use room that nobody else needs. When a ring comes
 * round to a record whose process holds no more than its share, the record is moved to the head
 * instead of being overwritten. A process that holds more gives up its oldest chunks, wherever they
 * are. A discarding buffer turns such a process away once it is half full.
 *
 * The ring keeps some room free, so that a copy is whole before its original goes. The accounts
 * follow from the records, and are made anew after a restart. A buffer without shares calls none
 * of this. */
#pragma once

#include "service/buffers/shares/holders.h"

struct tw_shares {
    size_t bytes; /* of one share; 0 if the buffer has none */
    struct tw_holders holders;
    uint64_t review_position; /* the tail at which the level is next set */
    struct tw_sequence *owed; /* those with records that were moved out of the pass's way */
};

void tw_shares_init(struct tw_buffer *buffer, uint32_t percent);

/* Forgets the accounts, ahead of the index that they point into. */
void tw_shares_deinit(struct tw_shares *shares);

/* Makes the accounts for an index that was rebuilt. */
void tw_shares_restore(struct tw_buffer *buffer);

/* False if a discarding buffer wants no more of this sequence. */
bool tw_shares_admit(struct tw_buffer *buffer, struct tw_sequence *sequence);

/* Sees to it that a record of this size can be appended without overwriting anyone's share. */
void tw_shares_make_room(struct tw_buffer *buffer, size_t size);

/* After a sequence that has a holder has lost this piece. */
void tw_shares_note_removed(struct tw_buffer *buffer, struct tw_sequence *sequence,
                            const struct tw_record *record);

/* Notes whose were some chunks that the buffer's statistics count as lost. */
void tw_shares_count_loss(struct tw_buffer *buffer, int32_t pid,
                          const char name[TW_IDENTITY_NAME_BYTES], uint64_t chunks, uint64_t bytes);

/* A record that the pass has yet to read though it now lies beyond the pass's end, or NULL. These
 * go first, or a reader slower than the ring would never catch them. */
const struct tw_record *tw_shares_next_owed(struct tw_buffer *buffer);
