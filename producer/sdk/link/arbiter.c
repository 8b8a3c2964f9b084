#include "producer/sdk/link/arbiter.h"

#include "common/base/bytes.h"
#include "common/base/random.h"
#include "common/base/util.h"
#include "producer/sdk/guest/pages.h"

enum {
    MAX_BATCH_CHUNKS = 64,
    MIN_BATCHES = 8,
    REST_NS_PER_PAGE = 250, /* after a failed search: some twenty times what the search took */
};

#define POSTED UINT32_C(0x80000000) /* in a link */

static struct tw_ledger *ledger_of(const struct tw_arbiter *arbiter) {
    return (struct tw_ledger *)(void *)arbiter->ledger.base;
}

static struct tw_page *pages_of(const struct tw_arbiter *arbiter) {
    return (struct tw_page *)(void *)arbiter->memory.base;
}

int tw_arbiter_init(struct tw_arbiter *arbiter, size_t memory_bytes,
                    struct tw_arbiter_files *files) {
    files->memory_fd = tw_region_create(&arbiter->memory, "tracewire", memory_bytes);
    if (files->memory_fd < 0)
        return files->memory_fd;
    files->ledger_fd =
        tw_region_create(&arbiter->ledger, "tracewire-ledger", sizeof(struct tw_ledger));
    if (files->ledger_fd < 0)
        return files->ledger_fd;

    struct tw_ledger *ledger = ledger_of(arbiter);
    ledger->magic = TW_LEDGER_MAGIC;
    ledger->version = TW_LEDGER_VERSION;
    ledger->token = tw_random_fresh();

    const uint32_t n_pages = (uint32_t)(memory_bytes / TW_PAGE_BYTES);
    arbiter->batch_chunks = TW_MIN((n_pages + MIN_BATCHES - 1) / MIN_BATCHES, MAX_BATCH_CHUNKS);
    arbiter->n_pages = n_pages;
    atomic_init(&arbiter->last_finished, TW_NO_PAGE);
    arbiter->first_parked = TW_NO_PAGE;
    return 0;
}

void tw_arbiter_deinit(struct tw_arbiter *arbiter) {
    tw_region_deinit(&arbiter->memory);
    tw_region_deinit(&arbiter->ledger);
}

void tw_arbiter_disown(struct tw_arbiter *arbiter) {
    tw_pages_blank(arbiter->memory.base, arbiter->memory.size);
    tw_pages_blank(arbiter->ledger.base, arbiter->ledger.size);
}

struct tw_ledger_tally *tw_arbiter_open_tally(struct tw_arbiter *arbiter, uint32_t buffer_id,
                                              uint64_t session_id) {
    struct tw_ledger_tally *tally = &ledger_of(arbiter)->tallies[buffer_id];
    if (atomic_load_explicit(&tally->session_id, memory_order_relaxed) == session_id)
        return tally;
    for (size_t cause = 0; cause < TW_N_DROP_CAUSES; cause++)
        atomic_store_explicit(&tally->dropped[cause], 0, memory_order_relaxed);
    /* Release: a service that sees its session here sees none of the last one's counts. */
    atomic_store_explicit(&tally->session_id, session_id, memory_order_release);
    return tally;
}

/* Round robin, because Perfetto's service confuses a writer with the last user of its id. */
bool tw_arbiter_claim_writer_id(struct tw_arbiter *arbiter, struct tw_chunk_label *label) {
    for (unsigned i = 0; i < TW_MAX_WRITER_ID; i++) {
        const uint64_t ticket = atomic_fetch_add(&arbiter->n_writer_ids_tried, 1);
        const uint16_t id = (uint16_t)(ticket % TW_MAX_WRITER_ID + 1);
        if (!atomic_exchange(&arbiter->is_writer_id_taken[id], true)) {
            label->writer_id = id;
            label->generation = (uint32_t)(ticket / TW_MAX_WRITER_ID);
            return true;
        }
    }
    return false;
}

void tw_arbiter_release_writer_id(struct tw_arbiter *arbiter, uint16_t writer_id) {
    atomic_store(&arbiter->is_writer_id_taken[writer_id], false);
}

static bool claim_page(struct tw_arbiter *arbiter, uint32_t page) {
    _Atomic uint32_t *word = &pages_of(arbiter)[page].header.word;
    if (atomic_load_explicit(word, memory_order_relaxed) != 0)
        return false;
    _Atomic uint32_t *pages_used = &ledger_of(arbiter)->pages_used;
    uint32_t used = atomic_load(pages_used);
    while (used <= page && !atomic_compare_exchange_weak(pages_used, &used, page + 1))
        continue;
    /* Pairs with the service's release of the page: it has finished reading. */
    return atomic_compare_exchange_strong(word, &(uint32_t){0},
                                          TW_PAGE_ONE_CHUNK | TW_CHUNK_WRITING);
}

/* The search resumes where the last one ended, and each batch sends it back to page 0. That keeps
 * the pages in use few and warm without walking the busy ones for every chunk. */
static uint32_t claim_lowest_page(struct tw_arbiter *arbiter) {
    uint32_t from = atomic_load_explicit(&arbiter->search_from, memory_order_relaxed);
    for (uint32_t i = 0; i < arbiter->n_pages; i++) {
        const uint32_t page = from + i < arbiter->n_pages ? from + i : from + i - arbiter->n_pages;
        if (claim_page(arbiter, page)) {
            atomic_compare_exchange_strong_explicit(&arbiter->search_from, &from, page + 1,
                                                    memory_order_relaxed, memory_order_relaxed);
            return page;
        }
    }
    return TW_NO_PAGE;
}

struct tw_page *tw_arbiter_acquire(struct tw_arbiter *arbiter, const struct tw_chunk_label *label,
                                   uint64_t now_ns) {
    const uint32_t index = claim_lowest_page(arbiter);
    if (index == TW_NO_PAGE) {
        const uint64_t rest_ns = (uint64_t)arbiter->n_pages * REST_NS_PER_PAGE;
        atomic_store_explicit(&arbiter->full_until_ns, now_ns + rest_ns, memory_order_relaxed);
        return NULL;
    }
    /* Relaxed: the writer's first release of the packet word publishes all four. */
    struct tw_ledger_page *entry = &ledger_of(arbiter)->pages[index];
    struct tw_page *page = &pages_of(arbiter)[index];
    atomic_store_explicit(&entry->buffer_id, label->buffer_id, memory_order_relaxed);
    atomic_store_explicit(&entry->generation, label->generation, memory_order_relaxed);
    atomic_store_explicit(&page->chunk.chunk_id, label->chunk_id, memory_order_relaxed);
    atomic_store_explicit(&page->chunk.writer_id, label->writer_id, memory_order_relaxed);
    return page;
}

static void set_link(struct tw_arbiter *arbiter, uint32_t page, uint32_t link) {
    /* Relaxed: `last_finished` orders the links. */
    atomic_store_explicit(&arbiter->links[page], link, memory_order_relaxed);
}

bool tw_arbiter_finish(struct tw_arbiter *arbiter, struct tw_page *page) {
    const uint32_t index = (uint32_t)(page - pages_of(arbiter));
    set_link(arbiter, index, TW_NO_PAGE);
    /* Release: a service that sees Complete sees the whole payload, and tw_arbiter_take_posted()
     * no longer sees the mark of the page's last use. */
    atomic_store_explicit(&page->header.word, TW_PAGE_ONE_CHUNK | TW_CHUNK_COMPLETE,
                          memory_order_release);
    uint32_t below = atomic_load(&arbiter->last_finished);
    do
        set_link(arbiter, index, below);
    while (!atomic_compare_exchange_weak(&arbiter->last_finished, &below, index));

    const uint32_t n_before =
        atomic_fetch_add_explicit(&arbiter->n_finished, 1, memory_order_relaxed);
    if ((n_before + 1) % arbiter->batch_chunks != 0)
        return false;
    atomic_store_explicit(&arbiter->search_from, 0, memory_order_relaxed);
    return true;
}

/* Reverses the stack, which puts each writer's chunks in the order of their ids. */
uint32_t tw_arbiter_take_finished(struct tw_arbiter *arbiter) {
    uint32_t oldest = TW_NO_PAGE;
    for (uint32_t page = atomic_exchange(&arbiter->last_finished, TW_NO_PAGE);
         page != TW_NO_PAGE;) {
        const uint32_t below = tw_arbiter_next_finished(arbiter, page);
        set_link(arbiter, page, oldest);
        oldest = page;
        page = below;
    }
    return oldest;
}

uint32_t tw_arbiter_next_finished(const struct tw_arbiter *arbiter, uint32_t page) {
    return atomic_load_explicit(&arbiter->links[page], memory_order_relaxed);
}

void tw_arbiter_park(struct tw_arbiter *arbiter, uint32_t page) {
    set_link(arbiter, page, TW_NO_PAGE);
    if (arbiter->first_parked == TW_NO_PAGE)
        arbiter->first_parked = page;
    else
        set_link(arbiter, arbiter->last_parked, page);
    arbiter->last_parked = page;
}

uint32_t tw_arbiter_take_parked(struct tw_arbiter *arbiter) {
    const uint32_t oldest = arbiter->first_parked;
    arbiter->first_parked = TW_NO_PAGE;
    return oldest;
}

void tw_arbiter_note_posted(struct tw_arbiter *arbiter, uint32_t page) {
    set_link(arbiter, page, POSTED | arbiter->n_posted++);
}

struct posted_page {
    uint32_t age, page;
};

static int by_age(const void *left, const void *right) {
    const struct posted_page *a = left, *b = right;
    return (a->age > b->age) - (a->age < b->age);
}

/* They are linked in the order in which they were posted, which is each writer's own. */
bool tw_arbiter_take_posted(struct tw_arbiter *arbiter, uint32_t *oldest) {
    TW_AUTO_BYTES struct tw_bytes list = {0};
    const uint32_t used = atomic_load(&ledger_of(arbiter)->pages_used);
    for (uint32_t page = 0; page < TW_MIN(used, arbiter->n_pages); page++) {
        _Atomic uint32_t *word = &pages_of(arbiter)[page].header.word;
        const enum tw_chunk_state state = tw_page_state(atomic_load(word), 0);
        const uint32_t link = tw_arbiter_next_finished(arbiter, page);
        if (state == TW_CHUNK_FREE || state == TW_CHUNK_WRITING || !(link & POSTED))
            continue;
        atomic_store(word, TW_PAGE_ONE_CHUNK | TW_CHUNK_COMPLETE);
        const struct posted_page posted = {(arbiter->n_posted - link) & ~POSTED, page};
        tw_bytes_append(&list, &posted, sizeof posted);
    }
    struct posted_page *all = (struct posted_page *)(void *)list.data;
    const size_t count = list.size / sizeof *all;
    if (count > 0)
        qsort(all, count, sizeof *all, by_age);
    *oldest = TW_NO_PAGE;
    for (size_t i = 0; i < count; i++) {
        set_link(arbiter, all[i].page, *oldest);
        *oldest = all[i].page;
    }
    return !list.failed;
}

void tw_arbiter_say_goodbye(struct tw_arbiter *arbiter) {
    atomic_store(&ledger_of(arbiter)->has_said_goodbye, true);
}

void tw_arbiter_assign_early(struct tw_arbiter *arbiter, uint32_t buffer_id, uint64_t session_id) {
    atomic_store(&ledger_of(arbiter)->tallies[0].session_id, session_id);
    atomic_store(&ledger_of(arbiter)->early_buffer_id, buffer_id);
}

uint32_t tw_arbiter_resolve_buffer(const struct tw_arbiter *arbiter, uint32_t buffer_id) {
    return buffer_id ? buffer_id : atomic_load(&ledger_of(arbiter)->early_buffer_id);
}

uint16_t tw_arbiter_next_early_writer(const struct tw_arbiter *arbiter, uint32_t *page) {
    const uint32_t used = atomic_load(&ledger_of(arbiter)->pages_used);
    while (*page < TW_MIN(used, arbiter->n_pages)) {
        const uint16_t writer_id = atomic_load(&pages_of(arbiter)[*page].chunk.writer_id);
        if (tw_arbiter_buffer_of(arbiter, (*page)++) == 0 && writer_id != 0)
            return writer_id;
    }
    return 0;
}

uint32_t tw_arbiter_buffer_of(const struct tw_arbiter *arbiter, uint32_t page) {
    return atomic_load_explicit(&ledger_of(arbiter)->pages[page].buffer_id, memory_order_relaxed);
}
