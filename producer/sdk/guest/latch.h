/* Lets any thread, even in a signal handler, borrow something that the SDK's thread may withdraw.
 * A borrower never waits: it gets in or is turned away. All zeros is closed.
 *
 * Every operation is sequentially consistent. Opening publishes what is behind the latch, and
 * closing returns after everything that the borrowers did. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define TW_LATCH_OPEN UINT32_C(0x80000000)

struct tw_latch {
    _Atomic uint32_t word; /* TW_LATCH_OPEN, and the number of borrowers */
};

/* For waits that end as soon as another thread runs, whatever its priority. */
static inline void tw_pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}

static inline void tw_latch_open(struct tw_latch *latch) {
    atomic_fetch_or(&latch->word, TW_LATCH_OPEN);
}

/* Turns new borrowers away, without waiting for those inside. */
static inline void tw_latch_shut(struct tw_latch *latch) {
    atomic_fetch_and(&latch->word, ~TW_LATCH_OPEN);
}

/* Of one that is shut. */
static inline bool tw_latch_is_empty(struct tw_latch *latch) {
    return atomic_load(&latch->word) == 0;
}

static inline void tw_latch_close(struct tw_latch *latch) {
    tw_latch_shut(latch);
    while (!tw_latch_is_empty(latch))
        tw_pause_briefly();
}

static inline bool tw_latch_enter(struct tw_latch *latch) {
    uint32_t word = atomic_load(&latch->word);
    while (word & TW_LATCH_OPEN)
        if (atomic_compare_exchange_weak(&latch->word, &word, word + 1))
            return true;
    return false;
}

/* The count is already zero for a borrower whose signal handler forked. */
static inline void tw_latch_leave(struct tw_latch *latch) {
    uint32_t word = atomic_load(&latch->word);
    while ((word & ~TW_LATCH_OPEN) && !atomic_compare_exchange_weak(&latch->word, &word, word - 1))
        continue;
}

/* In a forked child, where the borrowers' threads do not exist. */
static inline void tw_latch_forget_borrowers(struct tw_latch *latch) {
    atomic_fetch_and(&latch->word, TW_LATCH_OPEN);
}
