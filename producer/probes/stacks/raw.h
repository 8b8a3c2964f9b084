/* What a sampler captures of a process, before anything has been unwound or named. */
#pragma once

#include <stdbool.h>

#include "common/sampling/mapping.h"
#include "proto/span.h"

/* Every part is optional, and lent for the call that takes it. */
struct tw_raw_stack {
    struct tw_span kernel_chain; /* of uint64_t addresses, innermost first, without markers */
    struct tw_span user_chain;   /* the same, from a walk of frame pointers */

    /* For DWARF: the user's registers, as uint64_t in the order of the bits of
     * TW_SAMPLE_REGISTER_MASK, and the stack from its pointer up. */
    struct tw_span registers;
    struct tw_span stack;
    bool is_32_bit;

    bool has_entered_kernel; /* so the user's part is as it was at that entry */
};

#if defined(__x86_64__)
#define TW_SAMPLE_REGISTER_MASK UINT64_C(0xff01ff) /* ax bx cx dx si di bp sp ip r8-r15 */
#elif defined(__aarch64__)
#define TW_SAMPLE_REGISTER_MASK UINT64_C(0x1ffffffff) /* x0-x29 lr sp pc */
#else
#define TW_SAMPLE_REGISTER_MASK UINT64_C(0) /* so only frame pointers work */
#endif

enum tw_process_change_kind {
    TW_PROCESS_FOUND,  /* it was there before us, so its mappings are to be read from /proc */
    TW_PROCESS_FORKED, /* it has those of `parent_pid` */
    TW_PROCESS_EXECUTED,
    TW_PROCESS_MAPPED,
    TW_PROCESS_ENDED,
};

struct tw_process_change {
    enum tw_process_change_kind kind;
    int32_t pid, parent_pid;
    struct tw_raw_mapping mapping; /* of MAPPED */
};
