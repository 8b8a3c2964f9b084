/* tracewire-probes --resolve, on raw packets that this program captures of itself. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <ucontext.h>

#include "common/wire/raw_sample_fields.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "producer/probes/stacks/unwind/maps.h"
#include "tests/support/perfetto.h"
#include "tests/support/report.h"

#define RESOLVE "tracewire-probes --resolve < raw > resolved"

enum {
    WEIGHT_NS = 4000000,
    OTHER_USER = 12345,
};

/* Weak, so that the compiler neither inlines them nor makes copies under other names. */
__attribute__((weak)) void capture(size_t stack_bytes);
__attribute__((weak)) void busy_caller(int n_samples);

static struct tw_bytes trace, part, raw, extra;
static int32_t pid;
static uid_t uid;

static void end_part(uint32_t field) {
    tw_wire_put_bytes(&raw, field, tw_bytes_span(&part));
    tw_bytes_clear(&part);
}

static void end_packet(void) {
    static uint64_t boot_ns;
    const size_t record = tw_wire_begin(&trace, TW_TRACE_PACKET);
    tw_wire_put_varint(&trace, TW_PACKET_TIMESTAMP, boot_ns += WEIGHT_NS);
    tw_wire_put_bytes(&trace, TW_PACKET_RAW_SAMPLES, tw_bytes_span(&raw));
    tw_bytes_append(&trace, tw_bytes_span(&extra).data, extra.size);
    tw_wire_put_varint(&trace, TW_PACKET_TRUSTED_UID, uid);
    tw_wire_put_varint(&trace, TW_PACKET_SEQUENCE_ID, 2);
    tw_wire_put_varint(&trace, TW_PACKET_TRUSTED_PID, (uint32_t)pid);
    tw_wire_end(&trace, record);
    tw_bytes_clear(&raw);
    tw_bytes_clear(&extra);
}

static void put_description(uint32_t version) {
    tw_wire_put_varint(&part, TW_RAW_DESCRIPTION_VERSION, version);
    tw_wire_put_bytes(&part, TW_RAW_DESCRIPTION_TRIGGER_NAME, tw_span_of_text("timer:1000hz"));
    tw_wire_put_varint(&part, TW_RAW_DESCRIPTION_ASKED_HZ, 1000);
    tw_wire_put_varint(&part, TW_RAW_DESCRIPTION_REAL_HZ, 250);
    tw_wire_put_bytes(&part, TW_RAW_DESCRIPTION_PROCESS_NAME, tw_span_of_text("subject"));
    end_part(TW_RAW_DESCRIPTION);
}

/* `program` stands in for this program's own file, unless it is NULL. */
static void put_mappings(const char *program) {
    TW_AUTO(tw_maps_close) struct tw_maps maps;
    tw_maps_open(&maps, getpid());
    for (struct tw_raw_mapping mapping; tw_maps_next(&maps, &mapping);) {
        if (program && strstr(mapping.path, "resolve_filter"))
            mapping = (struct tw_raw_mapping){mapping.start, mapping.end, mapping.file_offset,
                                              .path = program};
        tw_wire_put_varint(&part, TW_RAW_MAPPING_START, mapping.start);
        tw_wire_put_varint(&part, TW_RAW_MAPPING_END, mapping.end);
        tw_wire_put_varint(&part, TW_RAW_MAPPING_FILE_OFFSET, mapping.file_offset);
        tw_wire_put_varint(&part, TW_RAW_MAPPING_DEVICE, mapping.device);
        tw_wire_put_varint(&part, TW_RAW_MAPPING_INODE, mapping.inode);
        tw_wire_put_bytes(&part, TW_RAW_MAPPING_PATH, tw_span_of_text(mapping.path));
        end_part(TW_RAW_MAPPING);
    }
}

static void put_thread(int32_t tid, const char *name) {
    tw_wire_put_varint(&part, TW_RAW_THREAD_TID, (uint32_t)tid);
    tw_wire_put_bytes(&part, TW_RAW_THREAD_NAME, tw_span_of_text(name));
    end_part(TW_RAW_THREAD);
}

static void end_sample(int32_t tid) {
    tw_wire_put_varint(&part, TW_RAW_SAMPLE_TID, (uint32_t)tid);
    tw_wire_put_varint(&part, TW_RAW_SAMPLE_WEIGHT, WEIGHT_NS);
    end_part(TW_RAW_SAMPLE);
    end_packet();
}

/* The stack is read through the kernel, which a sanitizer does not mind. */
void capture(size_t stack_bytes) {
    static const int order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_RIP, REG_R8,  REG_R9,  REG_R10,
                                REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    static uint8_t stack[TW_RAW_MAX_STACK_BYTES];
    static ucontext_t context;
    getcontext(&context);
    greg_t registers[TW_COUNT(order)];
    for (size_t i = 0; i < TW_COUNT(order); i++)
        registers[i] = context.uc_mcontext.gregs[order[i]];
    TW_AUTO_CLOSE int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    const ssize_t size = pread(memory, stack, stack_bytes, context.uc_mcontext.gregs[REG_RSP]);
    ck_assert_int_gt(size, 0);
    tw_wire_put_bytes(&part, TW_RAW_SAMPLE_REGISTERS, tw_span_of(registers, sizeof registers));
    tw_wire_put_bytes(&part, TW_RAW_SAMPLE_STACK, tw_span_of(stack, (size_t)size));
    end_sample(pid);
}

void busy_caller(int n_samples) {
    for (int i = 0; i < n_samples; i++)
        capture(TW_RAW_MAX_STACK_BYTES);
}

static void begin(int32_t as_pid, uid_t as_uid, const char *program) {
    pid = as_pid;
    uid = as_uid;
    put_description(TW_RAW_SAMPLES_VERSION);
    put_mappings(program);
    put_thread(pid, "worker");
    end_packet();
}

static void send_to(FILE *file) {
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(trace.data, 1, trace.size, file), trace.size);
    ck_assert_int_eq(fflush(file), 0);
    tw_bytes_clear(&trace);
}

static const char *resolve(void) {
    FILE *file = fopen("raw", "we");
    send_to(file);
    fclose(file);
    return TW_ASSERT_STATUS(tw_run(RESOLVE), 0).err;
}

static int32_t ended_pid(void) {
    const struct tw_process process = tw_spawn("true");
    tw_wait(process);
    return process.pid;
}

static const json_t *profile_of(struct tw_reported report) {
    return json_array_get(json_object_get(report.json, "profiles"), 0);
}

/* One figure of a named row in a table of the profile; 0 without such a row. */
static uint64_t figure(struct tw_reported report, const char *table, const char *name,
                       const char *key) {
    const json_t *rows = json_object_get(profile_of(report), table);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *text = json_string_value(json_object_get(json_array_get(rows, i), "name"));
        if (text && strcmp(text, name) == 0)
            return tw_json_number(json_array_get(rows, i), key);
    }
    return 0;
}

TW_TEST_ROWS(raw_stacks_become_named_samples, 2) {
    begin(row == 0 ? getpid() : ended_pid(), getuid(), NULL);
    busy_caller(30);
    tw_wire_put_varint(&extra, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_STATE_CLEARED);
    for (int i = 0; i < 10; i++)
        capture(TW_RAW_MAX_STACK_BYTES);
    ck_assert_str_eq(resolve(), "");

    const struct tw_reported report = tw_run_report("resolved");
    ck_assert_str_eq(json_string_value(json_object_get(profile_of(report), "trigger")),
                     "timer:1000hz");
    ck_assert_uint_eq(tw_json_number(profile_of(report), "incomplete_samples"), 0);
    ck_assert_uint_eq(figure(report, "functions", "capture", "self"), UINT64_C(40) * WEIGHT_NS);
    ck_assert_uint_eq(figure(report, "functions", "busy_caller", "total_samples"), 30);
    ck_assert_uint_eq(figure(report, "functions", "main", "total_samples"), 40);
    ck_assert_int_eq((int32_t)figure(report, "threads", "worker", "tid"), pid);
    ck_assert_uint_eq(json_array_size(json_object_get(report.json, "notices")), 0);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report raw"), "tracewire-probes --resolve <");
    if (row == 0 && tw_has_reader())
        ck_assert_str_eq(
            tw_query_clean("resolved",
                           "select count(*) from perf_sample join thread t using (utid) join "
                           "process p using (upid) "
                           "join stack_profile_callsite c on c.id = callsite_id join "
                           "stack_profile_frame f on f.id = c.frame_id "
                           "where f.name = 'capture' and t.name = 'worker' and p.name = 'subject'"),
            "40");
}

TW_TEST(losses_gaps_and_short_stacks_are_told) {
    begin(getpid(), getuid(), NULL);
    busy_caller(2);
    tw_wire_put_varint(&extra, TW_PACKET_PREVIOUS_DROPPED, TW_GAP_ANY);
    tw_wire_put_varint(&raw, TW_RAW_LOST_SAMPLES, 7);
    capture(16);
    const char *warnings = resolve();
    TW_ASSERT_CONTAINS(
        warnings,
        "tracewire: warning: 1 of 3 stacks are incomplete (mostly: stack copy too short)");
    TW_ASSERT_CONTAINS(warnings, "had no room for: 7");
    const struct tw_reported report = tw_run_report("resolved");
    ck_assert_uint_eq(figure(report, "functions", "capture", "self_samples"), 3);
    ck_assert_uint_eq(tw_reported_loss(report, "agent_full"), 7);
    ck_assert_uint_eq(tw_reported_loss(report, "sequence_gaps"), 1);
}

TW_TEST(debug_folders_name_a_stripped_program) {
    tw_run_ok("cp /proc/%d/exe whole && strip -o stripped whole && "
              "id=$(readelf -n whole | sed -n 's|.*Build ID: \\(..\\)|\\1/|p') && "
              "install -D whole debug/.build-id/$id.debug",
              getpid());
    begin(ended_pid(), getuid(), tw_test_keep(realpath("stripped", NULL)));
    busy_caller(2);
    TW_ASSERT_CONTAINS(resolve(), "stripped has no symbols for 2 of 2 samples");
    tw_run_ok(RESOLVE " --debug-folder $PWD/debug");
    ck_assert_uint_eq(
        figure(tw_run_report("resolved"), "functions", "busy_caller", "total_samples"), 2);
}

TW_TEST(root_reads_no_file_that_the_target_only_claims) {
    if (geteuid() != 0)
        tw_test_skip("root");
    tw_run_ok("install -m 640 /proc/%d/exe private", getpid());
    begin(ended_pid(), OTHER_USER, tw_test_keep(realpath("private", NULL)));
    busy_caller(1);
    TW_ASSERT_CONTAINS(resolve(), "its file may not be read");
    ck_assert_uint_eq(figure(tw_run_report("resolved"), "functions", "capture", "self_samples"), 0);
}

TW_TEST_ROWS(all_else_is_copied, 4) {
    static const char *const endings[] = {"", "\x0a\x7f\x40", "\x0a", "not a record"};
    pid = getpid();
    put_description(TW_RAW_SAMPLES_VERSION + 1);
    end_sample(pid);
    tw_wire_put_bytes(&trace, TW_TRACE_PACKET, tw_span_of_text("\xff malformed"));
    const size_t large_bytes = row == 0 ? 9 * TW_MIB : 300 * TW_KIB;
    tw_wire_put_bytes(&trace, TW_TRACE_PACKET,
                      tw_span_of(tw_test_keep(calloc(1, large_bytes)), large_bytes));
    tw_bytes_append(&trace, endings[row], strlen(endings[row]));
    const char *warnings = resolve();
    TW_ASSERT_CONTAINS(warnings, "of a newer agent");
    ck_assert_int_eq(strstr(warnings, "damaged") != NULL, row == 3);
    tw_run_ok("cmp raw resolved");
}

TW_TEST(garbage_spoils_nothing_after_it) {
    unsigned seed = (unsigned)tw_test_seed();
    begin(getpid(), getuid(), NULL);
    capture(2048);
    const struct tw_span sound = tw_span_of(tw_test_keep(malloc(trace.size)), trace.size);
    memcpy((void *)sound.data, trace.data, trace.size);
    for (unsigned i = tw_test_repetitions(20000); i > 0; i--) {
        tw_bytes_clear(&raw);
        struct tw_wire_reader records = tw_wire_reader_of(sound);
        for (struct tw_wire_field record; tw_wire_next(&records, &record);) {
            const struct tw_span parts = tw_wire_find(record.bytes, TW_PACKET_RAW_SAMPLES).bytes;
            tw_bytes_append(&raw, parts.data, parts.size);
        }
        for (int j = 0; j < 8 && raw.size > 0; j++)
            raw.data[(size_t)rand_r(&seed) % raw.size] = (uint8_t)rand_r(&seed);
        end_packet();
    }
    begin(ended_pid(), getuid(), NULL);
    busy_caller(5);
    TW_ASSERT_CONTAINS(resolve(), "malformed raw records");
    const struct tw_reported report = tw_run_report("resolved");
    ck_assert_uint_eq(tw_json_number(report.json, "damaged_packets"), 0);
    ck_assert_uint_eq(figure(report, "functions", "busy_caller", "total_samples"), 5);
}

static bool has_bytes(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && status.st_size > 0;
}

TW_TEST(inner_tids_outlast_their_threads_and_sigint_is_ignored) {
    if (tw_run("unshare -Urpf true").status != 0)
        tw_test_skip("pid namespaces");
    const struct tw_process target = tw_spawn("exec unshare -Urpf sh -c 'read -r pid rest < "
                                              "/proc/self/stat; echo $pid > pid; exec sleep 600'");
    TW_WAIT_UNTIL(has_bytes("pid"));
    pid = (int32_t)strtol(tw_read_file("pid", NULL), NULL, 10);
    ck_assert_int_eq(mkfifo("raw", 0600), 0);
    const struct tw_process filter = tw_spawn("exec " RESOLVE);
    FILE *fifo = fopen("raw", "we");
    put_thread(1, "inner");
    end_sample(1);
    send_to(fifo);
    TW_WAIT_UNTIL(has_bytes("resolved"));

    kill(filter.pid, SIGINT);
    kill(pid, SIGKILL);
    tw_wait(target);
    put_thread(1, "inner");
    put_thread(2, "unseen");
    end_sample(1);
    end_sample(2);
    send_to(fifo);
    fclose(fifo);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_wait(filter), 0).err, "could be looked up: 1");
    const struct tw_reported report = tw_run_report("resolved");
    ck_assert_int_eq((int32_t)figure(report, "threads", "inner", "tid"), pid);
    ck_assert_uint_eq(figure(report, "threads", "inner", "samples"), 2);
    ck_assert_uint_gt(figure(report, "threads", "unseen", "tid"), 1 << 22);
}

TW_TEST(misuse_and_a_full_disk_are_explained) {
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire-probes --resolve --debug-folder"), 2).err,
                       "needs a folder");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire-probes --debug-folder ."), 2).err,
                       "only with --resolve");
    TW_ASSERT_CONTAINS(
        TW_ASSERT_STATUS(tw_run("echo | tracewire-probes --resolve > /dev/full"), 1).err,
        "cannot write the trace");
}
