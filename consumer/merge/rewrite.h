/* Copies one machine's packets with their times moved and their track uuids made its own. A table
 * names the fields that change; every other byte is passed on, known to us or not.
 *
 * Only BOOTTIME is moved. Times on other clocks follow, since snapshots tie them to it. */
#pragma once

#include "common/base/bytes.h"

struct tw_rewrite {
    uint64_t shift_ns; /* modulo 2^64 */
    uint64_t salt;     /* for uuids */
    uint32_t stand_in; /* the clock that is copied as BOOTTIME where a machine has none, or 0 */
};

/* Appends a packet's fields, but for the timestamp and the ids of its clock, sequence and machine,
 * which are the caller's to write. False if the packet is malformed. */
bool tw_rewrite_packet(const struct tw_rewrite *rewrite, struct tw_span packet,
                       struct tw_bytes *out);
