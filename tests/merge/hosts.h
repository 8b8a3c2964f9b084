/* Traces of made-up hosts, written by hand. All use the same pids, sequence ids and uuids. */
#pragma once

#include "consumer/merge/merge.h"
#include "tests/report/builder.h"

#define HOUR_NS INT64_C(3600000000000)
#define NOON_NS                                                                                    \
    INT64_C(1700000000000000000) /* the true time at which every host's story starts               \
                                  */

/* When things happen, from the start of a host's story. */
enum {
    SLICE_AT = 1000,     /* "call", which lasts 500, and has the flow */
    ABSOLUTE_AT = 2000,  /* an instant with a timestamp of its own */
    MONOTONIC_AT = 3000, /* an instant on that clock */
    COUNTER_AT = 4000,
    PLAIN_SWITCH_AT = 5000,   /* a turn of 100 on CPU 0 */
    COMPACT_SWITCH_AT = 6000, /* and one of 200 on CPU 1 */
    SAMPLE_AT = 7000,
};

struct host {
    int64_t boot_ns;       /* what its boot clock reads at noon */
    int64_t wall_error_ns; /* how far its wall clock is ahead */
    int64_t starts_ns;     /* after noon */
    bool has_no_wall_clock;
    uint32_t relay_id; /* to appear as a machine that was relayed to `relay_host` */
    const struct host *relay_host;
    uint64_t dropped_events;
};

/* Appends to `built`. */
void build_host(const struct host *host);

/* A member of a machine's entry in the report. */
const json_t *machine_value(struct tw_reported report, size_t index, const char *key);
