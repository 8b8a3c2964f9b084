#include "producer/probes/stacks/unwind/cfi/rule.h"

#include <dwarf.h>
#include <errno.h>

#include "producer/probes/stacks/unwind/cfi/expression.h"

static const uint64_t max_frame_bytes = 1024 * TW_MIB;

/* libdw words simple rules as expressions too, in storage that does not last. This recognises all
 * of those, so that only expressions which the CFI owns are pointed to. */
static bool locate(struct tw_location *location, const Dwarf_Op *ops, size_t n_ops) {
    if (n_ops == 1 && (ops[0].atom == DW_OP_bregx || ops[0].atom == DW_OP_regx)) {
        const bool has_offset = ops[0].atom == DW_OP_bregx;
        location->source = TW_FROM_REGISTER;
        location->is_address &= has_offset;
        location->base = (uint8_t)ops[0].number;
        location->offset = has_offset ? ops[0].number2 : 0;
        return ops[0].number < TW_N_REGISTERS;
    }
    if (n_ops && ops[0].atom == DW_OP_call_frame_cfa &&
        (n_ops == 1 || (n_ops == 2 && ops[1].atom == DW_OP_plus_uconst))) {
        location->source = TW_FROM_CFA;
        location->offset = n_ops == 2 ? ops[1].number : 0;
        return true;
    }
    location->source = TW_FROM_EXPRESSION;
    location->ops = ops;
    location->n_ops = n_ops;
    return n_ops > 0;
}

/* Only the return address is believed to be undefined: libdw says the same of registers that a
 * function merely leaves alone, rbx among them. */
static bool read_saved_registers(Dwarf_Frame *frame, struct tw_rule *rule,
                                 struct tw_location saved[TW_N_REGISTERS]) {
    for (int number = 0; number < TW_N_REGISTERS; number++) {
        Dwarf_Op storage[3], *ops;
        size_t n_ops;
        if (dwarf_frame_register(frame, number, storage, &ops, &n_ops) != 0)
            return false;
        if (n_ops == 0) {
            rule->is_outermost |= ops && number == rule->return_register;
            continue;
        }
        const bool is_value = ops[n_ops - 1].atom == DW_OP_stack_value;
        struct tw_location location = {.target = (uint8_t)number, .is_address = !is_value};
        if (locate(&location, ops, n_ops - is_value))
            saved[rule->n_saved++] = location;
        else if (number == rule->return_register)
            return false;
    }
    return true;
}

struct tw_rule *tw_rule_new(Dwarf_CFI *cfi, uint64_t address) {
    TW_AUTO_FREE Dwarf_Frame *frame = NULL;
    if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) != 0)
        return NULL;

    struct tw_rule head = {0};
    const int return_register = dwarf_frame_info(frame, NULL, NULL, &head.is_signal_frame);
    if (return_register < 0 || return_register >= TW_N_REGISTERS)
        return NULL;
    head.return_register = (uint8_t)return_register;

    struct tw_location saved[TW_N_REGISTERS];
    Dwarf_Op *ops;
    size_t n_ops;
    if (dwarf_frame_cfa(frame, &ops, &n_ops) != 0 || !locate(&head.cfa, ops, n_ops) ||
        !read_saved_registers(frame, &head, saved))
        return NULL;

    struct tw_rule *rule = malloc(sizeof *rule + head.n_saved * sizeof *saved);
    if (!rule)
        return NULL;
    *rule = head;
    memcpy(rule->saved, saved, head.n_saved * sizeof *saved);
    return rule;
}

/* Leaves `value` alone if it fails. */
static int fetch(const struct tw_location *location, const struct tw_machine *machine, uint64_t cfa,
                 uint64_t *value) {
    uint64_t found;
    if (location->source == TW_FROM_CFA) {
        found = cfa + location->offset;
    } else if (location->source == TW_FROM_REGISTER) {
        found = machine->registers[location->base] + location->offset;
    } else {
        const int rc = tw_expression_evaluate(location->ops, location->n_ops, machine, cfa, &found);
        if (rc < 0)
            return rc;
    }
    if (location->is_address)
        return tw_machine_read(machine, found, value) ? 0 : -EFAULT;
    *value = found;
    return 0;
}

int tw_rule_apply(const struct tw_rule *rule, struct tw_machine *machine) {
    uint64_t cfa;
    int rc = fetch(&rule->cfa, machine, 0, &cfa);
    if (rc < 0)
        return rc;
    /* A signal's handler may have a stack of its own. */
    if (!rule->is_signal_frame && cfa - machine->registers[TW_REGISTER_SP] > max_frame_bytes)
        return -ERANGE;

    uint64_t caller[TW_N_REGISTERS];
    memcpy(caller, machine->registers, sizeof caller);
    caller[TW_REGISTER_SP] = cfa;
    for (size_t i = 0; i < rule->n_saved; i++) {
        /* In an epilogue, CFI still places a popped register in its slot, which is now below the
         * copy. The register itself has the right value by then. */
        const struct tw_location *location = &rule->saved[i];
        rc = fetch(location, machine, cfa, &caller[location->target]);
        if (rc < 0 && location->target == rule->return_register)
            return rc;
    }
    caller[TW_REGISTER_PC] = caller[rule->return_register] & TW_CODE_ADDRESS_MASK;
    if (caller[TW_REGISTER_PC] == machine->registers[TW_REGISTER_PC] &&
        caller[TW_REGISTER_SP] == machine->registers[TW_REGISTER_SP])
        return -ERANGE;
    memcpy(machine->registers, caller, sizeof caller);
    return 0;
}
