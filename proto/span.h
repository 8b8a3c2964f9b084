/* A run of bytes that somebody else owns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* In a decoded message, a NULL `data` means that the field was absent. */
struct tw_span {
    const uint8_t *data;
    size_t size;
};

/* The arguments of "%.*s". */
#define TW_SPAN_FORMAT(span) (int)(span).size, (span).data ? (const char *)(span).data : ""

static inline struct tw_span tw_span_of(const void *data, size_t size) {
    return (struct tw_span){data, size};
}

/* NULL gives the absent span. */
static inline struct tw_span tw_span_of_text(const char *text) {
    return tw_span_of(text, text ? strlen(text) : 0);
}

static inline bool tw_span_equal(struct tw_span a, struct tw_span b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool tw_span_is(struct tw_span span, const char *text) {
    return tw_span_equal(span, tw_span_of_text(text));
}

/* A terminated copy for the caller to free, or NULL when memory is short. */
static inline char *tw_span_to_text(struct tw_span span) {
    return strndup(span.data ? (const char *)span.data : "", span.size);
}
