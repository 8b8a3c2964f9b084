#include "producer/probes/stacks/unwind/maps.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>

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

bool tw_maps_next(struct tw_maps *maps, struct tw_raw_mapping *mapping) {
    while (maps->file && getline(&maps->line, &maps->capacity, maps->file) > 0) {
        maps->line[strcspn(maps->line, "\n")] = '\0';
        if (tw_raw_mapping_parse(maps->line, mapping))
            return true;
    }
    return false;
}
