/* bench-record SERVICE_PID N_PRODUCERS N_SESSIONS RING_KIB N_EVENTS
 *
 * Each producer writes N_EVENTS for each session, whose trace is then read back. Prints:
 * the events read; the elapsed ns to start, to flush, and for it all; and the service's CPU ns to
 * take the events in, and to read them back. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/system/process.h"
#include "tests/bench/service/clients/consumer.h"
#include "tests/bench/service/clients/producer.h"

struct stamp {
    uint64_t elapsed_ns, service_ns;
};

static struct stamp stamp_now(clockid_t service_clock) {
    return (struct stamp){tw_clock_ns(CLOCK_MONOTONIC), tw_clock_ns(service_clock)};
}

int main(int argc, char **argv) {
    clockid_t clock;
    if (argc != 6 || clock_getcpuclockid((pid_t)strtol(argv[1], NULL, 10), &clock) != 0)
        errx(2, "usage: bench-record SERVICE_PID N_PRODUCERS N_SESSIONS RING_KIB N_EVENTS");
    const size_t n_producers = strtoul(argv[2], NULL, 10), n_sessions = strtoul(argv[3], NULL, 10);
    const size_t ring_kib = strtoul(argv[4], NULL, 10);
    const uint64_t n_events = strtoull(argv[5], NULL, 10);
    tw_process_prepare();

    struct producer *producers = producers_open(n_producers, n_sessions);
    TW_AUTO_FREE struct consumer *consumers = calloc(n_sessions, sizeof *consumers);
    if (!consumers)
        err(1, "cannot make %zu consumers", n_sessions);
    for (size_t i = 0; i < n_sessions; i++)
        consumer_open(&consumers[i]);

    const struct stamp connected = stamp_now(clock);
    for (size_t i = 0; i < n_sessions; i++)
        consumer_start(&consumers[i], ring_kib);
    const struct stamp started = stamp_now(clock);
    for (size_t i = 0; i < n_producers; i++)
        producer_write(&producers[i], n_events);
    for (size_t i = 0; i < n_producers; i++)
        link_call(&producers[i].link, TW_RPC_SYNC, TW_NO_MESSAGE);
    const struct stamp written = stamp_now(clock);
    for (size_t i = 0; i < n_sessions; i++)
        consumer_flush(&consumers[i]);
    const struct stamp flushed = stamp_now(clock);
    uint64_t n_read = 0;
    for (size_t i = 0; i < n_sessions; i++) {
        consumer_stop(&consumers[i]);
        consumer_read(&consumers[i]);
        n_read += consumers[i].n_events;
    }
    const struct stamp read = stamp_now(clock);

    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", n_read,
           started.elapsed_ns - connected.elapsed_ns, flushed.elapsed_ns - written.elapsed_ns,
           read.elapsed_ns - connected.elapsed_ns, flushed.service_ns - connected.service_ns,
           read.service_ns - flushed.service_ns);
    return 0;
}
