/* As many sessions and producers as the daemon promises, and a clear refusal past that. */
#include <sys/resource.h>

#include "common/ipc/socket.h"
#include "tests/service/rig/consumer.h"

TW_TEST(it_runs_256_sessions_at_once_and_refuses_the_next) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("p", NOTHING);
    struct consumer *consumers[256];
    for (size_t i = 0; i < TW_COUNT(consumers); i++) {
        consumers[i] = consumer_with_session(PLAIN_CONFIG);
        writer_write(producer_started_writer(producer), tw_text("s%zu", i));
    }
    TW_ASSERT_CONTAINS(refusal_of(PLAIN_CONFIG), "256 sessions, which is its limit; end one");
    for (size_t i = 0; i < TW_COUNT(consumers); i++) {
        ASSERT_READS(consumers[i], tw_text("s%zu", i));
        link_close(consumers[i]->link);
    }
    tw_stop_daemon(daemon);
}

static bool is_one_more_producer_taken(void) {
    return link_try(link_open(tw_producer_socket_name(), TW_PORT_PRODUCER),
                    TW_RPC_INITIALIZE_CONNECTION, NOTHING);
}

TW_TEST(it_records_10000_producers_at_once_and_refuses_the_next) {
    const unsigned count = tw_test_repetitions(10000);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_max < 2 * (rlim_t)count)
        tw_test_skip("a higher limit on open files");
    const struct tw_process daemon =
        tw_start_daemon(count == 10000 ? "" : tw_text("--max-producers %u", count));
    struct consumer *consumer = consumer_with_session("buffers { size_kb: 4096 }" WANT_SOURCE);
    for (unsigned i = 0; i < count; i++) {
        struct chunk chunk =
            chunk_open(producer_started_writer(producer_with_source("p", NOTHING)), 0);
        chunk_append(&chunk, packet_of("x", 0));
        chunk_announce(&chunk);
    }
    ck_assert(!is_one_more_producer_taken());
    ck_assert_uint_eq(count_in(consumer_state(consumer), 1), count);
    consumer_stop(consumer);
    ck_assert_uint_eq(strlen(labels_in(consumer_read(consumer))), count * strlen("x ") - 1);
    const struct tw_span summary = bytes_in(consumer_stats(consumer), 8400);
    TW_ASSERT_CONTAINS(text_in(bytes_in(summary, 5), 1), "raise --max-producers");
    link_close(consumer->link);
    tw_stop_daemon(daemon);
}

TW_TEST(the_limit_on_sessions_is_a_flag) {
    const struct tw_process daemon = tw_start_daemon("--max-sessions 1");
    struct consumer *only = consumer_with_session(PLAIN_CONFIG);
    TW_ASSERT_CONTAINS(refusal_of(PLAIN_CONFIG), "--max-sessions");
    link_close(only->link);
    link_close(consumer_with_session(PLAIN_CONFIG)->link);
    tw_stop_daemon(daemon);
}

TW_TEST(out_of_descriptors_it_waits_and_then_serves_again) {
    const struct tw_process daemon = tw_start_daemon("");
    ck_assert(prlimit(daemon.pid, RLIMIT_NOFILE, &(struct rlimit){40, 40}, NULL) == 0);
    struct tw_address address;
    tw_address_parse(&address, tw_producer_socket_name());
    int crowd[60];
    for (size_t i = 0; i < TW_COUNT(crowd); i++)
        crowd[i] = tw_socket_connect(&address);
    TW_WAIT_UNTIL(tw_has_printed(daemon, "raise the limit on open files"));
    for (size_t i = 0; i < TW_COUNT(crowd); i++)
        close(crowd[i]);
    ck_assert(is_one_more_producer_taken());
    tw_stop_daemon(daemon);
}
