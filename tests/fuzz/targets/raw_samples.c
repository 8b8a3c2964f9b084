/* A trace with the agent's raw samples, through `tracewire-probes --resolve`.
 *
 * The resolver looks at the processes and files that a trace names, and an input may reach neither.
 * So packets are stamped, as by the service, with our uid and with pids that no process can have;
 * and the two functions that open a path are replaced. The only file there is holds a copy of our
 * vdso, which is small and has both symbols and CFI. */
#include <sys/mman.h>

#include "common/wire/profile_fields.h"
#include "common/wire/raw_sample_fields.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "producer/probes/resolve/filter.h"
#include "producer/probes/resolve/threads.h"
#include "producer/probes/stacks/symbols/locate.h"
#include "producer/probes/stacks/unwind/cfi/machine.h"
#include "tests/fuzz/fuzz.h"

#define LIBRARY "/library.so"
#define CODE_ADDRESS UINT64_C(0x7f0000000000)
#define STACK_ADDRESS UINT64_C(0x7ffc00000000)

enum {
    IMPOSSIBLE_PID_BIT = 2 * TW_MAX_TID,
    MAPPING_BYTES = 0x4000,
};

__typeof__(tw_locate_in) locate_in __asm__("__wrap_tw_locate_in");
__typeof__(tw_locate_mapped) locate_mapped __asm__("__wrap_tw_locate_mapped");

int locate_in(int root, const char *path) {
    (void)root, (void)path;
    return -ENOENT;
}

int locate_mapped(int32_t pid, const struct tw_raw_mapping *mapping) {
    TW_FUZZ_CHECK(pid > TW_MAX_TID);
    if (strcmp(mapping->path, LIBRARY) != 0)
        return -ENOENT;
    return tw_locate_vdso(pid, &(struct tw_raw_mapping){.end = CODE_ADDRESS});
}

/* ---- Stamping. What is malformed stays so, and the resolver copies it unread. ---- */

static void stamp_packet(struct tw_bytes *out, struct tw_span packet) {
    const size_t record = tw_wire_begin(out, TW_TRACE_PACKET);
    tw_wire_put_varint(out, TW_PACKET_TRUSTED_UID, geteuid());
    struct tw_wire_reader reader = tw_wire_reader_of(packet);
    const uint8_t *start = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); start = reader.at) {
        if (field.number == TW_PACKET_TRUSTED_PID)
            tw_wire_put_varint(out, field.number, field.value | IMPOSSIBLE_PID_BIT);
        else if (field.number != TW_PACKET_TRUSTED_UID)
            tw_bytes_append(out, start, (size_t)(reader.at - start));
    }
    tw_bytes_append(out, start, (size_t)(reader.end - start));
    tw_wire_end(out, record);
}

static void stamp_trace(struct tw_bytes *out, struct tw_span trace) {
    struct tw_wire_reader reader = tw_wire_reader_of(trace);
    const uint8_t *start = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); start = reader.at) {
        if (field.number == TW_TRACE_PACKET && field.bytes.data)
            stamp_packet(out, field.bytes);
        else
            tw_bytes_append(out, start, (size_t)(reader.at - start));
    }
    tw_bytes_append(out, start, (size_t)(reader.end - start));
}

/* ---- The target ---- */

struct census {
    size_t n_raw, n_samples, n_malformed;
};

static struct census census_of(struct tw_span trace) {
    struct census census = {0};
    struct tw_wire_reader records = tw_wire_reader_of(trace);
    for (struct tw_wire_field record; tw_wire_next(&records, &record);) {
        struct tw_wire_reader fields = tw_wire_reader_of(record.bytes);
        for (struct tw_wire_field field; tw_wire_next(&fields, &field);) {
            census.n_raw += field.number == TW_PACKET_RAW_SAMPLES;
            census.n_samples += field.number == TW_PACKET_PERF_SAMPLE;
        }
        census.n_malformed += fields.is_malformed;
    }
    census.n_malformed += records.is_malformed;
    return census;
}

/* Notices quote the trace's paths, and go to a terminal. */
static void run_filter(int input, FILE *output) {
    TW_AUTO_FREE char *notices = NULL;
    size_t size = 0;
    FILE *const terminal = stderr;
    stderr = open_memstream(&notices, &size);
    const int rc = tw_resolve_stream(input, output, (struct tw_text_list){0}, NULL);
    fclose(stderr);
    stderr = terminal;
    TW_FUZZ_CHECK(rc == 0);
    for (size_t i = 0; i < size; i++)
        TW_FUZZ_CHECK((uint8_t)notices[i] >= ' ' || notices[i] == '\n');
}

static struct census resolve(struct tw_span given) {
    TW_AUTO_BYTES struct tw_bytes stamped = {0};
    stamp_trace(&stamped, given);
    const struct tw_span trace = tw_bytes_span(&stamped);
    TW_AUTO_CLOSE int input = memfd_create("trace", MFD_CLOEXEC);
    TW_FUZZ_CHECK(pwrite(input, trace.data, trace.size, 0) == (ssize_t)trace.size);

    TW_AUTO_FREE char *resolved = NULL;
    size_t size = 0;
    FILE *output = open_memstream(&resolved, &size);
    run_filter(input, output);
    fclose(output);

    const struct census before = census_of(trace), after = census_of(tw_span_of(resolved, size));
    TW_FUZZ_CHECK(after.n_malformed == before.n_malformed && after.n_raw <= before.n_raw);
    /* A raw packet holds a sample and a loss at most. */
    TW_FUZZ_CHECK(after.n_samples <= before.n_samples + 2 * (before.n_raw - after.n_raw));
    TW_FUZZ_CHECK(after.n_raw < before.n_raw || tw_span_equal(trace, tw_span_of(resolved, size)));
    return after;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 0)
        resolve(tw_span_of(data, size));
    return 0;
}

/* ---- Seeds ---- */

/* Empties `raw`. */
static void put_packet(struct tw_bytes *trace, struct tw_bytes *raw) {
    const size_t record = tw_wire_begin(trace, TW_TRACE_PACKET);
    tw_wire_put_varint(trace, TW_PACKET_TIMESTAMP, trace->size);
    tw_wire_put_varint(trace, TW_PACKET_SEQUENCE_ID, 2);
    tw_wire_put_varint(trace, TW_PACKET_TRUSTED_PID, 1);
    tw_wire_put_bytes(trace, TW_PACKET_RAW_SAMPLES, tw_bytes_span(raw));
    tw_wire_end(trace, record);
    tw_bytes_clear(raw);
}

static void put_introduction(struct tw_bytes *raw) {
    const size_t description = tw_wire_begin(raw, TW_RAW_DESCRIPTION);
    tw_wire_put_varint(raw, TW_RAW_DESCRIPTION_VERSION, TW_RAW_SAMPLES_VERSION);
    tw_wire_put_bytes(raw, TW_RAW_DESCRIPTION_TRIGGER_NAME, tw_span_of_text("cpu"));
    tw_wire_put_varint(raw, TW_RAW_DESCRIPTION_ASKED_HZ, 99);
    tw_wire_put_bytes(raw, TW_RAW_DESCRIPTION_PROCESS_NAME, tw_span_of_text("shop"));
    tw_wire_end(raw, description);
    const size_t thread = tw_wire_begin(raw, TW_RAW_THREAD);
    tw_wire_put_varint(raw, TW_RAW_THREAD_TID, 1);
    tw_wire_put_bytes(raw, TW_RAW_THREAD_NAME, tw_span_of_text("main"));
    tw_wire_put_varint(raw, TW_RAW_THREAD_IS_MAIN, true);
    tw_wire_end(raw, thread);
}

static void put_mapping(struct tw_bytes *raw, uint64_t start, const char *path) {
    const size_t mapping = tw_wire_begin(raw, TW_RAW_MAPPING);
    tw_wire_put_varint(raw, TW_RAW_MAPPING_START, start);
    tw_wire_put_varint(raw, TW_RAW_MAPPING_END, start + MAPPING_BYTES);
    tw_wire_put_varint(raw, TW_RAW_MAPPING_FILE_OFFSET, 0);
    tw_wire_put_bytes(raw, TW_RAW_MAPPING_PATH, tw_span_of_text(path));
    tw_wire_end(raw, mapping);
}

/* The stack is a chain of two frame records, which return to near `pc`. */
static void put_sample(struct tw_bytes *raw, uint64_t pc) {
    uint64_t registers[TW_N_REGISTERS];
    for (unsigned i = 0; i < TW_N_REGISTERS; i++)
        registers[i] = tw_register_sampled_at(i) == TW_REGISTER_PC ? pc : STACK_ADDRESS;
    const uint64_t stack[] = {STACK_ADDRESS + 16, pc + 0x40, 0, pc + 0x80};
    const size_t sample = tw_wire_begin(raw, TW_RAW_SAMPLE);
    tw_wire_put_varint(raw, TW_RAW_SAMPLE_TID, 1);
    tw_wire_put_varint(raw, TW_RAW_SAMPLE_WEIGHT, 1000);
    tw_wire_put_bytes(raw, TW_RAW_SAMPLE_REGISTERS, tw_span_of(registers, sizeof registers));
    tw_wire_put_bytes(raw, TW_RAW_SAMPLE_STACK, tw_span_of(stack, sizeof stack));
    tw_wire_end(raw, sample);
}

static void add_seed(const char *path) {
    TW_AUTO_BYTES struct tw_bytes trace = {0}, raw = {0};
    put_introduction(&raw);
    put_mapping(&raw, CODE_ADDRESS, path);
    put_sample(&raw, CODE_ADDRESS + 0x900);
    put_packet(&trace, &raw);
    put_mapping(&raw, CODE_ADDRESS + MAPPING_BYTES / 2, "/gone.so (deleted)");
    put_sample(&raw, CODE_ADDRESS + 0xb00);
    tw_wire_put_varint(&raw, TW_RAW_LOST_SAMPLES, 3);
    put_packet(&trace, &raw);

    const struct census census = resolve(tw_bytes_span(&trace));
    TW_FUZZ_CHECK(census.n_raw == 0 && census.n_samples >= 2);
    tw_fuzz_add_seed(tw_bytes_span(&trace));
}

void tw_fuzz_seeds(void) {
    add_seed(LIBRARY);
    add_seed("[vdso]");
    add_seed("//anon");
    add_seed("/missing.so");
}
