/* Choosing where a session's buffers live. */
#include <fcntl.h>
#include <stdio.h>

#include "common/text/text.h"
#include "service/sessions/sessions.h"

struct tw_buffer_options tw_target_options(const struct tw_target *target, size_t capacity,
                                           int fd) {
    return (struct tw_buffer_options){
        .capacity = capacity,
        .policy = tw_target_discards(target) ? TW_FILL_DISCARD : TW_FILL_RING,
        .next_sequence_id = &target->session->next_sequence_id,
        .fd = fd,
        .worker = target->session->broker->reserver,
        .share_percent = target->session->plan.config.tracewire.producer_share_percent};
}

static int make_buffer_of(struct tw_target *target, uint32_t size_kb, int fd) {
    const struct tw_buffer_options options = tw_target_options(target, size_kb * TW_KIB, fd);
    return tw_buffer_new(&target->buffer, &options);
}

/* The room for a backlog is a wish, which a short address space may not grant. */
static int make_buffer(struct tw_target *target, int fd) {
    const uint32_t backlog_kb = target->session->plan.config.tracewire.max_backlog_kb;
    if (!tw_target_discards(target) && backlog_kb > target->config->size_kb &&
        make_buffer_of(target, backlog_kb, fd) == 0)
        return 0;
    return make_buffer_of(target, target->config->size_kb, fd);
}

void tw_session_close_files(struct tw_session *session) {
    struct tw_saved *saved = &session->saved;
    if (saved->shelf && !saved->are_files_kept) {
        renameat(saved->shelf->fd, tw_session_file(session->key).text, saved->shelf->fd,
                 tw_draft_file(session->key).text);
        tw_shelf_remove_draft(saved->shelf, session->key, session->n_targets);
    }
    tw_timer_stop(&saved->timer);
    tw_close_slot(&saved->description.fd);
    tw_close_slot(&saved->progress.fd);
    saved->shelf = NULL;
}

static int make_files(struct tw_session *session, const struct tw_shelf *shelf) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < session->n_targets; i++)
        bytes += session->targets[i].config->size_kb * (uint64_t)TW_KIB;
    if (shelf->fd >= 0 && bytes > tw_shelf_free_bytes(shelf))
        return -ENOSPC;
    const int flags = O_CREAT | O_EXCL;
    struct tw_saved *saved = &session->saved;
    saved->shelf = shelf;
    int rc = saved->description.fd = tw_shelf_open(shelf, tw_draft_file(session->key).text, flags);
    if (rc >= 0)
        rc = saved->progress.fd = tw_shelf_open(shelf, tw_progress_file(session->key).text, flags);
    for (size_t i = 0; i < session->n_targets && rc >= 0; i++) {
        TW_AUTO_CLOSE int fd = tw_shelf_open(shelf, tw_buffer_file(session->key, i).text, flags);
        rc = fd < 0 ? fd : make_buffer(&session->targets[i], fd);
    }
    if (rc >= 0)
        return 0;
    tw_session_close_files(session);
    for (size_t i = 0; i < session->n_targets; i++) {
        tw_buffer_free(session->targets[i].buffer);
        session->targets[i].buffer = NULL;
    }
    return rc;
}

static void note_fallback(struct tw_session *session, const struct tw_shelf *wanted, int code) {
    tw_session_warn(session, "the buffers are %s, as they cannot be kept in %s: %s; %s",
                    session->saved.shelf ? "on disk"
                                         : "in memory, and will be lost if the daemon dies",
                    tw_printable(tw_span_of_text(wanted->path.text)).text, strerror(-code),
                    code == -ENOSPC ? "free some space, or ask for smaller buffers"
                    : code == -EMFILE || code == -ENOMEM
                        ? "raise the daemon's limits"
                        : "give the daemon a folder of its own that it can write");
}

void tw_session_note_cramped(struct tw_session *session) {
    tw_session_warn(
        session,
        "the file system of %s is full, so a buffer holds less than its size; free some space",
        tw_printable(tw_span_of_text(session->saved.shelf->path.text)).text);
}

static bool try_files(struct tw_session *session) {
    const struct tw_vault *vault = session->broker->vault;
    const tracewire_SessionOptions_Storage storage = session->plan.config.tracewire.storage;
    if (!vault || storage == tracewire_SessionOptions_Storage_MEMORY)
        return false;
    const struct tw_shelf *disk = &vault->shelves[TW_SHELF_DISK];
    const struct tw_shelf *wanted =
        storage == tracewire_SessionOptions_Storage_DISK ? disk : &vault->shelves[TW_SHELF_RUNTIME];
    const int rc = make_files(session, wanted);
    if (rc < 0 && wanted != disk && session->is_owned)
        make_files(session, disk);
    if (rc < 0)
        note_fallback(session, wanted, rc);
    return session->saved.shelf != NULL;
}

int tw_session_make_buffers(struct tw_session *session, struct tw_error *error) {
    const bool has_files = try_files(session);
    int rc = 0;
    for (size_t i = 0; i < session->n_targets && rc == 0; i++) {
        struct tw_target *target = &session->targets[i];
        if (!has_files && make_buffer(target, -1) < 0)
            return tw_error_set(error, -ENOMEM,
                                "the service has no memory for a buffer of %u KiB; lower size_kb",
                                target->config->size_kb);
        rc = tw_broker_add_target(session->broker, target, error);
    }
    return rc;
}
