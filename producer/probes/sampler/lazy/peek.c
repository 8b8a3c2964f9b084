#include "producer/probes/sampler/lazy/peek.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/uio.h>

#include "producer/probes/procfs/scan.h"

enum {
#if defined(__x86_64__)
    STACK_POINTER = 7, /* places in tw_raw_stack.registers */
    PROGRAM_COUNTER = 8,
#else
    STACK_POINTER = 31,
    PROGRAM_COUNTER = 32,
#endif
    WORDS_BETWEEN_STATE_AND_CPU = 35, /* in `stat` */
    MAX_FILE_BYTES = 4096,
};

/* Empty if the thread is gone or hidden. Valid until `peek` is used again. */
static struct tw_span read_file(struct tw_peek *peek, const struct tw_sample *sample,
                                const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", sample->pid, sample->tid, name);
    tw_scan_read_at(AT_FDCWD, path, MAX_FILE_BYTES, &peek->bytes);
    return tw_bytes_span(&peek->bytes);
}

static enum tw_thread_state blocked_state_of(struct tw_span letter) {
    if (tw_span_is(letter, "S") || tw_span_is(letter, "I"))
        return TW_THREAD_SLEEPING;
    if (tw_span_is(letter, "D"))
        return TW_THREAD_UNINTERRUPTIBLE;
    if (tw_span_is(letter, "T") || tw_span_is(letter, "t"))
        return TW_THREAD_STOPPED;
    return TW_THREAD_UNKNOWN;
}

static bool read_state(struct tw_peek *peek, struct tw_sample *sample) {
    const struct tw_span text = read_file(peek, sample, "stat");
    const uint8_t *name_end = memrchr(text.data, ')', text.size);
    if (!name_end)
        return false;
    struct tw_span rest = tw_span_of(name_end + 1, text.size - (size_t)(name_end + 1 - text.data));
    sample->state = blocked_state_of(tw_scan_word(&rest));
    tw_scan_skip(&rest, WORDS_BETWEEN_STATE_AND_CPU);
    sample->cpu = (uint32_t)tw_scan_number(&rest);
    return sample->state != TW_THREAD_UNKNOWN;
}

static uint64_t address_in(struct tw_span word) {
    char text[24];
    snprintf(text, sizeof text, "%.*s", TW_SPAN_FORMAT(word));
    return strtoull(text, NULL, 16);
}

/* They are the last two words of `syscall`, which has one word for a running thread and zeros for
 * a kernel thread. */
static bool read_pointers(struct tw_peek *peek, const struct tw_sample *sample,
                          uint64_t *stack_pointer) {
    struct tw_span rest = tw_scan_trim(read_file(peek, sample, "syscall"));
    tw_scan_skip(&rest, 1);
    *stack_pointer = peek->program_counter = 0;
    for (struct tw_span word; (word = tw_scan_word(&rest)).size > 0;) {
        *stack_pointer = peek->program_counter;
        peek->program_counter = address_in(word);
    }
    return *stack_pointer != 0;
}

/* The copy ends early where the stack's mapping does. */
static struct tw_span copy_stack(struct tw_peek *peek, int32_t tid, uint64_t from, size_t size) {
    tw_bytes_clear(&peek->bytes);
    const struct iovec ours = {tw_bytes_reserve(&peek->bytes, size), size};
    const struct iovec theirs = {(void *)(uintptr_t)from, size}; // NOLINT(*-no-int-to-ptr)
    const ssize_t n_read = ours.iov_base ? process_vm_readv(tid, &ours, 1, &theirs, 1, 0) : 0;
    return tw_span_of(ours.iov_base, n_read > 0 ? (size_t)n_read : 0);
}

bool tw_peek_at_thread(struct tw_peek *peek, enum tw_user_stack kind, size_t stack_bytes,
                       struct tw_sample *sample) {
    if (!read_state(peek, sample))
        return false;
    uint64_t stack_pointer;
    if (kind == TW_USER_STACK_NONE || !read_pointers(peek, sample, &stack_pointer))
        return true;
    if (kind == TW_USER_STACK_FRAME_POINTERS) {
        sample->stack.user_chain = tw_span_of(&peek->program_counter, sizeof(uint64_t));
        return true;
    }
    peek->registers[STACK_POINTER] = stack_pointer;
    peek->registers[PROGRAM_COUNTER] = peek->program_counter;
    const size_t n_registers = (size_t)__builtin_popcountll(TW_SAMPLE_REGISTER_MASK);
    sample->stack.registers = tw_span_of(peek->registers, n_registers * sizeof(uint64_t));
    sample->stack.stack = copy_stack(peek, sample->tid, stack_pointer, stack_bytes);
    /* No 64-bit process has both so low, short of placing a stack there itself. */
    sample->stack.is_32_bit = (stack_pointer | peek->program_counter) <= UINT32_MAX;
    return true;
}
