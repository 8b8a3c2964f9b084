/* Writing down what the next daemon needs to know; service/recovery reads it. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/text/text.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "service/sessions/sessions.h"
#include "service/sessions/snapshots/snapshots.h"

/* A session of thousands of producers is saved less eagerly, which bounds the cost. */
enum {
    BYTES_PER_MS_OF_DELAY = 4096
};

static bool save(struct tw_session *session, struct tw_value_file *file,
                 const struct tw_bytes *value) {
    const int rc = tw_value_save(file, value);
    if (rc == 0)
        return true;
    tw_session_warn(session,
                    "the session cannot be saved in %s: %s, so if the daemon dies it may lose or "
                    "repeat events; free some space",
                    tw_printable(tw_span_of_text(session->saved.shelf->path.text)).text,
                    strerror(-rc));
    return false;
}

static tracewire_SavedSession_Phase phase_of(const struct tw_session *session) {
    if (tw_session_has_stopped(session))
        return tracewire_SavedSession_Phase_STOPPED;
    if (session->state == TW_SESSION_STOPPING || session->absence.stops_at_end)
        return tracewire_SavedSession_Phase_STOPPING;
    return session->state == TW_SESSION_STARTED ? tracewire_SavedSession_Phase_RECORDING
                                                : tracewire_SavedSession_Phase_CONFIGURED;
}

/* The next daemon may only write what the consumer let this one write. */
static void put_file(const struct tw_session *session, struct tw_bytes *out) {
    const struct tw_readback *readback = &session->readback;
    if (!readback->pump || readback->kind != TW_READ_FILE || tw_session_is_stored(session))
        return;
    const struct tw_file *file = tw_pump_file(readback->pump);
    char path[PATH_MAX];
    const ssize_t size = readlink(tw_path_of("/proc/self/fd/%d", file->fd).text, path, sizeof path);
    const int mode = fcntl(file->fd, F_GETFL) & O_ACCMODE;
    struct stat status;
    if (size < 0 || file->start < 0 || mode == O_RDONLY || fstat(file->fd, &status) < 0)
        return;
    tracewire_SavedFile saved = {.path = tw_span_of(path, (size_t)size)};
    TW_SET(saved, device, status.st_dev);
    TW_SET(saved, inode, status.st_ino);
    TW_SET(saved, start, (uint64_t)file->start);
    tw_message_encode_field(out, tracewire_SavedSession_file_tag,
                            TW_MESSAGE(tracewire_SavedFile, &saved));
}

static void put_producer(struct tw_bytes *out, uint64_t token, int32_t pid) {
    tracewire_SavedProducer saved = {0};
    TW_SET(saved, token, token);
    TW_SET(saved, pid, pid);
    tw_message_encode_field(out, tracewire_SavedSession_producers_tag,
                            TW_MESSAGE(tracewire_SavedProducer, &saved));
}

static void put_lists(const struct tw_session *session, struct tw_bytes *out) {
    for (size_t i = 0; i < session->n_targets; i++) {
        tracewire_SavedBuffer saved = {0};
        TW_SET(saved, id, session->targets[i].id);
        TW_SET(saved, capacity, tw_buffer_capacity(session->targets[i].buffer));
        tw_message_encode_field(out, tracewire_SavedSession_buffers_tag,
                                TW_MESSAGE(tracewire_SavedBuffer, &saved));
    }
    for (const struct tw_member *member = session->members; member; member = member->next)
        if (member->producer->identity.has_ledger)
            put_producer(out, member->producer->identity.token, member->producer->identity.pid);
    for (const struct tw_absentee *each = session->absence.producers; each; each = each->hh.next)
        put_producer(out, each->token, each->pid);
}

void tw_session_save(struct tw_session *session) {
    if (!session->saved.shelf)
        return;
    tw_timer_stop(&session->saved.timer);
    TW_AUTO_BYTES struct tw_bytes stats = {0}, notes = {0}, triggers = {0}, value = {0};
    /* While it records, a producer that comes back brings its own count of losses. */
    if (tw_session_has_stopped(session))
        tw_session_write_stats(session, &stats);
    else
        tw_tally_write_stats(&session->tally, &session->plan, (perfetto_TraceStats){0}, &stats);
    tw_journal_save(&session->journal, &notes);
    tw_trigger_save(session, &triggers);
    tracewire_SavedSession saved = {.boot_id = tw_span_of_text(session->saved.boot_id.text),
                                    .config = tw_bytes_span(&session->plan.bytes),
                                    .failure = tw_span_of_text(session->failure.text),
                                    .detach_key = tw_span_of_text(session->detach_key),
                                    .has_keeper_pid = session->is_kept,
                                    .keeper_pid = session->keeper_pid,
                                    .deadline_ns = tw_timer_is_started(&session->deadline)
                                                       ? session->deadline.expiry_ns
                                                       : session->absence.deadline_ns,
                                    .has_deadline_ns = true,
                                    .trace_stats = tw_bytes_span(&stats),
                                    .notes = tw_bytes_span(&notes),
                                    .triggers = tw_bytes_span(&triggers)};
    TW_SET(saved, lineage, session->broker->lineage);
    TW_SET(saved, id, session->id);
    TW_SET(saved, owner_uid, session->owner.uid);
    if (tw_principal_is_remote(&session->owner))
        saved.owner_name = tw_span_of_text(session->owner.name);
    TW_SET(saved, uuid_msb, session->uuid_msb);
    TW_SET(saved, uuid_lsb, session->uuid_lsb);
    TW_SET(saved, phase, phase_of(session));
    TW_SET(saved, created_ns, session->created_ns);
    TW_SET(saved, started_ns, session->started_ns);
    TW_SET(saved, duration_ms, session->plan.duration_ms);
    TW_SET(saved, was_triggered, session->was_triggered);
    TW_SET(saved, last_snapshot_ns, session->last_snapshot_ns);
    TW_SET(saved, is_owned, session->is_owned);
    TW_SET(saved, is_drop_in, session->is_drop_in);
    TW_SET(saved, is_interrupted, session->is_interrupted);
    tw_message_encode(&value, TW_MESSAGE(tracewire_SavedSession, &saved));
    put_file(session, &value);
    put_lists(session, &value);
    const int folder = session->saved.shelf->fd;
    if (save(session, &session->saved.description, &value) && !session->saved.is_named)
        session->saved.is_named = renameat(folder, tw_draft_file(session->key).text, folder,
                                           tw_session_file(session->key).text) == 0;
}

static void on_save_due(struct tw_timer *timer) {
    tw_session_save(TW_CONTAINER_OF(timer, struct tw_session, saved.timer));
}

void tw_session_note_change(struct tw_session *session) {
    struct tw_saved *saved = &session->saved;
    if (!saved->shelf || tw_timer_is_started(&saved->timer))
        return;
    tw_timer_init(&saved->timer, session->broker->loop, on_save_due);
    tw_timer_start(&saved->timer, saved->description.size / BYTES_PER_MS_OF_DELAY);
}

void tw_session_save_progress(struct tw_session *session, uint64_t output_bytes) {
    struct tw_readback *readback = &session->readback;
    readback->safe_bytes = output_bytes;
    if (!session->saved.shelf && !tw_session_is_stored(session) &&
        !tw_grace_is_given(&session->grace))
        return;
    tracewire_SavedProgress progress = {0};
    TW_SET(progress, output_bytes, output_bytes);
    TW_SET(progress, has_header, readback->has_read_header);
    TW_SET(progress, is_stored, tw_session_is_stored(session));
    TW_SET(progress, tail_bytes, readback->tail.size);
    TW_SET(progress, tail_sum, readback->tail.sum);
    TW_SET(progress, has_end, readback->saw_end);
    TW_SET(progress, part, session->store.label.number);
    TW_SET(progress, is_part_whole, session->store.is_whole);
    TW_SET(progress, next_sequence_id, session->next_sequence_id);
    TW_AUTO_BYTES struct tw_bytes last = {0};
    /* If a stored trace cannot be filed, its last pass is taken back. */
    const bool may_rewind = !(session->store.is_whole && readback->saw_end);
    struct tw_bytes *value = may_rewind ? &readback->progress : &last;
    tw_bytes_clear(value);
    tw_message_encode(value, TW_MESSAGE(tracewire_SavedProgress, &progress));
    for (size_t i = 0; i < session->n_targets; i++) {
        const size_t begun = tw_wire_begin(value, tracewire_SavedProgress_bookmarks_tag);
        tw_buffer_write_bookmarks(session->targets[i].buffer, value);
        tw_wire_end(value, begun);
    }
    if (session->saved.shelf)
        save(session, &session->saved.progress, value);
}

struct tw_span tw_progress_bookmarks(struct tw_span progress, size_t index) {
    struct tw_wire_reader reader = tw_wire_reader_of(progress);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == tracewire_SavedProgress_bookmarks_tag && index-- == 0)
            return field.bytes;
    return (struct tw_span){0};
}

void tw_broker_save_ids(struct tw_broker *broker) {
    tracewire_SavedIds ids = {.boot_id = tw_span_of_text(broker->boot_id.text)};
    TW_SET(ids, lineage, broker->lineage);
    TW_SET(ids, last_session_id, broker->last_session_id);
    TW_SET(ids, last_buffer_id, broker->last_buffer_id);
    TW_AUTO_BYTES struct tw_bytes value = {0};
    tw_message_encode(&value, TW_MESSAGE(tracewire_SavedIds, &ids));
    /* With no ids at all the next daemon begins a new lineage, which is safe. */
    if (broker->ids.fd >= 0 && tw_value_save(&broker->ids, &value) < 0 &&
        ftruncate(broker->ids.fd, 0) == 0)
        broker->ids.offset = 0;
}
