#include "tests/soak/footprint.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

long tw_count_files(const char *pattern) {
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT | GLOB_BRACE, NULL, &found);
    const long count = (long)found.gl_pathc;
    globfree(&found);
    return count;
}

static long count_occurrences(const char *text, const char *part) {
    long count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static long number_after(const char *text, const char *label) {
    TW_ASSERT_CONTAINS(text, label);
    return strtol(strstr(text, label) + strlen(label), NULL, 10);
}

struct tw_footprint tw_measure_footprint(pid_t pid) {
    const char *status = tw_read_file(tw_text("/proc/%d/status", pid), NULL);
    const char *maps = tw_read_file(tw_text("/proc/%d/maps", pid), NULL);
    const long n_file_mappings = count_occurrences(maps, " /");
    return (struct tw_footprint){
        .n_descriptors = tw_count_files(tw_text("/proc/%d/fd/*", pid)),
        .n_threads = number_after(status, "Threads:"),
        .n_file_mappings = n_file_mappings,
        .n_other_mappings = count_occurrences(maps, "\n") - n_file_mappings,
        .private_kib = number_after(status, "RssAnon:") + number_after(status, "VmSwap:"),
    };
}
