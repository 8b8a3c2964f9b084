#include "producer/probes/ftrace/tracefs/cpu.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>

#include "producer/probes/kernel/tracefs.h"

int tw_cpu_count(int instance_fd) {
    struct dirent **entries;
    const int n_entries = scandirat(instance_fd, "per_cpu", &entries, NULL, NULL);
    if (n_entries < 0)
        return -errno;
    long count = 0;
    for (int i = 0; i < n_entries; i++) {
        if (strncmp(entries[i]->d_name, "cpu", 3) == 0) {
            const long cpu = strtol(entries[i]->d_name + 3, NULL, 10);
            count = TW_MAX(count, cpu + 1);
        }
        free(entries[i]);
    }
    free(entries);
    return count > 0 ? (int)count : -ENODEV;
}

int tw_cpu_open(int instance_fd, uint32_t cpu) {
    char name[48];
    snprintf(name, sizeof name, "per_cpu/cpu%u/trace_pipe_raw", cpu);
    const int fd = openat(instance_fd, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* A read gives one page however much it asks for, but readv() makes one for each vector. */
ssize_t tw_cpu_read(int fd, uint8_t *pages, size_t page_bytes) {
    struct iovec vectors[TW_CPU_BATCH_PAGES];
    for (size_t i = 0; i < TW_COUNT(vectors); i++)
        vectors[i] = (struct iovec){pages + i * page_bytes, page_bytes};
    const ssize_t size = readv(fd, vectors, TW_COUNT(vectors));
    if (size < 0)
        return errno == EAGAIN ? 0 : -errno;
    return size / (ssize_t)page_bytes;
}

static void parse_line(struct tw_cpu_counters *counters, char *line) {
    const char *key = strsep(&line, ":");
    const struct {
        const char *key;
        uint64_t *count;
        double *seconds;
    } places[] = {
        {"overrun", &counters->n_overwritten, NULL},
        {"commit overrun", &counters->n_commit_overruns, NULL},
        {"dropped events", &counters->n_dropped, NULL},
        {"read events", &counters->n_read, NULL},
        {"entries", &counters->n_entries, NULL},
        {"bytes", &counters->n_bytes, NULL},
        {"oldest event ts", NULL, &counters->oldest_s},
        {"now ts", NULL, &counters->now_s},
    };
    for (size_t i = 0; line && i < TW_COUNT(places); i++) {
        if (strcmp(key, places[i].key) != 0)
            continue;
        if (places[i].count)
            *places[i].count = strtoull(line, NULL, 10);
        else
            *places[i].seconds = strtod(line, NULL);
    }
}

struct tw_cpu_counters tw_cpu_counters(int instance_fd, uint32_t cpu) {
    char name[48];
    snprintf(name, sizeof name, "per_cpu/cpu%u/stats", cpu);
    struct tw_cpu_counters counters = {0};
    TW_AUTO_BYTES struct tw_bytes text = {0};
    if (tw_tracefs_read(instance_fd, name, &text) == 0)
        for (char *rest = (char *)text.data; rest;)
            parse_line(&counters, strsep(&rest, "\n"));
    return counters;
}
