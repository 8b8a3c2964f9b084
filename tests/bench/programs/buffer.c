/* bench-buffer [FOLDER]: stores chunks in a ring, in a file in that folder or else in memory.
 * Prints the milliseconds of the first lap, its CPU time with the worker's, those of a later lap,
 * and those of recovering the file, or else of a memcpy() of as much. */
#include <err.h>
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
    if (!condition)
        errx(EXIT_FAILURE, "cannot %s", what);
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

static void measure(struct tw_loop *loop, int fd, double figures[N_FIGURES]) {
    uint32_t next_sequence_id = 0;
    struct tw_buffer_options options = {.capacity = RING_BYTES,
                                        .policy = TW_FILL_RING,
                                        .next_sequence_id = &next_sequence_id,
                                        .fd = fd};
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

int main(int argc, char **argv) {
    struct tw_loop loop = {0};
    require(tw_loop_init(&loop) == 0, "make a loop");
    memset(shared, PACKET_BYTES, sizeof shared); /* each byte will do as a length */
    TW_AUTO_CLOSE int fd = argc > 1 ? open(argv[1], O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;
    require(argc == 1 || fd >= 0, "make a file in that folder");
    double figures[N_FIGURES];
    measure(&loop, fd, figures);
    for (enum figure figure = 0; figure < N_FIGURES; figure++)
        printf("%.3f%c", figures[figure], figure + 1 < N_FIGURES ? ' ' : '\n');
    tw_loop_deinit(&loop);
    return EXIT_SUCCESS;
}
