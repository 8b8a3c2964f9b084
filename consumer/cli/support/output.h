/* A file that the user asked for. A regular file is built out of sight and takes its name only
 * when it is whole, so that a failure never damages one that is there. Standard output, a device
 * or a pipe is written directly. */
#pragma once

#include <limits.h>

#include "common/base/error.h"
#include "common/text/text.h"
#include "consumer/cli/support/usage.h"

struct tw_output {
    int fd;                   /* -1 if there is no output */
    struct tw_printable name; /* for messages */
    uint64_t size;            /* written through us */
    int write_code;           /* why tw_output_sink() gave up */
    bool is_direct;
    bool must_be_new;
    bool replaces_data;       /* a file that is not empty has the name now */
    char target[PATH_MAX];    /* with symbolic links followed */
    char temporary[PATH_MAX]; /* empty while the file has no name at all */
};

/* Whether `path` is "-" or another name of standard output. */
bool tw_output_is_stdout(const char *path);

/* Bad usage if the path after -o is empty, or would send a trace to a terminal. */
void tw_output_check_path(const struct tw_usage *usage, const char *path);

/* A name that is free, such as STEM-20240229-153000.pftrace. */
void tw_output_choose_name(char *name, size_t size, const char *stem);

/* Call tw_output_deinit() even after a failure. */
int tw_output_open(struct tw_output *output, const char *path, struct tw_error *error);

/* The same, but neither this nor the commit replaces a file. */
int tw_output_open_new(struct tw_output *output, const char *path, struct tw_error *error);

/* Gives a file that has no name a hidden one, by which another process can open it again. */
int tw_output_make_reachable(struct tw_output *output, struct tw_error *error);

/* Discards whatever was neither committed nor set aside. */
void tw_output_deinit(struct tw_output *output);

/* Words the negative errno of a failed write, and returns it. */
int tw_output_explain(const struct tw_output *output, int code, struct tw_error *error);

/* A tw_consumer_sink whose `user` is an output. */
int tw_output_sink(void *user, const void *data, size_t size);

/* A stream into tw_output_sink(), for the caller to close. NULL when memory is short. */
FILE *tw_output_open_stream(struct tw_output *output);

/* Whether `fd` is the regular file that the output goes to, or would replace. */
bool tw_output_is_file(const struct tw_output *output, int fd);

/* Keeps only the first `size` bytes of those written. A pipe can do so only if that is all. */
bool tw_output_rewind(struct tw_output *output, uint64_t size);

int tw_output_commit(struct tw_output *output, struct tw_error *error);

/* Keeps an unfinished file beside the target, under a name that was free: TARGET.partial. */
int tw_output_set_aside(struct tw_output *output, char path[PATH_MAX], struct tw_error *error);
