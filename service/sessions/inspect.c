/* What the service tells about itself and its sessions. Nothing here changes them. */
#include "proto/perfetto/service_state.pb.h"
#include "service/access/policy.h"
#include "service/output/machine.h"
#include "service/relay/machines.h"
#include "service/sessions/sessions.h"

enum {
    MAX_SHARE_LOSSES = 64 /* the statistics must fit in one frame */
};

/* A state as Perfetto's service names it, and numbers it in ConcurrentSessionEvent. */
struct state_label {
    const char *name;
    uint32_t number;
};

static struct state_label label_of(const struct tw_session *session) {
    static const struct state_label labels[TW_N_SESSION_STATES] = {
        [TW_SESSION_NONE] = {"CONFIGURED", 2},     [TW_SESSION_CONFIGURED] = {"CONFIGURED", 2},
        [TW_SESSION_STARTED] = {"STARTED", 3},     [TW_SESSION_STOPPING] = {"STOP_WAIT", 4},
        [TW_SESSION_FINISHING] = {"STOP_WAIT", 4}, [TW_SESSION_ENDED] = {"DISABLED", 1},
    };
    return session->is_clone ? (struct state_label){"CLONED_READ_ONLY", 5} : labels[session->state];
}

void tw_session_copy_tally(const struct tw_session *session, struct tw_tally *tally) {
    tw_tally_copy(tally, &session->tally);
    for (const struct tw_member *member = session->members; member; member = member->next) {
        const struct tw_loss loss = tw_member_loss(member);
        tw_tally_add_loss(tally, &loss);
    }
}

struct tw_totals tw_session_totals(const struct tw_session *session) {
    TW_AUTO(tw_tally_deinit) struct tw_tally tally;
    tw_session_copy_tally(session, &tally);
    struct tw_totals totals = {.dropped_events = tw_tally_dropped_events(&tally)};
    for (size_t i = 0; i < session->n_targets; i++) {
        const perfetto_BufferStats stats = tw_buffer_stats(session->targets[i].buffer);
        totals.bytes_written += stats.bytes_written;
        totals.lost_chunks += stats.chunks_overwritten + stats.chunks_discarded;
    }
    return totals;
}

void tw_session_add_totals(const struct tw_session *session, struct tw_totals *sum) {
    if (session->is_clone)
        return;
    const struct tw_totals totals = tw_session_totals(session);
    sum->bytes_written += totals.bytes_written;
    sum->dropped_events += totals.dropped_events;
    sum->lost_chunks += totals.lost_chunks;
}

static tracewire_TrafficCounters traffic_of(struct tw_totals totals) {
    tracewire_TrafficCounters traffic = {0};
    TW_SET(traffic, written_bytes, totals.bytes_written);
    TW_SET(traffic, dropped_events, totals.dropped_events);
    TW_SET(traffic, lost_chunks, totals.lost_chunks);
    return traffic;
}

static tracewire_DaemonCounters counters_of(const struct tw_broker *broker) {
    struct tw_totals totals = broker->of_freed_sessions;
    tracewire_DaemonCounters counters = {.has_buffer_bytes = true};
    for (const struct tw_session *session = broker->sessions; session; session = session->next) {
        tw_session_add_totals(session, &totals);
        for (size_t i = 0; i < session->n_targets; i++)
            counters.buffer_bytes += session->targets[i].config->size_kb * TW_KIB;
    }
    TW_SET(counters, start_realtime_ns, broker->started_ns);
    TW_SET(counters, producers_seen, broker->n_producers_seen);
    TW_SET(counters, sessions_seen, broker->n_sessions_seen);
    TW_SET(counters, traffic, traffic_of(totals));
    TW_SET(counters, refused_chunks, broker->chunks_refused);
    TW_SET(counters, refused_patches, broker->patches_refused);
    TW_SET(counters, log_errors, broker->loop->n_messages[TW_LOG_ERROR]);
    TW_SET(counters, log_warnings, broker->loop->n_messages[TW_LOG_WARNING]);
    TW_SET(counters, dropped_log_lines, broker->loop->n_dropped);
    return counters;
}

static void list_share_losses(const struct tw_target *target, tracewire_SessionSummary *summary) {
    const struct tw_share_loss *loss;
    for (size_t i = 0; summary->share_losses_count < MAX_SHARE_LOSSES &&
                       (loss = tw_buffer_share_loss(target->buffer, i));
         i++) {
        tracewire_ShareLoss entry = {
            .producer_name = tw_span_of(loss->name, strnlen(loss->name, sizeof loss->name))};
        TW_SET(entry, pid, loss->pid);
        TW_SET(entry, buffer, (uint32_t)(target - target->session->targets));
        TW_SET(entry, chunks, loss->chunks);
        TW_SET(entry, bytes, loss->bytes);
        TW_SET(entry, was_discarded, tw_target_discards(target));
        summary->share_losses[summary->share_losses_count++] = entry;
    }
}

void tw_session_write_stats(const struct tw_session *session, struct tw_bytes *out) {
    const struct tw_broker *broker = session->broker;
    perfetto_BufferStats buffers[TW_MAX_BUFFERS];
    tracewire_ShareLoss share_losses[MAX_SHARE_LOSSES];
    perfetto_TraceStats stats = {
        .buffer_stats = buffers, .has_invalid_packets = true, .summary.share_losses = share_losses};
    for (size_t i = 0; i < session->n_targets; i++) {
        buffers[stats.buffer_stats_count++] = tw_buffer_stats(session->targets[i].buffer);
        stats.invalid_packets += tw_buffer_invalid_packets(session->targets[i].buffer);
        list_share_losses(&session->targets[i], &stats.summary);
    }
    TW_SET(stats, producers_connected, broker->n_producers);
    TW_SET(stats, producers_seen, broker->last_producer_id);
    TW_SET(stats, data_sources_registered, broker->n_sources);
    TW_SET(stats, data_sources_seen, broker->last_instance_id);
    TW_SET(stats, tracing_sessions, broker->n_sessions);
    TW_SET(stats, total_buffers, broker->n_targets);
    TW_SET(stats, chunks_discarded, broker->chunks_refused);
    TW_SET(stats, patches_discarded, broker->patches_refused);
    TW_SET(stats.summary, was_streamed, session->readback.kind == TW_READ_FOLLOW);
    TW_SET(stats.summary, file_bytes, session->readback.file_bytes);
    TW_SET(stats.summary, is_file_cut, session->readback.is_file_cut);
    TW_SET(stats.summary, producers_active, session->n_members);

    TW_AUTO(tw_tally_deinit) struct tw_tally tally;
    tw_session_copy_tally(session, &tally);
    tw_tally_write_stats(&tally, &session->plan, stats, out);
}

static void put_session(const struct tw_session *session, struct tw_bytes *out) {
    const perfetto_TraceConfig *config = &session->plan.config;
    uint64_t sizes_kb[TW_MAX_BUFFERS];
    for (size_t i = 0; i < session->n_targets; i++)
        sizes_kb[i] = session->targets[i].config->size_kb;
    perfetto_SessionState state = {.state = tw_span_of_text(label_of(session).name),
                                   .unique_session_name = config->unique_session_name,
                                   .buffer_size_kb = {sizes_kb, session->n_targets},
                                   .has_start_realtime_ns = session->started_ns != 0,
                                   .start_realtime_ns = (int64_t)session->started_ns,
                                   .has_bugreport_score = config->has_bugreport_score,
                                   .bugreport_score = config->bugreport_score,
                                   .bugreport_filename = config->bugreport_filename};
    TW_SET(state, id, session->id);
    TW_SET(state, consumer_uid, (int32_t)session->owner.uid);
    if (tw_principal_is_remote(&session->owner))
        state.owner_name = tw_span_of_text(session->owner.name);
    TW_SET(state, duration_ms, session->plan.duration_ms);
    TW_SET(state, num_data_sources, session->n_instances);
    TW_SET(state, traffic, traffic_of(tw_session_totals(session)));
    TW_SET(state, is_owned, session->is_owned);
    TW_SET(state, is_started, session->state == TW_SESSION_STARTED);
    tw_message_encode_field(out, perfetto_ServiceState_tracing_sessions_tag,
                            TW_MESSAGE(perfetto_SessionState, &state));
}

static void put_producer(const struct tw_producer *producer, struct tw_bytes *out) {
    perfetto_ProducerState state = {.name = tw_span_of_text(producer->name),
                                    .sdk_version = tw_span_of_text(producer->sdk_version)};
    TW_SET(state, id, (int32_t)producer->identity.producer_id);
    TW_SET(state, uid, (int32_t)producer->identity.uid);
    TW_SET(state, pid, producer->identity.pid);
    if (producer->machine) {
        TW_SET(state, machine_id, producer->machine->facts.id);
        state.machine_name = tw_span_of_text(producer->machine->facts.name);
    }
    tw_message_encode_field(out, perfetto_ServiceState_producers_tag,
                            TW_MESSAGE(perfetto_ProducerState, &state));
    for (const struct tw_source *source = producer->sources; source; source = source->next) {
        perfetto_DataSourceState entry = {.ds_descriptor = tw_bytes_span(&source->descriptor)};
        TW_SET(entry, producer_id, state.id);
        tw_message_encode_field(out, perfetto_ServiceState_data_sources_tag,
                                TW_MESSAGE(perfetto_DataSourceState, &entry));
    }
}

void tw_broker_write_state(const struct tw_broker *broker, const struct tw_principal *viewer,
                           bool sessions_only, struct tw_bytes *out) {
    perfetto_ServiceState state = {.tracing_service_version = tw_span_of_text(TW_SERVICE_VERSION),
                                   .has_num_sessions_started = true};
    TW_SET(state, num_sessions, (int32_t)broker->n_sessions);
    TW_SET(state, supports_tracing_sessions, true);
    TW_SET(state, counters, counters_of(broker));
    for (const struct tw_session *session = broker->sessions; session; session = session->next) {
        state.num_sessions_started += session->state == TW_SESSION_STARTED;
        if (tw_access_reaches(viewer, TW_RPC_QUERY_SERVICE_STATE, &session->owner))
            put_session(session, out);
    }
    tw_message_encode(out, TW_MESSAGE(perfetto_ServiceState, &state));
    for (const struct tw_producer *each = broker->producers; each && !sessions_only;
         each = each->next)
        put_producer(each, out);
}

void tw_session_note_other(struct tw_session *session, const struct tw_session *other) {
    if (other == session || !tw_session_is_live(session) ||
        !tw_access_reaches(&session->owner, TW_RPC_QUERY_SERVICE_STATE, &other->owner))
        return;
    perfetto_ConcurrentSessionEvent event = {.session_name = tw_session_name(other)};
    TW_SET(event, state, label_of(other).number);
    TW_SET(event, session_id, other->id);
    TW_SET(event, consumer_uid, (int32_t)other->owner.uid);
    TW_SET(event, num_data_sources, other->n_instances);
    tw_journal_note_session(&session->journal, &event);
}

void tw_slow_sources_add(perfetto_SlowDataSources *list, const struct tw_instance *instance) {
    if (list->data_source_count < TW_MAX_SLOW_SOURCES)
        list->data_source[list->data_source_count++] = (perfetto_SlowDataSource){
            tw_span_of_text(instance->member->producer->name), instance->wanted->name};
}
