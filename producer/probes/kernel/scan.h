/* Reads the kernel's text files and takes them apart. A function that takes a piece off a span
 * gives an empty piece, or 0, once there are no more. */
#pragma once

#include "common/base/bytes.h"

/* Replaces `text` with the file, from its start and up to `limit` bytes, so a descriptor can be
 * read again and again. A terminator follows it. Returns 0 or a negative errno, and then leaves
 * `text` empty. */
int tw_scan_read(int fd, size_t limit, struct tw_bytes *text);

int tw_scan_read_at(int folder_fd, const char *path, size_t limit, struct tw_bytes *text);

/* Up to the next `separator`, which is dropped. */
struct tw_span tw_scan_until(struct tw_span *rest, char separator);

static inline struct tw_span tw_scan_line(struct tw_span *rest) {
    return tw_scan_until(rest, '\n');
}

struct tw_span tw_scan_trim(struct tw_span text);
struct tw_span tw_scan_word(struct tw_span *rest);
void tw_scan_skip(struct tw_span *rest, size_t n_words);

/* The decimal number that begins the next word. A negative one is in two's complement. */
uint64_t tw_scan_number(struct tw_span *rest);

static inline uint64_t tw_scan_number_in(struct tw_span text) {
    return tw_scan_number(&text);
}

/* Takes `prefix` off, if it is there. */
bool tw_scan_prefix(struct tw_span *rest, const char *prefix);

/* What follows the colon on the first line "KEY: value"; absent if there is none. */
struct tw_span tw_scan_value(struct tw_span text, const char *key);

/* /proc gives times in clock ticks. */
uint64_t tw_ticks_to_ns(uint64_t ticks);
