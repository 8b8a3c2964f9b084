#include "producer/sdk/track/gaps.h"

enum {
    N_BUCKETS = 512,
    N_WAYS = 8,
    MAX_OWED_ENDS = 63,
};

/* A track is known by its bucket, from the low bits of its uuid, and by the high ones. */
union entry {
    uint64_t word; /* 0 when free */
    struct {
        uint32_t key;
        uint32_t dropped : 20;
        uint32_t n_owed_ends : 6;
        uint32_t begin_cause : 3;
        uint32_t end_cause : 3;
    };
};

static struct {
    _Atomic bool is_used;
    _Atomic uint64_t buckets[N_BUCKETS][N_WAYS];
} tables[TW_MAX_INSTANCES];

static uint32_t key_of(uint64_t track) {
    return (uint32_t)(track >> 32);
}

struct tw_gap_state tw_gaps_load(unsigned slot, uint64_t track) {
    struct tw_gap_state gap = {.slot = slot, .track = track};
    _Atomic uint64_t *bucket = tables[slot].buckets[track % N_BUCKETS];
    for (size_t way = 0; way < N_WAYS && atomic_load(&tables[slot].is_used); way++) {
        const union entry entry = {atomic_load(&bucket[way])};
        if (entry.word && entry.key == key_of(track))
            return (struct tw_gap_state){
                entry.dropped, entry.n_owed_ends, entry.begin_cause, entry.end_cause, slot,
                track,         &bucket[way]};
    }
    return gap;
}

/* Most tracks that are owed an end are never used again, so those are the first to be forgotten. */
static void insert(_Atomic uint64_t *bucket, union entry entry) {
    size_t victim = entry.key % N_WAYS;
    for (size_t way = 0; way < N_WAYS; way++) {
        union entry found = {0};
        if (atomic_compare_exchange_strong(&bucket[way], &found.word, entry.word))
            return;
        if (!found.dropped)
            victim = way;
    }
    atomic_store(&bucket[victim], entry.word);
}

void tw_gaps_store(const struct tw_gap_state *gap) {
    const union entry entry = {.key = key_of(gap->track),
                               .dropped = gap->dropped & 0xfffff,
                               .n_owed_ends = gap->n_owed_ends & MAX_OWED_ENDS,
                               .begin_cause = gap->begin_cause & 7,
                               .end_cause = gap->end_cause & 7};
    const bool is_mended = !entry.dropped && !entry.n_owed_ends;
    if (gap->entry) {
        atomic_store(gap->entry, is_mended ? 0 : entry.word);
    } else if (!is_mended) {
        atomic_store(&tables[gap->slot].is_used, true);
        insert(tables[gap->slot].buckets[gap->track % N_BUCKETS], entry);
    }
}

void tw_gaps_clear(unsigned slot) {
    if (!atomic_exchange(&tables[slot].is_used, false))
        return;
    for (size_t bucket = 0; bucket < N_BUCKETS; bucket++)
        for (size_t way = 0; way < N_WAYS; way++)
            atomic_store_explicit(&tables[slot].buckets[bucket][way], 0, memory_order_relaxed);
}

void tw_gap_note_written(struct tw_gap_state *gap, enum tw_event_type type) {
    if (type == TW_EVENT_TYPE_BEGIN)
        gap->dropped <<= 1;
    else if (type == TW_EVENT_TYPE_END)
        gap->dropped >>= 1;
}

bool tw_gap_note_dropped(struct tw_gap_state *gap, enum tw_event_type type,
                         enum tw_drop_cause cause) {
    /* Paying an end takes it off the count of its cause, so all that are owed share one. */
    const bool is_owed =
        type == TW_EVENT_TYPE_END && !tw_gap_lacks_begin(gap) &&
        (gap->n_owed_ends == 0 || (gap->end_cause == cause && gap->n_owed_ends < MAX_OWED_ENDS));
    tw_gap_note_written(gap, type);
    if (type == TW_EVENT_TYPE_BEGIN) {
        gap->dropped |= 1;
        gap->begin_cause = cause;
    } else if (is_owed) {
        gap->n_owed_ends++;
        gap->end_cause = cause;
    }
    return is_owed;
}
