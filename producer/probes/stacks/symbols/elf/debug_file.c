#include "producer/probes/stacks/symbols/elf/debug_file.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#include "producer/probes/stacks/symbols/locate.h"

#define SYSTEM_FOLDER "/usr/lib/debug"
#define MAX_CHECKSUMMED_BYTES (INT64_C(4) << 30)

enum {
    MAX_BUILD_ID_BYTES = 64
};

struct hunt {
    const struct tw_debug_search *search;
    struct tw_span build_id;
    char hex[2 * MAX_BUILD_ID_BYTES + 1];
    char name[NAME_MAX + 1]; /* from the debug link, or else BINARY.debug */
    struct tw_span folder;   /* of the binary */
    bool has_checksum;
    GElf_Word checksum;
    int found; /* or -ENOENT */
};

static bool has_checksum(int fd, GElf_Word wanted) {
    if (lseek(fd, 0, SEEK_END) > MAX_CHECKSUMMED_BYTES)
        return false;
    uint8_t block[32 * TW_KIB];
    uLong sum = 0;
    ssize_t size;
    for (off_t at = 0;
         at < MAX_CHECKSUMMED_BYTES && (size = pread(fd, block, sizeof block, at)) > 0; at += size)
        sum = crc32(sum, block, (uInt)size);
    return sum == wanted;
}

static bool belongs(const struct hunt *hunt, int fd) {
    TW_AUTO_ELF Elf *elf = tw_elf_open(fd);
    if (!elf || !tw_elf_section(elf, hunt->search->wanted_section))
        return false;
    const struct tw_span build_id = tw_elf_build_id(elf);
    if (build_id.size > 0 && hunt->build_id.size > 0)
        return tw_span_equal(build_id, hunt->build_id);
    return hunt->has_checksum && has_checksum(fd, hunt->checksum);
}

static void consider(struct hunt *hunt, int fd) {
    if (fd >= 0 && belongs(hunt, fd))
        hunt->found = fd;
    else if (fd >= 0)
        close(fd);
}

TW_PRINTF(3, 4) static void try_path(struct hunt *hunt, int root, const char *format, ...) {
    if (hunt->found >= 0)
        return;
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    const int size = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (size < PATH_MAX)
        consider(hunt, tw_locate_open(tw_locate_in(root, path)));
}

static void try_debug_folder(struct hunt *hunt, int root, const char *folder) {
    if (hunt->hex[0])
        try_path(hunt, root, "%s/.build-id/%.2s/%s.debug", folder, hunt->hex, hunt->hex + 2);
    try_path(hunt, root, "%s%.*s/%s", folder, TW_SPAN_FORMAT(hunt->folder), hunt->name);
    try_path(hunt, root, "%s/%s", folder, hunt->name);
}

static void try_root(struct hunt *hunt, int root) {
    try_path(hunt, root, "%.*s/%s", TW_SPAN_FORMAT(hunt->folder), hunt->name);
    try_path(hunt, root, "%.*s/.debug/%s", TW_SPAN_FORMAT(hunt->folder), hunt->name);
    try_debug_folder(hunt, root, SYSTEM_FOLDER);
}

/* The library brings curl and TLS with it, so it is loaded only now, and never unloaded. */
static int fetch(struct hunt *hunt) {
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return -ELIBACC;
    void *(*begin)(void);
    int (*find)(void *, const unsigned char *, int, char **);
    void (*end)(void *);
    *(void **)&begin = dlsym(library, "debuginfod_begin");
    *(void **)&find = dlsym(library, "debuginfod_find_debuginfo");
    *(void **)&end = dlsym(library, "debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    if (client) {
        consider(hunt, find(client, hunt->build_id.data, (int)hunt->build_id.size, NULL));
        end(client);
    }
    dlclose(library);
    return hunt->found;
}

static void describe_binary(struct hunt *hunt, Elf *binary, const char *path) {
    hunt->build_id = tw_elf_build_id(binary);
    for (size_t i = 0; i < hunt->build_id.size && hunt->build_id.size <= MAX_BUILD_ID_BYTES; i++)
        snprintf(hunt->hex + 2 * i, 3, "%02x", hunt->build_id.data[i]);

    const char *slash = strrchr(path, '/');
    hunt->folder = tw_span_of(path, slash ? (size_t)(slash - path) : 0);
    Elf_Scn *section = tw_elf_section(binary, ".gnu_debuglink");
    const char *link = section && tw_elf_section_cost(section) <= PATH_MAX
                           ? dwelf_elf_gnu_debuglink(binary, &hunt->checksum)
                           : NULL;
    hunt->has_checksum = link && !strchr(link, '/');
    if (hunt->has_checksum)
        snprintf(hunt->name, sizeof hunt->name, "%s", link);
    else
        snprintf(hunt->name, sizeof hunt->name, "%s.debug", slash ? slash + 1 : path);
}

int tw_debug_file_open(const struct tw_debug_search *search) {
    struct hunt hunt = {.search = search, .found = -ENOENT};
    describe_binary(&hunt, search->binary, search->path);
    for (size_t i = 0; i < search->plan->debug_folders.count; i++)
        try_debug_folder(&hunt, TW_OUR_ROOT, search->plan->debug_folders.texts[i]);
    if (search->root != TW_OUR_ROOT)
        try_root(&hunt, search->root);
    try_root(&hunt, TW_OUR_ROOT);
    if (hunt.found < 0 && hunt.hex[0] && search->plan->fetches_debug_files)
        return fetch(&hunt);
    return hunt.found;
}
