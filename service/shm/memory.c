#include "service/shm/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

enum {
    DEFAULT_BYTES = 256 * 1024,
    DEFAULT_PAGE_BYTES = 4096,
    FEW_PAGES = 16,      /* cheaper to look at than to ask the kernel about */
    MAX_SWAP_TRIES = 64, /* an honest producer makes a swap fail only by changing a neighbour */
};

/* More than any producer could drop; it keeps sums of hostile counts from wrapping. */
#define MAX_DROP_COUNT (INT64_C(1) << 44)

static bool are_valid_sizes(uint64_t bytes, uint64_t page_bytes) {
    return page_bytes >= TW_SHM_MIN_PAGE_BYTES && page_bytes <= TW_SHM_MAX_PAGE_BYTES &&
           (page_bytes & (page_bytes - 1)) == 0 && bytes >= page_bytes && bytes % page_bytes == 0;
}

/* The descriptor only saves memory, so it is given up when connections may need the room. */
static int duplicate_if_plentiful(int fd) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)fd >= limit.rlim_cur / 2)
        return -1;
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int tw_memory_create(struct tw_memory *memory, uint64_t wished_bytes, uint64_t wished_page_bytes) {
    size_t bytes = wished_bytes ? TW_MIN(wished_bytes, TW_SHM_PERFETTO_MAX_BYTES) : DEFAULT_BYTES;
    size_t page_bytes =
        wished_page_bytes ? TW_MIN(wished_page_bytes, TW_SHM_MAX_PAGE_BYTES) : DEFAULT_PAGE_BYTES;
    if (!are_valid_sizes(bytes, page_bytes)) {
        bytes = DEFAULT_BYTES;
        page_bytes = DEFAULT_PAGE_BYTES;
    }
    const int fd = tw_region_create(&memory->region, "tracewire-shm", bytes);
    if (fd >= 0) {
        memory->page_bytes = page_bytes;
        memory->fd = duplicate_if_plentiful(fd);
    }
    return fd;
}

void tw_memory_emulate(struct tw_memory *memory, uint64_t wished_page_bytes) {
    const size_t page_bytes = TW_MIN(wished_page_bytes, TW_SHM_MAX_PAGE_BYTES);
    memory->page_bytes = are_valid_sizes(page_bytes, page_bytes) ? page_bytes : DEFAULT_PAGE_BYTES;
}

int tw_memory_adopt(struct tw_memory *memory, int fd, size_t page_bytes) {
    const int rc = tw_region_adopt(&memory->region, fd, TW_SHM_MAX_BYTES);
    if (rc < 0)
        return rc;
    if (!are_valid_sizes(memory->region.size, page_bytes)) {
        tw_region_deinit(&memory->region);
        return -EINVAL;
    }
    memory->page_bytes = page_bytes;
    memory->fd = duplicate_if_plentiful(fd);
    return 0;
}

static const struct tw_ledger *ledger_of(const struct tw_memory *memory) {
    return (const struct tw_ledger *)(const void *)memory->ledger.base;
}

int tw_memory_adopt_ledger(struct tw_memory *memory, int fd, uint64_t *token) {
    if (memory->ledger.base)
        return -EEXIST;
    const int rc = tw_region_adopt(&memory->ledger, fd, sizeof(struct tw_ledger));
    if (rc < 0)
        return rc;
    const struct tw_ledger *ledger = ledger_of(memory);
    if (memory->ledger.size != sizeof *ledger || ledger->magic != TW_LEDGER_MAGIC ||
        ledger->version != TW_LEDGER_VERSION) {
        tw_region_deinit(&memory->ledger);
        return -EPROTO;
    }
    *token = ledger->token;
    return 0;
}

bool tw_memory_has_goodbye(const struct tw_memory *memory) {
    return atomic_load(&ledger_of(memory)->has_said_goodbye);
}

void tw_memory_deinit(struct tw_memory *memory) {
    tw_region_deinit(&memory->region);
    tw_region_deinit(&memory->ledger);
    tw_close_slot(&memory->fd);
}

static uint32_t page_count(const struct tw_memory *memory) {
    return memory->region.base ? (uint32_t)(memory->region.size / memory->page_bytes) : 0;
}

static struct tw_page_header *page_at(const struct tw_memory *memory, uint32_t page) {
    return (struct tw_page_header *)(void *)(memory->region.base + page * memory->page_bytes);
}

static size_t chunk_bytes(const struct tw_memory *memory, uint32_t word) {
    const uint32_t n_chunks = tw_page_chunk_count(word);
    return tw_page_chunk_bytes(memory->page_bytes, TW_MAX(n_chunks, 1U));
}

static struct tw_chunk_header *chunk_at(const struct tw_memory *memory, uint32_t page,
                                        uint32_t word, uint32_t index) {
    uint8_t *chunks = (uint8_t *)(page_at(memory, page) + 1);
    return (struct tw_chunk_header *)(void *)(chunks + index * chunk_bytes(memory, word));
}

/* Relaxed: the producer stores it before the message that leads here. */
static uint32_t early_buffer_of(const struct tw_memory *memory) {
    return atomic_load_explicit(&ledger_of(memory)->early_buffer_id, memory_order_relaxed);
}

static struct tw_found_chunk describe(const struct tw_memory *memory, uint32_t page, uint32_t word,
                                      uint32_t index) {
    const struct tw_chunk_header *header = chunk_at(memory, page, word, index);
    struct tw_found_chunk found = {
        .page = page, .index = index, .layout = word & ~(uint32_t)TW_PAGE_STATES_MASK};
    /* Acquire, paired with the writer's release of the count: the ids, the ledger entry and every
     * finished fragment were stored before it, so the loads that follow can be relaxed. */
    found.chunk.packet_word = atomic_load_explicit(&header->packet_word, memory_order_acquire);
    found.chunk.writer_id = atomic_load_explicit(&header->writer_id, memory_order_relaxed);
    found.chunk.id = atomic_load_explicit(&header->chunk_id, memory_order_relaxed);
    found.chunk.is_complete = tw_page_state(word, index) != TW_CHUNK_WRITING;
    found.chunk.payload = tw_span_of(header + 1, chunk_bytes(memory, word) - sizeof *header);
    if (memory->ledger.base) {
        const struct tw_ledger_page *entry = &ledger_of(memory)->pages[page];
        found.buffer_id = atomic_load_explicit(&entry->buffer_id, memory_order_relaxed);
        if (found.buffer_id == 0)
            found.buffer_id = early_buffer_of(memory);
        found.chunk.generation = atomic_load_explicit(&entry->generation, memory_order_relaxed);
    }
    return found;
}

bool tw_memory_take(const struct tw_memory *memory, uint32_t page, uint32_t index,
                    struct tw_found_chunk *found) {
    if (page >= page_count(memory))
        return false;
    _Atomic uint32_t *shared = &page_at(memory, page)->word;
    uint32_t word = atomic_load_explicit(shared, memory_order_relaxed);
    for (int tries = 0; tries < MAX_SWAP_TRIES; tries++) {
        if (index >= tw_page_chunk_count(word) || tw_page_state(word, index) != TW_CHUNK_COMPLETE)
            return false;
        /* Acquire, paired with the release that made it Complete: its payload is all there. */
        if (atomic_compare_exchange_strong_explicit(
                shared, &word, tw_page_with_state(word, index, TW_CHUNK_READING),
                memory_order_acquire, memory_order_relaxed)) {
            *found = describe(memory, page, word, index);
            return true;
        }
    }
    return false;
}

void tw_memory_release(const struct tw_memory *memory, const struct tw_found_chunk *found) {
    /* Or a scrape could take the old count for that of the chunk's next writer. */
    struct tw_chunk_header *header = chunk_at(memory, found->page, found->layout, found->index);
    atomic_store_explicit(&header->packet_word, 0, memory_order_relaxed);
    /* Release: if we die in between, the next daemon must not find packets under another id. */
    atomic_store_explicit(&header->writer_id, 0, memory_order_release);
    atomic_store_explicit(&header->chunk_id, 0, memory_order_release);

    _Atomic uint32_t *shared = &page_at(memory, found->page)->word;
    uint32_t word = atomic_load_explicit(shared, memory_order_relaxed);
    for (int tries = 0; tries < MAX_SWAP_TRIES; tries++) {
        if ((word & ~(uint32_t)TW_PAGE_STATES_MASK) != found->layout ||
            tw_page_state(word, found->index) != TW_CHUNK_READING)
            return;
        const uint32_t freed = tw_page_with_state(word, found->index, TW_CHUNK_FREE);
        /* Release, paired with the next writer's acquire: our copy and the zeros come first. */
        if (atomic_compare_exchange_strong_explicit(shared, &word,
                                                    freed & TW_PAGE_STATES_MASK ? freed : 0,
                                                    memory_order_release, memory_order_relaxed))
            return;
    }
}

struct page_run {
    uint32_t first, end;
};

/* The next pages, from `page` on, that may be in use. Reading any other would allocate it. */
static struct page_run next_used_pages(const struct tw_memory *memory, uint32_t page) {
    uint32_t count = page_count(memory);
    if (memory->ledger.base) {
        /* Relaxed: a page that this misses was acquired after the scrape began. */
        const uint32_t used =
            atomic_load_explicit(&ledger_of(memory)->pages_used, memory_order_relaxed);
        count = TW_MIN(used, count);
    }
    if (memory->fd < 0 || page >= count || (memory->ledger.base && count <= FEW_PAGES))
        return (struct page_run){page, count};
    const off_t page_bytes = (off_t)memory->page_bytes;
    const off_t data = lseek(memory->fd, page * page_bytes, SEEK_DATA);
    if (data < 0)
        return (struct page_run){errno == ENXIO ? count : page, count};
    const off_t hole = lseek(memory->fd, data, SEEK_HOLE);
    const off_t end = hole > data ? (hole - 1) / page_bytes + 1 : count;
    return (struct page_run){(uint32_t)(data / page_bytes), (uint32_t)TW_MIN(end, count)};
}

typedef void chunk_visitor(const struct tw_memory *memory, const struct tw_found_chunk *found,
                           void *context);

static void visit_chunks(const struct tw_memory *memory, unsigned state_mask, chunk_visitor *visit,
                         void *context) {
    for (struct page_run run = next_used_pages(memory, 0); run.first < run.end;
         run = next_used_pages(memory, run.end)) {
        for (uint32_t page = run.first; page < run.end; page++) {
            /* Acquire: as in tw_memory_take(). */
            const uint32_t word =
                atomic_load_explicit(&page_at(memory, page)->word, memory_order_acquire);
            for (uint32_t index = 0; index < tw_page_chunk_count(word); index++) {
                if (!(state_mask & 1U << tw_page_state(word, index)))
                    continue;
                const struct tw_found_chunk found = describe(memory, page, word, index);
                visit(memory, &found, context);
            }
        }
    }
}

static void release_visitor(const struct tw_memory *memory, const struct tw_found_chunk *found,
                            void *context) {
    if (found->buffer_id == *(const uint32_t *)context)
        tw_memory_release(memory, found);
}

void tw_memory_release_kept(const struct tw_memory *memory, uint32_t buffer_id) {
    visit_chunks(memory, 1U << TW_CHUNK_READING, release_visitor, &buffer_id);
}

static void measure_visitor(const struct tw_memory *memory, const struct tw_found_chunk *found,
                            void *context) {
    (void)memory;
    *(size_t *)context += found->chunk.payload.size;
}

size_t tw_memory_uncommitted_bytes(const struct tw_memory *memory) {
    size_t bytes = 0;
    visit_chunks(memory, 1U << TW_CHUNK_COMPLETE, measure_visitor, &bytes);
    return bytes;
}

struct scraped {
    struct tw_found_chunk found;
    uint32_t n_later; /* chunks of the same writer */
};

static void collect_visitor(const struct tw_memory *memory, const struct tw_found_chunk *found,
                            void *context) {
    (void)memory;
    const struct scraped scraped = {.found = *found};
    if (found->chunk.is_complete || (found->chunk.packet_word & TW_CHUNK_COUNT_MASK) > 1)
        tw_bytes_append(context, &scraped, sizeof scraped);
}

static uint64_t writer_key(const struct scraped *scraped) {
    return (uint64_t)scraped->found.chunk.writer_id << 32 | scraped->found.chunk.generation;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_writer_then_id(const void *left, const void *right) {
    const struct scraped *a = left, *b = right;
    const int by_writer = COMPARE(writer_key(a), writer_key(b));
    return by_writer ? by_writer : COMPARE(a->found.chunk.id, b->found.chunk.id);
}

static int by_lateness(const void *left, const void *right) {
    const struct scraped *a = left, *b = right;
    const int by_later = COMPARE(b->n_later, a->n_later);
    return by_later ? by_later : by_writer_then_id(a, b);
}

/* Chunks carry no time, so writers are aligned at their ends: if a ring cannot hold them all, it
 * keeps the newest of each, and an idle thread's only chunk goes in last. */
void tw_memory_scrape(const struct tw_memory *memory, struct tw_bytes *out) {
    TW_AUTO_BYTES struct tw_bytes list = {0};
    visit_chunks(memory, 1U << TW_CHUNK_WRITING | 1U << TW_CHUNK_COMPLETE, collect_visitor, &list);
    struct scraped *all = (struct scraped *)(void *)list.data;
    const size_t count = list.size / sizeof *all;
    if (count == 0) {
        out->failed |= list.failed;
        return;
    }
    qsort(all, count, sizeof *all, by_writer_then_id);
    for (size_t i = count - 1; i > 0; i--)
        if (writer_key(&all[i - 1]) == writer_key(&all[i]))
            all[i - 1].n_later = all[i].n_later + 1;
    qsort(all, count, sizeof *all, by_lateness);
    for (size_t i = 0; i < count; i++)
        tw_bytes_append(out, &all[i].found, sizeof all[i].found);
    out->failed |= list.failed;
}

static void add_tally(const struct tw_ledger_tally *tally, uint64_t session_id,
                      uint64_t dropped[TW_N_DROP_CAUSES]) {
    /* Acquire, paired with the release that follows the zeroing of the counts. */
    if (atomic_load_explicit(&tally->session_id, memory_order_acquire) != session_id)
        return;
    for (size_t cause = 0; cause < TW_N_DROP_CAUSES; cause++) {
        const int64_t count =
            (int64_t)atomic_load_explicit(&tally->dropped[cause], memory_order_relaxed);
        dropped[cause] += count > 0 ? (uint64_t)TW_MIN(count, MAX_DROP_COUNT) : 0;
    }
}

void tw_memory_add_drops(const struct tw_memory *memory, uint16_t buffer_id, uint64_t session_id,
                         uint64_t dropped[TW_N_DROP_CAUSES]) {
    if (!memory->ledger.base)
        return;
    add_tally(&ledger_of(memory)->tallies[buffer_id], session_id, dropped);
    if (early_buffer_of(memory) == buffer_id)
        add_tally(&ledger_of(memory)->tallies[0], session_id, dropped);
}

bool tw_chunk_parse_inline(struct tw_chunk *chunk, struct tw_span data, bool is_complete) {
    struct tw_chunk_header header;
    if (data.size < sizeof header || data.size > UINT16_MAX)
        return false;
    memcpy(&header, data.data, sizeof header);
    *chunk = (struct tw_chunk){
        .writer_id = header.writer_id,
        .id = header.chunk_id,
        .packet_word = header.packet_word,
        .is_complete = is_complete,
        .payload = tw_span_of(data.data + sizeof header, data.size - sizeof header),
    };
    return true;
}
