/* What lets a session outlast the link to its consumer: a deadline, and the end of its trace that
 * the consumer has not acknowledged. The session owns it.
 *
 * The pump reads into `stream`, which stays while links come and go, so a read never notices an
 * outage. It stalls once a window of pieces is unacknowledged, and the buffers hold the rest. */
#pragma once

#include "service/output/pump.h"

struct tw_grace;

/* What one reply carries. */
struct tw_piece {
    struct tw_piece *prev, *next;
    uint64_t offset;
    uint32_t size, checksum;
    bool ends_batch; /* so it is the one to acknowledge */
    uint8_t data[];
};

/* The present link. Whoever says that it has no room owes a tw_grace_send(). */
struct tw_outlet {
    struct tw_grace *grace; /* NULL unless it is attached */
    bool (*has_room)(struct tw_outlet *outlet);
    void (*send)(struct tw_outlet *outlet, const struct tw_piece *piece);
    void (*end_read)(struct tw_outlet *outlet, bool has_failed);
    void (*hang_up)(struct tw_outlet *outlet); /* another link takes its place */
};

/* All zeros for a session that ends with its connection. */
struct tw_grace {
    uint32_t period_ms;
    struct tw_timer deadline; /* runs while there is no link */
    struct tw_outlet *outlet;
    bool is_outlet_reading;

    struct tw_stream stream;
    bool is_stream_open, has_stream_failed;
    bool has_whole_trace; /* no read can add to it */

    struct tw_piece *pieces, *unsent, *spares;
    size_t n_pieces;
    uint64_t acknowledged, end; /* the offsets between which the pieces lie */
};

/* `offset` is how much of the trace has been read before. */
void tw_grace_init(struct tw_grace *grace, uint32_t period_ms, uint64_t offset);

void tw_grace_deinit(struct tw_grace *grace);

static inline bool tw_grace_is_given(const struct tw_grace *grace) {
    return grace->period_ms > 0;
}

/* Stops the deadline. The outlet's first read begins at `acknowledged`. */
void tw_grace_attach(struct tw_grace *grace, struct tw_outlet *outlet);

/* Accepts one that is not attached. */
void tw_outlet_detach(struct tw_outlet *outlet);

/* Sends what the outlet has room for, if it is reading, and ends the read after the last piece. */
void tw_grace_send(struct tw_grace *grace);

/* Forgets the pieces that lie wholly before `offset`. */
void tw_grace_acknowledge(struct tw_grace *grace, uint64_t offset);
