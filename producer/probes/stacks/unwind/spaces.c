#include "producer/probes/stacks/unwind/spaces.h"

#include <utlist.h>

#include "common/base/hash.h"
#include "producer/probes/stacks/symbols/module.h"
#include "producer/probes/stacks/unwind/maps.h"

enum {
    MAX_LIVING = 16384,
    MAX_ENDED = 128,
    MAX_REGIONS = 16384, /* of one process; unmapping is never reported */
    MAX_MISSES_BETWEEN_REPAIRS = 1024,
};

struct tw_space {
    int32_t pid;
    struct tw_region *regions; /* in order and disjoint; each holds its image */
    size_t n_regions, capacity;
    unsigned n_misses, n_misses_to_ignore;
    bool may_be_in_exec;
    struct tw_space_queue *queue;
    struct tw_space *prev, *next;
    UT_hash_handle hh;
};

/* The index of the first region that ends after `address`. */
static size_t search(const struct tw_space *space, uint64_t address) {
    size_t low = 0, high = space->n_regions;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (space->regions[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct tw_region *tw_space_region_at(const struct tw_space *space, uint64_t address) {
    const size_t at = search(space, address);
    if (at == space->n_regions || space->regions[at].start > address)
        return NULL;
    return &space->regions[at];
}

bool tw_space_may_be_in_exec(const struct tw_space *space) {
    return space->may_be_in_exec;
}

void tw_space_end_exec(struct tw_space *space) {
    space->may_be_in_exec = false;
}

static void clear(struct tw_space *space) {
    space->may_be_in_exec = false;
    for (size_t i = 0; i < space->n_regions; i++)
        tw_image_release(space->regions[i].image);
    space->n_regions = 0;
    space->n_misses = space->n_misses_to_ignore = 0;
}

static bool reserve(struct tw_space *space, size_t count) {
    if (count <= space->capacity)
        return true;
    struct tw_region *regions = reallocarray(space->regions, 2 * count, sizeof *regions);
    if (!regions)
        return false;
    space->regions = regions;
    space->capacity = 2 * count;
    return true;
}

/* Replaces the regions that `added` overlaps with it and what sticks out on either side. */
static void insert(struct tw_space *space, struct tw_region added) {
    if (!reserve(space, space->n_regions + 2))
        return;
    struct tw_region *regions = space->regions;
    const size_t first = search(space, added.start);
    size_t after = first;
    while (after < space->n_regions && regions[after].start < added.end)
        after++;

    struct tw_region pieces[3];
    size_t n_pieces = 0;
    if (first < after && regions[first].start < added.start) {
        pieces[n_pieces] = regions[first];
        pieces[n_pieces++].end = added.start;
    }
    pieces[n_pieces++] = added;
    if (first < after && regions[after - 1].end > added.end) {
        pieces[n_pieces] = regions[after - 1];
        pieces[n_pieces++].start = added.end;
    }

    for (size_t i = 0; i < n_pieces; i++)
        tw_image_retain(pieces[i].image);
    for (size_t i = first; i < after; i++)
        tw_image_release(regions[i].image);
    const size_t n_following = space->n_regions - after;
    memmove(&regions[first + n_pieces], &regions[after], n_following * sizeof *regions);
    memcpy(&regions[first], pieces, n_pieces * sizeof *regions);
    space->n_regions = first + n_pieces + n_following;
}

static void map(struct tw_spaces *spaces, struct tw_space *space,
                const struct tw_raw_mapping *mapping) {
    if (mapping->start >= mapping->end || !mapping->path)
        return;
    struct tw_image *image = tw_images_acquire(spaces->images, space->pid, mapping);
    if (!image)
        return;
    const uint64_t bias = tw_module_bias(image->module, mapping);
    insert(space, (struct tw_region){mapping->start, mapping->end, bias, image});
    tw_image_release(image);
}

/* /proc is ahead of the samples, so it never overrules a region that is known. */
static bool fill_from_proc(struct tw_spaces *spaces, struct tw_space *space) {
    const size_t n_before = space->n_regions;
    TW_AUTO(tw_maps_close) struct tw_maps maps;
    tw_maps_open(&maps, space->pid);
    struct tw_raw_mapping mapping;
    while (space->n_regions < MAX_REGIONS && tw_maps_next(&maps, &mapping)) {
        /* The kernel merges neighbours, so only the gaps of a mapping may be new. */
        const uint64_t end = mapping.end;
        while (mapping.start < end) {
            const size_t at = search(space, mapping.start);
            const struct tw_region known =
                at < space->n_regions ? space->regions[at] : (struct tw_region){end, end, 0, NULL};
            mapping.end = TW_MIN(end, known.start);
            map(spaces, space, &mapping);
            mapping.file_offset += known.end - mapping.start;
            mapping.start = known.end;
        }
    }
    return space->n_regions > n_before;
}

bool tw_spaces_repair(struct tw_spaces *spaces, struct tw_space *space) {
    if (space->n_misses++ < space->n_misses_to_ignore)
        return false;
    const bool has_grown = fill_from_proc(spaces, space);
    space->n_misses = 0;
    space->n_misses_to_ignore =
        has_grown ? 0 : TW_MIN(2 * space->n_misses_to_ignore + 1, MAX_MISSES_BETWEEN_REPAIRS);
    return has_grown;
}

static void dequeue(struct tw_space *space) {
    if (!space->queue)
        return;
    DL_DELETE(space->queue->oldest, space);
    space->queue->count--;
}

static void enqueue(struct tw_space_queue *queue, struct tw_space *space) {
    dequeue(space);
    DL_APPEND(queue->oldest, space);
    queue->count++;
    space->queue = queue;
}

static void forget(struct tw_spaces *spaces, struct tw_space *space) {
    dequeue(space);
    HASH_DEL(spaces->by_pid, space);
    clear(space);
    free(space->regions);
    free(space);
}

static struct tw_space *find(const struct tw_spaces *spaces, int32_t pid) {
    struct tw_space *space;
    HASH_FIND(hh, spaces->by_pid, &pid, sizeof pid, space);
    return space;
}

/* An empty, living space, in place of any that the pid had. */
static struct tw_space *begin(struct tw_spaces *spaces, int32_t pid) {
    struct tw_space *space = find(spaces, pid);
    if (!space) {
        space = calloc(1, sizeof *space);
        if (!space)
            return NULL;
        space->pid = pid;
        HASH_ADD(hh, spaces->by_pid, pid, sizeof pid, space);
        if (!space->hh.tbl) {
            free(space);
            return NULL;
        }
    }
    clear(space);
    enqueue(&spaces->living, space);
    if (spaces->living.count > MAX_LIVING)
        forget(spaces, spaces->living.oldest);
    return space;
}

static struct tw_space *begin_from_proc(struct tw_spaces *spaces, int32_t pid) {
    struct tw_space *space = begin(spaces, pid);
    if (space)
        fill_from_proc(spaces, space);
    return space;
}

struct tw_space *tw_spaces_borrow(struct tw_spaces *spaces, int32_t pid) {
    struct tw_space *space = find(spaces, pid);
    if (!space)
        return begin_from_proc(spaces, pid);
    enqueue(space->queue, space);
    return space;
}

/* A process that has already gone from /proc keeps what is known of it. */
static void note_found(struct tw_spaces *spaces, int32_t pid) {
    struct tw_space *space = find(spaces, pid);
    if (space && space->queue == &spaces->living)
        fill_from_proc(spaces, space);
    else
        begin_from_proc(spaces, pid);
}

static void note_fork(struct tw_spaces *spaces, int32_t pid, int32_t parent_pid) {
    if (pid == parent_pid)
        return;
    const struct tw_space *parent = tw_spaces_borrow(spaces, parent_pid);
    struct tw_space *child = begin(spaces, pid);
    for (size_t i = 0; parent && child && i < parent->n_regions; i++)
        insert(child, parent->regions[i]);
}

static void note_exec(struct tw_spaces *spaces, int32_t pid) {
    struct tw_space *space = begin(spaces, pid);
    if (space)
        space->may_be_in_exec = true;
}

static void note_mapping(struct tw_spaces *spaces, int32_t pid,
                         const struct tw_raw_mapping *mapping) {
    struct tw_space *space = tw_spaces_borrow(spaces, pid);
    if (!space)
        return;
    if (space->n_regions > MAX_REGIONS)
        clear(space); /* a repair brings back those that still exist */
    map(spaces, space, mapping);
}

static void note_end(struct tw_spaces *spaces, int32_t pid) {
    struct tw_space *space = find(spaces, pid);
    if (space)
        enqueue(&spaces->ended, space);
    if (spaces->ended.count > MAX_ENDED)
        forget(spaces, spaces->ended.oldest);
}

void tw_spaces_note(struct tw_spaces *spaces, const struct tw_process_change *change) {
    switch (change->kind) {
    case TW_PROCESS_FOUND:
        note_found(spaces, change->pid);
        break;
    case TW_PROCESS_FORKED:
        note_fork(spaces, change->pid, change->parent_pid);
        break;
    case TW_PROCESS_EXECUTED:
        note_exec(spaces, change->pid);
        break;
    case TW_PROCESS_MAPPED:
        note_mapping(spaces, change->pid, &change->mapping);
        break;
    case TW_PROCESS_ENDED:
        note_end(spaces, change->pid);
        break;
    }
}

void tw_spaces_deinit(struct tw_spaces *spaces) {
    struct tw_space *space, *next;
    HASH_ITER(hh, spaces->by_pid, space, next) {
        forget(spaces, space);
    }
}
