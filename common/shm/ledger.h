/* The ledger: what our producers tell the service that Perfetto's layout has no room for.
 *
 * It is a second sealed, sparse memfd, passed with AttachLedger. Only the producer writes it. The
 * service reads it as untrusted input whenever it takes or scrapes a chunk or reports statistics,
 * so all of it survives the producer's death without a message having been sent.
 *
 * A producer with a ledger uses one chunk per page and need not register its writers. Within one
 * generation of a writer id, chunk ids count up from 0 with no gap and all go to one buffer.
 * They may be committed out of order. */
#pragma once

#include "common/shm/layout.h"

#define TW_LEDGER_MAGIC UINT32_C(0x474c5754) /* "TWLG" */

enum {
    TW_LEDGER_VERSION = 1,
    TW_LEDGER_MAX_PAGES = TW_SHM_MAX_BYTES / TW_SHM_MIN_PAGE_BYTES,
};

enum tw_drop_cause {
    TW_DROP_MEMORY_FULL,
    TW_DROP_REENTERED, /* a signal handler interrupted the SDK on the same thread */
    TW_DROP_NO_WRITER, /* the thread could not get a writer id or memory for its state */
    TW_DROP_TOO_LARGE,
    TW_N_DROP_CAUSES,
};

/* Whose chunk a page holds. Stored before the chunk's packet word is first published. It is kept
 * per page, not per writer, so that it stays true for a chunk that outlives its writer. */
struct tw_ledger_page {
    _Atomic uint32_t buffer_id;
    _Atomic uint32_t generation; /* changes each time that a writer id is used anew */
};

/* The events meant for one buffer that were dropped. All writers share it, so a count outlives
 * its thread. A count falls again when an end that was dropped is written late. */
struct tw_ledger_tally {
    /* Buffer ids are reused. For a new session the producer zeroes the counts, then stores this
     * with release; the service ignores a tally that names another session. */
    _Atomic uint64_t session_id;
    _Atomic uint64_t dropped[TW_N_DROP_CAUSES];
    uint64_t reserved[3];
};

struct tw_ledger {
    uint32_t magic;
    uint32_t version;
    uint64_t token;              /* random; names this shared memory across connections */
    _Atomic uint32_t pages_used; /* raised before a page at or past it is acquired */
    /* Start-up tracing writes before it has a buffer, under id 0. Once a session has adopted that
     * data, this is the buffer that pages and the tally with id 0 belong to. */
    _Atomic uint32_t early_buffer_id;
    /* Set before the producer exits or disconnects on purpose. One that goes without it has died.
     */
    _Atomic uint32_t has_said_goodbye;
    uint32_t reserved[9];
    struct tw_ledger_tally tallies[TW_MAX_BUFFER_ID + 1]; /* by buffer id */
    struct tw_ledger_page pages[TW_LEDGER_MAX_PAGES];
};

_Static_assert(sizeof(struct tw_ledger_tally) == 64, "a tally fills one cache line");
_Static_assert(offsetof(struct tw_ledger, tallies) == 64, "ledger header");
_Static_assert(sizeof(struct tw_ledger) == 64 + (4 << 20) + (512 << 10), "ledger size");
