#include "producer/probes/stacks/unwind/cfi/expression.h"

#include <dwarf.h>
#include <errno.h>

struct operands {
    uint64_t values[16];
    size_t count;
    bool is_malformed; /* sticky */
};

static void push(struct operands *operands, uint64_t value) {
    if (operands->count < TW_COUNT(operands->values))
        operands->values[operands->count++] = value;
    else
        operands->is_malformed = true;
}

static uint64_t pop(struct operands *operands) {
    if (operands->count)
        return operands->values[--operands->count];
    operands->is_malformed = true;
    return 0;
}

static void push_register(struct operands *operands, const struct tw_machine *machine,
                          uint64_t number, uint64_t offset) {
    if (number < TW_N_REGISTERS)
        push(operands, machine->registers[number] + offset);
    else
        operands->is_malformed = true;
}

static uint64_t combine(struct operands *operands, uint8_t atom) {
    const uint64_t right = pop(operands);
    const uint64_t left = pop(operands);
    switch (atom) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_ge:
        return (int64_t)left >= (int64_t)right;
    case DW_OP_lt:
        return (int64_t)left < (int64_t)right;
    default:
        operands->is_malformed = true;
        return 0;
    }
}

int tw_expression_evaluate(const Dwarf_Op *ops, size_t n_ops, const struct tw_machine *machine,
                           uint64_t cfa, uint64_t *result) {
    struct operands operands = {0};
    for (size_t i = 0; i < n_ops && !operands.is_malformed; i++) {
        const Dwarf_Op *op = &ops[i];
        if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
            push(&operands, op->atom - DW_OP_lit0);
        } else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts) {
            push(&operands, op->number);
        } else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
            push_register(&operands, machine, op->atom - DW_OP_breg0, op->number);
        } else if (op->atom == DW_OP_bregx) {
            push_register(&operands, machine, op->number, op->number2);
        } else if (op->atom == DW_OP_call_frame_cfa) {
            push(&operands, cfa);
        } else if (op->atom == DW_OP_plus_uconst) {
            push(&operands, pop(&operands) + op->number);
        } else if (op->atom == DW_OP_drop) {
            pop(&operands);
        } else if (op->atom == DW_OP_deref) {
            uint64_t word;
            if (!tw_machine_read(machine, pop(&operands), &word))
                return operands.is_malformed ? -EINVAL : -EFAULT;
            push(&operands, word);
        } else {
            push(&operands, combine(&operands, op->atom));
        }
    }
    *result = pop(&operands);
    return operands.is_malformed ? -EINVAL : 0;
}
