/* Stored traces, read one after another and checked as they go. These calls block. */
#pragma once

#include "common/base/bytes.h"
#include "service/catalog/files.h"

/* All zeros at first, but for `fd`, which is -1. */
struct tw_download {
    struct tw_bytes files; /* of struct tw_trace_file */
    size_t n_done;
    int fd;
    uint64_t skipped_bytes; /* of the present file */
    bool caller_checks;     /* every file's sum */
    struct sha256_ctx hash;
};

void tw_download_deinit(struct tw_download *download);

/* Skips to `offset` in the file with this checksum. An empty one skips nothing. */
int tw_download_resume(struct tw_download *download, struct tw_span sha256, uint64_t offset,
                       struct tw_error *error);

bool tw_download_is_done(const struct tw_download *download);

/* Appends a bounded run of ReadStoredTraceResponse's `data` fields. Each but the last nearly fills
 * a frame, so that no two share one. */
int tw_download_next(struct tw_download *download, const char *folder, struct tw_bytes *out,
                     struct tw_error *error);
