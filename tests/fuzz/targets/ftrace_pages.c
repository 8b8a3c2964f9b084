/* Pages of a kernel ring buffer, through a session's decoder. The first byte chooses the kernel and
 * the session's options. The decoder's four calls to the SDK come here, where its packets are
 * counted. */
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "producer/probes/ftrace/decode/decoder.h"
#include "producer/probes/ftrace/decode/format/page.h"
#include "producer/probes/ftrace/decode/tasks.h"
#include "tests/fuzz/fuzz.h"

enum option {
    HAS_SHORT_WORDS = 1,
    IS_COMPACT = 2,
    CHOOSES_THREADS = 4,
    FILTERS_EVENTS = 8,
    DROPS_PACKETS = 16,
    REPEATS_PAGES = 32, /* so that a short input fills a bundle */
};

enum {
    PAGE_BYTES = 1024,
    REPEATED_BYTES = 128 * PAGE_BYTES,
    COMMON_BYTES = 8,
    MIN_ENTRY_BYTES = 4 + COMMON_BYTES,
    WORD = 255, /* as the size of a field */
    TID = 7,

    BUNDLE_EVENT = 2,
    BUNDLE_COMPACT_SCHED = 4,
};

#define STRING_ADDRESS "0xffffffff81000000"

/* Each role of an event, and each way to store a field. An event's id is its place, from 1. */
static const struct event {
    const char *group, *name;
    struct field {
        const char *declaration;
        unsigned size;
    } fields[8];
} events[] = {
    {"sched",
     "sched_switch",
     {{"char prev_comm[16]", 16},
      {"pid_t prev_pid", 4},
      {"int prev_prio", 4},
      {"long prev_state", WORD},
      {"char next_comm[16]", 16},
      {"pid_t next_pid", 4},
      {"int next_prio", 4}}},
    {"sched",
     "sched_waking",
     {{"__data_loc char[] comm", 4}, {"pid_t pid", 4}, {"int prio", 4}, {"int target_cpu", 4}}},
    {"sched", "sched_process_exec", {{"__data_loc char[] filename", 4}, {"pid_t pid", 4}}},
    {"sched", "sched_process_fork", {{"char child_comm[16]", 16}, {"pid_t child_pid", 4}}},
    {"sched", "sched_process_free", {{"__rel_loc char[] comm", 4}, {"pid_t pid", 4}}},
    {"task",
     "task_newtask",
     {{"pid_t pid", 4}, {"char comm[16]", 16}, {"unsigned long clone_flags", WORD}}},
    {"task", "task_rename", {{"char newcomm[16]", 16}}},
    {"power", "suspend_resume", {{"const char * action", WORD}, {"int val", 4}}},
    {"workqueue", "workqueue_execute_start", {{"void * work", WORD}, {"void * function", WORD}}},
    {"raw_syscalls", "sys_enter", {{"long id", WORD}, {"u64 args[2]", 16}}},
    {"ftrace", "print", {{"unsigned long ip", WORD}, {"char buf[]", 0}}},
    {"other",
     "generic",
     {{"void * pointer", WORD},
      {"unsigned long word", WORD},
      {"short small", 2},
      {"u8 bytes[10]", 10},
      {"__data_loc u64[] items", 4},
      {"__rel_loc char[] text", 4},
      {"int rest[]", 0}}},
};

/* ---- In place of the SDK ---- */

static struct recording {
    bool drops_packets;
    uint64_t n_packets, n_events, n_events_in_packet;
} recording;

static uint64_t count_varints(struct tw_span packed) {
    uint64_t count = 0, value;
    for (size_t at = 0; at < packed.size; count++) {
        const uint8_t *next = tw_varint_read(packed.data + at, packed.data + packed.size, &value);
        TW_FUZZ_CHECK(next);
        at = (size_t)(next - packed.data);
    }
    return count;
}

/* Each column has a value for each row. */
static uint64_t count_rows(struct tw_span compact, const uint32_t *columns) {
    const uint64_t n_rows = count_varints(tw_wire_find(compact, *columns).bytes);
    while (*++columns)
        TW_FUZZ_CHECK(count_varints(tw_wire_find(compact, *columns).bytes) == n_rows);
    return n_rows;
}

static uint64_t count_events(struct tw_span bundle) {
    const struct tw_span compact = tw_wire_find(bundle, BUNDLE_COMPACT_SCHED).bytes;
    uint64_t count = count_rows(compact, (const uint32_t[]){1, 2, 3, 4, 6, 0}) +
                     count_rows(compact, (const uint32_t[]){7, 8, 9, 10, 11, 12, 0});
    struct tw_wire_reader reader = tw_wire_reader_of(bundle);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        count += field.number == BUNDLE_EVENT;
    TW_FUZZ_CHECK(!reader.is_malformed);
    return count;
}

__typeof__(tw_packet_begin) begin_packet __asm__("__wrap_tw_packet_begin");
__typeof__(tw_packet_varint) put_varint __asm__("__wrap_tw_packet_varint");
__typeof__(tw_packet_bytes) put_bytes __asm__("__wrap_tw_packet_bytes");
__typeof__(tw_packet_end) end_packet __asm__("__wrap_tw_packet_end");

struct tw_packet *begin_packet(struct tw_data_source *source, uint64_t instance) {
    (void)source, (void)instance;
    return (void *)&recording;
}

void put_varint(struct tw_packet *packet, uint32_t field, uint64_t value) {
    (void)packet, (void)field, (void)value;
}

void put_bytes(struct tw_packet *packet, uint32_t field, const void *data, size_t size) {
    (void)packet;
    if (field == TW_PACKET_FTRACE_EVENTS)
        recording.n_events_in_packet = count_events(tw_span_of(data, size));
}

int end_packet(struct tw_packet *packet) {
    (void)packet;
    if (recording.drops_packets && recording.n_packets++ % 2 == 0)
        return -ENOBUFS;
    recording.n_events += recording.n_events_in_packet;
    return 0;
}

/* ---- The kernel ---- */

static unsigned word_bytes_of(unsigned options) {
    return options & HAS_SHORT_WORDS ? 4 : 8;
}

static unsigned size_of(const struct field *field, unsigned word_bytes) {
    return field->size == WORD ? word_bytes : field->size;
}

static void define(struct tw_ftrace_formats *formats, int id, unsigned word_bytes) {
    const struct event *event = &events[id - 1];
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_bytes_printf(&text,
                    "name: %s\nID: %d\nformat:\n"
                    "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
                    "\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n"
                    "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n",
                    event->name, id);
    unsigned offset = COMMON_BYTES;
    for (const struct field *field = event->fields; field->declaration; field++) {
        tw_bytes_printf(&text, "\tfield:%s;\toffset:%u;\tsize:%u;\tsigned:%d;\n",
                        field->declaration, offset, size_of(field, word_bytes),
                        strchr("ilps", *field->declaration) != NULL);
        offset += size_of(field, word_bytes);
    }
    tw_bytes_printf(&text, "\nprint fmt: \"\"\n");
    TW_FUZZ_CHECK(tw_ftrace_formats_add(formats, event->group, (char *)text.data, NULL) == id);
}

static const struct tw_ftrace_formats *formats_of(unsigned word_bytes) {
    static struct tw_ftrace_formats *kernels[2];
    struct tw_ftrace_formats **formats = &kernels[word_bytes == 8];
    if (*formats)
        return *formats;
    TW_AUTO_BYTES struct tw_bytes header = {0};
    tw_bytes_printf(&header,
                    "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
                    "\tfield: local_t commit;\toffset:8;\tsize:%u;\tsigned:1;\n"
                    "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
                    "\tfield: char data;\toffset:%u;\tsize:%u;\tsigned:0;\n",
                    word_bytes, 8 + word_bytes, PAGE_BYTES - 8 - word_bytes);
    TW_FUZZ_CHECK(tw_ftrace_formats_new(formats, (char *)header.data, NULL) == 0);
    TW_FUZZ_CHECK(tw_ftrace_formats_set_strings(*formats, STRING_ADDRESS " : \"resume\"\n") == 0);
    for (int id = 1; id <= (int)TW_COUNT(events); id++)
        define(*formats, id, word_bytes);
    return *formats;
}

/* ---- The target ---- */

static struct tw_ftrace_decoder *new_decoder(unsigned options) {
    /* Two rules that both refuse: the prefix "x", and atrace's type "B". */
    static const uint8_t filter[] = {10, 3, 10, 1, 'x', 10, 5, 26, 3, 10, 1, 'B'};
    const bool filters = options & FILTERS_EVENTS;
    const struct tw_ftrace_decoder_options chosen = {
        .start_ns = filters ? 100 : 0,
        .print_filter = tw_span_of(filter, filters ? sizeof filter : 0),
        .syscalls = (const uint32_t[]){0, TID},
        .n_syscalls = filters ? 2 : 0,
        .tids = (const int32_t[]){TID},
        .n_tids = options & CHOOSES_THREADS ? 1 : 0,
        .compact_sched = options & IS_COMPACT};
    struct tw_ftrace_decoder *decoder;
    TW_FUZZ_CHECK(
        tw_ftrace_decoder_new(&decoder, formats_of(word_bytes_of(options)), &chosen, NULL) == 0);
    for (int id = 1; id <= (int)TW_COUNT(events); id++)
        TW_FUZZ_CHECK(tw_ftrace_decoder_select(decoder, id) == 0);
    return decoder;
}

static void decode(struct tw_ftrace_decoder *decoder, struct tw_span pages) {
    tw_ftrace_decoder_write(decoder, 0, pages.data, pages.size);
    const struct tw_ftrace_decoder_stats stats = tw_ftrace_decoder_stats(decoder);
    TW_FUZZ_CHECK(stats.n_events == recording.n_events);
    TW_FUZZ_CHECK(stats.n_events + stats.n_dropped_events <= pages.size / MIN_ENTRY_BYTES);
    TW_FUZZ_CHECK(stats.n_dropped_events == 0 || recording.drops_packets);
    size_t n_tasks;
    const struct tw_task *tasks = tw_ftrace_decoder_take_tasks(decoder, &n_tasks);
    for (size_t i = 0; i < n_tasks; i++)
        TW_FUZZ_CHECK(tasks[i].tid > 0 && tasks[i].tid < TW_FTRACE_MAX_TIDS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    const unsigned options = *data;
    struct tw_span pages = tw_span_of(data + 1, size - 1);
    TW_AUTO_BYTES struct tw_bytes repeated = {0};
    if (options & REPEATS_PAGES && pages.size >= PAGE_BYTES) {
        while (repeated.size < REPEATED_BYTES)
            tw_bytes_append(&repeated, pages.data, pages.size / PAGE_BYTES * PAGE_BYTES);
        pages = tw_bytes_span(&repeated);
    }
    recording = (struct recording){.drops_packets = options & DROPS_PACKETS};
    struct tw_ftrace_decoder *decoder = new_decoder(options);
    decode(decoder, pages);
    tw_ftrace_decoder_free(decoder);
    return 0;
}

/* ---- Seeds ---- */

static void put_number(struct tw_bytes *out, uint64_t value, unsigned size) {
    const size_t skipped = BYTE_ORDER == BIG_ENDIAN ? sizeof value - size : 0;
    tw_bytes_append(out, (const uint8_t *)&value + skipped, size);
}

static void put_entry(struct tw_bytes *out, unsigned type) {
    const struct tw_ftrace_entry entry = {.type = type & 31, .delta_ns = 5};
    tw_bytes_append(out, &entry, sizeof entry);
}

/* Every array and text of the record is the same one, and those of no fixed size follow it. */
static void put_record(struct tw_bytes *out, int id, unsigned word_bytes) {
    static const char text[16] = "B|7|/bin/name";
    const struct field *const fields = events[id - 1].fields;
    unsigned end = COMMON_BYTES;
    for (const struct field *field = fields; field->declaration; field++)
        end += size_of(field, word_bytes);
    put_entry(out, (unsigned)(end + sizeof text) / 4);
    const size_t start = out->size;
    put_number(out, (uint64_t)id, 2);
    put_number(out, 0, 2);
    put_number(out, TID, 4);
    for (const struct field *field = fields; field->declaration; field++) {
        const unsigned size = size_of(field, word_bytes);
        const size_t base = strstr(field->declaration, "__rel_loc") ? out->size - start + size : 0;
        if (strstr(field->declaration, "_loc "))
            put_number(out, sizeof text << 16 | (end - base), size);
        else if (strchr(field->declaration, '['))
            tw_bytes_append(out, text, size);
        else if (strchr(field->declaration, '*'))
            put_number(out, strtoull(STRING_ADDRESS, NULL, 16), size);
        else
            put_number(out, TID, size);
    }
    tw_bytes_append(out, text, sizeof text);
}

static void add_seed(unsigned options) {
    const unsigned word_bytes = word_bytes_of(options);
    TW_AUTO_BYTES struct tw_bytes entries = {0}, seed = {0};
    for (unsigned type = TW_FTRACE_PADDING; type <= TW_FTRACE_TIME_STAMP; type++) {
        put_entry(&entries, type);
        put_number(&entries, 4, 4);
    }
    for (int id = 1; id <= (int)TW_COUNT(events); id++)
        put_record(&entries, id, word_bytes);
    put_number(&seed, options, 1);
    put_number(&seed, 1000, 8);
    put_number(&seed, entries.size, word_bytes);
    tw_bytes_append(&seed, entries.data, entries.size);
    while (options & REPEATS_PAGES && seed.size <= PAGE_BYTES)
        put_number(&seed, 0, 1);

    LLVMFuzzerTestOneInput(seed.data, seed.size);
    TW_FUZZ_CHECK(recording.n_events >= TW_COUNT(events) - 1); /* the filter takes one */
    tw_fuzz_add_seed(tw_bytes_span(&seed));
}

void tw_fuzz_seeds(void) {
    add_seed(0);
    add_seed(IS_COMPACT);
    add_seed(IS_COMPACT | HAS_SHORT_WORDS);
    add_seed(CHOOSES_THREADS | FILTERS_EVENTS);
    add_seed(IS_COMPACT | REPEATS_PAGES | DROPS_PACKETS);
}
