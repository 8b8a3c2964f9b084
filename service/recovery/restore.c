#include "service/recovery/restore.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/checksum.h"
#include "common/base/clock.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "service/sessions/sessions.h"
#include "service/sessions/snapshots/snapshots.h"

struct restoring {
    struct tw_session *session;
    const struct tw_shelf *shelf;
    struct tw_span encoded;
    tracewire_SavedSession saved;
    bool is_foreign;
};

#define PRINTABLE(path) tw_printable(tw_span_of_text((path).text)).text

static void note_damage(struct tw_session *session, const struct tw_path *aside,
                        const char *outcome) {
    tw_session_warn(session, "a damaged file was set aside as %s, and %s; check the file system",
                    PRINTABLE(*aside), outcome);
}

/* Without it nobody can say where the session's output left off. */
static int restore_progress(struct restoring *restoring) {
    struct tw_session *session = restoring->session;
    struct tw_readback *readback = &session->readback;
    struct tw_value_file *file = &session->saved.progress;
    const struct tw_shelf_name name = tw_progress_file(session->key);
    if ((file->fd = tw_shelf_open(restoring->shelf, name.text, O_CREAT)) < 0)
        return file->fd;
    const int rc = tw_value_load(file, &readback->progress);
    if (rc == -ENOMEM || rc == -EIO) /* which may pass, and say nothing of the file */
        return rc;
    tracewire_SavedProgress progress = {0};
    if (rc < 0 || !tw_message_decode(TW_MESSAGE(tracewire_SavedProgress, &progress),
                                     tw_bytes_span(&readback->progress))) {
        const struct tw_path aside = tw_shelf_set_aside(restoring->shelf, name.text);
        note_damage(session, &aside, "events that had been read already may be repeated");
        tw_close_slot(&file->fd);
        *file = (struct tw_value_file){.fd = tw_shelf_open(restoring->shelf, name.text, O_CREAT)};
        session->is_interrupted |= !session->is_owned;
        session->store.label.number = tw_clock_ns(CLOCK_REALTIME); /* after any earlier part */
        return TW_MIN(file->fd, 0);
    }
    /* The progress is saved first, when a session is interrupted. */
    if (progress.is_stored && !tw_session_is_stored(session))
        session->is_interrupted = true;
    readback->tail = (struct tw_file_tail){progress.tail_bytes, progress.tail_sum};
    readback->safe_bytes = progress.output_bytes;
    readback->has_read_header = progress.has_header;
    readback->saw_end = progress.has_end;
    session->store.label.number = progress.part;
    session->store.is_whole = progress.is_part_whole;
    session->next_sequence_id = progress.next_sequence_id;
    return 0;
}

static int replace_buffer(struct restoring *restoring, struct tw_target *target, const char *name,
                          struct tw_buffer_options options, struct tw_span bookmarks) {
    const int damaged_fd = options.fd;
    target->session->tally.has_uncounted_loss = true;
    if (damaged_fd >= 0) {
        const struct tw_path aside = tw_shelf_set_aside(restoring->shelf, name);
        note_damage(target->session, &aside, "only what was sound in it has been kept");
    } else {
        tw_tally_add_notice(
            &target->session->tally, NULL,
            tw_span_of_text("a buffer's file was removed while the daemon was "
                            "down, and its events with it; leave those files alone"));
    }
    TW_AUTO_CLOSE int fd = options.fd = tw_shelf_open(restoring->shelf, name, O_CREAT | O_EXCL);
    const int rc = fd < 0 ? fd : tw_buffer_new(&target->buffer, &options);
    return rc < 0 ? rc : tw_buffer_salvage(target->buffer, damaged_fd, bookmarks);
}

static int restore_buffer(struct restoring *restoring, size_t index, struct tw_span encoded) {
    struct tw_session *session = restoring->session;
    tracewire_SavedBuffer saved = {0};
    if (index >= session->n_targets ||
        !tw_message_decode(TW_MESSAGE(tracewire_SavedBuffer, &saved), encoded) ||
        saved.capacity < TW_KIB || saved.capacity > UINT32_MAX)
        return -EBADMSG;
    struct tw_target *target = &session->targets[index];
    const struct tw_shelf_name name = tw_buffer_file(session->key, index);
    TW_AUTO_CLOSE int fd = tw_shelf_open(restoring->shelf, name.text, 0);
    if (fd < 0 && fd != -ENOENT)
        return fd;
    const struct tw_buffer_options options = tw_target_options(target, (size_t)saved.capacity, fd);
    const struct tw_span bookmarks =
        tw_progress_bookmarks(tw_bytes_span(&session->readback.progress), index);
    int rc = tw_buffer_recover(&target->buffer, &options, bookmarks);
    if (rc == -EBADMSG)
        rc = replace_buffer(restoring, target, name.text, options, bookmarks);
    if (rc == 0 && !restoring->is_foreign)
        tw_broker_restore_target(session->broker, target, (uint16_t)saved.id);
    return rc;
}

static int restore_lists(struct restoring *restoring) {
    struct tw_wire_reader reader = tw_wire_reader_of(restoring->encoded);
    size_t n_buffers = 0;
    int rc = 0;
    for (struct tw_wire_field field; rc == 0 && tw_wire_next(&reader, &field);) {
        tracewire_SavedProducer producer = {0};
        if (field.number == tracewire_SavedSession_buffers_tag)
            rc = restore_buffer(restoring, n_buffers++, field.bytes);
        else if (field.number == tracewire_SavedSession_producers_tag && !restoring->is_foreign &&
                 restoring->saved.phase != tracewire_SavedSession_Phase_STOPPED &&
                 tw_message_decode(TW_MESSAGE(tracewire_SavedProducer, &producer), field.bytes))
            tw_absence_add(restoring->session, producer.token, producer.pid);
    }
    return rc == 0 && n_buffers != restoring->session->n_targets ? -EBADMSG : rc;
}

/* Inode numbers are soon used again. A file with nothing safe in it is known by its first record.
 */
static bool is_as_we_left_it(const struct tw_session *session, int fd, uint64_t start) {
    const struct tw_readback *readback = &session->readback;
    const struct tw_span first = tw_journal_first_record(&session->journal);
    return tw_file_has_tail(fd, start + readback->safe_bytes, readback->tail) ||
           (readback->safe_bytes == 0 && first.size > 0 &&
            tw_file_has_tail(fd, start + first.size,
                             (struct tw_file_tail){(uint32_t)first.size, tw_checksum(first)}));
}

static bool reopen_file(struct tw_session *session, const tracewire_SavedFile *saved) {
    TW_AUTO_FREE char *path = saved->path.size > 0 ? tw_span_to_text(saved->path) : NULL;
    /* Opening a device can do harm, so look before that and again after. */
    struct stat named, opened;
    if (!path || lstat(path, &named) < 0 || named.st_dev != saved->device ||
        named.st_ino != saved->inode || !S_ISREG(named.st_mode))
        return false;
    TW_AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    return fd >= 0 && fstat(fd, &opened) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino &&
           (geteuid() != 0 || opened.st_uid == session->owner.uid || session->owner.uid == 0) &&
           is_as_we_left_it(session, fd, saved->start) &&
           tw_file_cut_back(fd, saved->start, session->readback.safe_bytes) &&
           tw_readback_into_file(session, &fd) == 0;
}

/* Its stored trace is a new one, which begins with what its consumer had not safely read. */
static void mark_interrupted(struct tw_session *session) {
    const bool was_stored = tw_session_is_stored(session) || session->is_interrupted;
    session->is_interrupted = session->is_released = true;
    session->is_kept = false;
    session->store.label.kind = TW_TRACE_INTERRUPTED;
    if (!was_stored) {
        session->readback.has_read_header = session->readback.saw_end = false;
        tw_journal_repeat_clocks(&session->journal);
        tw_session_save_progress(session, 0);
    }
}

void tw_interrupt_session(struct tw_session *session) {
    if (session->state == TW_SESSION_ENDED && session->readback.saw_end) { /* nothing is left */
        tw_session_release(session);
        return;
    }
    if (!tw_session_is_stored(session))
        tw_readback_cancel(session);
    mark_interrupted(session);
    tw_session_reopen(session);
}

/* Fails for want of memory, as the session must not go on without its key or its count of losses.
 */
static int restore_fields(struct tw_session *session, const tracewire_SavedSession *saved) {
    session->uuid_msb = saved->uuid_msb;
    session->uuid_lsb = saved->uuid_lsb;
    session->created_ns = saved->created_ns;
    session->started_ns = saved->started_ns;
    session->plan.duration_ms = saved->duration_ms;
    session->was_triggered = saved->was_triggered;
    session->last_snapshot_ns = saved->last_snapshot_ns;
    session->is_owned = saved->is_owned;
    session->is_drop_in = saved->is_drop_in;
    session->is_interrupted = saved->is_interrupted;
    session->is_kept = saved->has_keeper_pid;
    session->keeper_pid = saved->keeper_pid;
    session->absence.deadline_ns = saved->deadline_ns;
    session->absence.stops_at_end = saved->phase == tracewire_SavedSession_Phase_STOPPING;
    if (saved->detach_key.size > 0 && !(session->detach_key = tw_span_to_text(saved->detach_key)))
        return -ENOMEM;
    if (saved->failure.size > 0 && saved->phase == tracewire_SavedSession_Phase_STOPPED &&
        !session->is_owned)
        tw_error_set(&session->failure, -EIO, "%.*s", TW_SPAN_FORMAT(saved->failure));
    tw_store_choose(session);
    snprintf(session->saved.boot_id.text, sizeof session->saved.boot_id.text, "%.*s",
             TW_SPAN_FORMAT(saved->boot_id));
    errno = 0; /* all by which the decoder tells want of memory from damage */
    tw_tally_restore(&session->tally, &session->plan, saved->trace_stats);
    return errno == ENOMEM ? -ENOMEM : 0;
}

static bool can_go_on(struct restoring *restoring) {
    struct tw_session *session = restoring->session;
    if (restoring->is_foreign || session->is_interrupted ||
        !(session->is_owned || session->detach_key || session->is_kept))
        return false;
    if (!session->plan.config.write_into_file || tw_session_is_stored(session))
        return true;
    if (session->readback.saw_end) {
        session->readback.kind = TW_READ_FILE;
        session->readback.file_bytes = session->readback.safe_bytes;
        return true;
    }
    return reopen_file(session, &restoring->saved.file);
}

static void take_up(struct restoring *restoring) {
    struct tw_session *session = restoring->session;
    const tracewire_SavedSession *saved = &restoring->saved;
    const bool is_other_boot = !tw_span_is(saved->boot_id, session->broker->boot_id.text);
    tw_journal_restore(&session->journal, saved->notes, session->readback.has_read_header,
                       is_other_boot);
    if (!can_go_on(restoring))
        mark_interrupted(session);
    session->id = restoring->is_foreign ? 0 : saved->id;
    tw_session_enlist(session, NULL);
    session->saved.are_files_kept = false;
    tw_session_save_progress(session, session->readback.safe_bytes);
    const bool has_stopped =
        restoring->is_foreign || saved->phase == tracewire_SavedSession_Phase_STOPPED;
    if (!has_stopped)
        tw_trigger_restore(session, saved->triggers);
    tw_session_take_up(session, has_stopped ? TW_SESSION_FINISHING
                                : saved->phase == tracewire_SavedSession_Phase_CONFIGURED
                                    ? TW_SESSION_CONFIGURED
                                    : TW_SESSION_STARTED);
}

static struct tw_principal owner_of(const tracewire_SavedSession *saved) {
    struct tw_principal owner = tw_principal_of_uid(saved->owner_uid);
    if (saved->owner_name.size > 0)
        memcpy(owner.name, saved->owner_name.data,
               TW_MIN(saved->owner_name.size, sizeof owner.name - 1));
    return owner;
}

static int restore(struct tw_broker *broker, const struct tw_shelf *shelf, uint64_t key) {
    TW_AUTO_CLOSE int fd = tw_shelf_open(shelf, tw_session_file(key).text, 0);
    TW_AUTO_BYTES struct tw_bytes encoded = {0};
    struct tw_value_file file = {.fd = fd};
    int rc = fd < 0 ? fd : tw_value_load(&file, &encoded);
    if (rc < 0)
        return rc;
    struct restoring restoring = {.shelf = shelf, .encoded = tw_bytes_span(&encoded)};
    const tracewire_SavedSession *saved = &restoring.saved;
    if (!tw_message_decode(TW_MESSAGE(tracewire_SavedSession, &restoring.saved), restoring.encoded))
        return -EBADMSG;
    restoring.is_foreign = saved->lineage != broker->lineage;
    const struct tw_principal owner = owner_of(saved);
    rc = tw_session_new(&restoring.session, broker, &owner, saved->config, NULL);
    struct tw_session *session = restoring.session;
    if (!session)
        return rc == -ENOMEM ? rc : -EBADMSG;
    session->key = session->store.label.session_key = key;
    session->saved.shelf = shelf;
    session->saved.description = file;
    tw_take_fd(&fd);
    session->saved.is_named = true;
    session->saved.are_files_kept = true;
    if ((rc = restore_fields(session, saved)) < 0 || (rc = restore_progress(&restoring)) < 0 ||
        (rc = restore_lists(&restoring)) < 0) {
        tw_session_free(session);
        return rc;
    }
    if (session->readback.saw_end && !tw_session_is_stored(session) && !session->is_kept &&
        !session->detach_key) { /* its consumer had all of it */
        session->saved.are_files_kept = false;
        tw_session_free(session);
    } else {
        take_up(&restoring);
    }
    return 0;
}

static bool has_file(const struct tw_shelf *shelf, struct tw_shelf_name name) {
    return faccessat(shelf->fd, name.text, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void set_all_aside(struct tw_broker *broker, const struct tw_shelf *shelf, uint64_t key) {
    for (size_t i = 0; has_file(shelf, tw_buffer_file(key, i)); i++)
        tw_shelf_set_aside(shelf, tw_buffer_file(key, i).text);
    tw_shelf_set_aside(shelf, tw_progress_file(key).text);
    const struct tw_path aside = tw_shelf_set_aside(shelf, tw_session_file(key).text);
    tw_log(broker->loop, TW_LOG_ERROR,
           "a session cannot be restored, as its file is damaged; it was set aside as %s, with its "
           "buffers; check the file system",
           PRINTABLE(aside));
}

void tw_restore_session(struct tw_broker *broker, const struct tw_shelf *shelf, uint64_t key) {
    const int rc = restore(broker, shelf, key);
    if (rc == 0)
        return;
    if (rc == -EBADMSG || rc == -ENODATA)
        set_all_aside(broker, shelf, key);
    else
        tw_log(broker->loop, TW_LOG_ERROR,
               "%s/%s was left as it is, and its session not restored: %s", PRINTABLE(shelf->path),
               tw_session_file(key).text,
               rc == -EPROTONOSUPPORT ? "a newer version of tracewire wrote it; upgrade"
                                      : strerror(-rc));
}
