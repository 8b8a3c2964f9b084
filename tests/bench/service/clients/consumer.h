/* A consumer with one session of SOURCE_NAME. Its calls wait, and serve the producers meanwhile. */
#pragma once

#include "tests/bench/service/clients/link.h"

struct consumer {
    struct link link;
    uint64_t enable_id, observe_id, request_id;
    bool has_started, has_ended, is_answered;
    bool skims;                 /* counts no events, and so keeps up with any service */
    uint64_t n_events, n_bytes; /* read back */
    struct tw_bytes packet;     /* the slices so far of one that came in several */
};

void consumer_open(struct consumer *consumer);

/* Returns once every producer has acknowledged the start. */
void consumer_start(struct consumer *consumer, size_t ring_kib);

void consumer_flush(struct consumer *consumer);

void consumer_stop(struct consumer *consumer);

/* Asks for the trace without reading any of it. */
void consumer_ask_for_trace(struct consumer *consumer);

void consumer_read(struct consumer *consumer);
