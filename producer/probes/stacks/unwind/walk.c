#include "producer/probes/stacks/unwind/walk.h"

#include <errno.h>

enum {
    /* The default of kernel.perf_event_max_stack, which both chains of a sample share. */
    KERNEL_CHAIN_LIMIT = 127,
    /* A frame pointer further than this from the stack pointer is taken for some other value. */
    MAX_GUESSED_FRAME_BYTES = 1 << 16,
};

/* Where the return address of a function without CFI may be. */
enum guess {
    AS_CALLED,       /* in a stub, a leaf, or at the very start or end */
    UNDER_ONE_WORD,  /* in a prologue, or a PLT stub on its way to the loader */
    UNDER_TWO_WORDS, /* further along that way */
    IN_FRAME_RECORD, /* which the frame pointer points to */
    N_GUESSES,
};

/* A caller has finished its prologue, but an interrupted function may be anywhere, so each guess is
 * tried until one leads to a sound stack. JITs keep frame pointers; what lacks CFI in a file is
 * mostly stubs and assembly. */
static const enum guess jit_guesses[N_GUESSES] = {IN_FRAME_RECORD, AS_CALLED, UNDER_ONE_WORD,
                                                  UNDER_TWO_WORDS};
static const enum guess file_guesses[N_GUESSES] = {AS_CALLED, IN_FRAME_RECORD, UNDER_ONE_WORD,
                                                   UNDER_TWO_WORDS};

struct cursor {
    struct tw_machine machine;
    unsigned attempt;
    bool is_interrupted; /* the pc is exact, and no return address */
    bool was_guessed;    /* by the last step */
    bool has_alternative;
};

static struct tw_frame *frame_at(const struct tw_walk *walk, uint64_t address) {
    const struct tw_region *region = tw_space_region_at(walk->space, address);
    return region ? tw_image_frame(region->image, address - region->bias)
                  : tw_image_frame(walk->unknown, 0);
}

static enum tw_stack_end follow_chain(struct tw_walk *walk, struct tw_span chain) {
    enum tw_stack_end end = TW_STACK_COMPLETE;
    for (size_t i = 0; i < chain.size / sizeof(uint64_t); i++) {
        const uint64_t address = tw_word_at(chain, i);
        if (i > 0 && address == 0)
            break;
        if (i == TW_MAX_USER_FRAMES)
            return TW_STACK_TOO_DEEP;
        const struct tw_frame *frame = frame_at(walk, address - (i > 0));
        if (!frame)
            return TW_STACK_NO_MEMORY;
        if (frame->image == walk->unknown)
            end = TW_STACK_UNMAPPED;
        walk->frames[walk->n_frames++] = frame;
    }
    return end;
}

/* Returns 0, -EFAULT if the copy ends too soon, or -EINVAL if the guess cannot be right. */
static int step_by_guess(struct tw_machine *machine, enum guess guess) {
    uint64_t *registers = machine->registers;
    const uint64_t sp = registers[TW_REGISTER_SP], fp = registers[TW_REGISTER_FP];
    uint64_t pc = registers[TW_REGISTER_RETURN];
    if (guess == IN_FRAME_RECORD) {
        if (fp - sp > MAX_GUESSED_FRAME_BYTES || fp % sizeof fp)
            return -EINVAL;
        if (!tw_machine_read(machine, fp, &registers[TW_REGISTER_FP]) ||
            !tw_machine_read(machine, fp + sizeof fp, &pc))
            return -EFAULT;
        registers[TW_REGISTER_SP] = fp + sizeof fp + sizeof pc;
    } else {
        const uint64_t sp_as_called = sp + (guess - AS_CALLED) * sizeof sp;
        if (TW_CALL_PUSHES_BYTES > 0 && !tw_machine_read(machine, sp_as_called, &pc))
            return -EFAULT;
        registers[TW_REGISTER_SP] = sp_as_called + TW_CALL_PUSHES_BYTES;
    }
    registers[TW_REGISTER_PC] = pc & TW_CODE_ADDRESS_MASK;
    return 0;
}

static int step(struct cursor *cursor, const struct tw_frame *frame, const struct tw_rule *rule) {
    const bool was_interrupted = cursor->is_interrupted;
    cursor->is_interrupted = rule && rule->is_signal_frame;
    cursor->was_guessed = !rule;
    if (rule)
        return tw_rule_apply(rule, &cursor->machine);
    if (!was_interrupted)
        return step_by_guess(&cursor->machine, IN_FRAME_RECORD);
    cursor->has_alternative = true;
    const enum guess *guesses = frame->image->kind == TW_IMAGE_JIT ? jit_guesses : file_guesses;
    return step_by_guess(&cursor->machine, guesses[cursor->attempt]);
}

/* A chain of frame pointers ends in zero. And a process starts in glibc's loader, whose entry point
 * is the only part of it without CFI. */
static bool is_outermost_without_cfi(const struct cursor *cursor, const struct tw_frame *frame) {
    return cursor->machine.registers[TW_REGISTER_FP] == 0 &&
           (cursor->was_guessed || strstr(frame->image->path, "/ld-linux"));
}

static enum tw_stack_end unwind(struct tw_walk *walk, struct cursor *cursor) {
    for (walk->n_frames = 0; walk->n_frames < TW_MAX_USER_FRAMES;) {
        /* A return address may be the first of another function, or of another row of CFI. */
        const uint64_t pc = cursor->machine.registers[TW_REGISTER_PC];
        struct tw_frame *frame = frame_at(walk, pc - !cursor->is_interrupted);
        const struct tw_rule *rule = frame ? tw_frame_rule(frame) : NULL;
        if (rule && rule->is_signal_frame)
            frame = frame_at(walk, pc); /* a handler returns to the start of its trampoline */
        if (!frame)
            return TW_STACK_NO_MEMORY;
        if (frame->image == walk->unknown) {
            if (cursor->is_interrupted)
                walk->frames[walk->n_frames++] = frame;
            return cursor->was_guessed ? TW_STACK_NO_UNWIND_INFO : TW_STACK_UNMAPPED;
        }

        walk->frames[walk->n_frames++] = frame;
        if (rule ? rule->is_outermost : is_outermost_without_cfi(cursor, frame))
            return TW_STACK_COMPLETE;
        const int rc = step(cursor, frame, rule);
        if (rc == -EFAULT)
            return TW_STACK_COPY_EXHAUSTED;
        if (rc < 0)
            return rc == -ERANGE ? TW_STACK_CORRUPT : TW_STACK_NO_UNWIND_INFO;
    }
    return TW_STACK_TOO_DEEP;
}

static enum tw_stack_end unwind_at_best(struct tw_walk *walk, const struct tw_machine *machine) {
    /* If no attempt is sound, the first is made once more, as it is the likeliest. */
    for (unsigned i = 0;; i++) {
        struct cursor cursor = {*machine, .attempt = i % N_GUESSES, .is_interrupted = true};
        const enum tw_stack_end end = unwind(walk, &cursor);
        if (!cursor.has_alternative || i == N_GUESSES || end == TW_STACK_COMPLETE ||
            end == TW_STACK_COPY_EXHAUSTED)
            return end;
    }
}

enum tw_stack_end tw_walk_user_stack(struct tw_walk *walk, const struct tw_raw_stack *raw) {
    walk->n_frames = 0;
    struct tw_machine machine;
    const bool has_machine = tw_machine_init(&machine, raw);
    if (has_machine && !raw->is_32_bit)
        return unwind_at_best(walk, &machine);

    if (raw->user_chain.size) {
        const enum tw_stack_end end = follow_chain(walk, raw->user_chain);
        const size_t n_words = (raw->kernel_chain.size + raw->user_chain.size) / sizeof(uint64_t);
        return n_words == KERNEL_CHAIN_LIMIT ? TW_STACK_TOO_DEEP : end;
    }
    if (has_machine)
        follow_chain(walk, tw_span_of(&machine.registers[TW_REGISTER_PC], sizeof(uint64_t)));
    return TW_STACK_UNSUPPORTED;
}
