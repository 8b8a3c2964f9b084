/* Coverage that survives its process.
 *
 * gcov saves its counters at exit(), and the tests are full of processes that are killed, call
 * _exit() or give up their rights. So each program and library maps its counters from a file,
 * ITS_PATH.counters, which all its processes share. libgcov hears of them only afterwards, in one
 * run with TW_COVERAGE_SAVE=ITS_PATH, which writes the .gcda files and does nothing else. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC visibility push(hidden)
extern char tw_counters_begin[], tw_counters_end[];
void tw_register_unit(void *unit) __asm__("__wrap___gcov_init");
void gcov_register_unit(void *unit) __asm__("__real___gcov_init");
void gcov_save(void) __asm__("__gcov_dump");
#pragma GCC visibility pop

static bool is_saving;

static bool find_own_path(char path[PATH_MAX]) {
    Dl_info symbol;
    struct link_map *module;
    return dladdr1(&is_saving, &symbol, (void **)&module, RTLD_DL_LINKMAP) &&
           realpath(*module->l_name ? module->l_name : "/proc/self/exe", path);
}

/* A copy of the program has no such file beside it, and counts for nobody. */
static void map_counters(void) {
    char own_path[PATH_MAX], path[PATH_MAX + sizeof ".counters"];
    if (!find_own_path(own_path))
        return;
    snprintf(path, sizeof path, "%s.counters", own_path);
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    const char *wanted = getenv("TW_COVERAGE_SAVE");
    is_saving = wanted && strcmp(wanted, own_path) == 0;
    /* As it saves, libgcov adds other programs' counts to these. */
    const int flags = MAP_FIXED | (is_saving ? MAP_PRIVATE : MAP_SHARED);
    const off_t size = tw_counters_end - tw_counters_begin;
    if ((lseek(fd, 0, SEEK_END) < size && ftruncate(fd, size) < 0) ||
        mmap(tw_counters_begin, (size_t)size, PROT_READ | PROT_WRITE, flags, fd, 0) == MAP_FAILED)
        abort();
    close(fd);
}

/* Every source file calls this from a constructor of priority 100, before any of its code runs. */
void tw_register_unit(void *unit) {
    static bool is_mapped;
    if (!is_mapped) {
        const int saved_errno = errno;
        map_counters();
        errno = saved_errno;
        is_mapped = true;
    }
    if (is_saving)
        gcov_register_unit(unit);
}

__attribute__((constructor(101))) static void save_if_asked(void) {
    if (!is_saving)
        return;
    gcov_save();
    _exit(EXIT_SUCCESS);
}
