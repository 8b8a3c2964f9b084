#include <dwarf.h>
#include <fcntl.h>

#include "common/base/random.h"
#include "producer/probes/stacks/unwind/cfi/expression.h"
#include "tests/unwind/rig.h"

static const struct {
    const char *command;
    const char *always;    /* in every stack */
    const char *sometimes; /* in at least one */
    const char *module;    /* the innermost frame is there at least once */
} scenarios[] = {
    {"unwind-subject calls", "run_calls < main < ",
     "leaf < clobbering < growing < realigning < run_calls < main", "[vdso]"},
    {"unwind-subject-fixed calls", "run_calls < main < ", "@plt < run_calls < main", "/ld-linux"},
    {"unwind-subject-debug-frame calls", "run_calls < main < ", "leaf < clobbering", "/libc"},
    {"unwind-subject signal", "run_signal < main < ", "handler < ", "/libc"},
    {"unwind-subject jit", "run_jit < main < ", "leaf < clobbering < ? < run_jit", "//anon"},
    {"unwind-subject thread", "run_calls < in_thread < ", "leaf < clobbering", "[vdso]"},
    {"unwind-subject timer", "run_timer < main < ", "qsort", "/libc"},
    {"unwind-subject last_call", "never_returning < run_last_call < main < ", "_start", "/libc"},
};

TW_TEST_ROWS(every_stack_is_complete, TW_COUNT(scenarios)) {
    const struct tw_subject *subject = tw_subject_run(scenarios[row].command);
    bool has_text = false, has_module = false;
    for (size_t i = 0; i < subject->n_captures; i++) {
        const struct tw_stack stack = tw_subject_unwind(subject, subject->process.pid, i);
        const char *text = tw_stack_text(stack);
        TW_ASSERT_CONTAINS(text, scenarios[row].always);
        TW_ASSERT_CONTAINS(text, ": complete");
        has_text |= strstr(text, scenarios[row].sometimes) != NULL;
        has_module |= strstr(stack.frames[0]->image->path, scenarios[row].module) != NULL;
    }
    ck_assert(has_text);
    ck_assert(has_module);
}

/* The copy is in memory of its exact size, so that a sanitizer sees any read past it. */
TW_TEST(a_short_copy_gives_the_inner_frames_and_says_so) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject last_call");
    const int32_t pid = subject->process.pid;
    const char *whole = tw_stack_text(tw_subject_unwind(subject, pid, 0));
    struct tw_raw_stack raw = tw_capture_raw(subject->captures);
    struct tw_stack stack = {.end = TW_STACK_COPY_EXHAUSTED};
    for (size_t size = 0; stack.end == TW_STACK_COPY_EXHAUSTED; size++) {
        TW_AUTO_FREE void *copy = malloc(size ? size : 1);
        raw.stack = tw_span_of(memcpy(copy, subject->captures->stack, size), size);
        const size_t n_before = stack.n_frames;
        stack = tw_unwinder_unwind(subject->unwinder, pid, &raw);
        ck_assert_uint_ge(stack.n_frames, TW_MAX(n_before, 1));
        const char *text = tw_stack_text(stack);
        ck_assert_mem_eq(text, whole, strcspn(text, ":"));
    }
    ck_assert_str_eq(tw_stack_text(stack), whole);
}

/* Garbage is drawn from real words too, so that it leads somewhere. */
TW_TEST(garbage_ends_within_bounds) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject calls");
    uint64_t seed = tw_test_seed();
    unsigned n_by_end[TW_STACK_NO_MEMORY + 1] = {0};
    for (unsigned round = 0; round < tw_test_repetitions(100000); round++) {
        struct tw_capture spoilt = subject->captures[tw_random_below(&seed, subject->n_captures)];
        for (int i = 0; i < 24; i++) {
            const struct tw_capture *other =
                &subject->captures[tw_random_below(&seed, subject->n_captures)];
            const uint64_t words[] = {tw_random_next(&seed), other->registers[TW_CAPTURED_IP],
                                      other->registers[TW_CAPTURED_SP], 0};
            const uint64_t word = words[tw_random_below(&seed, TW_COUNT(words))];
            if (i == 0)
                spoilt.registers[tw_random_below(&seed, TW_COUNT(spoilt.registers))] = word;
            else
                memcpy(&spoilt.stack[tw_random_below(&seed, 256) * sizeof word], &word,
                       sizeof word);
        }
        const struct tw_raw_stack raw = tw_capture_raw(&spoilt);
        const struct tw_stack stack =
            tw_unwinder_unwind(subject->unwinder, subject->process.pid, &raw);
        ck_assert(stack.n_frames >= 1 && stack.n_frames <= TW_MAX_USER_FRAMES);
        n_by_end[stack.end]++;
    }
    ck_assert_uint_gt(n_by_end[TW_STACK_UNMAPPED], 0);
    ck_assert_uint_gt(n_by_end[TW_STACK_CORRUPT], 0);
    ck_assert_uint_gt(n_by_end[TW_STACK_NO_UNWIND_INFO], 0);
}

/* The linker puts the CFI on the page that follows the code. */
static void write_with_spoilt_cfi(const struct tw_raw_mapping *code, const char *path,
                                  uint64_t *seed) {
    size_t size;
    const char *original = tw_read_file(code->path, &size);
    TW_AUTO_FREE uint8_t *bytes = malloc(size);
    memcpy(bytes, original, size);
    const size_t page = code->file_offset + code->end - code->start;
    ck_assert_uint_lt(page + 2048, size);
    for (int i = 0; i < 32; i++)
        bytes[page + tw_random_below(seed, 2048)] = (uint8_t)tw_random_next(seed);
    TW_AUTO_CLOSE int fd = creat(path, 0600);
    ck_assert_int_eq(write(fd, bytes, size), (ssize_t)size);
}

TW_TEST(spoilt_cfi_costs_only_callers) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject calls");
    const int32_t pid = INT32_MAX; /* /proc would lead to the intact file */
    tw_subject_announce(subject, pid);
    TW_AUTO_FREE char *folder = getcwd(NULL, 0);
    uint64_t seed = tw_test_seed();
    unsigned n_incomplete = 0;
    for (unsigned round = 0; round < tw_test_repetitions(500); round++) {
        const struct tw_raw_mapping *code = &subject->mappings[0];
        const char *path = tw_text("%s/spoilt-%u", folder, round);
        write_with_spoilt_cfi(code, path, &seed);
        const struct tw_process_change change = {
            .kind = TW_PROCESS_MAPPED,
            .pid = pid,
            .mapping = {code->start, code->end, code->file_offset, .path = path},
        };
        tw_unwinder_note_process(subject->unwinder, &change);
        for (size_t i = 0; i < subject->n_captures; i++) {
            const struct tw_stack stack = tw_subject_unwind(subject, pid, i);
            if (stack.n_frames == 0 || !stack.frames[0]->image->module)
                ck_abort_msg("%s", tw_stack_text(stack));
            n_incomplete += stack.end != TW_STACK_COMPLETE;
        }
    }
    ck_assert_uint_gt(n_incomplete, 0);
}

static struct tw_capture capture_in(const struct tw_subject *subject, const char *start) {
    for (size_t i = 0; i < subject->n_captures; i++) {
        const char *text = tw_stack_text(tw_subject_unwind(subject, subject->process.pid, i));
        if (strncmp(text, start, strlen(start)) == 0)
            return subject->captures[i];
    }
    ck_abort_msg("no stack starts with %s", start);
    abort();
}

TW_TEST(endless_recursion_is_cut_off) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject calls");
    struct tw_capture capture = capture_in(subject, "leaf < ");
    const uint64_t return_address = capture.registers[TW_CAPTURED_IP] + 1;
    capture.stack_bytes = sizeof capture.stack;
    for (size_t at = 0; at < sizeof capture.stack; at += sizeof return_address)
        memcpy(&capture.stack[at], &return_address, sizeof return_address);
    const struct tw_raw_stack raw = tw_capture_raw(&capture);
    const struct tw_stack stack = tw_unwinder_unwind(subject->unwinder, subject->process.pid, &raw);
    ck_assert_int_eq(stack.end, TW_STACK_TOO_DEEP);
    ck_assert_uint_eq(stack.n_frames, TW_MAX_USER_FRAMES);
}

TW_TEST(chains_are_taken_as_given) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject calls");
    const struct tw_capture capture = capture_in(subject, "leaf < ");
    const uint64_t kernel[] = {0xffffffff81000100, 0xffffffff81000200};
    uint64_t user[] = {capture.registers[TW_CAPTURED_IP], 0, 0};
    memcpy(&user[1], capture.stack, sizeof user[1]);
    const struct tw_raw_stack raw = {.kernel_chain = tw_span_of(kernel, sizeof kernel),
                                     .user_chain = tw_span_of(user, sizeof user)};

    struct tw_stack stack = tw_unwinder_unwind(subject->unwinder, subject->process.pid, &raw);
    TW_ASSERT_CONTAINS(tw_stack_text(stack), " < leaf < clobbering: complete");
    ck_assert_uint_eq(stack.n_kernel_frames, 2);
    ck_assert_int_eq(stack.frames[1]->image->kind, TW_IMAGE_KERNEL);
    ck_assert_uint_eq(stack.frames[0]->pc, kernel[0]);
    ck_assert_uint_eq(stack.frames[1]->pc, kernel[1] - 1);
    ck_assert_uint_eq(stack.frames[3]->pc + stack.frames[3]->image->bias, user[1] - 1);

    user[2] = 42;
    stack = tw_unwinder_unwind(subject->unwinder, subject->process.pid, &raw);
    TW_ASSERT_CONTAINS(tw_stack_text(stack), "clobbering < ?: address in no mapping");
}

TW_TEST(registers_of_another_kind_are_not_unwound) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject calls");
    const struct tw_capture capture = capture_in(subject, "leaf < ");
    struct tw_raw_stack raw = tw_capture_raw(&capture);
    raw.is_32_bit = true;
    struct tw_stack stack = tw_unwinder_unwind(subject->unwinder, subject->process.pid, &raw);
    ck_assert_str_eq(tw_stack_text(stack), "leaf: unsupported architecture");

    raw.is_32_bit = false;
    raw.registers.size--;
    stack = tw_unwinder_unwind(subject->unwinder, subject->process.pid, &raw);
    ck_assert_str_eq(tw_stack_text(stack), ": unsupported architecture");
}

TW_TEST(bad_expressions_are_refused) {
    const struct tw_machine machine = {0};
    uint64_t result;
    const Dwarf_Op alone[] = {{.atom = DW_OP_plus},
                              {.atom = DW_OP_deref},
                              {.atom = DW_OP_breg31},
                              {.atom = DW_OP_bregx, .number = UINT64_MAX},
                              {.atom = DW_OP_skip}};
    for (size_t i = 0; i < TW_COUNT(alone); i++)
        ck_assert_int_eq(tw_expression_evaluate(&alone[i], 1, &machine, 0, &result), -EINVAL);

    Dwarf_Op ops[64];
    for (size_t i = 0; i < TW_COUNT(ops); i++)
        ops[i] = (Dwarf_Op){.atom = DW_OP_lit1};
    ck_assert_int_eq(tw_expression_evaluate(ops, TW_COUNT(ops), &machine, 0, &result), -EINVAL);
    ops[1].atom = DW_OP_deref;
    ck_assert_int_eq(tw_expression_evaluate(ops, 2, &machine, 0, &result), -EFAULT);
}
