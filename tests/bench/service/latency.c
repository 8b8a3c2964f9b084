/* bench-latency RING_KIB N_EVENTS
 *
 * A bystander asks the service a small question at a steady pace: while nothing else happens, while
 * a session's trace is read back, and while the reader of another has stopped reading. Prints the
 * bytes read back, and the 99th percentile in ns of each of the three. */
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/ipc/socket.h"
#include "tests/bench/service/clients/consumer.h"
#include "tests/bench/service/clients/producer.h"

enum {
    PERIOD_NS = 250000,
    WATCH_NS = 500000000,
    STALLED_RING_KIB = 16384,
    STALLED_EVENTS = 500000 /* far more than a socket holds */
};

struct bystander {
    struct link link;
    pthread_t thread;
    atomic_bool is_asking;
    struct tw_bytes waits_ns; /* of uint64_t */
};

static void sleep_ns(long duration_ns) {
    nanosleep(&(struct timespec){.tv_nsec = duration_ns}, NULL);
}

/* A long wait also counts for each question that would have been asked meanwhile. */
static void *keep_asking(void *argument) {
    struct bystander *bystander = argument;
    while (bystander->is_asking) {
        const uint64_t asked_ns = tw_clock_ns(CLOCK_MONOTONIC);
        link_call(&bystander->link, TW_RPC_QUERY_CAPABILITIES, TW_NO_MESSAGE);
        for (uint64_t wait_ns = tw_clock_ns(CLOCK_MONOTONIC) - asked_ns;; wait_ns -= PERIOD_NS) {
            tw_bytes_append(&bystander->waits_ns, &wait_ns, sizeof wait_ns);
            if (wait_ns <= PERIOD_NS)
                break;
        }
        sleep_ns(PERIOD_NS);
    }
    return NULL;
}

static void begin_watch(struct bystander *bystander) {
    tw_bytes_clear(&bystander->waits_ns);
    bystander->is_asking = true;
    if (pthread_create(&bystander->thread, NULL, keep_asking, bystander) != 0)
        errx(1, "cannot start a thread");
}

static int by_value(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Returns the 99th percentile. */
static uint64_t end_watch(struct bystander *bystander) {
    bystander->is_asking = false;
    pthread_join(bystander->thread, NULL);
    uint64_t *waits_ns = (void *)bystander->waits_ns.data;
    const size_t count = bystander->waits_ns.size / sizeof *waits_ns;
    if (count == 0 || bystander->waits_ns.failed)
        errx(1, "no wait was recorded");
    qsort(waits_ns, count, sizeof *waits_ns, by_value);
    return waits_ns[count * 99 / 100];
}

static void ignore_reply(struct link *link, const struct reply *reply) {
    (void)link, (void)reply;
}

static void record(struct consumer *consumer, struct producer *producer, size_t ring_kib,
                   uint64_t n_events) {
    consumer_open(consumer);
    consumer_start(consumer, ring_kib);
    producer_write(producer, n_events);
    consumer_flush(consumer);
    consumer_stop(consumer);
}

int main(int argc, char **argv) {
    if (argc != 3)
        errx(2, "usage: bench-latency RING_KIB N_EVENTS");
    static struct bystander bystander;
    static struct consumer reader, stalled;
    link_open(&bystander.link, tw_consumer_socket_name(), TW_PORT_CONSUMER, ignore_reply);
    struct producer *producer = producers_open(1, 1);

    begin_watch(&bystander);
    sleep_ns(WATCH_NS);
    const uint64_t idle_ns = end_watch(&bystander);

    record(&reader, producer, strtoul(argv[1], NULL, 10), strtoull(argv[2], NULL, 10));
    reader.skims = true;
    begin_watch(&bystander);
    consumer_read(&reader);
    const uint64_t reading_ns = end_watch(&bystander);

    /* Hanging up ends the stall, which traced would otherwise sit out for 10 s. */
    record(&stalled, producer, STALLED_RING_KIB, STALLED_EVENTS);
    begin_watch(&bystander);
    consumer_ask_for_trace(&stalled);
    sleep_ns(WATCH_NS);
    link_close(&stalled.link);
    const uint64_t stalled_ns = end_watch(&bystander);

    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", reader.n_bytes, idle_ns, reading_ns,
           stalled_ns);
    return 0;
}
