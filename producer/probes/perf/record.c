#include "producer/probes/perf/record.h"

#include <sys/sysmacros.h>

enum {
    WORD_BYTES = sizeof(uint64_t),
    LABEL_BYTES = 4 * WORD_BYTES,
};

/* Reading past the end is sticky and gives zeros, so a parser checks once. */
struct cursor {
    struct tw_span rest;
    bool failed;
};

static struct tw_span take(struct cursor *in, uint64_t count, size_t item_bytes) {
    if (count > in->rest.size / item_bytes) {
        *in = (struct cursor){.failed = true};
        return (struct tw_span){0};
    }
    const struct tw_span taken = {in->rest.data, (size_t)count * item_bytes};
    if (taken.size > 0)
        in->rest = tw_span_of(taken.data + taken.size, in->rest.size - taken.size);
    return taken;
}

static void take_into(struct cursor *in, void *value, size_t size) {
    const struct tw_span bytes = take(in, 1, size);
    if (bytes.data)
        memcpy(value, bytes.data, size);
}

static uint64_t take_u64(struct cursor *in) {
    uint64_t value = 0;
    take_into(in, &value, sizeof value);
    return value;
}

static uint32_t take_u32(struct cursor *in) {
    uint32_t value = 0;
    take_into(in, &value, sizeof value);
    return value;
}

static int32_t take_id(struct cursor *in) {
    return (int32_t)take_u32(in);
}

static const char *take_text(struct cursor *in) {
    in->failed |= in->rest.size == 0 || !memchr(in->rest.data, '\0', in->rest.size);
    return (const char *)in->rest.data;
}

/* A sample begins with its label, and any other record ends with it. Leaves the rest in `body`. */
static bool split(struct tw_span bytes, struct perf_event_header *header,
                  struct tw_record_label *label, struct cursor *body) {
    if (bytes.size < sizeof *header + LABEL_BYTES)
        return false;
    *body = (struct cursor){.rest = bytes};
    take_into(body, header, sizeof *header);
    const bool is_sample = header->type == PERF_RECORD_SAMPLE;
    struct cursor in = {.rest = take(body, is_sample ? LABEL_BYTES : body->rest.size, 1)};
    if (is_sample)
        label->event_id = take_u64(&in);
    else
        body->rest = take(&in, in.rest.size - LABEL_BYTES, 1);
    label->pid = take_id(&in);
    label->tid = take_id(&in);
    label->time_ns = take_u64(&in);
    label->cpu = take_u32(&in);
    take_u32(&in);
    if (!is_sample)
        label->event_id = take_u64(&in);
    return header->size == bytes.size;
}

bool tw_record_read_label(struct tw_span bytes, struct tw_record_label *label) {
    return split(bytes, &(struct perf_event_header){0}, label, &(struct cursor){0});
}

/* The first value is the leader's own. */
static void take_counters(struct cursor *in, struct tw_record_sample *sample) {
    const uint64_t count = take_u64(in);
    struct cursor values = {.rest = take(in, count, WORD_BYTES)};
    take_u64(&values);
    for (size_t i = 0; i < TW_MAX_SAMPLE_COUNTERS; i++)
        sample->counters[i] = take_u64(&values);
}

/* A marker says whose addresses follow. A guest's are of no use to us. */
static void take_chains(struct cursor *in, struct tw_raw_stack *stack) {
    const uint64_t count = take_u64(in);
    struct cursor entries = {.rest = take(in, count, WORD_BYTES)};
    for (struct tw_span *chain = NULL; entries.rest.size > 0;) {
        const uint64_t entry = take_u64(&entries);
        if (entry < PERF_CONTEXT_MAX) {
            if (chain)
                chain->size += WORD_BYTES;
            continue;
        }
        chain = entry == PERF_CONTEXT_KERNEL ? &stack->kernel_chain
                : entry == PERF_CONTEXT_USER ? &stack->user_chain
                                             : NULL;
        if (chain)
            *chain = tw_span_of(entries.rest.data, 0);
    }
}

/* A kernel thread has no registers, and then no stack. */
static void take_registers(struct cursor *in, struct tw_raw_stack *stack) {
    const uint64_t abi = take_u64(in);
    stack->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
    if (abi != PERF_SAMPLE_REGS_ABI_NONE)
        stack->registers =
            take(in, (uint64_t)__builtin_popcountll(TW_SAMPLE_REGISTER_MASK), WORD_BYTES);
}

static void take_stack(struct cursor *in, struct tw_raw_stack *stack) {
    const uint64_t room_bytes = take_u64(in);
    if (room_bytes == 0)
        return;
    const struct tw_span room = take(in, room_bytes, 1);
    const uint64_t copied_bytes = take_u64(in);
    in->failed |= copied_bytes > room.size;
    stack->stack = tw_span_of(room.data, (size_t)copied_bytes);
}

static void take_sample(struct cursor *in, uint64_t type, struct tw_record_sample *sample) {
    if (type & PERF_SAMPLE_PERIOD)
        sample->period = take_u64(in);
    if (type & PERF_SAMPLE_READ)
        take_counters(in, sample);
    if (type & PERF_SAMPLE_CALLCHAIN)
        take_chains(in, &sample->stack);
    if (type & PERF_SAMPLE_RAW)
        sample->raw = take(in, take_u32(in), 1);
    if (type & PERF_SAMPLE_REGS_USER)
        take_registers(in, &sample->stack);
    if (type & PERF_SAMPLE_STACK_USER)
        take_stack(in, &sample->stack);
}

static void take_mapping(struct cursor *in, struct tw_record *record) {
    struct tw_raw_mapping *const mapping = &record->mapping;
    record->pid = take_id(in);
    record->tid = take_id(in);
    mapping->start = take_u64(in);
    mapping->end = mapping->start + take_u64(in);
    mapping->file_offset = take_u64(in);
    const uint32_t major = take_u32(in), minor = take_u32(in);
    mapping->device = makedev(major, minor);
    mapping->inode = take_u64(in);
    take(in, 2, WORD_BYTES); /* the inode's generation, protection and flags */
    mapping->path = take_text(in);
    in->failed |= mapping->end <= mapping->start;
}

static enum tw_record_kind take_body(struct cursor *in, struct perf_event_header header,
                                     uint64_t sample_type, struct tw_record *record) {
    switch (header.type) {
    case PERF_RECORD_SAMPLE:
        record->sample.is_in_kernel =
            (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
        take_sample(in, sample_type, &record->sample);
        return TW_RECORD_SAMPLE;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        record->change.is_out = header.misc & PERF_RECORD_MISC_SWITCH_OUT;
        record->change.is_preempted = header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        return TW_RECORD_SWITCH;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->pid = take_id(in);
        record->parent.pid = take_id(in);
        record->tid = take_id(in);
        record->parent.tid = take_id(in);
        return header.type == PERF_RECORD_FORK ? TW_RECORD_FORK : TW_RECORD_EXIT;
    case PERF_RECORD_COMM:
        record->pid = take_id(in);
        record->tid = take_id(in);
        record->name.text = take_text(in);
        record->name.is_exec = header.misc & PERF_RECORD_MISC_COMM_EXEC;
        return TW_RECORD_NAME;
    case PERF_RECORD_MMAP2:
        take_mapping(in, record);
        return TW_RECORD_MAPPING;
    case PERF_RECORD_LOST:
        take_u64(in); /* the event that came next */
        record->n_lost = take_u64(in);
        return TW_RECORD_LOST;
    case PERF_RECORD_THROTTLE:
        return TW_RECORD_THROTTLE;
    default:
        return TW_RECORD_OTHER;
    }
}

bool tw_record_parse(struct tw_span bytes, uint64_t sample_type, struct tw_record *record) {
    struct perf_event_header header = {0};
    struct tw_record_label label;
    struct cursor body;
    if (!split(bytes, &header, &label, &body))
        return false;
    *record = (struct tw_record){.pid = label.pid, .tid = label.tid, .cpu = label.cpu};
    record->kind = take_body(&body, header, sample_type, record);
    return !body.failed;
}
