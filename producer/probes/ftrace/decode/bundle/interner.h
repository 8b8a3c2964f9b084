/* Numbers the distinct keys of one bundle from 0. All zeros is an empty one. */
#pragma once

#include "common/base/util.h"
#include "proto/span.h"

enum {
    TW_FTRACE_INTERNER_CAPACITY = 256,
    TW_FTRACE_INTERNER_SLOT_BITS = 10,
    TW_FTRACE_INTERNER_SLOTS = 1 << TW_FTRACE_INTERNER_SLOT_BITS,
};

/* A task's name, or an address. */
struct tw_ftrace_interned {
    uint64_t words[2];
};

struct tw_ftrace_interner {
    uint32_t n_keys;
    uint16_t slots[TW_FTRACE_INTERNER_SLOTS]; /* a key's number plus 1, or 0 */
    struct tw_ftrace_interned keys[TW_FTRACE_INTERNER_CAPACITY];
};

static inline struct tw_ftrace_interned tw_ftrace_interned_name(struct tw_span name) {
    uint8_t padded[sizeof(struct tw_ftrace_interned)];
    if (TW_UNLIKELY(name.size < sizeof padded)) {
        memset(padded, 0, sizeof padded);
        name.data = memcpy(padded, name.data, name.size);
    }
    uint64_t first, second; /* loaded apart, so that they stay in registers */
    memcpy(&first, name.data, sizeof first);
    memcpy(&second, name.data + sizeof first, sizeof second);
    return (struct tw_ftrace_interned){{first, second}};
}

static inline bool tw_ftrace_interned_equal(struct tw_ftrace_interned a,
                                            struct tw_ftrace_interned b) {
    return a.words[0] == b.words[0] && a.words[1] == b.words[1];
}

/* There must be room for one more key. */
static inline uint32_t tw_ftrace_intern(struct tw_ftrace_interner *interner,
                                        struct tw_ftrace_interned key) {
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t hash = (key.words[0] ^ key.words[1] * golden_ratio) * golden_ratio;
    for (uint64_t at = hash >> (64 - TW_FTRACE_INTERNER_SLOT_BITS);; at++) {
        uint16_t *slot = &interner->slots[at % TW_FTRACE_INTERNER_SLOTS];
        if (*slot == 0) {
            interner->keys[interner->n_keys++] = key;
            *slot = (uint16_t)interner->n_keys;
        }
        if (tw_ftrace_interned_equal(interner->keys[*slot - 1], key))
            return *slot - 1U;
    }
}

static inline void tw_ftrace_interner_clear(struct tw_ftrace_interner *interner) {
    if (interner->n_keys > 0)
        memset(interner->slots, 0, sizeof interner->slots);
    interner->n_keys = 0;
}
