/* The few macros that every part uses. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define TW_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TW_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TW_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TW_CONTAINER_OF(pointer, type, member)                                                     \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define TW_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define TW_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define TW_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define TW_KIB ((size_t)1 << 10)
#define TW_MIB ((size_t)1 << 20)

/* Calls `release` with the variable's address when its scope ends. */
#define TW_AUTO(release) __attribute__((cleanup(release)))
#define TW_AUTO_FREE TW_AUTO(tw_free_slot)
#define TW_AUTO_CLOSE TW_AUTO(tw_close_slot)

static inline void tw_free_slot(void *slot) {
    free(*(void **)slot);
}

static inline void tw_close_slot(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Moves a descriptor out of a variable that would otherwise close it. */
static inline int tw_take_fd(int *fd) {
    const int taken = *fd;
    *fd = -1;
    return taken;
}
