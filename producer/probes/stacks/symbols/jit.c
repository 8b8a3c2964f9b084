#include "producer/probes/stacks/symbols/jit.h"

#include <stdio.h>
#include <sys/stat.h>

#include "producer/probes/kernel/scan.h"
#include "producer/probes/stacks/symbols/locate.h"

#define MAX_FILE_BYTES (256 * TW_MIB)

enum {
    MAX_UNSORTED = 2048
};

static uint64_t last_number(struct tw_span numbers) {
    uint64_t last = 0;
    while (numbers.size > 0)
        last = tw_scan_number(&numbers);
    return last;
}

/* The file is named for the pid in the process's own namespace, and made with its fsuid. */
void tw_jit_map_init(struct tw_jit_map *map, int32_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    TW_AUTO_BYTES struct tw_bytes status = {0};
    tw_scan_read_at(AT_FDCWD, path, SIZE_MAX, &status);
    const struct tw_span pids = tw_scan_value(tw_bytes_span(&status), "NStgid");
    const struct tw_span uids = tw_scan_value(tw_bytes_span(&status), "Uid");
    *map = (struct tw_jit_map){.owner = (uid_t)last_number(uids), .knows_owner = uids.size > 0};
    snprintf(map->name, sizeof map->name, "perf-%d.map",
             pids.size > 0 ? (int32_t)last_number(pids) : pid);
}

static void add_line(struct tw_jit_map *map, struct tw_symbol_table *table, const char *line) {
    char *after_start, *name;
    const uint64_t start = strtoull(line, &after_start, 16);
    const uint64_t size = strtoull(after_start, &name, 16);
    const size_t n_blanks = strspn(name, " \t");
    const struct tw_span text = tw_span_of(name + n_blanks, strcspn(name + n_blanks, "\r"));
    if (name == after_start || n_blanks == 0 || text.size == 0 || size == 0 || size > UINT32_MAX)
        return;
    const struct tw_symbol symbol = {
        .start = start, .size = (uint32_t)size, .tier = map->n_lines++};
    tw_symbol_table_add(table, symbol, text, "");
}

/* Takes one block's whole lines, and leaves a last one that is still being written. */
static bool read_block(struct tw_jit_map *map, int fd, struct tw_symbol_table *table) {
    char block[32 * TW_KIB];
    const ssize_t size = pread(fd, block, sizeof block, map->n_read);
    if (size <= 0)
        return false;
    char *line = block;
    for (char *end; (end = memchr(line, '\n', (size_t)(block + size - line))); line = end + 1) {
        *end = '\0';
        add_line(map, table, line);
    }
    const bool is_full = size == sizeof block;
    map->n_read += line == block && is_full ? size : line - block;
    return is_full;
}

/* Anybody can leave a file of that name in /tmp. */
static bool is_trusted(const struct tw_jit_map *map, uid_t uid) {
    return uid == 0 || uid == geteuid() || (map->knows_owner && uid == map->owner);
}

const char *tw_jit_map_update(struct tw_jit_map *map, int folder, struct tw_symbol_table *table,
                              size_t max_bytes) {
    TW_AUTO_CLOSE int located = openat(folder, map->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (located < 0 || fstat(located, &status) < 0)
        return map->n_lines ? NULL : "its process wrote no /tmp/perf-PID.map; ask its runtime to";
    if (!is_trusted(map, status.st_uid))
        return "its /tmp/perf-PID.map belongs to another user; remove that file";
    if (status.st_ino != map->inode || status.st_size < map->n_read) {
        tw_symbol_table_retire(table);
        map->inode = status.st_ino;
        map->n_read = 0;
    }
    if (status.st_size == map->n_read && S_ISREG(status.st_mode))
        return NULL;
    TW_AUTO_CLOSE int fd = tw_locate_open(tw_take_fd(&located));
    if (fd < 0)
        return "its /tmp/perf-PID.map is not a regular file that we may read";
    bool fits;
    do
        fits = tw_symbol_table_bytes(table) < max_bytes && map->n_read < (off_t)MAX_FILE_BYTES;
    while (fits && read_block(map, fd, table));
    if (tw_symbol_table_n_unsorted(table) > MAX_UNSORTED)
        tw_symbol_table_sort(table);
    return fits ? NULL : "its /tmp/perf-PID.map is too large to be read to its end";
}
