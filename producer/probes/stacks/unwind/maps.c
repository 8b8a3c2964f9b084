#include "producer/probes/stacks/unwind/maps.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

static FILE *open_unless_empty(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file || ungetc(getc(file), file) != EOF)
        return file;
    fclose(file);
    return NULL;
}

/* Any thread will do but one that has exited, as the main one may have. */
void tw_maps_open(struct tw_maps *maps, int32_t pid) {
    *maps = (struct tw_maps){0};
    char path[NAME_MAX + 64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return;
    for (const struct dirent *thread; !maps->file && (thread = readdir(threads));) {
        snprintf(path, sizeof path, "/proc/%d/task/%s/maps", pid, thread->d_name);
        if (thread->d_name[0] != '.')
            maps->file = open_unless_empty(path);
    }
    closedir(threads);
}

void tw_maps_close(struct tw_maps *maps) {
    if (maps->file)
        fclose(maps->file);
    free(maps->line);
}

/* Also passes the separator that follows it. */
static uint64_t take_number(char **rest, int base) {
    const uint64_t number = strtoull(*rest, rest, base);
    *rest += **rest != '\0';
    return number;
}

/* START-END rwxp OFFSET MAJOR:MINOR INODE PATH */
static bool parse(char *rest, struct tw_raw_mapping *mapping) {
    rest[strcspn(rest, "\n")] = '\0';
    mapping->start = take_number(&rest, 16);
    mapping->end = take_number(&rest, 16);
    if (strnlen(rest, 4) < 4 || rest[2] != 'x')
        return false;
    rest += 4;
    mapping->file_offset = take_number(&rest, 16);
    const unsigned device_major = (unsigned)take_number(&rest, 16);
    const unsigned device_minor = (unsigned)take_number(&rest, 16);
    mapping->device = makedev(device_major, device_minor);
    mapping->inode = take_number(&rest, 10);
    rest += strspn(rest, " ");
    mapping->path = *rest ? rest : "//anon";
    return true;
}

bool tw_maps_next(struct tw_maps *maps, struct tw_raw_mapping *mapping) {
    while (maps->file && getline(&maps->line, &maps->capacity, maps->file) > 0)
        if (parse(maps->line, mapping))
            return true;
    return false;
}
