/* A file that the service writes for a session. These calls block, so a worker makes them. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "proto/span.h"

/* The last bytes that were written. */
struct tw_file_tail {
    uint32_t size, sum;
};

struct tw_file {
    int fd;
    uint64_t max_bytes; /* 0 for no limit */
    bool syncs_each_pass;

    bool is_regular;
    off_t start;    /* where the trace begins in it, or -1 if it cannot seek */
    uint64_t bytes; /* written so far */
    bool is_full;
    struct tw_file_tail tail;
    /* How long to wait for a pipe that nobody reads. The loop lowers it. */
    _Atomic uint32_t patience_ms;
};

/* Whether a file has this tail before `end`. With no tail, it must end there. */
bool tw_file_has_tail(int fd, uint64_t end, struct tw_file_tail tail);

/* Makes a file end `bytes` into the trace that begins at `start`, ready to go on from there. False
 * if it is shorter than that. */
bool tw_file_cut_back(int fd, uint64_t start, uint64_t bytes);

/* Takes over the descriptor, which stands `bytes` into the trace. */
void tw_file_init(struct tw_file *file, int fd, uint64_t bytes, uint64_t max_bytes,
                  bool syncs_each_pass);

/* Writes the whole records that keep the file below its limit, and sets `is_full` if that is not
 * all of them. After a failure a regular file still ends with a whole record. */
int tw_file_append(struct tw_file *file, struct tw_span records, struct tw_error *error);

/* Appends `size` bytes of another trace file, from `offset`. */
int tw_file_copy(struct tw_file *file, int source_fd, off_t offset, uint64_t size,
                 struct tw_error *error);

int tw_file_sync(struct tw_file *file, struct tw_error *error);
