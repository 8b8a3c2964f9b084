/* Cloning: flush a running session, then copy its buffers into a new, read-only one. That is a
 * consumer's to read or, as a snapshot, goes into the catalog. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/ipc/rpc.h"
#include "common/wire/trace_fields.h"
#include "service/access/policy.h"
#include "service/sessions/sessions.h"
#include "service/sessions/snapshots/snapshots.h"

#define BUGREPORT_SESSION_ID UINT64_MAX

enum {
    MAX_UNSTORED_SNAPSHOTS = 4 /* of one session; each is a copy of its buffers */
};

struct tw_cloning {
    struct tw_cloning *prev, *next; /* of the source */
    struct tw_session *source, *clone;
    struct tw_client *consumer; /* a snapshot need have none */
    int file_fd;
    uint64_t trigger_ns;
    uint32_t before_ms;
    unsigned n_flushes_left;
    bool has_failed_flush, is_short_of_memory;
};

static bool is_snapshot(const struct tw_session *clone) {
    return clone->store.label.kind == TW_TRACE_SNAPSHOT;
}

static void refuse(struct tw_client *consumer, const char *reason) {
    perfetto_CloneSessionResponse response = {.error = tw_span_of_text(reason)};
    TW_SET(response, success, false);
    consumer->events->cloned(consumer, &response);
}

static void free_cloning(struct tw_cloning *cloning) {
    tw_flush_disown(cloning->source, cloning);
    DL_DELETE(cloning->source->clonings, cloning);
    if (cloning->consumer)
        cloning->consumer->cloning = NULL;
    if (cloning->clone)
        tw_session_free(cloning->clone);
    tw_close_slot(&cloning->file_fd);
    free(cloning);
}

void tw_clone_cancel(struct tw_cloning *cloning, const char *reason) {
    if (cloning->consumer)
        refuse(cloning->consumer, reason);
    if (is_snapshot(cloning->clone))
        tw_trigger_settle(cloning->source, &cloning->clone->store.label, reason);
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

/* A DISCARD buffer is chosen for its oldest data, and so is kept whole. */
static void trim(struct tw_cloning *cloning) {
    struct tw_session *clone = cloning->clone;
    const uint64_t before_ns = cloning->before_ms * TW_NS_PER_MS;
    const uint64_t since_ns = cloning->trigger_ns - TW_MIN(before_ns, cloning->trigger_ns);
    for (size_t i = 0; i < clone->n_targets && before_ns > 0; i++) {
        const struct tw_target *target = &clone->targets[i];
        if (target->config->fill_policy == perfetto_TraceConfig_BufferConfig_FillPolicy_DISCARD ||
            tw_buffer_forget_before(target->buffer, since_ns))
            continue;
        char notice[160];
        snprintf(notice, sizeof notice,
                 "buffer %zu did not reach back the %" PRIu32
                 " ms of before_ms, so a snapshot begins later; raise its size_kb",
                 i, cloning->before_ms);
        tw_tally_add_notice(&clone->tally, NULL, tw_span_of_text(notice));
        tw_tally_add_notice(&cloning->source->tally, NULL, tw_span_of_text(notice));
    }
}

static void finish(struct tw_cloning *cloning) {
    struct tw_error error;
    /* Other sessions may have come while the source was being flushed. */
    if (tw_admit_one_more(cloning->source->broker, &error) < 0 || inherit(cloning, &error) < 0) {
        tw_clone_cancel(cloning, error.text);
        return;
    }
    struct tw_session *clone = cloning->clone;
    trim(cloning);
    tw_session_enlist(clone, cloning->consumer);
    clone->is_released = !cloning->consumer;
    cloning->clone = NULL;
    free_cloning(cloning);
    tw_session_advance(clone, TW_INPUT_STOP_NOW); /* which answers, once any file is whole */
}

static void copy_buffers(struct tw_cloning *cloning, enum tw_flush_scope scope) {
    struct tw_session *source = cloning->source;
    for (size_t i = 0; i < source->n_targets; i++) {
        const struct tw_target *target = &source->targets[i];
        if (!tw_scope_includes(scope, target) || cloning->clone->targets[i].buffer)
            continue;
        if (tw_buffer_clone(&cloning->clone->targets[i].buffer, target->buffer) < 0)
            cloning->is_short_of_memory = true;
        else if (target->config->transfer_on_clone)
            tw_buffer_clear(target->buffer);
        tw_journal_note_event(
            &source->journal,
            &(perfetto_ServiceEvent){.has_buffer_cloned = true, .buffer_cloned = (uint32_t)i});
    }
}

static void on_flushed(struct tw_session *source, const struct tw_flush_request *request,
                       bool succeeded) {
    (void)source;
    struct tw_cloning *cloning = request->owner;
    cloning->has_failed_flush |= !succeeded; /* what is there is still worth having */
    copy_buffers(cloning, request->scope);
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
        return tw_client_find_session(consumer, TW_RPC_CLONE_SESSION, request->unique_session_name,
                                      request->session_id, error);
    struct tw_session *best = NULL;
    for (struct tw_session *each = consumer->broker->sessions; each; each = each->next)
        if (each->state == TW_SESSION_STARTED &&
            tw_access_reaches(&consumer->principal, TW_RPC_CLONE_SESSION, &each->owner) &&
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

static struct tw_cloning *new_cloning(struct tw_session *source, struct tw_client *consumer,
                                      const struct tw_principal *owner, struct tw_error *error) {
    struct tw_session *clone = NULL;
    if (tw_admit_one_more(source->broker, error) < 0 ||
        tw_session_new(&clone, source->broker, owner, tw_bytes_span(&source->plan.bytes), error) <
            0)
        return NULL;
    struct tw_cloning *cloning = malloc(sizeof *cloning);
    if (!cloning) {
        tw_session_free(clone);
        tw_error_no_memory(error);
        return NULL;
    }
    *cloning =
        (struct tw_cloning){.source = source, .clone = clone, .consumer = consumer, .file_fd = -1};
    DL_APPEND(source->clonings, cloning);
    if (consumer)
        consumer->cloning = cloning;
    return cloning;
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
    if (tw_quota_admit_clone(source, &consumer->principal, error) < 0)
        return error->code;
    struct tw_cloning *cloning = new_cloning(source, consumer, &consumer->principal, error);
    if (!cloning)
        return error->code;
    cloning->file_fd = tw_take_fd(file_fd);
    note_trigger(cloning->clone, request);
    flush_source(cloning, request->for_bugreport || request->session_id == BUGREPORT_SESSION_ID);
    return 0;
}

void tw_clone_begin(struct tw_client *consumer, const perfetto_CloneSessionRequest *request,
                    int *file_fd) {
    struct tw_error error;
    if (begin(consumer, request, file_fd, &error) < 0)
        refuse(consumer, error.text);
}

size_t tw_clone_count_pending(const struct tw_session *source, const struct tw_principal *user) {
    size_t count = 0;
    for (const struct tw_cloning *each = source->clonings; each; each = each->next)
        count += !is_snapshot(each->clone) && tw_is_same_user(&each->clone->owner, user);
    return count;
}

static size_t count_unstored(const struct tw_session *source) {
    size_t count = 0;
    for (const struct tw_cloning *each = source->clonings; each; each = each->next)
        count += is_snapshot(each->clone);
    for (const struct tw_session *each = source->broker->sessions; each; each = each->next)
        count += is_snapshot(each) && each->store.label.session_key == source->key;
    return count;
}

static int check_snapshot(const struct tw_session *source, struct tw_error *error) {
    if (!source->broker->catalog)
        return tw_error_set(error, -ENOTSUP,
                            "this service has no catalog to store it in; use tracewired");
    if (source->is_clone || source->plan.config.write_into_file ||
        source->plan.config.tracewire.has_rotation)
        return tw_error_set(error, -EINVAL,
                            "the session saves its data as it goes, and keeps none to take a "
                            "snapshot of; use its files, or record into a ring");
    if (count_unstored(source) >= MAX_UNSTORED_SNAPSHOTS)
        return tw_error_set(error, -EBUSY,
                            "%d snapshots of the session are still being stored; wait for them",
                            MAX_UNSTORED_SNAPSHOTS);
    return 0;
}

/* Without waiting for a flush. A scrape finds all that our SDK has written. */
static void take_now(struct tw_cloning *cloning) {
    tw_session_scrape(cloning->source);
    copy_buffers(cloning, TW_FLUSH_ALL);
    finish(cloning);
}

static struct tw_trace_label label_of(const struct tw_session *source,
                                      const struct tw_snapshot_request *request) {
    /* Numbered by the time, so that no run of the daemon repeats a number of another. */
    struct tw_trace_label label = {.session_key = source->key,
                                   .number = request->number != 0 ? request->number
                                                                  : tw_clock_ns(CLOCK_REALTIME),
                                   .kind = TW_TRACE_SNAPSHOT};
    snprintf(label.trigger, sizeof label.trigger, "%.*s",
             TW_SPAN_FORMAT(request->trigger.trigger_name));
    return label;
}

int tw_snapshot_begin(struct tw_session *source, const struct tw_snapshot_request *request,
                      struct tw_client *waiter, struct tw_error *error) {
    struct tw_cloning *cloning = NULL;
    if (check_snapshot(source, error) < 0 ||
        !(cloning = new_cloning(source, waiter, &source->owner, error)))
        return error->code;
    cloning->trigger_ns = request->trigger_ns;
    cloning->before_ms = request->before_ms;
    cloning->clone->store.label = label_of(source, request);
    if (request->trigger.trigger_name.size > 0)
        tw_journal_note_trigger(&cloning->clone->journal, TW_PACKET_CLONE_TRIGGER,
                                request->trigger_ns, &request->trigger);
    if (tw_session_has_stopped(source))
        take_now(cloning);
    else
        flush_source(cloning, false);
    return 0;
}

bool tw_snapshot_recover(const struct tw_session *source,
                         const struct tw_snapshot_request *request) {
    struct tw_catalog *catalog = source->broker->catalog;
    if (!catalog)
        return false;
    const struct tw_trace_label label = label_of(source, request);
    tw_catalog_drop_trace(catalog, &label);
    if (!tw_catalog_has_trace(catalog, &label))
        return false;
    tw_catalog_keep_trace(catalog, &label, NULL, NULL); /* it may not be listed yet */
    return true;
}

void tw_snapshot_conclude(const struct tw_session *clone) {
    if (!is_snapshot(clone) || clone->state != TW_SESSION_ENDED)
        return;
    struct tw_session *source;
    LL_SEARCH_SCALAR(clone->broker->sessions, source, key, clone->store.label.session_key);
    const struct tw_filing *filing = &clone->store.filing;
    if (source)
        tw_trigger_settle(source, &clone->store.label,
                          filing->error.code < 0 ? filing->error.text : NULL);
}

void tw_snapshot_disown(struct tw_client *waiter) {
    if (waiter->cloning)
        waiter->cloning->consumer = NULL;
    waiter->cloning = NULL;
}

void tw_snapshot_hurry(struct tw_session *source) {
    struct tw_cloning *cloning, *following;
    DL_FOREACH_SAFE(source->clonings, cloning, following)
        if (is_snapshot(cloning->clone))
            take_now(cloning);
}
