#include "service/buffers/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>

enum {
    MIN_STEPS_AHEAD = 2
};

enum step_state {
    STEP_BARE,
    STEP_RESERVING,
    STEP_RESERVED,
    STEP_RELEASING,
};

struct tw_mapping {
    uint8_t *base;
    size_t size;
    int fd; /* or -1 */
    struct tw_worker *worker;
    struct tw_job closing;
    size_t writer_step; /* from which the worker was last sent ahead */
    uint8_t steps[];    /* enum step_state */
};

struct errand {
    struct tw_job job;
    struct tw_mapping *mapping;
    size_t step;
    enum step_state during, after;
};

static size_t count_steps(size_t size) {
    return (size + TW_MAPPING_STEP_BYTES - 1) / TW_MAPPING_STEP_BYTES;
}

static size_t size_of_step(const struct tw_mapping *mapping, size_t step) {
    return TW_MIN(mapping->size - step * TW_MAPPING_STEP_BYTES, (size_t)TW_MAPPING_STEP_BYTES);
}

static bool allocate_step(const struct tw_mapping *mapping, size_t step) {
    return fallocate(mapping->fd, 0, (off_t)(step * TW_MAPPING_STEP_BYTES),
                     (off_t)size_of_step(mapping, step)) == 0;
}

static void advise(const struct tw_mapping *mapping, size_t step, int advice) {
    madvise(mapping->base + step * TW_MAPPING_STEP_BYTES, size_of_step(mapping, step), advice);
}

static void run_errand(struct tw_job *job) {
    struct errand *errand = TW_CONTAINER_OF(job, struct errand, job);
    if (errand->during == STEP_RELEASING) {
        advise(errand->mapping, errand->step, MADV_REMOVE);
    } else if (allocate_step(errand->mapping, errand->step)) {
        advise(errand->mapping, errand->step, MADV_POPULATE_WRITE);
        errand->after = STEP_RESERVED;
    }
}

static void on_errand_done(struct tw_job *job) {
    struct errand *errand = TW_CONTAINER_OF(job, struct errand, job);
    uint8_t *state = &errand->mapping->steps[errand->step];
    if (*state == errand->during)
        *state = (uint8_t)errand->after;
    free(errand);
}

static void send_errand(struct tw_mapping *mapping, size_t step, enum step_state during) {
    struct errand *errand = mapping->worker ? malloc(sizeof *errand) : NULL;
    if (!errand)
        return;
    *errand = (struct errand){
        {.run = run_errand, .done = on_errand_done}, mapping, step, during, STEP_BARE};
    mapping->steps[step] = (uint8_t)during;
    tw_worker_submit(mapping->worker, &errand->job);
}

/* The lead grows with use, so that a quiet session takes little of the file system. */
static void reserve_ahead(struct tw_mapping *mapping, size_t step) {
    const size_t lead = TW_MIN(MIN_STEPS_AHEAD + step, (size_t)TW_MAPPING_MAX_STEPS_AHEAD);
    const size_t end = TW_MIN(step + lead, count_steps(mapping->size));
    for (mapping->writer_step = step; step < end; step++)
        if (mapping->steps[step] == STEP_BARE)
            send_errand(mapping, step, STEP_RESERVING);
}

static struct tw_mapping *map(size_t size, int flags, int fd, struct tw_worker *worker) {
    struct tw_mapping *mapping = calloc(1, sizeof *mapping + count_steps(size));
    void *base = mapping ? mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0) : MAP_FAILED;
    if (base == MAP_FAILED) {
        free(mapping);
        tw_close_slot(&fd);
        return NULL;
    }
    *mapping = (struct tw_mapping){.base = base, .size = size, .fd = fd, .worker = worker};
    return mapping;
}

struct tw_mapping *tw_mapping_new(size_t size) {
    return map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, NULL);
}

struct tw_mapping *tw_mapping_of_file(int fd, size_t size, struct tw_worker *worker) {
    struct tw_mapping *mapping = map(size, MAP_SHARED, fd, worker);
    if (mapping)
        reserve_ahead(mapping, 0);
    return mapping;
}

static void run_closing(struct tw_job *job) {
    struct tw_mapping *mapping = TW_CONTAINER_OF(job, struct tw_mapping, closing);
    munmap(mapping->base, mapping->size);
    tw_close_slot(&mapping->fd);
}

static void on_closed(struct tw_job *job) {
    free(TW_CONTAINER_OF(job, struct tw_mapping, closing));
}

/* The worker goes in order, so every errand is done before this. */
void tw_mapping_free(struct tw_mapping *mapping) {
    if (!mapping)
        return;
    mapping->closing = (struct tw_job){.run = run_closing, .done = on_closed};
    if (mapping->worker) {
        tw_worker_submit(mapping->worker, &mapping->closing);
    } else {
        run_closing(&mapping->closing);
        on_closed(&mapping->closing);
    }
}

uint8_t *tw_mapping_base(const struct tw_mapping *mapping) {
    return mapping->base;
}

bool tw_mapping_reserve(struct tw_mapping *mapping, size_t offset, size_t size) {
    if (mapping->fd < 0)
        return true;
    const size_t first = offset / TW_MAPPING_STEP_BYTES;
    const size_t end = count_steps(TW_MIN(offset + size, mapping->size));
    for (size_t step = first; step < end; step++) {
        if (mapping->steps[step] == STEP_RESERVED)
            continue;
        if (mapping->steps[step] == STEP_RELEASING || !allocate_step(mapping, step))
            return false;
        mapping->steps[step] = STEP_RESERVED;
    }
    if (first != mapping->writer_step)
        reserve_ahead(mapping, first);
    return true;
}

void tw_mapping_give_back(struct tw_mapping *mapping, size_t step) {
    if (mapping->fd < 0)
        advise(mapping, step, MADV_DONTNEED);
    else if (mapping->steps[step] != STEP_RELEASING)
        send_errand(mapping, step, STEP_RELEASING);
}
