/* The signal handler, and the ring that it copies into. Any number of handlers fill a ring, without
 * a lock; one thread empties it and makes every other call. */
#pragma once

#include <signal.h>

#include "common/base/error.h"
#include "producer/sdk/guest/descriptor.h"
#include "producer/sdk/guest/latch.h"

#if defined(__x86_64__)
enum {
    TW_N_REGISTERS = 17,
    TW_REGISTER_SP = 7,
    TW_REGISTER_PC = 8
};
#else
enum {
    TW_N_REGISTERS = 33,
    TW_REGISTER_SP = 31,
    TW_REGISTER_PC = 32
};
#endif

enum {
    TW_THREAD_NAME_BYTES = 16
};

struct tw_snapshot {
    _Atomic bool is_ready;
    int32_t thread_key; /* as given to tw_capture_cookie() */
    int32_t cpu;        /* or -1 */
    uint32_t stack_size;
    uint64_t n_periods;
    uint64_t time_ns;
    char thread_name[TW_THREAD_NAME_BYTES];
    uint64_t registers[TW_N_REGISTERS]; /* in the order of RawSample.registers */
    uint8_t stack[];
};

struct tw_capture;

/* A `stack_bytes` of 0 copies no stacks. */
int tw_capture_open(struct tw_capture **out, uint32_t stack_bytes, size_t ring_bytes,
                    struct tw_error *error);

/* Waits for the handlers that are running; later signals are ignored. Accepts NULL. */
void tw_capture_close(struct tw_capture *capture);

/* What a timer must carry for its signals to land in this ring. */
union sigval tw_capture_cookie(const struct tw_capture *capture, int32_t thread_key);

void tw_capture_on_signal(int number, siginfo_t *info, void *context);

/* Call now and then, since the host may close the descriptor that stacks are read through. */
void tw_capture_maintain(struct tw_capture *capture);

/* The oldest snapshot, or NULL. It is lent until tw_capture_pop(). */
const struct tw_snapshot *tw_capture_peek(const struct tw_capture *capture);

void tw_capture_pop(struct tw_capture *capture);

/* How many snapshots found the ring full since the last call. */
uint64_t tw_capture_take_losses(struct tw_capture *capture);

/* In a forked child, which has none of the rings. */
void tw_capture_disown(void);
