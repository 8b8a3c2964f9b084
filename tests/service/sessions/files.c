/* Sessions that write into a file, and compression. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "tests/service/rig/scenario.h"

#define FILE_CONFIG PLAIN_CONFIG "write_into_file: true "
#define BRISK_FILE_CONFIG FILE_CONFIG "file_write_period_ms: 100 "

/* Returns their labels. */
static const char *write_packets(struct writer *writer, int count, size_t padding) {
    const char *labels = "";
    for (int i = 0; i < count; i++) {
        writer_put(writer, packet_of(tw_text("p%d", i), padding));
        labels = tw_text("%s%sp%d", labels, i ? " " : "", i);
    }
    return labels;
}

static void assert_holds_a_beginning(const char *path, const char *labels) {
    const char *found = labels_in(file_content(path));
    ck_assert_uint_gt(strlen(found), 0);
    ck_assert_msg(strncmp(found, labels, strlen(found)) == 0, "%s", found);
}

TW_TEST(a_file_grows_while_recording_and_is_complete_at_the_end) {
    const struct scene scene =
        scene_with(BRISK_FILE_CONFIG "fflush_post_write: FFLUSH_ENABLED", new_trace_file("trace"));
    writer_write(scene.writer, "early");
    ck_assert_uint_eq(consumer_read(scene.consumer).size, 0);
    TW_WAIT_UNTIL(file_has("trace", "early"));
    struct chunk chunk = chunk_open(scene.writer, 0);
    chunk_append(&chunk, packet_of("scraped", 0));
    chunk_announce(&chunk);
    consumer_stop(scene.consumer);
    const struct tw_span trace = file_content("trace");
    ck_assert_str_eq(labels_in(trace), "early scraped");
    ck_assert_uint_eq(packets_with(trace, 33), 1);
    ck_assert_uint_eq(count_in(bytes_in(trace, 1), 35), 1);
    end_scenario(scene.daemon);
}

TW_TEST(a_file_is_finished_when_its_consumer_dies) {
    const struct scene scene = scene_with(FILE_CONFIG, new_trace_file("trace"));
    writer_write(scene.writer, "a");
    link_close(scene.consumer->link);
    struct consumer *watcher = consumer_open();
    TW_WAIT_UNTIL(count_sessions(watcher) == 0);
    ck_assert_str_eq(labels_in(file_content("trace")), "a");
    end_scenario(scene.daemon);
}

TW_TEST(an_output_path_is_created_and_never_overwritten) {
    umask(0);
    const struct scene scene = scene_with(FILE_CONFIG "output_path: 'trace'", -1);
    writer_write(scene.writer, "a");
    consumer_stop(scene.consumer);
    TW_ASSERT_CONTAINS(refusal_of(FILE_CONFIG "output_path: 'trace'"), "File exists");
    ck_assert_str_eq(labels_in(file_content("trace")), "a");
    struct stat status;
    ck_assert(stat("trace", &status) == 0 && (status.st_mode & 0777) == 0644);
    end_scenario(scene.daemon);
}

TW_TEST(a_refused_config_leaves_no_file_in_the_way_of_the_corrected_one) {
    const struct tw_process daemon = tw_start_daemon("");
    TW_ASSERT_CONTAINS(refusal_of(FILE_CONFIG "output_path: 'trace' priority_boost {}"),
                       "priority_boost");
    consumer_stop(consumer_with_session(FILE_CONFIG "output_path: 'trace'"));
    end_scenario(daemon);
}

TW_TEST(roots_service_creates_no_file_for_another_user) {
    const struct tw_process daemon = tw_start_daemon("");
    link_next_as(OTHER_UID);
    TW_ASSERT_CONTAINS(refusal_of(FILE_CONFIG "output_path: 'trace'"), "as root");
    ck_assert_int_lt(access("trace", F_OK), 0);
    end_scenario(daemon);
}

TW_TEST(a_size_limit_ends_the_session_between_packets_with_no_error) {
    const struct scene scene =
        scene_with(BRISK_FILE_CONFIG "max_file_size_bytes: 50000", new_trace_file("trace"));
    const char *labels = write_packets(scene.writer, 30, 2000);
    ck_assert_str_eq(consumer_wait_end(scene.consumer), "");
    ASSERT_COMMANDS(scene.producer, "stop");
    assert_holds_a_beginning("trace", labels);
    ck_assert_uint_lt(file_content("trace").size, 50000);
    ck_assert_uint_gt(file_content("trace").size, 47000);
    end_scenario(scene.daemon);
}

TW_TEST(a_full_disk_ends_the_session_with_the_reason) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NO_FLUSH);
    struct consumer *consumer = consumer_open();
    consumer_enable(consumer, BRISK_FILE_CONFIG "deferred_start: true",
                    open("/dev/full", O_WRONLY | O_CLOEXEC));
    link_call(consumer->link, TW_RPC_START_TRACING, NOTHING);
    TW_ASSERT_CONTAINS(consumer_wait_end(consumer), "No space left on device");
    ASSERT_COMMANDS(producer, "memory setup start stop");
    end_scenario(daemon);
}

TW_TEST(a_write_that_fails_halfway_leaves_whole_packets) {
    const struct scene scene = scene_with(BRISK_FILE_CONFIG, new_trace_file("trace"));
    const struct rlimit limit = {.rlim_cur = 500000, .rlim_max = 500000};
    ck_assert_int_eq(prlimit(scene.daemon.pid, RLIMIT_FSIZE, &limit, NULL), 0);
    const char *labels = write_packets(scene.writer, 200, 3000);
    TW_ASSERT_CONTAINS(consumer_wait_end(scene.consumer), "File too large");
    assert_holds_a_beginning("trace", labels);
    end_scenario(scene.daemon);
}

static struct tw_span read_to_end(int fd) {
    struct tw_span content = NOTHING;
    uint8_t block[65536];
    for (ssize_t got; (got = read(fd, block, sizeof block)) > 0;)
        content = JOIN(content, tw_span_of(block, (size_t)got));
    return content;
}

TW_TEST_ROWS(a_pipe_that_nobody_reads_delays_nobody_until_it_is_read_or_closed, 2) {
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    ck_assert_int_gt(fcntl(ends[1], F_SETPIPE_SZ, 4096), 0);
    const struct scene scene = scene_with(FILE_CONFIG, ends[1]);
    close(ends[1]);
    const char *labels = write_packets(scene.writer, 30, 3000);
    link_call(scene.consumer->link, TW_RPC_DISABLE_TRACING, NOTHING);

    struct consumer *other = consumer_open();
    consumer_enable(other, FILE_CONFIG, new_trace_file("other"));
    writer_write(producer_started_writer(scene.producer), "other");
    consumer_stop(other);
    ck_assert_str_eq(labels_in(file_content("other")), "other");
    ck_assert(!consumer_has_ended(scene.consumer));
    if (row == 0) {
        ck_assert_str_eq(labels_in(read_to_end(ends[0])), labels);
        ck_assert_str_eq(consumer_wait_end(scene.consumer), "");
    } else {
        close(ends[0]);
        TW_ASSERT_CONTAINS(consumer_wait_end(scene.consumer), "Broken pipe");
    }
    end_scenario(scene.daemon);
}

TW_TEST(with_flushes_enabled_each_pass_waits_for_one) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NOTHING);
    consumer_with_session(
        BRISK_FILE_CONFIG
        "output_path: 'trace' write_flush_mode: WRITE_FLUSH_ENABLED flush_timeout_ms: " NEVER_MS);
    writer_write(producer_started_writer(producer), "flushed");
    producer_next(producer, FLUSH);
    ck_assert_uint_eq(file_content("trace").size, 0);
    producer_ack_flush(producer);
    TW_WAIT_UNTIL(file_has("trace", "flushed"));
    end_scenario(daemon);
}

TW_TEST_ROWS(a_file_session_heeds_the_flush_period_only_with_its_own_flushes_disabled, 2) {
    const struct scene scene =
        scene_with(tw_text(FILE_CONFIG
                           "flush_period_ms: 1 file_write_period_ms: 86400000 write_flush_mode: %s",
                           row ? "WRITE_FLUSH_DISABLED" : "WRITE_FLUSH_AUTO"),
                   new_trace_file("trace"));
    if (row)
        TW_WAIT_UNTIL(number_in(consumer_stats(scene.consumer), 12) > 3);
    consumer_wait_end(consumer_with_session(ONE_BUFFER "duration_ms: " SHORT));
    ck_assert_int_eq(number_in(consumer_stats(scene.consumer), 12) > 1, row);
    end_scenario(scene.daemon);
}

enum {
    DEFLATED = 50,
    ZSTD = 133,
    MAX_BATCH_BYTES = 1 << 20
};

static struct tw_span unpack(struct tw_span trace, uint32_t field) {
    struct tw_span records = NOTHING;
    uint8_t *batch = tw_test_keep(malloc(MAX_BATCH_BYTES));
    for (size_t i = 0; i < count_in(trace, 1); i++) {
        const struct tw_span packed = nth_in(nth_in(trace, 1, i).bytes, field, 0).bytes;
        uLongf size = MAX_BATCH_BYTES;
        if (field == DEFLATED)
            ck_assert_int_eq(uncompress(batch, &size, packed.data, packed.size), Z_OK);
        else
            size = ZSTD_decompress(batch, size, packed.data, packed.size);
        ck_assert_uint_lt(size, 512000);
        records = JOIN(records, tw_span_of(batch, size));
    }
    return records;
}

static const struct {
    const char *config;
    uint32_t field;
} codecs[] = {
    {"compression_type: COMPRESSION_TYPE_DEFLATE", DEFLATED},
    {"compression { deflate {} }", DEFLATED},
    {"compression { zstd { level: 1 } }", ZSTD},
    {"compression { deflate {} zstd {} }", ZSTD},
};

TW_TEST_ROWS(a_compressed_stream_or_file_unpacks_to_the_whole_trace, 2 * TW_COUNT(codecs)) {
    const bool is_file = row % 2;
    const struct scene scene =
        scene_with(tw_text("%s %s", is_file ? FILE_CONFIG : PLAIN_CONFIG, codecs[row / 2].config),
                   is_file ? new_trace_file("trace") : -1);
    const char *labels = write_packets(scene.writer, 150, 4000);
    consumer_stop(scene.consumer);
    const struct tw_span packed = is_file ? file_content("trace") : consumer_read(scene.consumer);
    const struct tw_span trace = unpack(packed, codecs[row / 2].field);
    ck_assert_str_eq(labels_in(trace), labels);
    ck_assert(packets_with(trace, 33) == 1 && packets_with(trace, 35) > 0);
    ck_assert_uint_lt(packed.size, trace.size / 4);
    end_scenario(scene.daemon);
}
