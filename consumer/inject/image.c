#include "consumer/inject/image.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* The target's memory is untrusted, so every walk through it is bounded. */
enum {
    MAX_STEPS = 1024
};

static const struct tw_mapping *mappings_of(const struct tw_image *image, size_t *count) {
    *count = image->mappings.size / sizeof(struct tw_mapping);
    return (const void *)image->mappings.data;
}

static void read_mappings(struct tw_image *image, FILE *maps) {
    TW_AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    struct tw_mapping header = {0};
    while (getline(&line, &capacity, maps) > 0) {
        struct tw_mapping mapping = {0};
        char *at;
        mapping.start = strtoull(line, &at, 16);
        mapping.end = strtoull(at + 1, &at, 16);
        mapping.is_code = at[3] == 'x';
        const uint64_t offset = strtoull(at + 5, &at, 16);
        const char *slash = strrchr(at, '/');
        const char *name = slash ? slash + 1 : strchrnul(at, '[');
        sscanf(name, "%63s", mapping.name);
        if (slash && offset == 0)
            header = mapping;
        if (slash && strcmp(header.name, mapping.name) == 0)
            mapping.object = header.start;
        tw_bytes_append(&image->mappings, &mapping, sizeof mapping);
    }
}

int tw_image_init(struct tw_image *image, pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    *image = (struct tw_image){.memory_fd = open(path, O_RDWR | O_CLOEXEC)};
    if (image->memory_fd < 0)
        return -errno;
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return -errno;
    read_mappings(image, maps);
    fclose(maps);
    return image->mappings.failed ? -ENOMEM : 0;
}

void tw_image_deinit(struct tw_image *image) {
    tw_close_slot(&image->memory_fd);
    tw_bytes_deinit(&image->mappings);
}

bool tw_image_read(const struct tw_image *image, uint64_t address, void *data, size_t size) {
    return pread(image->memory_fd, data, size, (off_t)address) == (ssize_t)size;
}

bool tw_image_write(const struct tw_image *image, uint64_t address, const void *data, size_t size) {
    return pwrite(image->memory_fd, data, size, (off_t)address) == (ssize_t)size;
}

const struct tw_mapping *tw_image_mapping_at(const struct tw_image *image, uint64_t address) {
    size_t count;
    const struct tw_mapping *mappings = mappings_of(image, &count);
    for (size_t i = 0; i < count; i++)
        if (address >= mappings[i].start && address < mappings[i].end)
            return &mappings[i];
    return NULL;
}

bool tw_mapping_is_named(const struct tw_mapping *mapping, const char *const *patterns) {
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, mapping->name, 0) == 0)
            return true;
    return false;
}

/* Mappings are handed out downwards, so of several copies the highest was loaded first. */
static const struct tw_mapping *code_named(const struct tw_image *image,
                                           const char *const *patterns) {
    size_t count;
    const struct tw_mapping *mappings = mappings_of(image, &count);
    while (count--)
        if (mappings[count].is_code && tw_mapping_is_named(&mappings[count], patterns))
            return &mappings[count];
    return NULL;
}

const struct tw_mapping *tw_image_libc(const struct tw_image *image) {
    static const char *const names[] = {"libc.so*", "libc-2.*", "ld-musl-*", NULL};
    return code_named(image, names);
}

struct symbol_tables {
    uint64_t bias, symbols, strings, gnu_hash;
};

static struct symbol_tables tables_of(const struct tw_image *image, uint64_t object) {
    struct symbol_tables tables = {0};
    Elf64_Ehdr header;
    if (!tw_image_read(image, object, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return tables;
    tables.bias = header.e_type == ET_DYN ? object : 0;

    Elf64_Phdr segment = {0};
    for (size_t i = 0; i < header.e_phnum && segment.p_type != PT_DYNAMIC; i++)
        tw_image_read(image, object + header.e_phoff + i * sizeof segment, &segment,
                      sizeof segment);

    Elf64_Dyn entry;
    for (size_t i = 0; i < MAX_STEPS && segment.p_type == PT_DYNAMIC; i++) {
        const uint64_t at = tables.bias + segment.p_vaddr + i * sizeof entry;
        if (!tw_image_read(image, at, &entry, sizeof entry) || entry.d_tag == DT_NULL)
            break;
        /* glibc relocates these in place; musl does not. */
        const uint64_t address =
            entry.d_un.d_ptr + (entry.d_un.d_ptr < tables.bias ? tables.bias : 0);
        if (entry.d_tag == DT_SYMTAB)
            tables.symbols = address;
        else if (entry.d_tag == DT_STRTAB)
            tables.strings = address;
        else if (entry.d_tag == DT_GNU_HASH)
            tables.gnu_hash = address;
    }
    return tables;
}

static uint64_t address_if_named(const struct tw_image *image, const struct symbol_tables *tables,
                                 uint64_t index, const char *name) {
    Elf64_Sym symbol;
    char found[64];
    const size_t size = TW_MIN(strlen(name) + 1, sizeof found);
    const bool matches =
        tw_image_read(image, tables->symbols + index * sizeof symbol, &symbol, sizeof symbol) &&
        symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
        tw_image_read(image, tables->strings + symbol.st_name, found, size) &&
        memcmp(found, name, size) == 0;
    return matches ? tables->bias + symbol.st_value : 0;
}

uint64_t tw_image_function(const struct tw_image *image, const struct tw_mapping *code,
                           const char *name) {
    if (!code)
        return 0;
    const struct symbol_tables tables = tables_of(image, code->object);
    struct {
        uint32_t n_buckets, first_symbol, n_bloom_words, bloom_shift;
    } table;
    if (!tw_image_read(image, tables.gnu_hash, &table, sizeof table) || !table.n_buckets)
        return 0;
    const uint64_t buckets =
        tables.gnu_hash + sizeof table + table.n_bloom_words * sizeof(uint64_t);
    const uint64_t chains = buckets + table.n_buckets * sizeof(uint32_t);

    uint32_t hash = 5381, index, link = 0;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (uint8_t)*c;
    if (!tw_image_read(image, buckets + hash % table.n_buckets * sizeof index, &index,
                       sizeof index) ||
        !index)
        return 0;
    for (size_t step = 0; step < MAX_STEPS && !(link & 1); step++, index++) {
        const uint64_t address = address_if_named(image, &tables, index, name);
        if (address || !tw_image_read(image, chains + (index - table.first_symbol) * sizeof link,
                                      &link, sizeof link))
            return address;
    }
    return 0;
}

uint64_t tw_image_libc_function(const struct tw_image *image, const char *name) {
    static const char *const libdl[] = {"libdl.so*", "libdl-2.*", NULL};
    const uint64_t address = tw_image_function(image, tw_image_libc(image), name);
    return address ? address : tw_image_function(image, code_named(image, libdl), name);
}

uint64_t tw_image_find_bytes(const struct tw_image *image, const struct tw_mapping *mapping,
                             struct tw_span bytes) {
    uint8_t block[16 * TW_KIB];
    const uint64_t end = TW_MIN(mapping->end, mapping->start + 64 * TW_MIB);
    for (uint64_t at = mapping->start; at < end; at += sizeof block - bytes.size) {
        const size_t size = TW_MIN(sizeof block, end - at);
        if (!tw_image_read(image, at, block, size))
            break;
        const uint8_t *found = memmem(block, size, bytes.data, bytes.size);
        if (found)
            return at + (uint64_t)(found - block);
    }
    return 0;
}
