/* The address space of another process. Symbols are read from its memory and never from files,
 * which may have been replaced, or lie in a mount namespace of their own. */
#pragma once

#include <sys/types.h>

#include "common/base/bytes.h"

struct tw_mapping {
    uint64_t start, end;
    uint64_t object; /* where the ELF header of its file is mapped, or 0 */
    bool is_code;
    char name[64]; /* without the folder */
};

struct tw_image {
    int memory_fd;
    struct tw_bytes mappings;
};

/* Needs tw_image_deinit() even when it fails. */
int tw_image_init(struct tw_image *image, pid_t pid);
void tw_image_deinit(struct tw_image *image);

bool tw_image_read(const struct tw_image *image, uint64_t address, void *data, size_t size);
bool tw_image_write(const struct tw_image *image, uint64_t address, const void *data, size_t size);

/* These return NULL or 0 for what is not there. */
const struct tw_mapping *tw_image_mapping_at(const struct tw_image *image, uint64_t address);

/* The code of glibc or musl. */
const struct tw_mapping *tw_image_libc(const struct tw_image *image);

/* A function that the object of `code` exports. */
uint64_t tw_image_function(const struct tw_image *image, const struct tw_mapping *code,
                           const char *name);

/* The same from libc, or from libdl, which held dlopen before glibc 2.34. */
uint64_t tw_image_libc_function(const struct tw_image *image, const char *name);

uint64_t tw_image_find_bytes(const struct tw_image *image, const struct tw_mapping *mapping,
                             struct tw_span bytes);

/* `patterns` are as for the shell, and end with NULL. */
bool tw_mapping_is_named(const struct tw_mapping *mapping, const char *const *patterns);
