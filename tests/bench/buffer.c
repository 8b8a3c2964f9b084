/* bench-buffer FOLDER: what a buffer in a file there costs beside one in memory, and how fast it is
 * recovered beside memcpy. docs/performance.md gives the method. */
#include <fcntl.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "service/buffers/buffer.h"

enum {
    RING_BYTES = 64 << 20,
    PACKET_BYTES = 17,
    PACKETS_PER_CHUNK = 450,
    CHUNK_BYTES = (PACKET_BYTES + 1) * PACKETS_PER_CHUNK,
    N_SHARED_CHUNKS = 512,
    CHUNKS_PER_LAP = RING_BYTES / CHUNK_BYTES,
    N_ROUNDS = 15,
};

enum figure {
    FIRST_LAP,
    FIRST_LAP_CPU,
    LATER_LAP,
    RECOVERY,
    N_FIGURES
};

static uint8_t shared[N_SHARED_CHUNKS][CHUNK_BYTES];

static void require(bool condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "bench-buffer: cannot %s\n", what);
    exit(EXIT_FAILURE);
}

static double cpu_ms(void) {
    return (double)tw_clock_ns(CLOCK_PROCESS_CPUTIME_ID) / TW_NS_PER_MS;
}

static double wall_ms(void) {
    return (double)tw_clock_ns(CLOCK_MONOTONIC) / TW_NS_PER_MS;
}

static double store_lap(struct tw_buffer *buffer, uint32_t lap) {
    const struct tw_identity producer = {.producer_id = 1, .has_ledger = true};
    const double began = wall_ms();
    for (uint32_t i = 0; i < CHUNKS_PER_LAP; i++) {
        const struct tw_chunk chunk = {.writer_id = 1,
                                       .id = lap * CHUNKS_PER_LAP + i,
                                       .packet_word = PACKETS_PER_CHUNK,
                                       .is_complete = true,
                                       .payload =
                                           tw_span_of(shared[i % N_SHARED_CHUNKS], CHUNK_BYTES)};
        require(tw_buffer_store(buffer, &producer, &chunk).bytes == CHUNK_BYTES, "store a chunk");
    }
    return wall_ms() - began;
}

static double time_copy(void) {
    static uint8_t from[RING_BYTES], to[RING_BYTES];
    memset(from, 1, sizeof from);
    memset(to, 2, sizeof to);
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    const double began = cpu_ms();
    copy(to, from, sizeof to);
    return cpu_ms() - began;
}

/* For a buffer in memory, the last figure is the copy. */
static void measure(struct tw_loop *loop, int fd, double figures[N_FIGURES]) {
    uint32_t next_sequence_id = 0;
    struct tw_buffer_options options = {RING_BYTES, TW_FILL_RING, &next_sequence_id, fd, NULL};
    struct tw_buffer *buffer = NULL;
    require(tw_worker_new(&options.worker, loop) == 0 && tw_buffer_new(&buffer, &options) == 0,
            "make a buffer");
    const double cpu_began = cpu_ms();
    figures[FIRST_LAP] = store_lap(buffer, 0);
    figures[FIRST_LAP_CPU] = cpu_ms() - cpu_began;
    figures[LATER_LAP] = (store_lap(buffer, 1) + store_lap(buffer, 2)) / 2;
    tw_buffer_free(buffer);
    tw_worker_close(options.worker);
    tw_loop_run(loop);
    if (fd < 0) {
        figures[RECOVERY] = time_copy();
        return;
    }
    options.worker = NULL;
    const double began = cpu_ms();
    require(tw_buffer_recover(&buffer, &options, (struct tw_span){0}) == 0, "recover the buffer");
    figures[RECOVERY] = cpu_ms() - began;
    tw_buffer_free(buffer);
}

static int by_value(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double rounds[N_ROUNDS][N_FIGURES], enum figure figure) {
    double values[N_ROUNDS];
    for (size_t i = 0; i < N_ROUNDS; i++)
        values[i] = rounds[i][figure];
    qsort(values, N_ROUNDS, sizeof *values, by_value);
    return values[N_ROUNDS / 2];
}

int main(int argc, char **argv) {
    struct tw_loop loop = {0};
    require(argc == 2 && tw_loop_init(&loop) == 0, "run without a folder, such as /dev/shm");
    memset(shared, PACKET_BYTES, sizeof shared); /* each byte will do as a length */
    double in_memory[N_ROUNDS][N_FIGURES], in_file[N_ROUNDS][N_FIGURES];
    for (size_t round = 0; round < N_ROUNDS; round++) {
        TW_AUTO_CLOSE int fd = open(argv[1], O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        require(fd >= 0, "make a file in that folder");
        measure(&loop, -1, in_memory[round]);
        measure(&loop, fd, in_file[round]);
    }
    static const char *const names[N_FIGURES] = {"ingest, first lap", "  CPU, with the worker",
                                                 "ingest, later laps", "recovery beside memcpy"};
    printf("%-24s %10s %10s %7s\n", "ms for 64 MiB", "memory", "file", "ratio");
    for (enum figure figure = 0; figure < N_FIGURES; figure++) {
        const double peer = median(in_memory, figure), ours = median(in_file, figure);
        printf("%-24s %10.2f %10.2f %7.2f\n", names[figure], peer, ours, ours / peer);
    }
    tw_loop_deinit(&loop);
    return EXIT_SUCCESS;
}
