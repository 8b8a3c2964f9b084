/* The folders in which a daemon keeps its sessions' files, and which it holds locked while it
 * lives. They are named after the session's key:
 *
 *   KEY.session    what it is             a value (value.h) of type SavedSession
 *   KEY.draft      the same, while the files are being made or removed
 *   KEY.progress   how far it was read    a value of type SavedProgress
 *   KEY.N.buffer   its Nth buffer         see buffers/record.h
 *   ids            the last ids given     a value of type SavedIds, in the runtime folder
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/system/folders.h"

enum tw_shelf_kind {
    TW_SHELF_RUNTIME,
    TW_SHELF_DISK,
    TW_N_SHELVES
};

struct tw_shelf {
    struct tw_path path;
    int fd; /* of the folder, or a negative errno that says why it cannot be used */
};

struct tw_vault {
    int state_fd; /* locked */
    struct tw_shelf shelves[TW_N_SHELVES];
};

struct tw_shelf_name {
    char text[48];
};

/* Fails only if another daemon has the folders. Call tw_vault_close() either way. */
int tw_vault_open(struct tw_vault *vault, struct tw_error *error);

void tw_vault_close(struct tw_vault *vault);

struct tw_shelf_name tw_session_file(uint64_t key);

struct tw_shelf_name tw_draft_file(uint64_t key);

struct tw_shelf_name tw_progress_file(uint64_t key);

struct tw_shelf_name tw_buffer_file(uint64_t key, size_t index);

/* Whether this is one of those names, and if so whose. */
bool tw_key_of_file(const char *name, uint64_t *key);

/* For reading and writing, with any further open() flags. Returns a descriptor or a negative errno.
 */
int tw_shelf_open(const struct tw_shelf *shelf, const char *name, int flags);

uint64_t tw_shelf_free_bytes(const struct tw_shelf *shelf);

/* Removes all the files of a session that is a draft. */
void tw_shelf_remove_draft(const struct tw_shelf *shelf, uint64_t key, size_t n_buffers);

/* Moves a file into the shelf's folder `damaged`, where nothing ever removes it. Returns where it
 * now is. */
struct tw_path tw_shelf_set_aside(const struct tw_shelf *shelf, const char *name);
