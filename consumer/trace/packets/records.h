/* The lowest layer of reading a trace: from a file or pipe to its packets, one at a time. It undoes
 * gzip or zstd around the file, opens deflate and zstd containers on request, and holds one record.
 */
#pragma once

#include "common/base/error.h"
#include "proto/span.h"

/* What was wrong with a file that could still be read. */
struct tw_trace_flaws {
    bool is_truncated;          /* it ends inside a packet */
    bool is_garbled;            /* no record starts at `good_bytes`, so the rest went unread */
    bool is_oversized;          /* or rather one starts there that is over the limit */
    uint64_t good_bytes;        /* the whole records, once uncompressed */
    uint64_t n_damaged_packets; /* skipped, as they or their containers are malformed */
};

/* Returns 0, -EBADMSG if the packet is malformed, or another negative errno to stop. */
typedef int tw_packet_handler(void *context, struct tw_span packet);

/* Reads `fd` to its end; `name` is for messages. A packet lasts only as long as its call. Fails if
 * the input is unreadable or no trace at all. */
int tw_records_read(int fd, const char *name, tw_packet_handler *handle, void *context,
                    struct tw_trace_flaws *flaws, struct tw_error *error);

/* The same, but hands over the packets that containers hold in place of the containers. */
int tw_records_read_unpacked(int fd, const char *name, tw_packet_handler *handle, void *context,
                             struct tw_trace_flaws *flaws, struct tw_error *error);

/* For handlers: the packets in a container, which is a packet with `field` set to `compressed`.
 * Returns as a handler does. */
int tw_records_unpack(uint32_t field, struct tw_span compressed, tw_packet_handler *handle,
                      void *context, struct tw_trace_flaws *flaws);
