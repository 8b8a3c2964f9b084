/* Cloning: flush a running session, then copy its buffers into a new, read-only one. */
#include <errno.h>
#include <utlist.h>

#include "common/base/random.h"
#include "common/ipc/rpc.h"
#include "common/wire/trace_fields.h"
#include "service/sessions/sessions.h"

#define BUGREPORT_SESSION_ID UINT64_MAX

struct tw_cloning {
    struct tw_cloning *prev, *next; /* of the source */
    struct tw_session *source, *clone;
    struct tw_client *consumer;
    int file_fd;
    unsigned n_flushes_left;
    bool has_failed_flush, is_short_of_memory;
};

static void refuse(struct tw_client *consumer, const char *reason) {
    perfetto_CloneSessionResponse response = {.error = tw_span_of_text(reason)};
    TW_SET(response, success, false);
    consumer->events->cloned(consumer, &response);
}

static void free_cloning(struct tw_cloning *cloning) {
    tw_flush_disown(cloning->source, cloning);
    DL_DELETE(cloning->source->clonings, cloning);
    cloning->consumer->cloning = NULL;
    if (cloning->clone)
        tw_session_free(cloning->clone);
    tw_close_slot(&cloning->file_fd);
    free(cloning);
}

void tw_clone_cancel(struct tw_cloning *cloning, const char *reason) {
    refuse(cloning->consumer, reason);
    free_cloning(cloning);
}

static bool writes_file(const struct tw_session *session) {
    return session->readback.pump && session->readback.kind == TW_READ_FILE;
}

static int inherit(struct tw_cloning *cloning, struct tw_error *error) {
    struct tw_session *source = cloning->source, *clone = cloning->clone;
    if (cloning->is_short_of_memory)
        return tw_error_no_memory(error);
    if (writes_file(source) &&
        (tw_readback_into_file(clone, &cloning->file_fd) < 0 ||
         tw_pump_continue_from(clone->readback.pump, source->readback.pump) < 0))
        return tw_error_set(error, -ENOMEM,
                            "the service is short of memory or descriptors; try again later");
    clone->is_clone = true;
    clone->started_ns = source->started_ns;
    clone->plan.duration_ms = source->plan.duration_ms;
    clone->uuid_msb = (int64_t)tw_random_fresh();
    clone->uuid_lsb = source->uuid_lsb;
    tw_session_copy_tally(source, &clone->tally);
    clone->tally.final_flush = cloning->has_failed_flush
                                   ? perfetto_FinalFlushOutcome_FINAL_FLUSH_FAILED
                                   : perfetto_FinalFlushOutcome_FINAL_FLUSH_SUCCEEDED;
    tw_journal_note_clocks(&source->journal);
    tw_journal_fork(&clone->journal, &source->journal);
    return 0;
}

static void finish(struct tw_cloning *cloning) {
    struct tw_error error;
    if (tw_admit_one_more(cloning->source->broker, &error) < 0 || inherit(cloning, &error) < 0) {
        tw_clone_cancel(cloning, error.text);
        return;
    }
    struct tw_session *clone = cloning->clone;
    tw_session_enlist(clone, cloning->consumer);
    cloning->clone = NULL;
    free_cloning(cloning);
    tw_session_advance(clone, TW_INPUT_STOP_NOW); /* which answers, once any file is whole */
}

static void on_flushed(struct tw_session *source, const struct tw_flush_request *request,
                       bool succeeded) {
    struct tw_cloning *cloning = request->owner;
    cloning->has_failed_flush |= !succeeded; /* what is there is still worth having */
    for (size_t i = 0; i < source->n_targets; i++) {
        const struct tw_target *target = &source->targets[i];
        if (!tw_scope_includes(request->scope, target))
            continue;
        if (tw_buffer_clone(&cloning->clone->targets[i].buffer, target->buffer) < 0)
            cloning->is_short_of_memory = true;
        else if (target->config->transfer_on_clone)
            tw_buffer_clear(target->buffer);
        tw_journal_note_event(
            &source->journal,
            &(perfetto_ServiceEvent){.has_buffer_cloned = true, .buffer_cloned = (uint32_t)i});
    }
    if (--cloning->n_flushes_left == 0)
        finish(cloning);
}

/* Sources that fill a transferred buffer do their work when flushed, and may be slow. They get a
 * flush of their own, so that the rings are copied before they turn much further. Not so for a
 * file: it would go on taking data between the two, which the clone would then have twice. */
static void flush_source(struct tw_cloning *cloning, bool is_for_bugreport) {
    struct tw_session *source = cloning->source;
    bool has_transfers = false;
    for (size_t i = 0; i < source->n_targets; i++) {
        has_transfers |= source->targets[i].config->transfer_on_clone && !writes_file(source);
        if (source->targets[i].config->clear_before_clone)
            tw_buffer_clear(source->targets[i].buffer);
    }
    TW_JOURNAL_FLAG(&source->journal, clone_started);
    struct tw_flush_request request = {.flags = TW_FLUSH_BY_SERVICE | TW_FLUSH_FOR_CLONE |
                                                (is_for_bugreport ? TW_FLUSH_FOR_BUGREPORT : 0),
                                       .scope =
                                           has_transfers ? TW_FLUSH_KEPT_BUFFERS : TW_FLUSH_ALL,
                                       .done = on_flushed,
                                       .owner = cloning};
    cloning->n_flushes_left = 1U + has_transfers;
    tw_flush(source, request);
    request.scope = TW_FLUSH_TRANSFERRED_BUFFERS;
    if (has_transfers)
        tw_flush(source, request);
}

static struct tw_session *find_source(const struct tw_client *consumer,
                                      const perfetto_CloneSessionRequest *request,
                                      struct tw_error *error) {
    if (request->session_id != BUGREPORT_SESSION_ID)
        return tw_broker_find_session(consumer->broker, consumer->uid, request->unique_session_name,
                                      request->session_id, error);
    struct tw_session *best = NULL;
    for (struct tw_session *each = consumer->broker->sessions; each; each = each->next)
        if (each->state == TW_SESSION_STARTED && tw_uid_may_access(consumer->uid, each) &&
            each->plan.config.bugreport_score > (best ? best->plan.config.bugreport_score : 0))
            best = each;
    if (!best)
        tw_error_set(
            error, -ENOENT,
            "none of your running sessions is meant for bug reports; give one a bugreport_score");
    return best;
}

static void note_trigger(struct tw_session *clone, const perfetto_CloneSessionRequest *request) {
    if (request->clone_trigger_name.size == 0)
        return;
    perfetto_Trigger note = {.trigger_name = request->clone_trigger_name,
                             .producer_name = request->clone_trigger_producer_name};
    TW_SET(note, trusted_producer_uid, request->clone_trigger_trusted_producer_uid);
    TW_SET(note, stop_delay_ms, request->clone_trigger_delay_ms);
    tw_journal_note_trigger(&clone->journal, TW_PACKET_CLONE_TRIGGER,
                            request->clone_trigger_boot_time_ns, &note);
}

static int begin(struct tw_client *consumer, const perfetto_CloneSessionRequest *request,
                 int *file_fd, struct tw_error *error) {
    if (consumer->session || consumer->cloning)
        return tw_error_set(error, -EBUSY,
                            "this connection already has a session; clone over a new one");
    struct tw_session *source = find_source(consumer, request, error);
    if (!source)
        return -ENOENT;
    if (writes_file(source) && *file_fd < 0)
        return tw_error_set(error, -EINVAL,
                            "the session writes into a file, so its clone does too; pass a file "
                            "with the request");
    int rc = tw_admit_one_more(consumer->broker, error);
    struct tw_session *clone = NULL;
    if (rc == 0)
        rc = tw_session_new(&clone, consumer->broker, consumer->uid,
                            tw_bytes_span(&source->plan.bytes), error);
    if (!clone)
        return rc;
    struct tw_cloning *cloning = malloc(sizeof *cloning);
    if (!cloning) {
        tw_session_free(clone);
        return tw_error_no_memory(error);
    }
    *cloning = (struct tw_cloning){
        .source = source, .clone = clone, .consumer = consumer, .file_fd = tw_take_fd(file_fd)};
    DL_APPEND(source->clonings, cloning);
    consumer->cloning = cloning;
    note_trigger(clone, request);
    flush_source(cloning, request->for_bugreport || request->session_id == BUGREPORT_SESSION_ID);
    return 0;
}

void tw_clone_begin(struct tw_client *consumer, const perfetto_CloneSessionRequest *request,
                    int *file_fd) {
    struct tw_error error;
    if (begin(consumer, request, file_fd, &error) < 0)
        refuse(consumer, error.text);
}
