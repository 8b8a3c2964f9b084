/* A process whose descriptors are all in use waits without spinning, and recovers once some are
 * free. The injector counts its calls, so that no time need be measured. */
#include <sys/resource.h>

#include "common/ipc/socket.h"
#include "tests/faults/host.h"
#include "tests/faults/sweep.h"
#include "tests/support/daemon.h"

enum {
    MAX_DESCRIPTORS = 48,
    MAX_CALLS_PER_RETRY = 50,
    MAX_HOST_CALLS = 1000,
};

static size_t count_calls(void) {
    size_t count = 0;
    for (size_t i = 0; i < MAX_SITES; i++)
        count += script->sites[i].n_calls;
    return count;
}

static size_t count_retries(struct tw_process daemon) {
    size_t count = 0;
    const char *at = tw_read_file(daemon.err_path, NULL);
    for (; (at = strstr(at, "cannot accept a client: Too many open files; raise")); at++)
        count++;
    return count;
}

static void crowd_the_daemon(const char *socket_name) {
    const struct tw_process daemon = tw_spawn(FAULTY "tracewired");
    TW_WAIT_UNTIL(tw_has_printed(daemon, "listening on"));
    tw_run_ok("tracewire start all -b 1mb && faults_host && exec tracewire sessions");
    struct rlimit few;
    getrlimit(RLIMIT_NOFILE, &few);
    few.rlim_cur = MAX_DESCRIPTORS;
    ck_assert(prlimit(daemon.pid, RLIMIT_NOFILE, &few, NULL) == 0);
    struct tw_address address;
    tw_address_parse(&address, socket_name);
    int crowd[MAX_DESCRIPTORS];
    for (size_t i = 0; i < TW_COUNT(crowd); i++)
        ck_assert_int_ge(crowd[i] = tw_socket_connect(&address), 0);

    TW_WAIT_UNTIL(count_retries(daemon) >= 1);
    const size_t n_earlier_retries = count_retries(daemon), n_earlier_calls = count_calls();
    TW_WAIT_UNTIL(count_retries(daemon) >= n_earlier_retries + 3);
    const size_t n_calls = count_calls() - n_earlier_calls;
    ck_assert_uint_lt(n_calls, (count_retries(daemon) - n_earlier_retries) * MAX_CALLS_PER_RETRY);

    const struct tw_process waiting = tw_spawn("exec tracewire status");
    for (size_t i = 0; i < TW_COUNT(crowd); i++)
        close(crowd[i]);
    TW_ASSERT_STATUS(tw_wait(waiting), 0);
    tw_run_ok("faults_host && exec tracewire stop all -o trace");
    assert_accounted_for("trace", 2 * N_HOST_EVENTS);
    tw_stop_daemon(daemon);
}

static void crowd_with_producers(void) {
    crowd_the_daemon(tw_producer_socket_name());
}

static void crowd_with_consumers(void) {
    crowd_the_daemon(tw_consumer_socket_name());
}

TW_TEST(a_daemon_that_producers_have_filled_keeps_its_session_and_serves_again) {
    play_without_fault(crowd_with_producers);
}

TW_TEST(a_daemon_that_consumers_have_filled_keeps_its_session_and_serves_again) {
    play_without_fault(crowd_with_consumers);
}

static void crowd_the_host(void) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("exec tracewire start all -b 1mb");
    judge(tw_spawn(FAULTY "faults_host crowded"));
    ck_assert_uint_lt(count_calls(), MAX_HOST_CALLS);
    tw_run_ok("exec tracewire stop all -o trace");
    assert_accounted_for("trace", N_HOST_EVENTS);
    tw_stop_daemon(daemon);
}

TW_TEST(the_sdk_joins_once_its_host_has_descriptors_again) {
    play_without_fault(crowd_the_host);
}
