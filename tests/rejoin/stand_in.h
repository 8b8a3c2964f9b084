/* A scripted service with one session, for the steps at which a real one cannot be stopped. It
 * takes no chunk and frees none: the test does that in the shared memory itself. */
#pragma once

#include "common/base/bytes.h"
#include "producer/sdk/link/arbiter.h"
#include "tests/service/rig/message.h"

enum {
    STAND_IN_LINEAGE = 77
};

struct stand_in {
    int listener;
    bool rejoins; /* what it answers when memory is offered again */
    uint64_t run; /* the number of connections so far */

    /* Of the last connection. */
    int fd;
    struct tw_bytes input;
    uint64_t commands_id;
    struct tw_region memory, ledger;
    struct tw_span offer; /* its AttachLedgerRequest */
    const char *calls;    /* their names, each with a space after it, and the pages committed */
};

/* Listens on the producer socket. */
struct stand_in *stand_in_open(void);

void stand_in_accept(struct stand_in *service);

/* Answers one call. False once that is a Sync, or the producer has hung up. */
bool stand_in_step(struct stand_in *service);

/* Answers calls until there is `text` among them. */
void stand_in_await(struct stand_in *service, const char *text);

/* Accepts a connection, and answers as long as stand_in_step() is true. Returns the calls. */
const char *stand_in_serve(struct stand_in *service);

void stand_in_hang_up(struct stand_in *service);

static inline struct tw_page *stand_in_page(const struct stand_in *service, uint32_t page) {
    return (struct tw_page *)(void *)service->memory.base + page;
}

static inline struct tw_ledger *stand_in_ledger(const struct stand_in *service) {
    return (struct tw_ledger *)(void *)service->ledger.base;
}
