/* What one daemon hands to the next besides events, and what the next must leave alone. */
#include <fcntl.h>
#include <sys/stat.h>
#include <tracewire-consumer.h>

#include "common/base/checksum.h"
#include "tests/durable/rig.h"

enum {
    LAST = 500
};

#define CALL(operation, ...)                                                                       \
    ck_assert_msg(operation(consumer, ##__VA_ARGS__, NULL, NULL) == 0, "%s",                       \
                  tw_consumer_last_result(consumer)->message)

static void count_and_leave(void) {
    const struct tw_process counter = tw_start_counting(LAST, 1000000);
    tw_await_count(counter);
    tw_signal_and_wait(counter, SIGTERM);
    tw_await_producers(0);
}

static void record_and_crash(void) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start always -b 1mb");
    count_and_leave();
    tw_kill_daemon(daemon);
}

static off_t size_of(const char *path) {
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    return status.st_size;
}

/* It prints every tenth value, so this is many times what its memory holds. */
static struct tw_process start_dropping(struct tw_process daemon) {
    setenv("TRACEWIRE_SHM_SIZE", "32kb", 1);
    const struct tw_process counter = tw_start_counting(UINT32_MAX, 1000000);
    kill(daemon.pid, SIGSTOP);
    const off_t n_printed = size_of(counter.out_path);
    TW_WAIT_UNTIL(size_of(counter.out_path) > n_printed + 16000);
    kill(counter.pid, SIGUSR1);
    tw_await_count(counter);
    kill(daemon.pid, SIGCONT);
    return counter;
}

TW_TEST_ROWS(dropped_events_are_counted_once_across_two_restarts, 4) {
    const bool has_left = row & 1, is_crash = row & 2;
    struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start always");
    const struct tw_process counter = start_dropping(daemon);
    const unsigned last = tw_await_count(counter);
    if (has_left)
        tw_signal_and_wait(counter, SIGKILL);
    for (int i = 0; i < 2; i++) {
        tw_await_producers(!has_left);
        if (is_crash)
            tw_kill_daemon(daemon);
        else
            tw_stop_daemon(daemon);
        daemon = tw_start_daemon("");
    }
    tw_await_producers(!has_left);
    tw_run_ok("tracewire stop always -o trace");
    const struct tw_reported report = tw_run_report("trace");
    ck_assert_uint_gt(report.lost_events, 0);
    ck_assert_uint_eq(tw_reported_loss(report, "shared_memory_full"), report.lost_events);
    ck_assert_uint_eq(report.events + report.lost_events, last);
    tw_stop_daemon(daemon);
}

TW_TEST(a_producers_notice_outlives_it_and_its_daemon) {
    setenv("TRACEWIRE_SHM_SIZE", "plenty", 1);
    record_and_crash();
    const struct tw_process daemon = tw_start_daemon("");
    TW_ASSERT_SAYS("tracewire stop always -o trace", 0, "TRACEWIRE_SHM_SIZE");
    tw_assert_counts_to("trace", LAST);
    tw_stop_daemon(daemon);
}

static struct tw_consumer *start_session(const char *config, const int *output_fd) {
    struct tw_consumer *consumer;
    ck_assert_int_eq(tw_consumer_new(&consumer, NULL), 0);
    const struct tw_consumer_setup_options setup = {
        .size = sizeof setup, .config_text = config, .output_fd = output_fd};
    CALL(tw_consumer_setup, &setup);
    return consumer;
}

TW_TEST(a_detached_session_whose_file_was_complete_adds_nothing_to_it) {
    struct tw_process daemon = tw_start_daemon("");
    TW_AUTO_CLOSE int fd = open("trace", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct tw_consumer *consumer =
        start_session(TW_TRACK_EVENT_CONFIG "write_into_file: true", &fd);
    count_and_leave();
    CALL(tw_consumer_stop);
    CALL(tw_consumer_detach, "key");
    tw_consumer_free(consumer);
    tw_run_ok("cp trace before");

    daemon = tw_crash_and_restart(daemon);
    ck_assert_int_eq(tw_consumer_new(&consumer, NULL), 0);
    CALL(tw_consumer_attach, "key");
    CALL(tw_consumer_stop);
    tw_consumer_free(consumer);
    ck_assert_str_eq(tw_newest_state(), "finished");
    tw_run_ok("cmp before trace");
    tw_assert_counts_to("trace", LAST);
    tw_stop_daemon(daemon);
}

TW_TEST(a_session_whose_consumer_had_all_of_it_is_not_stored_again) {
    struct tw_process daemon = tw_start_daemon("");
    TW_AUTO_CLOSE int fd = open("trace", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct tw_consumer *consumer =
        start_session(TW_TRACK_EVENT_CONFIG "write_into_file: true", &fd);
    count_and_leave();
    CALL(tw_consumer_stop);
    daemon = tw_crash_and_restart(daemon);
    tw_consumer_free(consumer);
    ck_assert_str_eq(tw_ask_catalog("SELECT count(*) FROM trace"), "0\n");
    ck_assert_str_eq(tw_run_ok("ls " TW_BUFFERS), "ids\n");
    tw_assert_counts_to("trace", LAST);
    tw_stop_daemon(daemon);
}

/* The header of service/state/value.c has the version third, and its own checksum last. */
static void stamp_version(uint32_t version) {
    TW_AUTO_CLOSE int fd = open(tw_run_ok("printf %%s " TW_BUFFERS "/*.session"), O_RDWR);
    uint32_t header[8];
    ck_assert_int_eq(pread(fd, header, sizeof header, 0), sizeof header);
    header[2] = version;
    header[7] = tw_checksum(tw_span_of(header, sizeof header - sizeof header[7]));
    ck_assert_int_eq(pwrite(fd, header, sizeof header, 0), sizeof header);
}

TW_TEST(the_files_of_a_newer_version_wait_for_that_version) {
    record_and_crash();
    stamp_version(2);
    tw_run_ok("cd " TW_BUFFERS " && cksum *.* >\"$OLDPWD\"/before");
    struct tw_process daemon = tw_start_daemon("");
    TW_ASSERT_STATUS(tw_run("tracewire stats always"), 1);
    TW_ASSERT_CONTAINS(tw_stop_daemon(daemon), "a newer version of tracewire wrote it");
    tw_run_ok("cd " TW_BUFFERS " && cksum *.* | cmp \"$OLDPWD\"/before");
    stamp_version(1);
    daemon = tw_start_daemon("");
    tw_run_ok("tracewire stop always -o trace");
    tw_assert_counts_to("trace", LAST);
    tw_stop_daemon(daemon);
}

TW_TEST(a_folder_that_anybody_can_write_is_neither_believed_nor_used) {
    record_and_crash();
    tw_run_ok("chmod o+w " TW_BUFFERS " && cksum " TW_BUFFERS "/* >before");
    const struct tw_process daemon = tw_start_daemon("");
    TW_ASSERT_STATUS(tw_run("tracewire stats always"), 1);
    tw_run_ok("tracewire start other -b 1mb");
    count_and_leave();
    tw_run_ok("cksum " TW_BUFFERS "/* | cmp before && tracewire stop other -o trace");
    tw_assert_counts_to("trace", LAST);
    tw_stop_daemon(daemon);
}

TW_TEST(a_rotation_waits_until_it_can_open_its_next_part) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start long --rotate-size 64kb");
    /* A folder takes the name of the second part. */
    const char *obstacle = tw_run_ok("printf %%s state/unfinished/* | sed 's/-000000-/-000001-/'");
    ck_assert_int_eq(mkdir(obstacle, 0700), 0);
    const struct tw_process counter = tw_start_counting(UINT32_MAX, 100000);
    TW_WAIT_UNTIL(tw_has_printed(daemon, "no part could be stored"));
    kill(counter.pid, SIGUSR1);
    const unsigned last = tw_await_count(counter);
    ck_assert_int_eq(rmdir(obstacle), 0);
    TW_WAIT_UNTIL(access(obstacle, F_OK) == 0);
    tw_run_ok("tracewire stop long");
    ck_assert_uint_ge(tw_assert_parts_count_to("long", last), 2);
    tw_stop_daemon(daemon);
}
