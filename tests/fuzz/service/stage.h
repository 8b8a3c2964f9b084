/* A whole service on the caller's thread, with no catalog, and clients on socket pairs.
 *
 * The clients are an ordinary user with small quotas, so no config of theirs can create a file,
 * change a priority or take much memory. Every reply must be a well-formed frame. At the end the
 * service must still answer another user, and then leave no descriptor open. */
#pragma once

#include "common/shm/ledger.h"
#include "common/shm/region.h"
#include "service/service.h"

enum seat {
    SEAT_PRODUCER,
    SEAT_OTHER_PRODUCER,
    SEAT_RELAY,
    SEAT_CONSUMER,
    SEAT_OTHER_CONSUMER,
    N_SEATS,
    SEAT_BYSTANDER = N_SEATS,
};

struct stage_client {
    int fd; /* -1 until it first speaks */
    struct tw_bytes input;
    struct tw_region memory, ledger;
};

struct stage {
    struct tw_service service;
    struct stage_client clients[N_SEATS + 1];
    size_t n_successes[N_SEATS + 1];
    void (*on_reply)(enum seat seat, const perfetto_Frame *frame); /* optional */
    size_t n_fds_before;
};

void stage_open(struct stage *stage);

/* Connects first if need be. `passed_fd` may be -1. What the socket has no room for is dropped. */
void stage_send(struct stage *stage, enum seat seat, struct tw_span bytes, int passed_fd);

void stage_hang_up(struct stage *stage, enum seat seat);

/* Runs the loop, and reads replies, until nothing is due. It does not wait for workers. */
void stage_settle(struct stage *stage);

/* Makes the deadline that is nearest fall due now. */
void stage_skip_time(struct stage *stage);

/* The service stops either under its clients, or after they have gone. */
void stage_close(struct stage *stage, bool is_under_clients);

/* A frame whose request id is the method plus one, unless it wants no reply. */
void stage_put_call(struct tw_bytes *out, enum tw_method method, struct tw_span arguments,
                    bool wants_reply);

/* Appends the encoding of a config in text form. */
void stage_put_config(struct tw_bytes *out, const char *text);
