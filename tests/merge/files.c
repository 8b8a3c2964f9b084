/* What goes into a merge comes out once, whatever the files are like. */
#include <signal.h>
#include <sys/mman.h>

#include "common/base/random.h"
#include "common/wire/alignment_fields.h"
#include "tests/merge/hosts.h"
#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"

static void build_sample(unsigned n_events) {
    uint64_t random = tw_test_seed();
    build_random_trace(&random, n_events);
}

TW_TEST(the_same_file_and_merges_of_merges_stay_apart) {
    build_sample(5000);
    const struct tw_reported alone = report_built();
    tw_run_ok("tracewire merge trace trace -o two && tracewire merge two two -o four");
    const struct tw_reported merged = tw_run_report("four");
    ck_assert_uint_eq(merged.events, 4 * alone.events);
    ck_assert_uint_eq(merged.n_processes, 4 * alone.n_processes);
    const json_t *slices = json_object_get(alone.json, "slices");
    ck_assert_uint_gt(json_array_size(slices), 1);
    for (size_t i = 0; i < json_array_size(slices); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(slices, i), "name"));
        ck_assert_uint_eq(tw_reported_slice(merged, name, "self_ns"),
                          4 * tw_reported_slice(alone, name, "self_ns"));
    }
    ck_assert_str_eq(json_string_value(machine_value(merged, 3, "name")), "trace#2#4");
    tw_assert_perfetto_agrees(merged, "four");
}

TW_TEST(real_recordings_by_us_and_by_perfetto_keep_every_slice) {
    tw_run_ok("tracewire record -o ours -- tracewire-example --index");
    const struct tw_process traced = tw_start_traced();
    tw_write_file("config", "buffers { size_kb: 4096 } compression_type: COMPRESSION_TYPE_DEFLATE "
                            "data_sources { config { name: 'track_event' } }");
    tw_run_ok("tracewire record -c config -o theirs -- tracewire-example --index");
    tw_signal_and_wait(traced, SIGTERM);
    tw_run_ok("tracewire merge theirs ours -o both");
    const struct tw_reported both = tw_run_report("both");
    ck_assert_uint_eq(both.events, tw_run_report("ours").events + tw_run_report("theirs").events);
    if (tw_has_reader())
        ck_assert_str_eq(tw_query_clean("both", "SELECT count(*) FROM slice s JOIN thread_track t "
                                                "ON s.track_id = t.id JOIN thread USING (utid) "
                                                "WHERE s.name = 'handle request' "
                                                "GROUP BY thread.machine_id ORDER BY min(ts)"),
                         "600\n600");
}

TW_TEST(a_file_that_is_cut_short_spoils_nothing_after_it) {
    struct writer writer = start_writer(7, 8);
    slice(&writer, 0, 10, "work");
    begin(&writer, 20, "work");
    save(built.size);
    const struct tw_outcome outcome =
        tw_run("head -c -1 trace >cut && tracewire merge cut trace -o - >all");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 0).err, "cut is cut short");
    const struct tw_reported report = tw_run_report("all");
    ck_assert_uint_eq(report.events, 2 + 3);
    ck_assert_str_eq(report.warnings, "");
}

TW_TEST(a_pipe_is_copied_to_tmpdir_and_leaves_nothing_there) {
    build_sample(100);
    const struct tw_reported alone = report_built();
    const char *command = "cat trace | TMPDIR=room tracewire merge - -o all";
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s", command), 1).err,
                       "cannot make a file in room");
    tw_run_ok("mkdir room && %s && rmdir room", command);
    ck_assert_uint_eq(tw_run_report("all").events, alone.events);
}

static const struct {
    const char *arguments, *message;
    int status;
} refusals[] = {
    {"trace missing -o old", "cannot open missing", 1},
    {"trace text -o old", "text is not a Perfetto trace", 1},
    {"trace /dev/null -o old", "is empty", 1},
    {"trace . -o old", "Is a directory", 1},
    {"trace later -o old", "format 2", 1},
    {"trace old -o old", "both an input and the output", 1},
    {"trace -o /dev/full", "/dev/full", 1},
    {"trace", "-o FILE", 2},
    {"-o old", "name the traces", 2},
};

TW_TEST_ROWS(a_refusal_says_why_and_leaves_the_old_output, TW_COUNT(refusals)) {
    const size_t packet = open_packet(1);
    const uint8_t version[] = {TW_TAG(TW_ALIGNMENT_VERSION, TW_WIRE_VARINT), 2};
    tw_wire_put_bytes(&built, TW_PACKET_ALIGNMENT, tw_span_of(version, sizeof version));
    tw_wire_end(&built, packet);
    save_as("later");
    build_sample(10);
    save(built.size);
    tw_write_file("text", "no trace\n");
    tw_write_file("old", "precious");
    const struct tw_outcome outcome = tw_run("tracewire merge %s", refusals[row].arguments);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, refusals[row].status).err, refusals[row].message);
    ck_assert_str_eq(tw_read_file("old", NULL), "precious");
}

static int count_packet(void *count, struct tw_span packet) {
    *(uint64_t *)count += packet.size > 0;
    return 0;
}

TW_TEST(damaged_inputs_give_a_well_formed_trace_or_nothing) {
    const struct host host = {.boot_ns = HOUR_NS};
    build_host(&host);
    build_host(&(struct host){.boot_ns = 2 * HOUR_NS, .relay_id = 5, .relay_host = &host});
    tw_alignment_put_record(&built, "web", &(struct tw_clock_measurement){5, 5, "nats"}, 1);
    uint64_t random = tw_test_seed();
    for (unsigned i = 0; i < tw_test_repetitions(3000); i++) {
        TW_AUTO_CLOSE int in = memfd_create("in", MFD_CLOEXEC);
        ck_assert_int_eq(pwrite(in, built.data, built.size, 0), (ssize_t)built.size);
        for (int n = 0; n < 3; n++) {
            const uint8_t byte = (uint8_t)tw_random_next(&random);
            ck_assert_int_eq(pwrite(in, &byte, 1, (off_t)tw_random_below(&random, built.size)), 1);
        }
        FILE *out = fdopen(memfd_create("out", MFD_CLOEXEC), "w+");
        TW_AUTO_MERGE struct tw_merge *merge = tw_merge_new(out);
        const int rc = tw_merge_add(merge, &(struct tw_merge_input){.fd = in, .label = "in"},
                                    &(struct tw_trace_flaws){0}, NULL);
        ck_assert(rc == 0 || (rc == -EBADMSG && ftell(out) == 0));
        ck_assert_int_eq(tw_merge_finish(merge, NULL), 0);
        ck_assert_int_eq(fseek(out, 0, SEEK_SET), 0);
        size_t n_machines;
        const struct tw_merged_machine *machines = tw_merge_borrow_machines(merge, &n_machines);
        uint64_t n_expected = 0, n_found = 0;
        for (size_t at = 0; at < n_machines; at++)
            n_expected += 3 + machines[at].n_packets + machines[at].n_flow_markers +
                          (machines[at].n_flow_markers ? 2 : 0);
        struct tw_trace_flaws flaws = {0};
        tw_records_read(fileno(out), "out", count_packet, &n_found, &flaws, NULL);
        ck_assert(n_found == n_expected && !flaws.is_truncated && !flaws.is_garbled);
        fclose(out);
    }
}
