/* One ring for each CPU, which all of a sampler's events on that CPU write, read as one stream in
 * the order of time. Each belongs to an idle event of our own, so it outlives every target. */
#pragma once

#include <uv.h>

#include "producer/probes/perf/event.h"

struct tw_ring {
    uint32_t cpu;
    struct tw_event owner;
    struct perf_event_mmap_page *page; /* the data follows it */
    uv_poll_t *poll;
    bool has_been_full;

    /* While draining. */
    uint64_t tail, goal, head;
    struct tw_span record; /* at the tail */
    struct tw_record_label label;
    uint64_t *unwrapped; /* room for a record that straddles the end */
};

struct tw_rings {
    struct tw_ring *items;
    size_t count;
    size_t size_bytes; /* of each */
    void (*on_filling)(struct tw_rings *rings);
    void (*on_record)(struct tw_rings *rings, const struct tw_ring *ring);
};

/* The caller has set the last three members. `size_bytes` is halved, down to `min_bytes`, until the
 * rings fit the limit on locked memory. No `cpus` means all that are online. */
int tw_rings_open(struct tw_rings *rings, uv_loop_t *loop, struct tw_id_list cpus, size_t min_bytes,
                  struct tw_error *error);

/* Also after a failure to open. */
void tw_rings_close(struct tw_rings *rings);

/* Delivers every record that was written before the call. */
void tw_rings_drain(struct tw_rings *rings);
