/* One family of system counters, such as pressure: its files, kept open, and their format. */
#pragma once

#include "producer/probes/procfs/settings.h"

#include "common/base/bytes.h"

struct tw_counters;

struct tw_counter_format {
    const char *period_setting;
    const char *list_setting; /* that chooses among the counters, or NULL */
    const char *pattern;      /* of the files, for glob() with braces */
    const char *label_file;   /* beside each of them, or NULL */
    const char *requirement;  /* what a machine needs to have them */
    /* Appends fields of SysStats for one file's text, which is empty if it cannot be read now. */
    void (*write)(struct tw_counters *counters, struct tw_span text, struct tw_bytes *out);
};

enum {
    TW_N_COUNTER_FORMATS = 12
};

extern const struct tw_counter_format tw_counter_formats[TW_N_COUNTER_FORMATS];

struct tw_counter_file {
    int fd;
    char *path;
    char label[32];
};

/* All zeros is a closed one. */
struct tw_counters {
    const struct tw_counter_format *format;
    struct tw_choices choices;
    struct tw_counter_file *files; /* in order of the numbers in their paths */
    size_t n_files;

    /* For the format's use. */
    const struct tw_counter_file *file; /* being written */
    uint64_t next_cpu;                  /* 0 at each sample */
    struct tw_bytes key_of_line;        /* the lines of a file do not move while the kernel runs */
};

/* Opens the files under `root`, which is "" for the machine's own. Fails if there is none. */
int tw_counters_open(struct tw_counters *counters, const struct tw_counter_format *format,
                     const char *root, struct tw_error *error);

void tw_counters_close(struct tw_counters *counters);

void tw_counters_sample(struct tw_counters *counters, struct tw_bytes *scratch,
                        struct tw_bytes *out);
