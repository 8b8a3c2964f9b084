/* Finds a peer that has fallen silent. It takes questions of our own: TCP's are answered by a
 * frozen proxy or a stopped daemon as by a live one.
 *
 * Silence counts only from a ping, so a caller that is slow to dispatch is not taken for it. */
#pragma once

#include <stdint.h>

#include "common/base/util.h"

struct tw_keepalive {
    uint64_t period_ms; /* a third of the longest silence */
    uint64_t ping_at_ms;
    uint64_t give_up_at_ms; /* UINT64_MAX unless nothing has come since a ping */
};

static inline void tw_keepalive_note_input(struct tw_keepalive *keepalive) {
    keepalive->give_up_at_ms = UINT64_MAX;
}

static inline void tw_keepalive_note_ping(struct tw_keepalive *keepalive, uint64_t now_ms) {
    keepalive->ping_at_ms = now_ms + keepalive->period_ms;
    keepalive->give_up_at_ms = TW_MIN(keepalive->give_up_at_ms, now_ms + 2 * keepalive->period_ms);
}
