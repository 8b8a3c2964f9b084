/* The trace files of a state folder. One is written in unfinished/, and moves to traces/ when it is
 * whole and on disk. There it never changes, and its name says enough to list it again. */
#pragma once

#include <nettle/sha2.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "common/system/folders.h"
#include "service/catalog/label.h"

#define TW_UNFINISHED_FOLDER "unfinished"
#define TW_TRACES_FOLDER "traces"

struct tw_checksum {
    char text[2 * SHA256_DIGEST_SIZE + 1];
};

struct tw_file_name {
    char text[64];
};

struct tw_trace_file {
    struct tw_trace_label label;
    struct tw_file_name name; /* in traces/ */
    uint64_t bytes, created_ns;
    struct tw_checksum sha256;
};

const char *tw_trace_kind_name(enum tw_trace_kind kind);

struct tw_path tw_unfinished_path(const char *folder, const struct tw_trace_label *label);

struct tw_path tw_stored_path(const char *folder, const char *name);

/* For a file in either folder. False if the catalog would not have named it so. An unfinished file
 * that is no snapshot has the kind TW_TRACE_NONE. */
bool tw_label_from_name(const char *name, struct tw_trace_label *label);

/* Under a shared flock(), which tells it from what a dead service left. */
int tw_file_open_unfinished(const char *folder, const struct tw_trace_label *label,
                            struct tw_error *error);

bool tw_file_is_stored(const char *folder, const struct tw_trace_label *label);

/* Moves the file with `file->label` to traces/, unless it is there, and sets `file->name`. */
int tw_file_finish(const char *folder, struct tw_trace_file *file, struct tw_error *error);

/* Reads the file with `file->name`, to fill in the rest. `gives_up` may be NULL. */
int tw_file_measure(const char *folder, struct tw_trace_file *file, const atomic_bool *gives_up,
                    struct tw_error *error);

uint64_t tw_modified_ns(const struct stat *status);

/* Leaves `hash` ready for another file. */
struct tw_checksum tw_checksum_of(struct sha256_ctx *hash);
