#include "tests/host/programs/probe.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/util.h"
#include "producer/sdk/link/arbiter.h"

enum {
    LINE_BYTES = 512
};

void require(bool holds, const char *condition, const char *file, int line) {
    if (holds)
        return;
    dprintf(STDERR_FILENO, "%s:%d: not true: %s\n", file, line, condition);
    _exit(1);
}

pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

pid_t run_in_child(void (*body)(void)) {
    const pid_t child = fork();
    if (child == 0) {
        body();
        _exit(0);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    return child;
}

void print_number(long number) {
    dprintf(STDOUT_FILENO, "%ld\n", number);
}

static bool find_line(const char *path, const char *part, char line[LINE_BYTES]) {
    FILE *file = fopen(path, "re");
    bool is_found = false;
    while (file && !is_found && fgets(line, LINE_BYTES, file))
        is_found = strstr(line, part);
    REQUIRE(file && fclose(file) == 0);
    return is_found;
}

long private_kib(void) {
    static const char key[] = "Anonymous:";
    char line[LINE_BYTES];
    REQUIRE(find_line("/proc/self/smaps_rollup", key, line));
    return strtol(line + strlen(key), NULL, 10);
}

bool is_stopped(pid_t pid) {
    char path[64], line[LINE_BYTES];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    return find_line(path, "(stopped)", line);
}

int count_sockets(void) {
    int n_sockets = 0;
    struct stat status;
    for (int fd = 0; fd < FD_SETSIZE; fd++)
        n_sockets += fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode);
    return n_sockets;
}

bool is_memory_half_free(void) {
    char line[LINE_BYTES], *dash;
    REQUIRE(find_line("/proc/self/maps", "memfd:tracewire ", line));
    const struct tw_page *first = (void *)(uintptr_t)strtoull(line, &dash, 16);
    const struct tw_page *end = (void *)(uintptr_t)strtoull(dash + 1, NULL, 16);
    ptrdiff_t n_free = 0;
    for (const struct tw_page *page = first; page < end; page++)
        n_free += atomic_load(&page->header.word) == 0;
    return 2 * n_free >= end - first;
}

static void *open_plugin(const char *colour, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/host-%s.so", TW_PLUGIN_DIR, colour);
    return dlopen(path, RTLD_NOW | flags);
}

void *run_plugin(const char *colour) {
    void *plugin = open_plugin(colour, RTLD_LOCAL);
    REQUIRE(plugin != NULL);
    int (*const *work)(void) = dlsym(plugin, "plugin_work");
    REQUIRE(work && (*work)() == 0);
    return plugin;
}

void unload_plugin(void *plugin, const char *colour) {
    REQUIRE(dlclose(plugin) == 0 && !open_plugin(colour, RTLD_NOLOAD));
}
