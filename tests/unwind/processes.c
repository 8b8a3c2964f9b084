#include <inttypes.h>
#include <signal.h>

#include "tests/unwind/rig.h"

/* Above any pid that the kernel gives, so /proc knows nothing of these. */
enum {
    PID = 5000000,
    OTHER_PID,
};

static const char reaches_main[] = "never_returning < run_last_call < main < ";

static void note(const struct tw_subject *subject, struct tw_process_change change) {
    tw_unwinder_note_process(subject->unwinder, &change);
}

static void note_kind(const struct tw_subject *subject, enum tw_process_change_kind kind,
                      int32_t pid) {
    note(subject, (struct tw_process_change){.kind = kind, .pid = pid});
}

static const char *text_for(const struct tw_subject *subject, int32_t pid) {
    return tw_stack_text(tw_subject_unwind(subject, pid, 0));
}

static const struct tw_frame *frame_at(const struct tw_subject *subject, uint64_t address) {
    const struct tw_raw_stack raw = {.user_chain = tw_span_of(&address, sizeof address)};
    return tw_unwinder_unwind(subject->unwinder, PID, &raw).frames[0];
}

TW_TEST(a_process_that_has_gone_is_unwound) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject calls");
    const int32_t pid = subject->process.pid;
    tw_signal_and_wait(subject->process, SIGKILL);
    tw_subject_announce(subject, pid);
    note_kind(subject, TW_PROCESS_ENDED, pid);
    for (size_t i = 0; i < subject->n_captures; i++) {
        const struct tw_stack stack = tw_subject_unwind(subject, pid, i);
        TW_ASSERT_CONTAINS(tw_stack_text(stack), "run_calls < main < ");
        ck_assert_int_eq(stack.end, TW_STACK_COMPLETE);
        ck_assert_uint_gt(stack.frames[0]->image->build_id.size, 0);
    }
}

TW_TEST(a_found_process_is_read_at_once) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject last_call");
    note_kind(subject, TW_PROCESS_FOUND, subject->process.pid);
    tw_signal_and_wait(subject->process, SIGKILL);
    TW_ASSERT_CONTAINS(text_for(subject, subject->process.pid), reaches_main);
}

TW_TEST(mappings_whose_news_was_lost_are_read_from_proc) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject last_call");
    note_kind(subject, TW_PROCESS_EXECUTED, subject->process.pid);
    TW_ASSERT_CONTAINS(text_for(subject, subject->process.pid), reaches_main);
}

TW_TEST(a_child_keeps_its_mappings_when_the_parent_executes) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject last_call");
    tw_subject_announce(subject, PID);
    note(subject, (struct tw_process_change){
                      .kind = TW_PROCESS_FORKED, .pid = OTHER_PID, .parent_pid = PID});
    note_kind(subject, TW_PROCESS_EXECUTED, PID);
    ck_assert_str_eq(text_for(subject, PID), "?: address in no mapping");
    TW_ASSERT_CONTAINS(text_for(subject, OTHER_PID), reaches_main);
}

TW_TEST(processes_share_frames_wherever_they_load_a_file) {
    struct tw_subject *subject = tw_subject_run("unwind-subject last_call");
    tw_subject_announce(subject, OTHER_PID);
    const uint64_t id = tw_subject_unwind(subject, OTHER_PID, 0).frames[0]->id;
    note_kind(subject, TW_PROCESS_ENDED, OTHER_PID);

    const uint64_t shift = 16 * TW_MIB;
    for (size_t i = 0; i < subject->n_mappings; i++) {
        subject->mappings[i].start -= shift;
        subject->mappings[i].end -= shift;
    }
    tw_subject_announce(subject, PID);
    const uint64_t address = subject->captures->registers[TW_CAPTURED_IP] - shift;
    ck_assert_uint_eq(frame_at(subject, address)->id, id);
}

TW_TEST(a_mapping_replaces_what_it_overlaps) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject last_call");
    const struct tw_raw_mapping mappings[] = {
        {.start = 0x10000, .end = 0x18000, .path = "/absent/a"},
        {.start = 0x12000, .end = 0x13000, .path = "/absent/b"},
        {.start = 0x14000, .end = 0x15000, .path = "/absent/c"},
        {.start = 0x11000, .end = 0x14000, .path = "/absent/d"},
        {.start = 0x17000, .end = 0x19000, .path = "/absent/e"},
        {.start = 0x18000, .end = 0x10000, .path = "/absent/f"},
    };
    for (size_t i = 0; i < TW_COUNT(mappings); i++)
        note(subject, (struct tw_process_change){
                          .kind = TW_PROCESS_MAPPED, .pid = PID, .mapping = mappings[i]});

    const char *pages = "";
    for (uint64_t address = 0xf000; address < 0x1a000; address += 0x1000) {
        const struct tw_frame *frame = frame_at(subject, address);
        const char *name = strrchr(frame->image->path, '/');
        pages = tw_text("%s %s%d", pages, name ? name + 1 : "-", (int)(frame->pc >> 12));
    }
    ck_assert_str_eq(pages, " -0 a0 d0 d1 d2 c0 a5 a6 e0 e1 -0");
}

TW_TEST_ROWS(old_processes_are_forgotten, 2) {
    const bool are_ends_reported = row;
    const struct tw_subject *subject = tw_subject_run("unwind-subject last_call");
    tw_subject_announce(subject, PID);
    if (are_ends_reported)
        note_kind(subject, TW_PROCESS_ENDED, PID);
    for (int32_t pid = PID + 1; pid < PID + (are_ends_reported ? 200 : 20000); pid++) {
        note_kind(subject, TW_PROCESS_EXECUTED, pid);
        if (are_ends_reported)
            note_kind(subject, TW_PROCESS_ENDED, pid);
    }
    ck_assert_str_eq(text_for(subject, PID), "?: address in no mapping");
}

TW_TEST(forgotten_frames_come_back_with_new_ids) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject last_call");
    tw_subject_announce(subject, PID);
    const uint64_t id = tw_subject_unwind(subject, PID, 0).frames[0]->id;
    const struct tw_raw_mapping wide = {.start = 0, .end = TW_MIB, .path = "/absent/wide"};
    note(subject,
         (struct tw_process_change){.kind = TW_PROCESS_MAPPED, .pid = PID, .mapping = wide});
    uint64_t last_id = 0;
    for (uint64_t address = 0; address < 140000; address++)
        last_id = frame_at(subject, address)->id;
    ck_assert_uint_gt(last_id, id);
    ck_assert_uint_gt(tw_subject_unwind(subject, PID, 0).frames[0]->id, last_id);
    TW_ASSERT_CONTAINS(text_for(subject, PID), reaches_main);
}

TW_TEST(code_that_a_jit_names_late_becomes_another_frame) {
    const struct tw_subject *subject = tw_subject_run("unwind-subject jit");
    const int32_t pid = subject->process.pid;
    size_t at = 0;
    while (tw_subject_unwind(subject, pid, at).frames[0]->image->kind != TW_IMAGE_JIT)
        ck_assert_uint_lt(++at, subject->n_captures);
    const struct tw_frame unnamed = *tw_subject_unwind(subject, pid, at).frames[0];
    ck_assert_ptr_null(unnamed.function);

    const char *path = tw_text("/tmp/perf-%d.map", pid);
    tw_write_file(path, tw_text("%" PRIx64 " 8 compiled\n", unnamed.pc));
    TW_WAIT_UNTIL(tw_subject_unwind(subject, pid, at).frames[0]->function);
    unlink(path);
    const struct tw_stack stack = tw_subject_unwind(subject, pid, at);
    TW_ASSERT_CONTAINS(tw_stack_text(stack), "compiled < run_jit < main");
    ck_assert_uint_ne(stack.frames[0]->id, unnamed.id);
}
