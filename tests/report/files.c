/* Traces as they arrive: compressed, piped, cut short, damaged, hostile, or no trace at all. */
#include <errno.h>
#include <sys/mman.h>

#include "common/base/random.h"
#include "consumer/report/report.h"
#include "tests/report/builder.h"

static void build_sample(unsigned n_events) {
    uint64_t random = tw_test_seed();
    build_random_trace(&random, n_events);
}

TW_TEST_ROWS(compression_and_pipes_change_nothing, 5) {
    build_sample(30000);
    const struct tw_reported plain = report_built();
    ck_assert_uint_eq(plain.events, 30000);
    const char *expected = tw_run_ok("tracewire report --json trace");
    if (row < 2) {
        compress_built(row == 0 ? TW_PACKET_DEFLATED_PACKETS : TW_PACKET_ZSTD_PACKETS);
        save(built.size);
    }
    const char *source = row == 2 ? "gzip -1 <trace" : row == 3 ? "zstd -1 <trace" : "cat trace";
    ck_assert(strcmp(tw_run_ok("%s | tracewire report - --json", source), expected) == 0);
}

TW_TEST(a_packet_may_be_larger_than_one_read) {
    struct writer writer = start_writer(7, 8);
    slice(&writer, 0, 10, tw_text("%0*d", 1000000, 0));
    slice(&writer, 100, 10, "after");
    const struct tw_reported report = report_built();
    ck_assert_uint_eq(tw_reported_count(report, tw_text("%0*d", 1000000, 0)), 1);
    ck_assert_uint_eq(tw_reported_count(report, "after"), 1);
}

TW_TEST(a_file_cut_anywhere_is_read_to_its_last_whole_packet) {
    struct writer writer = start_writer(7, 8);
    begin(&writer, 0, "work");
    const size_t whole = built.size;
    end(&writer, 10);
    for (size_t size = whole; size <= built.size; size++) {
        save(size);
        const struct tw_reported report = tw_run_report("trace");
        const bool is_cut = size > whole && size < built.size;
        ck_assert_uint_eq(report.events, size < built.size ? 1 : 2);
        ck_assert(json_is_true(json_object_get(report.json, "truncated")) == is_cut);
        ck_assert((strstr(report.warnings, "cut short") != NULL) == is_cut);
    }
}

TW_TEST_ROWS(a_compressed_file_that_is_cut_keeps_its_start, 4) {
    build_sample(40000);
    if (row < 2)
        compress_built(row == 0 ? TW_PACKET_DEFLATED_PACKETS : TW_PACKET_ZSTD_PACKETS);
    save(built.size);
    tw_run_ok(
        "%s <trace >whole && head -c $(($(wc -c <whole) * 3 / 4)) whole >cut && echo x >>whole",
        row == 2   ? "gzip -1"
        : row == 3 ? "zstd -1"
                   : "cat");
    const struct tw_reported report = tw_run_report("cut");
    TW_ASSERT_CONTAINS(report.warnings, "cut short");
    ck_assert_uint_gt(report.events, 20000);
    ck_assert_uint_lt(report.events, 31000);
    ck_assert_uint_eq(tw_run_report("whole").events, 40000);
}

TW_TEST(a_damaged_packet_is_skipped_and_garbage_ends_the_trace) {
    struct writer writer = start_writer(7, 8);
    tw_wire_put_bytes(&built, TW_TRACE_PACKET, tw_span_of_text("\x5a\x7f"));
    const size_t packet = open_packet(8);
    tw_wire_put_bytes(&built, TW_PACKET_DEFLATED_PACKETS, tw_span_of_text("not deflate"));
    tw_wire_end(&built, packet);
    slice(&writer, 0, 10, "work");
    const size_t good_bytes = built.size;
    tw_bytes_append(&built, "\0\0\0\0", 4);

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.events, 2);
    ck_assert_uint_eq(tw_json_number(report.json, "damaged_packets"), 2);
    TW_ASSERT_CONTAINS(report.warnings, tw_text("byte %zu", good_bytes));
}

TW_TEST(a_packet_over_the_limit_is_named) {
    build_sample(10);
    const size_t good_bytes = built.size;
    tw_bytes_append(&built, "\x0a\x80\x80\x80\x80\x01", 6);
    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.events, 10);
    TW_ASSERT_CONTAINS(report.warnings, tw_text("limit of 256 MiB at byte %zu", good_bytes));
}

/* The container holds 6 MiB of packets, one more slice, and then 6 MiB of zeros. */
TW_TEST_ROWS(a_large_container_is_read_up_to_its_damage, 2) {
    struct writer writer = start_writer(7, 8);
    for (uint64_t i = 0; i < 6; i++)
        slice(&writer, 100 * i, 10, tw_text("%0*d", 1 << 20, (int)i));
    slice(&writer, 1000, 10, "last");
    save_as("packets");
    tw_run_ok("head -c 6M /dev/zero | cat packets - | %s -1 >packed", row ? "zstd" : "gzip");
    size_t size;
    const char *packed = tw_read_file("packed", &size);
    const size_t packet = open_packet(1);
    tw_wire_put_bytes(&built, row ? TW_PACKET_ZSTD_PACKETS : TW_PACKET_DEFLATED_PACKETS,
                      tw_span_of(packed, size));
    tw_wire_end(&built, packet);
    writer = start_writer(9, 10);
    slice(&writer, 0, 10, "outside");

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.events, 16);
    ck_assert_uint_eq(tw_json_number(report.json, "damaged_packets"), 1);
}

/* A filter reads twice, so the pipe is copied first. `ulimit` counts in 512 bytes. */
TW_TEST(the_copy_of_an_endless_pipe_stops_where_the_trace_does) {
    build_sample(100000);
    ck_assert_uint_gt(built.size, TW_MIB);
    save(built.size);
    static const char report[] = "tracewire report --json --from 1ns -";
    const char *expected = tw_run_ok("%s <trace", report);
    ck_assert(strcmp(tw_run_ok("cat trace | %s", report), expected) == 0);
    TW_ASSERT_CONTAINS(tw_run_ok("ulimit -f 65536; yes | cat trace - | %s 2>&1", report),
                       tw_text("damaged at byte %zu", built.size));
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("ulimit -f 65536; yes | %s", report), 1).err,
                       "is not a Perfetto trace");
}

/* These ids compete for one slot of the reader's cache. */
TW_TEST(interned_names_are_told_apart_whatever_their_ids) {
    static const uint64_t ids[] = {1, 65, 129, UINT64_MAX - 62};
    const struct writer writer = start_writer(7, 8);
    for (size_t i = 0; i < 2 * TW_COUNT(ids); i++) {
        const size_t packet = open_packet(writer.sequence);
        tw_wire_put_varint(&built, TW_PACKET_TIMESTAMP, 1);
        if (i < TW_COUNT(ids)) {
            const size_t data = tw_wire_begin(&built, TW_PACKET_INTERNED_DATA);
            const size_t entry = tw_wire_begin(&built, TW_INTERNED_EVENT_NAME);
            tw_wire_put_varint(&built, TW_ENTRY_ID, ids[i]);
            tw_wire_put_bytes(&built, TW_ENTRY_TEXT, tw_span_of_text(tw_text("name %zu", i)));
            tw_wire_end(&built, entry);
            tw_wire_end(&built, data);
        }
        const size_t event = tw_wire_begin(&built, TW_PACKET_TRACK_EVENT);
        tw_wire_put_varint(&built, TW_EVENT_TYPE, TW_EVENT_TYPE_INSTANT);
        tw_wire_put_varint(&built, TW_EVENT_NAME_ID, ids[i % TW_COUNT(ids)]);
        tw_wire_end(&built, event);
        tw_wire_end(&built, packet);
    }
    const struct tw_reported report = report_built();
    for (size_t i = 0; i < TW_COUNT(ids); i++)
        ck_assert_uint_eq(tw_reported_count(report, tw_text("name %zu", i)), 2);
}

static const struct {
    const char *set_up;
    const char *message;
} non_traces[] = {
    {"true", "No such file"},
    {"mkdir trace", "Is a directory"},
    {": >trace", "is empty"},
    {"echo '{\"traceEvents\": []}' >trace", "looks like JSON"},
    {"cp /bin/sh trace", "is not a Perfetto trace"},
    {"printf '\\nbuffers { size_kb: 1024 }\\n' >trace", "is not a Perfetto trace"},
    {"printf '\\n\\n# A config\\nbuffers { size_kb: 1024 }\\n' >trace", "is not a Perfetto trace"},
    {"printf '\\n\\003\\010\\200\\010\\030\\001' >trace", "is not a Perfetto trace"}, /* a config */
    {"ln -s /dev/zero trace", "is not a Perfetto trace"},
};

TW_TEST_ROWS(what_is_no_trace_gets_a_clear_message, TW_COUNT(non_traces)) {
    TW_ASSERT_STATUS(tw_run("%s", non_traces[row].set_up), 0);
    const struct tw_outcome outcome = TW_ASSERT_STATUS(tw_run("tracewire report trace"), 1);
    TW_ASSERT_CONTAINS(outcome.err, non_traces[row].message);
    ck_assert_str_eq(outcome.out, "");
}

TW_TEST(bad_usage_and_a_full_disk_have_their_statuses) {
    build_sample(10);
    save(built.size);
    TW_ASSERT_STATUS(tw_run("tracewire report"), 2);
    TW_ASSERT_STATUS(tw_run("tracewire report trace trace"), 2);
    TW_ASSERT_STATUS(tw_run("tracewire report --jsno trace"), 2);
    TW_ASSERT_STATUS(tw_run("tracewire report trace >/dev/full"), 1);
    TW_ASSERT_STATUS(tw_run("tracewire report --json trace >/dev/full"), 1);
}

TW_TEST(long_tables_are_cut_unless_all_is_asked_for) {
    struct writer writer = start_writer(7, 8);
    for (uint64_t i = 1; i <= 40; i++)
        slice(&writer, 100 * i, 50 - i, tw_text("name %d.", (int)i));
    save(built.size);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report trace"), "name 25.\n       ... and 15 more");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report --all trace"), "name 40.");
}

TW_TEST(names_stay_text) {
    struct writer writer = start_writer(7, 8);
    slice(&writer, 0, 10, "\033[2J\"</script>\n\xff\xc2\x9b caf\xc3\xa9 %s");
    const struct tw_reported report = report_built();
    ck_assert_uint_eq(tw_reported_count(report, "\033[2J\"</script>\n\\xff\xc2\x9b caf\xc3\xa9 %s"),
                      1);
    ck_assert_ptr_null(strpbrk(tw_run_ok("tracewire report --json trace"), "\033\x9b"));
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report trace"),
                       "  \\x1b[2J\"</script>\\x0a\\xff\\xc2\\x9b caf\xc3\xa9 %s\n");
}

/* Returns whether the input still counted as a trace. */
static bool report_survives(int fd) {
    TW_AUTO_REPORT struct tw_report report = {0};
    struct tw_error error;
    const int rc = tw_report_read(&report, fd, "trace", &error);
    if (rc == -EBADMSG)
        return false;
    ck_assert_msg(rc == 0, "%s", error.text);
    uint64_t n_events = 0;
    for (size_t i = 0; i < report.n_processes; i++)
        n_events += report.processes[i].n_events;
    ck_assert_uint_eq(n_events, report.n_events);

    TW_AUTO_FREE char *output = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&output, &size);
    ck_assert_int_eq(tw_report_print_json(&report, out), 0);
    fflush(out);
    json_auto_t *json = json_loadb(output, size, 0, NULL);
    ck_assert_ptr_nonnull(json);
    tw_report_print(&report, SIZE_MAX, out);
    fclose(out);
    ck_assert_ptr_null(memchr(output, '\033', size));
    return true;
}

TW_TEST_ROWS(random_damage_never_breaks_the_report, 3) {
    build_sample(60);
    struct writer writer = start_writer(12, 120);
    restart(&writer, TW_GAP_ANY, 3);
    emit(&writer, (struct event){.phase = 'b', .name = "async", .legacy_id = 1});
    emit(&writer, (struct event){TW_EVENT_TYPE_END, .is_late = true});
    if (row > 0)
        compress_built(row == 1 ? TW_PACKET_DEFLATED_PACKETS : TW_PACKET_ZSTD_PACKETS);
    slice(&writer, 100, 10, "outside the containers");

    uint64_t random = tw_test_seed();
    const unsigned n_rounds = tw_test_repetitions(row == 0 ? 20000 : 3000);
    unsigned n_read = 0;
    for (unsigned round = 0; round < n_rounds; round++) {
        TW_AUTO_CLOSE int fd = memfd_create("trace", 0);
        ck_assert_int_eq(pwrite(fd, built.data, built.size, 0), (ssize_t)built.size);
        for (uint64_t n = 1 + tw_random_below(&random, 8); n > 0; n--) {
            const size_t at = (size_t)tw_random_below(&random, built.size);
            const uint8_t byte =
                (uint8_t)(n % 2 ? built.data[at] ^ 1U << tw_random_below(&random, 8)
                                : tw_random_next(&random));
            ck_assert_int_eq(pwrite(fd, &byte, 1, (off_t)at), 1);
        }
        n_read += report_survives(fd);
    }
    ck_assert_uint_gt(n_read, n_rounds / 2);
}
