#include "producer/probes/sampler/lazy/peek.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>

#include "producer/probes/kernel/scan.h"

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
    MAX_STACK_BYTES = 64 << 10,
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
static bool read_pointers(struct tw_peek *peek, const struct tw_sample *sample) {
    struct tw_span rest = tw_scan_trim(read_file(peek, sample, "syscall"));
    tw_scan_skip(&rest, 1);
    peek->registers[STACK_POINTER] = peek->registers[PROGRAM_COUNTER] = 0;
    for (struct tw_span word; (word = tw_scan_word(&rest)).size > 0;) {
        peek->registers[STACK_POINTER] = peek->registers[PROGRAM_COUNTER];
        peek->registers[PROGRAM_COUNTER] = address_in(word);
    }
    return peek->registers[STACK_POINTER] != 0;
}

/* The copy ends early where the stack's mapping does. */
static struct tw_span copy_stack(struct tw_peek *peek, int32_t tid) {
    tw_bytes_clear(&peek->bytes);
    const struct iovec ours = {tw_bytes_reserve(&peek->bytes, MAX_STACK_BYTES), MAX_STACK_BYTES};
    const struct iovec theirs = {(void *)(uintptr_t)peek->registers[STACK_POINTER],
                                 MAX_STACK_BYTES};
    const ssize_t n_read = ours.iov_base ? process_vm_readv(tid, &ours, 1, &theirs, 1, 0) : 0;
    return tw_span_of(ours.iov_base, n_read > 0 ? (size_t)n_read : 0);
}

bool tw_peek_at_thread(struct tw_peek *peek, bool wants_stack, struct tw_sample *sample) {
    if (!read_state(peek, sample))
        return false;
    const size_t n_registers = (size_t)__builtin_popcountll(TW_SAMPLE_REGISTER_MASK);
    if (!wants_stack || n_registers == 0 || !read_pointers(peek, sample))
        return true;
    sample->stack = (struct tw_raw_stack){
        .registers = tw_span_of(peek->registers, n_registers * sizeof(uint64_t)),
        .stack = copy_stack(peek, sample->tid),
        /* No 64-bit process has both so low, short of placing a stack there itself. */
        .is_32_bit =
            (peek->registers[STACK_POINTER] | peek->registers[PROGRAM_COUNTER]) <= UINT32_MAX,
    };
    return true;
}
