/* The parts of the row `probes` that a shell cannot do.
 *
 *   bench-probes storm ROUND_TRIPS   prints the context switches of two threads that share a CPU
 *   bench-probes count TRACE         prints its compact events, then the switches to those threads
 *   bench-probes read INSTANCE       takes and drops the pages of that tracefs instance */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/base/util.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "producer/probes/ftrace/tracefs/cpu.h"

#define THREAD_NAME "bench-storm"

enum {
    BUNDLE_COMPACT_SCHED = 4,
    READ_PERIOD_US = 50000,
};

enum compact_field {
    COMPACT_NAME = 5,
    COMPACT_SWITCH_NAME_INDEX = 6,
    COMPACT_WAKING_NAME_INDEX = 11,
};

struct player {
    int from, to;
    uint64_t n_turns;
    long n_switches;
};

static long switches_so_far(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

/* It has the name, and so is found in the trace, for just the time that it counts. */
static void *play(void *argument) {
    struct player *player = argument;
    pthread_setname_np(pthread_self(), THREAD_NAME);
    const long before = switches_so_far();
    char ball;
    for (uint64_t i = 0; i < player->n_turns; i++)
        if (read(player->from, &ball, 1) != 1 || write(player->to, &ball, 1) != 1)
            err(EXIT_FAILURE, "pipe");
    player->n_switches = switches_so_far() - before;
    pthread_setname_np(pthread_self(), "bench-probes");
    return NULL;
}

static void storm(uint64_t n_round_trips) {
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET((size_t)sched_getcpu(), &here);
    int there[2], back[2];
    if (sched_setaffinity(0, sizeof here, &here) < 0 || pipe(there) < 0 || pipe(back) < 0 ||
        write(back[1], "o", 1) != 1)
        err(EXIT_FAILURE, "storm");
    struct player first = {back[0], there[1], n_round_trips, 0};
    struct player second = {there[0], back[1], n_round_trips, 0};
    pthread_t thread;
    if (pthread_create(&thread, NULL, play, &second) != 0)
        errx(EXIT_FAILURE, "cannot start a thread");
    play(&first);
    pthread_join(thread, NULL);
    printf("%ld\n", first.n_switches + second.n_switches);
}

struct counts {
    uint64_t n_events, n_storm_switches;
};

static void count_compact(struct tw_span compact, struct counts *counts) {
    static bool is_storm[1 << 16];
    size_t n_names = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(compact);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field) && n_names < sizeof is_storm;)
        if (field.number == COMPACT_NAME)
            is_storm[n_names++] = tw_span_is(field.bytes, THREAD_NAME);

    reader = tw_wire_reader_of(compact);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        const bool is_switch = field.number == COMPACT_SWITCH_NAME_INDEX;
        if (!is_switch && field.number != COMPACT_WAKING_NAME_INDEX)
            continue;
        const uint8_t *at = field.bytes.data, *end = at + field.bytes.size;
        for (uint64_t name; (at = tw_varint_read(at, end, &name)); counts->n_events++)
            counts->n_storm_switches += is_switch && name < n_names && is_storm[name];
    }
}

static void count(const char *path) {
    TW_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        err(EXIT_FAILURE, "%s", path);
    const size_t size = (size_t)lseek(fd, 0, SEEK_END);
    const void *trace = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (trace == MAP_FAILED)
        err(EXIT_FAILURE, "%s", path);
    struct counts counts = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(trace, size));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);) {
        const struct tw_span bundle = tw_wire_find(packet.bytes, TW_PACKET_FTRACE_EVENTS).bytes;
        count_compact(tw_wire_find(bundle, BUNDLE_COMPACT_SCHED).bytes, &counts);
    }
    if (reader.is_malformed || counts.n_events == 0)
        errx(EXIT_FAILURE, "%s is damaged, or has no scheduling events", path);
    printf("%" PRIu64 " %" PRIu64 "\n", counts.n_events, counts.n_storm_switches);
}

static _Noreturn void read_pages(const char *instance) {
    const size_t page_bytes = (size_t)getpagesize();
    const int instance_fd = open(instance, O_PATH | O_CLOEXEC), n_cpus = tw_cpu_count(instance_fd);
    int *fds = n_cpus > 0 ? calloc((size_t)n_cpus, sizeof *fds) : NULL;
    uint8_t *pages = malloc(TW_CPU_BATCH_PAGES * page_bytes);
    if (!fds || !pages)
        errx(EXIT_FAILURE, "cannot read %s", instance);
    for (int cpu = 0; cpu < n_cpus; cpu++)
        fds[cpu] = tw_cpu_open(instance_fd, (uint32_t)cpu);
    for (;; usleep(READ_PERIOD_US))
        for (int cpu = 0; cpu < n_cpus; cpu++)
            while (tw_cpu_read(fds[cpu], pages, page_bytes) == TW_CPU_BATCH_PAGES)
                continue;
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "storm") == 0)
        storm(strtoull(argv[2], NULL, 10));
    else if (argc == 3 && strcmp(argv[1], "count") == 0)
        count(argv[2]);
    else if (argc == 3 && strcmp(argv[1], "read") == 0)
        read_pages(argv[2]);
    else
        errx(2, "usage: bench-probes storm ROUND_TRIPS | count TRACE | read INSTANCE");
    return EXIT_SUCCESS;
}
