#include "producer/probes/stacks/unwind/unwinder.h"

#include "producer/probes/stacks/unwind/walk.h"

struct tw_unwinder {
    struct tw_images *images;
    struct tw_spaces spaces;
    const struct tw_frame *frames[TW_MAX_KERNEL_FRAMES + TW_MAX_USER_FRAMES];
};

struct tw_unwinder *tw_unwinder_new(const struct tw_sample_plan *plan) {
    struct tw_unwinder *unwinder = calloc(1, sizeof *unwinder);
    if (!unwinder)
        return NULL;
    unwinder->images = unwinder->spaces.images = tw_images_new(plan);
    if (unwinder->images)
        return unwinder;
    free(unwinder);
    return NULL;
}

void tw_unwinder_free(struct tw_unwinder *unwinder) {
    if (!unwinder)
        return;
    tw_spaces_deinit(&unwinder->spaces);
    tw_images_free(unwinder->images);
    free(unwinder);
}

void tw_unwinder_note_process(struct tw_unwinder *unwinder,
                              const struct tw_process_change *change) {
    tw_spaces_note(&unwinder->spaces, change);
}

static bool add_kernel_frames(struct tw_unwinder *unwinder, struct tw_span chain,
                              struct tw_stack *stack) {
    struct tw_image *kernel = tw_images_kernel(unwinder->images);
    const size_t count = TW_MIN(chain.size / sizeof(uint64_t), TW_MAX_KERNEL_FRAMES);
    for (size_t i = 0; i < count; i++) {
        unwinder->frames[i] = tw_image_frame(kernel, tw_word_at(chain, i) - (i > 0));
        if (!unwinder->frames[i])
            return false;
    }
    stack->n_frames = stack->n_kernel_frames = count;
    return true;
}

/* Within execve the registers are the old program's, whose memory is gone. The kernel tells of the
 * exec only after it has taken that away: until then the call is known but has no stack, and from
 * then on it is in no mapping. */
static bool is_in_exec(const struct tw_walk *walk, const struct tw_raw_stack *raw) {
    if (!raw->has_entered_kernel || walk->n_frames == 0)
        return false;
    const struct tw_frame *innermost = walk->frames[0];
    if (innermost->image == walk->unknown)
        return tw_space_may_be_in_exec(walk->space);
    return raw->stack.size == 0 && innermost->function && strstr(innermost->function, "execve");
}

static enum tw_stack_end add_exec_frame(struct tw_walk *walk, struct tw_stack *stack) {
    walk->frames[0] = tw_image_frame(walk->unknown, TW_EXEC_PC);
    if (!walk->frames[0])
        return TW_STACK_NO_MEMORY;
    stack->n_frames++;
    return TW_STACK_COMPLETE;
}

static enum tw_stack_end add_user_frames(struct tw_unwinder *unwinder, int32_t pid,
                                         const struct tw_raw_stack *raw, struct tw_stack *stack) {
    struct tw_space *space = tw_spaces_borrow(&unwinder->spaces, pid);
    if (!space)
        return TW_STACK_NO_MEMORY;
    struct tw_walk walk = {
        .space = space,
        .unknown = tw_images_unknown(unwinder->images),
        .frames = unwinder->frames + stack->n_frames,
    };
    enum tw_stack_end end = tw_walk_user_stack(&walk, raw);
    if (end != TW_STACK_COMPLETE && is_in_exec(&walk, raw))
        return add_exec_frame(&walk, stack);
    tw_space_end_exec(space);
    if (end == TW_STACK_UNMAPPED && tw_spaces_repair(&unwinder->spaces, space))
        end = tw_walk_user_stack(&walk, raw);
    stack->n_frames += walk.n_frames;
    return end;
}

struct tw_stack tw_unwinder_unwind(struct tw_unwinder *unwinder, int32_t pid,
                                   const struct tw_raw_stack *raw) {
    tw_images_trim(unwinder->images);
    struct tw_stack stack = {.frames = unwinder->frames, .end = TW_STACK_COMPLETE};
    if (!add_kernel_frames(unwinder, raw->kernel_chain, &stack))
        stack.end = TW_STACK_NO_MEMORY;
    else if (raw->registers.size || raw->user_chain.size)
        stack.end = add_user_frames(unwinder, pid, raw, &stack);
    return stack;
}

const char *tw_unwinder_kernel_problem(const struct tw_unwinder *unwinder) {
    return tw_images_kernel_problem(unwinder->images);
}

const char *tw_stack_end_text(enum tw_stack_end end) {
    static const char *const texts[] = {
        [TW_STACK_COMPLETE] = "complete",
        [TW_STACK_COPY_EXHAUSTED] = "stack copy too short",
        [TW_STACK_TOO_DEEP] = "too many frames",
        [TW_STACK_UNMAPPED] = "address in no mapping",
        [TW_STACK_NO_UNWIND_INFO] = "no unwind information",
        [TW_STACK_CORRUPT] = "corrupt stack",
        [TW_STACK_UNSUPPORTED] = "unsupported architecture",
        [TW_STACK_NO_MEMORY] = "out of memory",
    };
    return texts[end];
}
