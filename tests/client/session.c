/* Whole sessions through the library, against tracewired, traced and a private service. The test
 * is its own producer. */
#include <fcntl.h>
#include <signal.h>

#include "common/wire/trace_fields.h"
#include "tests/client/fixture.h"

TW_TEST_ROWS(blocking_calls_record_every_event, N_SERVICES) {
    begin(row);
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    emit(50000);
    ck_assert_int_eq(tw_consumer_flush(consumer, 0, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_read(consumer, 0, collect, NULL, NULL), 0);
    ck_assert_uint_eq(count_collected(), 50000);
    ck_assert_int_eq(tw_consumer_get_stats(consumer, NULL, NULL), 0);
    ck_assert_uint_gt(tw_consumer_last_result(consumer)->data_size, 0);
    ck_assert_str_eq((const char *)story.data, "on_start on_stop ");
    end();
}

TW_TEST_ROWS(calls_made_before_there_is_a_daemon_run_in_order, PRIVATE) {
    open_consumer((enum service)row);
    set_up(CONFIG, tell);
    tw_consumer_flush(consumer, 0, tell, "flush");
    tw_consumer_stop(consumer, tell, "stop");
    tw_consumer_read(consumer, 0, collect, tell, "read");
    ck_assert(!story_has("setup"));
    start_service((enum service)row);
    TW_WAIT_UNTIL(story_has("read"));
    TW_ASSERT_CONTAINS((const char *)story.data, "flush on_stop stop read ");
    TW_ASSERT_CONTAINS((const char *)story.data, "setup ");
    ck_assert_uint_gt(trace.size, 0);
    end();
}

TW_TEST_ROWS(following_delivers_events_while_the_session_runs, N_SERVICES) {
    begin(row);
    ck_assert_int_eq(set_up(CONFIG "flush_period_ms: 100", NULL), 0);
    tw_consumer_read(consumer, TW_CONSUMER_FOLLOW, collect, tell, "read");
    ck_assert_int_eq(tw_consumer_read(consumer, 0, collect, NULL, NULL), -EBUSY);
    emit(1000);
    TW_WAIT_UNTIL(count_collected() == 1000);
    emit(234);
    ck_assert(!story_has("read"));
    tw_consumer_stop(consumer, tell, "stop");
    TW_WAIT_UNTIL(story_has("read "));
    ck_assert_uint_eq(count_collected(), 1234);
    end();
}

TW_TEST_ROWS(a_deferred_session_waits_for_start_and_ends_by_itself, N_SERVICES) {
    begin(row);
    ck_assert_int_eq(set_up(CONFIG "deferred_start: true duration_ms: 20", NULL), 0);
    ck_assert_int_eq(tw_consumer_get_state(consumer, NULL, NULL), 0);
    ck_assert(!story_has("on_start"));
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_wait(consumer, NULL, NULL), 0);
    ck_assert_str_eq((const char *)story.data, "on_start on_stop ");
    end();
}

TW_TEST_ROWS(a_refused_config_leaves_the_consumer_usable, N_SERVICES) {
    begin(row);
    ck_assert_int_eq(tw_consumer_flush(consumer, 0, NULL, NULL), -ENOENT);
    ck_assert_int_eq(set_up("bufers {}", NULL), -EINVAL);
    TW_ASSERT_CONTAINS(tw_consumer_last_result(consumer)->message, "buffers");
    ck_assert_int_eq(set_up(CONFIG "data_sources { config { name: 'x' target_buffer: 7 } }", NULL),
                     -EINVAL);
    TW_ASSERT_CONTAINS(tw_consumer_last_result(consumer)->message, "refused");
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(set_up(CONFIG, NULL), -EBUSY);
    ck_assert(!story_has("on_stop"));
    end();
}

TW_TEST_ROWS(the_service_writes_into_a_passed_file, N_SERVICES) {
    begin(row);
    TW_AUTO_CLOSE int fd = open("trace", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    const struct tw_consumer_setup_options options = {
        .size = sizeof options, .config_text = CONFIG "write_into_file: true", .output_fd = &fd};
    ck_assert_int_eq(tw_consumer_setup(consumer, &options, NULL, NULL), 0);
    emit(777);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_uint_eq(count_in_file("trace"), 777);
    end();
}

TW_TEST(the_death_of_the_daemon_reaches_every_callback) {
    begin(OURS);
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    tw_consumer_read(consumer, TW_CONSUMER_FOLLOW, collect, tell, "read");
    tw_signal_and_wait(daemon_process, SIGKILL);
    ck_assert_int_eq(tw_consumer_wait(consumer, NULL, NULL), -ECONNRESET);
    ck_assert_str_eq((const char *)story.data,
                     "on_start on_error-failed on_stop-failed read-failed ");
    tw_consumer_free(consumer);
}

static int refuse(void *user, const void *data, size_t size) {
    (void)user, (void)data, (void)size;
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), -EDEADLK);
    ck_assert_int_eq(tw_consumer_dispatch(consumer, 0), -EDEADLK);
    return -ENOSPC;
}

TW_TEST(a_sink_cannot_block_on_its_consumer_and_its_failure_ends_the_read) {
    begin(PRIVATE);
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert_int_eq(tw_consumer_read(consumer, TW_CONSUMER_FOLLOW, refuse, NULL, NULL), -ENOSPC);
    end();
}

TW_TEST(the_example_in_the_manual_records) {
    start_service(OURS);
    const struct tw_process example = tw_spawn("exec client_example >trace");
    TW_ASSERT_STATUS(tw_wait(example), 0);
    size_t size;
    const char *file = tw_read_file("trace", &size);
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(file, size));
    struct tw_span last = {0};
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        last = packet.bytes;
    ck_assert(!reader.is_malformed && tw_wire_find(last, TW_PACKET_TRACE_STATS).number);
    end();
}
