/* What a recording lost, why, and which setting would have kept it. */
#pragma once

#include "common/base/bytes.h"
#include "proto/perfetto/trace_stats.pb.h"

enum tw_loss_cause {
    /* Counted in events. */
    TW_LOSS_SHARED_MEMORY_FULL,
    TW_LOSS_REENTERED,
    TW_LOSS_NO_WRITER,
    TW_LOSS_EVENT_TOO_LARGE,
    TW_LOSS_PRODUCER_DROPPED, /* for a reason that the trace does not give */
    TW_LOSS_STATE_LOST,       /* found by reading the trace, not in its statistics */
    TW_LOSS_KERNEL_OVERRUN,   /* likewise */
    /* Counted in chunks. */
    TW_LOSS_BUFFER_OVERWRITTEN,
    TW_LOSS_BUFFER_DISCARDED,
    TW_LOSS_OVER_SHARE,
    TW_LOSS_MALFORMED_CHUNKS,
    /* Counted in packets. */
    TW_LOSS_INVALID_PACKETS,
    TW_LOSS_PACKETS_ABANDONED,
    /* Counted in gaps, each of an unknown size, and also found by reading. */
    TW_LOSS_SEQUENCE_GAPS,
    TW_LOSS_KERNEL_GAPS,
    /* Known to be missing, and no more. Its count is 1, and is never shown. */
    TW_LOSS_UNCOUNTED,
    /* Counted in stored traces, by the catalog. */
    TW_LOSS_TRACES_REMOVED,
    /* Counted in samples, and found by reading. */
    TW_LOSS_SAMPLE_RING_FULL,
    TW_LOSS_SAMPLE_QUEUE_FULL,
    TW_LOSS_SAMPLES_SKIPPED,
    TW_LOSS_AGENT_FULL,
    TW_N_LOSS_CAUSES
};

struct tw_loss {
    enum tw_loss_cause cause;
    int32_t pid; /* of the producer; 0 if unknown */
    uint64_t count;
    uint64_t bytes;          /* 0 if unknown */
    struct tw_span producer; /* borrowed from the statistics; absent if unknown */
    uint64_t shm_bytes;      /* the size of that producer's shared memory; 0 if unknown */
    bool was_streamed;
    bool has_buffer;
    uint32_t buffer;  /* its index in the config */
    uint32_t machine; /* 0 for the host */
};

/* All zeros is an empty list. */
struct tw_losses {
    struct tw_loss *items;
    size_t count, capacity;
    uint64_t lost_events; /* the sum of the events that producers dropped */
    bool has_uncounted;
};

#define TW_AUTO_LOSSES TW_AUTO(tw_losses_deinit)

void tw_losses_deinit(struct tw_losses *losses);

/* Both return 0 or -ENOMEM. A loss with a count of 0 is left out. */
int tw_losses_add(struct tw_losses *losses, struct tw_loss loss);

int tw_losses_add_stats(struct tw_losses *losses, const perfetto_TraceStats *stats);

/* The cause as a word for scripts, such as "shared_memory_full". These never change. */
const char *tw_loss_key(const struct tw_loss *loss);

/* What `count` counts: "events", "chunks", "packets", "gaps", "samples" or "traces". */
const char *tw_loss_unit(const struct tw_loss *loss);

/* Lives until the end of the full expression, and is safe on a terminal. */
struct tw_loss_text {
    char text[512];
};

/* What happened, such as "server (pid 7) dropped 12 events: its shared memory was full." */
struct tw_loss_text tw_loss_describe(const struct tw_loss *loss);

/* One sentence on what would help. */
struct tw_loss_text tw_loss_remedy(const struct tw_loss *loss);
