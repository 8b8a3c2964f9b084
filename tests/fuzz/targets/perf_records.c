/* One record of a perf ring. The first byte chooses what its event samples. The size in the
 * record's header is mended unless that byte says otherwise. */
#include "common/base/bytes.h"
#include "producer/probes/perf/record.h"
#include "tests/fuzz/fuzz.h"

static const uint64_t optional_fields[] = {
    PERF_SAMPLE_PERIOD, PERF_SAMPLE_READ,      PERF_SAMPLE_CALLCHAIN,
    PERF_SAMPLE_RAW,    PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER,
};

enum {
    EVERY_FIELD = (1 << TW_COUNT(optional_fields)) - 1,
    KEEPS_SIZE = 0x80,
};

static uint64_t sample_type_of(unsigned choice) {
    uint64_t type = TW_RECORD_LABEL_FIELDS;
    for (size_t i = 0; i < TW_COUNT(optional_fields); i++)
        type |= choice >> i & 1 ? optional_fields[i] : 0;
    return type;
}

static bool is_within(struct tw_span part, struct tw_span whole) {
    const size_t offset = (uintptr_t)part.data - (uintptr_t)whole.data;
    return part.size == 0 || (offset <= whole.size && part.size <= whole.size - offset);
}

static bool has_text(const char *text, struct tw_span bytes) {
    return is_within(tw_span_of(text, strlen(text) + 1), bytes);
}

static void check_sample(const struct tw_record_sample *sample, struct tw_span bytes) {
    const struct tw_raw_stack *stack = &sample->stack;
    TW_FUZZ_CHECK(is_within(sample->raw, bytes) && is_within(stack->stack, bytes));
    const struct tw_span words[] = {stack->kernel_chain, stack->user_chain, stack->registers};
    for (size_t i = 0; i < TW_COUNT(words); i++)
        TW_FUZZ_CHECK(is_within(words[i], bytes) && words[i].size % sizeof(uint64_t) == 0);
}

static bool parse(unsigned choice, struct tw_span given) {
    TW_AUTO_FREE struct perf_event_header *header = malloc(given.size);
    memcpy(header, given.data, given.size);
    if (given.size >= sizeof *header && !(choice & KEEPS_SIZE))
        header->size = (uint16_t)given.size;
    const struct tw_span bytes = tw_span_of(header, given.size);

    struct tw_record_label label;
    struct tw_record record;
    const bool has_label = tw_record_read_label(bytes, &label);
    if (!tw_record_parse(bytes, sample_type_of(choice), &record))
        return false;
    TW_FUZZ_CHECK(has_label && label.cpu == record.cpu);
    if (record.kind == TW_RECORD_SAMPLE)
        check_sample(&record.sample, bytes);
    if (record.kind == TW_RECORD_NAME)
        TW_FUZZ_CHECK(has_text(record.name.text, bytes));
    if (record.kind == TW_RECORD_MAPPING)
        TW_FUZZ_CHECK(has_text(record.mapping.path, bytes) &&
                      record.mapping.start < record.mapping.end);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 1)
        parse(*data, tw_span_of(data + 1, size - 1));
    return 0;
}

/* ---- Seeds ---- */

#define WORDS(...)                                                                                 \
    tw_span_of((const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

static void append(struct tw_bytes *out, struct tw_span bytes) {
    tw_bytes_append(out, bytes.data, bytes.size);
}

static void add_seed(uint32_t type, struct tw_span body) {
    const struct tw_span label = WORDS(1, 2, 3, 4);
    const struct perf_event_header header = {.type = type};
    TW_AUTO_BYTES struct tw_bytes seed = {0};
    tw_bytes_append(&seed, &(uint8_t){EVERY_FIELD}, 1);
    tw_bytes_append(&seed, &header, sizeof header);
    append(&seed, type == PERF_RECORD_SAMPLE ? label : body);
    append(&seed, type == PERF_RECORD_SAMPLE ? body : label);
    TW_FUZZ_CHECK(parse(EVERY_FIELD, tw_span_of(seed.data + 1, seed.size - 1)));
    tw_fuzz_add_seed(tw_bytes_span(&seed));
}

static void add_sample(void) {
    TW_AUTO_BYTES struct tw_bytes body = {0};
    append(&body, WORDS(1000));      /* the period */
    append(&body, WORDS(2, 10, 20)); /* counters */
    append(&body, WORDS(6, PERF_CONTEXT_KERNEL, 0x100, PERF_CONTEXT_GUEST, 0x200, PERF_CONTEXT_USER,
                        0x300));
    tw_bytes_append(&body, (const uint32_t[]){4, 0}, 8); /* a tracepoint's fields */
    append(&body, WORDS(PERF_SAMPLE_REGS_ABI_64));
    for (int i = 0; i < __builtin_popcountll(TW_SAMPLE_REGISTER_MASK); i++)
        append(&body, WORDS(0));
    append(&body, WORDS(16, 0x400, 0x500, 8)); /* room for a stack, half of it used */
    add_seed(PERF_RECORD_SAMPLE, tw_bytes_span(&body));
}

void tw_fuzz_seeds(void) {
    add_sample();
    add_seed(PERF_RECORD_MMAP2, WORDS(1, 0x1000, 0x2000, 0, 8, 9, 0, 5, '/'));
    add_seed(PERF_RECORD_COMM, WORDS(1, 'n'));
    add_seed(PERF_RECORD_FORK, WORDS(1, 2, 3));
    add_seed(PERF_RECORD_SWITCH_CPU_WIDE, WORDS(1));
    add_seed(PERF_RECORD_LOST, WORDS(1, 2));
}
