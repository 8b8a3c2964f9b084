/* A producer that misbehaves without pause, from a process of its own, until it is ended. The
 * service takes it for the test's process, which made its connection. */
#pragma once

#include "common/shm/ledger.h"
#include "tests/service/rig/producer.h"

enum mischief {
    SCRIBBLES,     /* forges chunks, and rewrites them and its ledger as the service reads them */
    FLOODS,        /* commits sound chunks as fast as the service takes them, over many writers */
    NEVER_LISTENS, /* asks for replies, owes every acknowledgement, and reads nothing */
};

struct vandal {
    struct producer *producer;
    struct tw_ledger *ledger; /* NULL for one of Perfetto's kind */
    uint32_t buffer_id;
    uint64_t session_id;
    pid_t victim, pid;
    uint64_t random;
    _Atomic unsigned *n_rounds; /* shared with its process */
};

enum {
    VANDAL_PAGES = 64,
    VANDAL_PAGE_BYTES = 4096,
};

/* Joins the session that records track events. Its forgeries name `victim`. */
struct vandal vandal_start(enum mischief mischief, bool has_ledger, pid_t victim);

/* Waits for so many more rounds, in each of which it commits all its pages. */
void vandal_await(const struct vandal *vandal, unsigned n_rounds);

/* Kills it, and only then hangs up. */
void vandal_end(struct vandal *vandal);
