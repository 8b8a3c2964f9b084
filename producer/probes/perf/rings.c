#include "producer/probes/perf/rings.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "producer/probes/kernel/scan.h"
#include "producer/probes/perf/refusal.h"

enum {
    MAX_RECORD_BYTES = UINT16_MAX + 1,
    WAKE_AT_FRACTION = 4,
};

static size_t page_bytes(void) {
    return (size_t)getpagesize();
}

/* ---- Opening ---- */

/* A CPU that cannot be unplugged has no such file. */
static bool is_online(uint32_t cpu) {
    char path[64];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%u/online", cpu);
    TW_AUTO_BYTES struct tw_bytes text = {0};
    return tw_scan_read_at(AT_FDCWD, path, TW_KIB, &text) < 0 ||
           tw_scan_number_in(tw_bytes_span(&text));
}

static int choose_cpus(struct tw_rings *rings, struct tw_id_list cpus, struct tw_error *error) {
    const uint32_t n_cpus = (uint32_t)sysconf(_SC_NPROCESSORS_CONF);
    for (size_t i = 0; i < cpus.count; i++)
        if ((uint32_t)cpus.ids[i] >= n_cpus || !is_online((uint32_t)cpus.ids[i]))
            return tw_error_set(
                error, -ENODEV,
                "CPU %d is absent or offline; choose from /sys/devices/system/cpu/online",
                cpus.ids[i]);
    rings->items = calloc(n_cpus, sizeof *rings->items);
    if (!rings->items)
        return tw_error_no_memory(error);
    for (uint32_t cpu = 0; cpu < n_cpus; cpu++)
        if (cpus.count > 0 ? tw_id_list_has(cpus, (int32_t)cpu) : is_online(cpu))
            rings->items[rings->count++].cpu = cpu;
    return 0;
}

static void unmap_all(struct tw_rings *rings) {
    for (struct tw_ring *ring = rings->items; ring < rings->items + rings->count; ring++) {
        if (ring->page)
            munmap(ring->page, page_bytes() + rings->size_bytes);
        ring->page = NULL;
        tw_event_close(&ring->owner);
    }
}

static int map_all(struct tw_rings *rings, struct tw_error *error) {
    struct tw_event_form form = {
        .counter = tw_dummy_counter,
        .attr = {.watermark = true,
                 .wakeup_watermark = (uint32_t)(rings->size_bytes / WAKE_AT_FRACTION)}};
    for (struct tw_ring *ring = rings->items; ring < rings->items + rings->count; ring++) {
        const struct tw_event_target self = {.cpu = ring->cpu, .ring_fd = -1};
        const int rc = tw_event_open(&ring->owner, &form, &self, error);
        if (rc < 0)
            return rc;
        void *const page = mmap(NULL, page_bytes() + rings->size_bytes, PROT_READ | PROT_WRITE,
                                MAP_SHARED, ring->owner.fds[0], 0);
        if (page == MAP_FAILED)
            return tw_error_set(
                error, -ENOMEM,
                "cannot lock %zu KiB of memory for each of %zu CPUs, beside this "
                "user's other profiles; raise 'ulimit -l' or kernel.perf_event_mlock_kb "
                "(now %d), or give tracewire-probes CAP_IPC_LOCK",
                rings->size_bytes / TW_KIB, rings->count, tw_perf_setting("mlock_kb"));
        ring->page = page;
    }
    return 0;
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct tw_rings *const rings = poll->data;
    rings->on_filling(rings);
}

static int watch(struct tw_rings *rings, struct tw_ring *ring, uv_loop_t *loop,
                 struct tw_error *error) {
    ring->unwrapped = malloc(MAX_RECORD_BYTES);
    uv_poll_t *const poll = malloc(sizeof *poll);
    if (!ring->unwrapped || !poll || uv_poll_init(loop, poll, ring->owner.fds[0]) < 0) {
        free(poll);
        return tw_error_no_memory(error);
    }
    ring->poll = poll;
    poll->data = rings;
    uv_poll_start(poll, UV_READABLE, on_readable);
    return 0;
}

int tw_rings_open(struct tw_rings *rings, uv_loop_t *loop, struct tw_id_list cpus, size_t min_bytes,
                  struct tw_error *error) {
    int rc = choose_cpus(rings, cpus, error);
    if (rc < 0)
        return rc;
    min_bytes = TW_MAX(min_bytes, page_bytes());
    while (rings->size_bytes < min_bytes)
        rings->size_bytes *= 2;
    while ((rc = map_all(rings, error)) == -ENOMEM && rings->size_bytes / 2 >= min_bytes) {
        unmap_all(rings);
        rings->size_bytes /= 2;
    }
    for (size_t i = 0; rc == 0 && i < rings->count; i++)
        rc = watch(rings, &rings->items[i], loop, error);
    return rc;
}

static void on_closed(uv_handle_t *poll) {
    free(poll);
}

void tw_rings_close(struct tw_rings *rings) {
    if (!rings->items)
        return;
    for (size_t i = 0; i < rings->count; i++) {
        if (rings->items[i].poll)
            uv_close((uv_handle_t *)rings->items[i].poll, on_closed);
        free(rings->items[i].unwrapped);
    }
    unmap_all(rings);
    free(rings->items);
    *rings = (struct tw_rings){0};
}

/* ---- Draining ---- */

/* Acquire, paired with the kernel's publication of the records below the head. */
static uint64_t load_head(const struct tw_ring *ring) {
    return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

/* Release: the kernel overwrites those bytes only after we have read them. */
static void move_tail(struct tw_ring *ring, uint64_t tail) {
    ring->tail = tail;
    __atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
}

/* Finds the record at the tail. After a malformed one nothing can be found, so the rest is dropped.
 */
static void peek(struct tw_ring *ring, size_t size_bytes) {
    const uint64_t n_unread = ring->head - ring->tail;
    if (n_unread == 0)
        return;
    const uint8_t *const data = (const uint8_t *)ring->page + page_bytes();
    const size_t offset = (size_t)(ring->tail & (size_bytes - 1)), to_end = size_bytes - offset;
    struct perf_event_header header;
    memcpy(&header, data + offset, sizeof header);
    const bool fits =
        header.size <= TW_MIN(n_unread, size_bytes) && header.size % sizeof header == 0;
    ring->record = tw_span_of(data + offset, header.size);
    if (fits && header.size > to_end) {
        memcpy(mempcpy(ring->unwrapped, data + offset, to_end), data, header.size - to_end);
        ring->record.data = (const uint8_t *)ring->unwrapped;
    }
    if (!fits || !tw_record_read_label(ring->record, &ring->label))
        move_tail(ring, ring->head);
}

/* NULL once every ring has reached its goal. */
static struct tw_ring *find_earliest(struct tw_rings *rings) {
    struct tw_ring *earliest = NULL;
    bool is_short_of_goal = false;
    for (struct tw_ring *ring = rings->items; ring < rings->items + rings->count; ring++) {
        is_short_of_goal |= ring->tail < ring->goal;
        if (ring->tail < ring->head && (!earliest || ring->label.time_ns < earliest->label.time_ns))
            earliest = ring;
    }
    return is_short_of_goal ? earliest : NULL;
}

/* The heads are read twice. Whatever led to a record that the first look saw, such as the mapping
 * that a sample lies in, was written before it, and so the second look sees it on any CPU. */
void tw_rings_drain(struct tw_rings *rings) {
    struct tw_ring *const end = rings->items + rings->count;
    for (struct tw_ring *ring = rings->items; ring < end; ring++)
        ring->goal = load_head(ring);
    for (struct tw_ring *ring = rings->items; ring < end; ring++) {
        ring->head = load_head(ring);
        ring->has_been_full |= ring->head - ring->tail + MAX_RECORD_BYTES > rings->size_bytes;
        peek(ring, rings->size_bytes);
    }
    for (struct tw_ring *ring; (ring = find_earliest(rings));) {
        rings->on_record(rings, ring);
        move_tail(ring, ring->tail + ring->record.size);
        peek(ring, rings->size_bytes);
    }
}
