/* Keeping a session's data: in files that outlive the daemon, and as traces in the catalog. */
#pragma once

#include "proto/tracewire/saved.pb.h"
#include "service/sessions/model.h"

/* ---- files.c ---- */

/* Makes the session's buffers: in files where they can be, else in memory with a notice. */
int tw_session_make_buffers(struct tw_session *session, struct tw_error *error);

struct tw_buffer_options tw_target_options(const struct tw_target *target, size_t capacity, int fd);

void tw_session_note_cramped(struct tw_session *session);

/* Lets go of the files, and removes them unless `saved.are_files_kept`. */
void tw_session_close_files(struct tw_session *session);

/* ---- save.c. These do nothing for a session that has no files. ---- */

void tw_session_save(struct tw_session *session);

/* Saves it soon. */
void tw_session_note_change(struct tw_session *session);

/* All that has been read is safe, and has made the output this long. */
void tw_session_save_progress(struct tw_session *session, uint64_t output_bytes);

/* The bookmarks of one buffer in a SavedProgress. */
struct tw_span tw_progress_bookmarks(struct tw_span progress, size_t index);

/* Before the latest ids are told to any producer. */
void tw_broker_save_ids(struct tw_broker *broker);

/* ---- absence.c ---- */

bool tw_process_has_ended(int32_t pid);

void tw_absence_add(struct tw_session *session, uint64_t token, int32_t pid);

/* Gives a producer that is joining the sequences that it had. Returns whether it was absent. */
bool tw_absence_reunite(struct tw_session *session, const struct tw_producer *producer);

/* The producer has handed over all that it wrote meanwhile. */
void tw_absence_end(const struct tw_producer *producer);

/* Gives up, with a notice, on those that have ended; on all, if the session has stopped. */
void tw_absence_review(struct tw_session *session);

void tw_absence_deinit(struct tw_session *session);

/* ---- storing.c ---- */

static inline bool tw_session_is_stored(const struct tw_session *session) {
    return session->store.label.kind != TW_TRACE_NONE;
}

/* Decides, from its config and who owns it, whether its trace goes to the catalog. */
void tw_store_choose(struct tw_session *session);

/* Whether the session goes on recording, with a notice, while its part cannot be written. */
bool tw_store_bears_with(struct tw_session *session, const struct tw_error *failure);

/* Begins the present trace in the catalog, or goes on with it. This may end the session. */
void tw_store_open(struct tw_session *session);

/* Its file is closed: has it filed, and then moves the session on. */
void tw_store_file(struct tw_session *session, const struct tw_error *failure);

/* Makes all that is not safely stored readable again. */
void tw_store_rewind(struct tw_session *session);

void tw_store_cancel(struct tw_session *session);

/* ---- rotation.c ---- */

static inline bool tw_session_rotates(const struct tw_session *session) {
    return session->plan.config.tracewire.has_rotation && !session->is_clone;
}

/* A part has been opened. */
void tw_rotation_begin_part(struct tw_session *session);

/* These two may find that it is time for a pass, or for the part to end. */
void tw_rotation_note_store(const struct tw_target *target);

void tw_rotation_note_written(struct tw_session *session);
