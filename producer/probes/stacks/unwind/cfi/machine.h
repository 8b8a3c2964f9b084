/* A thread as one of its frames sees it: registers by DWARF's numbers, and the copy of its stack,
 * which is all the memory there is. What depends on the architecture is here. */
#pragma once

#include "common/base/util.h"
#include "producer/probes/stacks/raw.h"

#if defined(__aarch64__)
enum {
    TW_REGISTER_FP = 29,
    TW_REGISTER_RETURN = 30,
    TW_REGISTER_SP = 31,
    TW_REGISTER_PC = 32,
    TW_N_REGISTERS = 33,
    TW_CALL_PUSHES_BYTES = 0,
};
/* The bits above may hold a return address's signature. */
#define TW_CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

static inline unsigned tw_register_sampled_at(unsigned position) {
    return position;
}
#else /* x86-64: no other architecture's registers are sampled */
enum {
    TW_REGISTER_FP = 6,
    TW_REGISTER_SP = 7,
    TW_REGISTER_RETURN = 16,
    TW_REGISTER_PC = 16,
    TW_N_REGISTERS = 17,
    TW_CALL_PUSHES_BYTES = 8,
};
#define TW_CODE_ADDRESS_MASK UINT64_MAX

static inline unsigned tw_register_sampled_at(unsigned position) {
    static const uint8_t numbers[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
    return numbers[position];
}
#endif

struct tw_machine {
    uint64_t registers[TW_N_REGISTERS];
    uint64_t stack_address;
    struct tw_span stack;
};

/* Samples promise no alignment. */
static inline uint64_t tw_word_at(struct tw_span words, size_t index) {
    uint64_t word;
    memcpy(&word, words.data + index * sizeof word, sizeof word);
    return word;
}

/* False if the registers are not those of TW_SAMPLE_REGISTER_MASK. */
static inline bool tw_machine_init(struct tw_machine *machine, const struct tw_raw_stack *raw) {
    if (!TW_SAMPLE_REGISTER_MASK || raw->registers.size != sizeof machine->registers)
        return false;
    *machine = (struct tw_machine){.stack = raw->stack};
    for (unsigned i = 0; i < TW_N_REGISTERS; i++)
        machine->registers[tw_register_sampled_at(i)] = tw_word_at(raw->registers, i);
    machine->stack_address = machine->registers[TW_REGISTER_SP];
    return true;
}

/* False, with `word` untouched, if the address is outside the copy. */
static inline bool tw_machine_read(const struct tw_machine *machine, uint64_t address,
                                   uint64_t *word) {
    const uint64_t offset = address - machine->stack_address;
    if (offset >= machine->stack.size || machine->stack.size - offset < sizeof *word)
        return false;
    memcpy(word, machine->stack.data + offset, sizeof *word);
    return true;
}
