/* The parser and the merging of rings, on records built here. */
#include <sys/sysmacros.h>

#include "common/base/random.h"
#include "producer/probes/perf/rings.h"
#include "tests/support/test.h"

#define PAIR(low, high) ((uint64_t)(low) | (uint64_t)(high) << 32)
#define PUT(record, ...)                                                                           \
    put(record, (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))
#define EVERYTHING                                                                                 \
    (TW_RECORD_LABEL_FIELDS | PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN |      \
     PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

struct built {
    struct perf_event_header header;
    uint64_t words[96];
};

static void put(struct built *record, const uint64_t *words, size_t size) {
    memcpy((char *)record + record->header.size, words, size);
    record->header.size = (uint16_t)(record->header.size + size);
}

static struct built begin(uint32_t type, uint16_t misc) {
    return (struct built){.header = {type, misc, sizeof(struct perf_event_header)}};
}

static struct built build_sample(uint64_t copied_bytes) {
    struct built record = begin(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL);
    PUT(&record, 77, PAIR(10, 11), 5000, 1, 250);
    PUT(&record, 3, 1, 20, 30);
    PUT(&record, 5, PERF_CONTEXT_KERNEL, 0xa1, 0xa2, PERF_CONTEXT_USER, 0xb1);
    PUT(&record, PAIR(4, 0x64636261), PERF_SAMPLE_REGS_ABI_64);
    for (int i = 0; i < __builtin_popcountll(TW_SAMPLE_REGISTER_MASK); i++)
        PUT(&record, 9);
    PUT(&record, 24, 0xc1, 0xc2, 0xc3, copied_bytes);
    return record;
}

static struct built build_mapping(uint64_t path) {
    struct built record = begin(PERF_RECORD_MMAP2, 0);
    PUT(&record, PAIR(10, 11), 0x1000, 0x2000, 0x300, PAIR(8, 1), 42, 0, 0, path);
    PUT(&record, PAIR(10, 11), 5000, 1, 77);
    return record;
}

static struct built build_short(uint32_t type, uint16_t misc, uint64_t a, uint64_t b,
                                uint64_t time_ns) {
    struct built record = begin(type, misc);
    PUT(&record, a, b, PAIR(10, 11), time_ns, 1, 77);
    return record;
}

static struct tw_record got;

static bool parse(struct built record) {
    static struct built kept;
    kept = record;
    return tw_record_parse(tw_span_of(&kept, kept.header.size), EVERYTHING, &got);
}

static bool holds(struct tw_span span, size_t n_words, uint64_t first) {
    return span.size == n_words * sizeof first && !memcmp(span.data, &first, sizeof first);
}

TW_TEST(a_sample_has_every_part_and_only_the_stack_that_was_copied) {
    ck_assert(parse(build_sample(16)));
    ck_assert(got.kind == TW_RECORD_SAMPLE && got.pid == 10 && got.tid == 11 && got.cpu == 1);
    ck_assert(got.sample.is_in_kernel && got.sample.period == 250);
    ck_assert(got.sample.counters[0] == 20 && got.sample.counters[1] == 30 &&
              !got.sample.counters[2]);
    ck_assert(holds(got.sample.stack.kernel_chain, 2, 0xa1));
    ck_assert(holds(got.sample.stack.user_chain, 1, 0xb1));
    ck_assert(holds(got.sample.stack.stack, 2, 0xc1));
    ck_assert(tw_span_is(got.sample.raw, "abcd"));
    ck_assert(!parse(build_sample(25)));
}

TW_TEST(the_other_records_have_their_fields) {
    ck_assert(parse(build_mapping(0x612f)) && got.kind == TW_RECORD_MAPPING);
    ck_assert(got.mapping.start == 0x1000 && got.mapping.end == 0x3000 &&
              got.mapping.file_offset == 0x300);
    ck_assert(got.mapping.device == makedev(8, 1) && got.mapping.inode == 42);
    ck_assert_str_eq(got.mapping.path, "/a");
    ck_assert(!parse(build_mapping(UINT64_MAX)));

    ck_assert(parse(build_short(PERF_RECORD_FORK, 0, PAIR(1, 2), PAIR(3, 4), 0)) &&
              got.kind == TW_RECORD_FORK);
    ck_assert(got.pid == 1 && got.parent.pid == 2 && got.tid == 3 && got.parent.tid == 4);
    ck_assert(parse(build_short(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, PAIR(1, 2), 'x', 0)));
    ck_assert(got.kind == TW_RECORD_NAME && got.tid == 2 && got.name.is_exec &&
              !strcmp(got.name.text, "x"));
    ck_assert(parse(
        build_short(PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT, PAIR(1, 2), 0, 0)));
    ck_assert(got.tid == 11 && got.change.is_out && !got.change.is_preempted);
    ck_assert(parse(build_short(PERF_RECORD_LOST, 0, 77, 12, 0)) && got.n_lost == 12);
}

static bool is_within(struct tw_span part, struct tw_span whole) {
    return part.size == 0 ||
           (part.data >= whole.data && part.size <= (size_t)(whole.data + whole.size - part.data));
}

TW_TEST(whatever_is_parsed_from_mutated_bytes_lies_within_them) {
    uint64_t seed = tw_test_seed();
    unsigned n_accepted = 0, n_strayed = 0;
    const unsigned n_rounds = tw_test_repetitions(1000000);
    for (unsigned round = 0; round < n_rounds; round++) {
        struct built record = round % 2 ? build_sample(16) : build_mapping(0x612f);
        if (round % 3 == 0)
            record.header.size = (uint16_t)(1 + tw_random_below(&seed, record.header.size));
        const size_t size = record.header.size;
        TW_AUTO_FREE uint8_t *bytes = memcpy(malloc(size), &record, size);
        for (int i = 0; i < 3; i++)
            bytes[tw_random_below(&seed, size)] =
                (uint8_t)(tw_random_next(&seed) >> (round % 5 ? 60 : 0));
        const struct tw_span whole = tw_span_of(bytes, size);
        if (!tw_record_parse(whole, EVERYTHING, &got))
            continue;
        n_accepted++;
        const struct tw_raw_stack stack = got.sample.stack;
        if (got.kind == TW_RECORD_SAMPLE)
            n_strayed += !is_within(stack.stack, whole) || !is_within(stack.registers, whole) ||
                         !is_within(got.sample.raw, whole) || !is_within(stack.user_chain, whole) ||
                         !is_within(stack.kernel_chain, whole);
        if (got.kind == TW_RECORD_MAPPING)
            n_strayed += !is_within(tw_span_of_text(got.mapping.path), whole);
    }
    ck_assert_uint_eq(n_strayed, 0);
    ck_assert(n_accepted > 0 && n_accepted < n_rounds);
}

enum {
    RING_BYTES = 256
};

static const char *delivered = "";

static void note_time(struct tw_rings *rings, const struct tw_ring *ring) {
    (void)rings;
    delivered = tw_text("%s%d ", delivered, (int)ring->label.time_ns);
}

static void write_at(struct tw_ring *ring, uint64_t time_ns, uint16_t claimed_size) {
    struct built record = build_short(PERF_RECORD_EXIT, 0, 0, 0, time_ns);
    const size_t size = record.header.size;
    record.header.size = claimed_size;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)ring->page + getpagesize())[ring->page->data_head++ % RING_BYTES] =
            ((const uint8_t *)&record)[i];
}

TW_TEST(rings_are_merged_by_time_across_their_ends_and_past_damage) {
    static uint64_t unwrapped[2][RING_BYTES];
    struct tw_ring items[2] = {{.unwrapped = unwrapped[0]}, {.unwrapped = unwrapped[1]}};
    for (size_t i = 0; i < 2; i++)
        items[i].page = tw_test_keep(calloc(1, (size_t)getpagesize() + RING_BYTES));
    struct tw_rings rings = {
        .items = items, .count = 2, .size_bytes = RING_BYTES, .on_record = note_time};
    for (uint64_t base = 0; base < 20; base += 10) {
        for (uint64_t i = 1; i <= 6; i++)
            write_at(&items[i == 1 || i == 4 || i == 5], base + i, 56);
        tw_rings_drain(&rings);
    }
    write_at(&items[0], 21, 0);
    write_at(&items[1], 22, 4096);
    tw_rings_drain(&rings);
    write_at(&items[0], 23, 56);
    tw_rings_drain(&rings);
    ck_assert_str_eq(delivered, "1 2 3 4 5 6 11 12 13 14 15 16 23 ");
    ck_assert_uint_eq(items[1].page->data_tail, items[1].page->data_head);
}
