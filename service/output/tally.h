/* A session's totals, kept outside its buffers: who dropped what, which data sources ran, what the
 * person recording should be told, and how full each writer's chunks were. Every list is bounded,
 * so that the statistics always fit in one frame. */
#pragma once

#include "common/shm/ledger.h"
#include "service/buffers/buffer.h"
#include "service/config/plan.h"

enum {
    TW_TALLY_MAX_LOSSES = 256,
    TW_TALLY_MAX_NOTICES = 32,
    TW_TALLY_MAX_WRITERS = 256,
    TW_TALLY_MAX_CATEGORIES = 256,
    TW_TALLY_NAME_BYTES = 64,
};

struct tw_loss {
    char producer_name[TW_TALLY_NAME_BYTES];
    int32_t pid;
    uint64_t shm_bytes;
    uint64_t dropped[TW_N_DROP_CAUSES];
};

struct tw_tally {
    struct tw_bytes losses;  /* of struct tw_loss */
    struct tw_bytes notices; /* of a private struct, like the next three */
    struct tw_bytes categories;
    struct tw_bytes writers;
    struct tw_bytes n_started; /* instances, by position in the config */
    uint64_t producers_joined;
    bool has_uncounted_loss;
    uint64_t flushes_requested, flushes_succeeded, flushes_failed;
    perfetto_FinalFlushOutcome final_flush;
};

void tw_tally_deinit(struct tw_tally *tally);

void tw_tally_copy(struct tw_tally *tally, const struct tw_tally *original);

/* Ignores a loss of nothing. */
void tw_tally_add_loss(struct tw_tally *tally, const struct tw_loss *loss);

uint64_t tw_tally_dropped_events(const struct tw_tally *tally);

/* `producer_name` is NULL when the service speaks. Repeats are ignored. */
void tw_tally_add_notice(struct tw_tally *tally, const char *producer_name, struct tw_span text);

/* Takes back one that the service gave. */
void tw_tally_remove_notice(struct tw_tally *tally, const char *text);

/* Repeats are ignored, as are names too long to be typed. */
void tw_tally_add_category(struct tw_tally *tally, struct tw_span name);

/* Adds those of a TrackEventDescriptor. */
void tw_tally_add_categories(struct tw_tally *tally, struct tw_span descriptor);

/* `change` is -1 for an instance that turns out to have been refused. */
void tw_tally_count_start(struct tw_tally *tally, const struct tw_wanted *wanted, int change);

void tw_tally_count_chunk(struct tw_tally *tally, uint64_t producer_id, size_t buffer_index,
                          struct tw_stored stored);

/* Appends `stats`, completed with the tally's part, as an encoded TraceStats. */
void tw_tally_write_stats(const struct tw_tally *tally, const struct tw_plan *plan,
                          perfetto_TraceStats stats, struct tw_bytes *out);

/* Adds back the totals in such a TraceStats. */
void tw_tally_restore(struct tw_tally *tally, const struct tw_plan *plan, struct tw_span encoded);

/* Appends an encoded TraceProvenance. */
void tw_tally_write_provenance(const struct tw_tally *tally, size_t n_buffers,
                               struct tw_bytes *out);
