/* A packet of a custom data source, written in place and continued over as many chunks as it needs.
 *
 * A chunk that holds the length of a message that is still open is kept back, and handed in once
 * that length is known. The service waits for it, so nothing is ever patched after its commit. */
#pragma once

#include "producer/sdk/source/source.h"

enum {
    TW_MAX_PACKET_BYTES = 64 << 20,
    TW_MAX_PACKET_DEPTH = 32
};

struct tw_open_message {
    uint8_t *length;
    struct tw_page *page; /* that `length` is in */
    size_t start;         /* of its content, in the packet */
};

/* One per thread and instance slot, used for each packet in turn. All zeros is unopened. */
struct tw_packet {
    uint8_t *at, *end;
    uint8_t *fragment;   /* where the part in the present chunk began */
    size_t earlier_size; /* of the parts before it */
    size_t depth;
    struct tw_open_message open[TW_MAX_PACKET_DEPTH];
    bool is_dropped;
    enum tw_drop_cause cause;

    _Atomic bool is_open; /* also against this thread's signal handlers */
    struct tw_instance *instance;
    uint64_t serial, epoch;
    bool restarts;
    bool has_waited_in_vain;
    uint64_t stall_ms;
    uint64_t n_unreported; /* drops since the last packet */
    struct tw_writer writer;
    void *instance_state, *thread_state;
    size_t thread_state_bytes;
    uint8_t scratch[256]; /* where a dropped packet's bytes go */
};

/* A custom source's state on one thread. */
struct tw_packets {
    struct tw_packet slots[TW_MAX_INSTANCES];
};

void tw_packets_deinit(void *packets);
void tw_packets_sweep(void *packets);

/* Finds at least `size` bytes of room in one piece, which is at most the scratch area's. */
void tw_packet_extend(struct tw_packet *packet, size_t size);

void tw_packet_drop(struct tw_packet *packet, enum tw_drop_cause cause);

static inline size_t tw_packet_size(const struct tw_packet *packet) {
    return packet->earlier_size + (size_t)(packet->at - packet->fragment);
}
