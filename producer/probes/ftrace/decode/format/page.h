/* Walks the records of one page of the kernel's ring buffer. libtraceevent's kbuffer does the same
 * but believes every length that it reads.
 *
 * A page starts with a time and a word that holds the length of its data. Each entry there starts
 * with 32 bits: a type, and the time since the entry before. Entries are aligned to 4 bytes. */
#pragma once

#include "common/base/util.h"
#include "proto/span.h"

struct tw_ftrace_page_layout {
    size_t page_bytes;
    uint32_t word_bytes; /* the kernel's `long`, which need not be ours */
    uint32_t commit_at, data_at;
};

struct tw_ftrace_record {
    uint64_t time_ns;
    const uint8_t *data;
    uint32_t size;
};

struct tw_ftrace_page {
    const uint8_t *at, *end;
    uint64_t time_ns;
    bool follows_loss; /* the kernel overwrote events before this page */
    bool is_malformed;
};

/* The kernel's own bit fields, so that they fall the same way in either byte order. */
struct tw_ftrace_entry {
    uint32_t type : 5;
    uint32_t delta_ns : 27;
};

/* The types from 1 to 28 are records of that many 32-bit words. These have a second word. */
enum tw_ftrace_entry_type {
    TW_FTRACE_LONG_RECORD = 0,  /* the length, counting that word */
    TW_FTRACE_PADDING = 29,     /* likewise; with no delta there is none, and the page ends */
    TW_FTRACE_TIME_EXTEND = 30, /* the high bits of the delta */
    TW_FTRACE_TIME_STAMP = 31,  /* the high bits of an absolute time */
};

enum {
    TW_FTRACE_DELTA_BITS = 27,
    TW_FTRACE_STAMP_BITS = TW_FTRACE_DELTA_BITS + 32,
    TW_FTRACE_COMMIT_LENGTH_MASK = (1 << 30) - 1,
    TW_FTRACE_COMMIT_LOSS_BIT = 31,
};

/* An unsigned integer of 1, 2, 4 or 8 bytes, at any alignment. */
static inline uint64_t tw_ftrace_load(const uint8_t *at, uint32_t size) {
    union {
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
    } value;
    if (size == 4) {
        memcpy(&value.u32, at, 4);
        return value.u32;
    }
    if (size == 8) {
        memcpy(&value.u64, at, 8);
        return value.u64;
    }
    if (size == 2) {
        memcpy(&value.u16, at, 2);
        return value.u16;
    }
    return *at;
}

static inline struct tw_ftrace_page tw_ftrace_page_of(const struct tw_ftrace_page_layout *layout,
                                                      struct tw_span bytes) {
    if (bytes.size < layout->data_at)
        return (struct tw_ftrace_page){.at = bytes.data, .end = bytes.data, .is_malformed = true};
    const uint64_t commit = tw_ftrace_load(bytes.data + layout->commit_at, layout->word_bytes);
    const size_t length = commit & TW_FTRACE_COMMIT_LENGTH_MASK;
    const size_t room = bytes.size - layout->data_at;
    const uint8_t *data = bytes.data + layout->data_at;
    return (struct tw_ftrace_page){.at = data,
                                   .end = data + TW_MIN(length, room),
                                   .time_ns = tw_ftrace_load(bytes.data, 8),
                                   .follows_loss = commit >> TW_FTRACE_COMMIT_LOSS_BIT & 1,
                                   .is_malformed = length > room};
}

/* The next `size` bytes, or NULL if the page ends first. */
static inline const uint8_t *tw_ftrace_page_take(struct tw_ftrace_page *page, uint64_t size) {
    if (TW_UNLIKELY(size > (size_t)(page->end - page->at))) {
        page->is_malformed = true;
        return NULL;
    }
    page->at += size;
    return page->at - size;
}

/* The next entry, if it is a record of the short kind, which has at least four bytes. */
static inline bool tw_ftrace_page_peek(const struct tw_ftrace_page *page,
                                       struct tw_ftrace_record *record) {
    struct tw_ftrace_entry entry;
    const size_t room = (size_t)(page->end - page->at);
    if (room < sizeof entry)
        return false;
    memcpy(&entry, page->at, sizeof entry);
    *record = (struct tw_ftrace_record){page->time_ns + entry.delta_ns, page->at + sizeof entry,
                                        entry.type * 4U};
    return entry.type != TW_FTRACE_LONG_RECORD && entry.type < TW_FTRACE_PADDING &&
           sizeof entry + record->size <= room;
}

/* Moves past the record that was peeked at. */
static inline void tw_ftrace_page_pass(struct tw_ftrace_page *page,
                                       struct tw_ftrace_record record) {
    page->at = record.data + record.size;
    page->time_ns = record.time_ns;
}

/* False at the end of the page, and at its first fault. */
static inline bool tw_ftrace_page_next(struct tw_ftrace_page *page,
                                       struct tw_ftrace_record *record) {
    while (page->at < page->end) {
        struct tw_ftrace_entry entry;
        const uint8_t *at = tw_ftrace_page_take(page, sizeof entry);
        if (!at)
            return false;
        memcpy(&entry, at, sizeof entry);
        uint64_t size = (uint64_t)entry.type * 4;
        page->time_ns += entry.delta_ns;

        if (TW_UNLIKELY(entry.type == TW_FTRACE_LONG_RECORD || entry.type >= TW_FTRACE_PADDING)) {
            if (entry.type == TW_FTRACE_PADDING && entry.delta_ns == 0)
                return false;
            at = tw_ftrace_page_take(page, 4);
            if (!at)
                return false;
            const uint64_t word = tw_ftrace_load(at, 4);
            if (entry.type == TW_FTRACE_TIME_EXTEND) {
                page->time_ns += word << TW_FTRACE_DELTA_BITS;
                continue;
            }
            if (entry.type == TW_FTRACE_TIME_STAMP) {
                page->time_ns = page->time_ns >> TW_FTRACE_STAMP_BITS << TW_FTRACE_STAMP_BITS |
                                word << TW_FTRACE_DELTA_BITS | entry.delta_ns;
                continue;
            }
            size = word < 4 ? UINT64_MAX : (word - 1) & ~UINT64_C(3);
        }
        at = tw_ftrace_page_take(page, size);
        if (!at)
            return false;
        if (entry.type != TW_FTRACE_PADDING) {
            *record = (struct tw_ftrace_record){page->time_ns, at, (uint32_t)size};
            return true;
        }
    }
    return false;
}
