#include "producer/probes/procfs/system/counters.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "producer/probes/kernel/scan.h"

static int compare_paths(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static void read_label(struct tw_counter_file *file, const char *name, struct tw_bytes *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(file->path, '/') - file->path), file->path,
             name);
    tw_scan_read_at(AT_FDCWD, path, sizeof file->label - 1, text);
    const struct tw_span label = tw_scan_trim(tw_bytes_span(text));
    memcpy(file->label, label.data, label.size);
}

static int add_file(struct tw_counters *counters, const char *path) {
    TW_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *const copy = fd < 0 ? NULL : strdup(path);
    if (!copy)
        return -errno;
    struct tw_counter_file *const file = &counters->files[counters->n_files++];
    *file = (struct tw_counter_file){.fd = tw_take_fd(&fd), .path = copy};
    TW_AUTO_BYTES struct tw_bytes text = {0};
    if (counters->format->label_file)
        read_label(file, counters->format->label_file, &text);
    return tw_scan_read(file->fd, 1, &text);
}

int tw_counters_open(struct tw_counters *counters, const struct tw_counter_format *format,
                     const char *root, struct tw_error *error) {
    *counters = (struct tw_counters){.format = format, .choices.is_empty = true};
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s%s", root, format->pattern);
    TW_AUTO(globfree) glob_t found = {0};
    int rc = -ENOENT;
    if (glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0) {
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, compare_paths);
        counters->files = calloc(found.gl_pathc, sizeof *counters->files);
        if (!counters->files)
            return tw_error_no_memory(error);
        /* One that cannot be read now is kept: a CPU or sensor may come back. */
        for (size_t i = 0; i < found.gl_pathc; i++) {
            const int outcome = add_file(counters, found.gl_pathv[i]);
            rc = rc == 0 ? 0 : outcome;
        }
    }
    if (rc == 0)
        return 0;
    tw_counters_close(counters);
    return tw_error_set(error, rc, "%s records nothing: cannot read %s: %s; it needs %s",
                        format->period_setting, pattern, strerror(-rc),
                        rc == -EACCES ? "the probes to run as root" : format->requirement);
}

void tw_counters_close(struct tw_counters *counters) {
    for (size_t i = 0; i < counters->n_files; i++) {
        close(counters->files[i].fd);
        free(counters->files[i].path);
    }
    free(counters->files);
    tw_bytes_deinit(&counters->key_of_line);
    *counters = (struct tw_counters){0};
}

void tw_counters_sample(struct tw_counters *counters, struct tw_bytes *scratch,
                        struct tw_bytes *out) {
    counters->next_cpu = 0;
    for (size_t i = 0; i < counters->n_files; i++) {
        counters->file = &counters->files[i];
        tw_scan_read(counters->file->fd, SIZE_MAX, scratch);
        counters->format->write(counters, tw_bytes_span(scratch), out);
    }
}
