/* Memory straight from the kernel, for code that may have interrupted malloc(). It is zeroed, and
 * costs nothing until it is touched. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

enum {
    TW_PAGES_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
};

static inline void *tw_pages_new(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, TW_PAGES_FLAGS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static inline void tw_pages_free(void *pages, size_t size) {
    munmap(pages, size);
}

/* Puts private zeros where a shared mapping was, so that pointers into it become harmless. */
static inline void tw_pages_blank(void *pages, size_t size) {
    if (pages)
        (void)mmap(pages, size, PROT_READ | PROT_WRITE, TW_PAGES_FLAGS | MAP_FIXED, -1, 0);
}
