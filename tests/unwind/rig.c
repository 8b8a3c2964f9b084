#include "tests/unwind/rig.h"

#include "common/base/bytes.h"
#include "producer/probes/stacks/unwind/maps.h"

static struct tw_subject current;

struct tw_subject *tw_subject_run(const char *command) {
    static const struct tw_sample_plan plan;
    current.process = tw_spawn("exec %s", command);
    TW_WAIT_UNTIL(tw_has_printed(current.process, "done"));
    size_t size;
    current.captures = (const void *)tw_read_file("captures", &size);
    current.n_captures = size / sizeof *current.captures;
    ck_assert_uint_gt(current.n_captures, 0);

    TW_AUTO(tw_maps_close) struct tw_maps maps;
    tw_maps_open(&maps, current.process.pid);
    for (struct tw_raw_mapping mapping; tw_maps_next(&maps, &mapping);) {
        ck_assert_uint_lt(current.n_mappings, TW_COUNT(current.mappings));
        mapping.path = tw_text("%s", mapping.path);
        current.mappings[current.n_mappings++] = mapping;
    }
    current.unwinder = tw_unwinder_new(&plan);
    return &current;
}

__attribute__((destructor)) static void free_unwinder(void) {
    tw_unwinder_free(current.unwinder);
}

void tw_subject_announce(const struct tw_subject *subject, int32_t pid) {
    struct tw_process_change change = {.kind = TW_PROCESS_EXECUTED, .pid = pid};
    tw_unwinder_note_process(subject->unwinder, &change);
    change.kind = TW_PROCESS_MAPPED;
    for (size_t i = 0; i < subject->n_mappings; i++) {
        change.mapping = subject->mappings[i];
        tw_unwinder_note_process(subject->unwinder, &change);
    }
}

struct tw_raw_stack tw_capture_raw(const struct tw_capture *capture) {
    return (struct tw_raw_stack){
        .registers = tw_span_of(capture->registers, sizeof capture->registers),
        .stack = tw_span_of(capture->stack, capture->stack_bytes),
    };
}

struct tw_stack tw_subject_unwind(const struct tw_subject *subject, int32_t pid, size_t index) {
    const struct tw_raw_stack raw = tw_capture_raw(&subject->captures[index]);
    return tw_unwinder_unwind(subject->unwinder, pid, &raw);
}

const char *tw_stack_text(struct tw_stack stack) {
    struct tw_bytes text = {0};
    for (size_t i = 0; i < stack.n_frames; i++) {
        const char *function = stack.frames[i]->function;
        tw_bytes_printf(&text, "%s%s", i ? " < " : "", function ? function : "?");
    }
    tw_bytes_printf(&text, ": %s", tw_stack_end_text(stack.end));
    return tw_test_keep(text.data);
}
