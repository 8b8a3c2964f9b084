#include "service/sessions/keeping/chronicle.h"

#include <stdio.h>

#include "service/sessions/sessions.h"

enum {
    MAX_NAME_BYTES = 256
};

/* NULL for a session that gets no row. A clone is a snapshot of another. */
static struct tw_catalog *catalog_of(const struct tw_session *session) {
    return session->is_clone ? NULL : session->broker->catalog;
}

static struct tw_span shortened(struct tw_span name) {
    size_t size = TW_MIN(name.size, (size_t)MAX_NAME_BYTES);
    while (size > 0 && size < name.size && (name.data[size] & 0xc0) == 0x80)
        size--; /* not within a character */
    return tw_span_of(name.data, size);
}

static const char *catalog_state(const struct tw_session *session) {
    switch (session->state) {
    case TW_SESSION_CONFIGURED:
        return "configured";
    case TW_SESSION_STARTED:
        return "recording";
    case TW_SESSION_ENDED:
        return session->is_interrupted      ? "interrupted"
               : session->failure.code != 0 ? "failed"
                                            : "finished";
    default:
        return "stopping";
    }
}

void tw_chronicle_state(const struct tw_session *session) {
    struct tw_catalog *catalog = catalog_of(session);
    if (!catalog)
        return;
    const struct tw_totals totals = tw_session_totals(session);
    TW_AUTO_BYTES struct tw_bytes stats = {0};
    tw_session_write_stats(session, &stats);
    if (stats.failed)
        tw_bytes_clear(&stats);
    tw_catalog_record(catalog, session->key,
                      (struct tw_session_entry){
                          .id = session->id,
                          .state = catalog_state(session),
                          .is_resumable = session->is_owned || session->detach_key,
                          .name = tw_session_name(session),
                          .config = tw_bytes_span(&session->plan.bytes),
                          .error = tw_span_of_text(session->failure.text),
                          .trace_stats = tw_bytes_span(&stats),
                          .owner_uid = session->owner.uid,
                          .owner_name = tw_span_of_text(session->owner.name),
                          .uuid_msb = session->uuid_msb,
                          .uuid_lsb = session->uuid_lsb,
                          .created_ns = session->created_ns,
                          .started_ns = session->started_ns,
                          .ended_ns = session->state == TW_SESSION_ENDED ? session->ended_ns : 0,
                          .producers = session->tally.producers_joined,
                          .bytes_written = totals.bytes_written,
                          .dropped_events = totals.dropped_events,
                          .lost_chunks = totals.lost_chunks});
}

void tw_chronicle_instance(const struct tw_instance *instance) {
    const struct tw_session *session = instance->member->session;
    const struct tw_producer *producer = instance->member->producer;
    if (catalog_of(session))
        tw_catalog_record_instance(
            catalog_of(session), session->key,
            (struct tw_instance_entry){.id = instance->id,
                                       .has_ended = instance->state == TW_INSTANCE_STOPPED,
                                       .producer_name = shortened(tw_span_of_text(producer->name)),
                                       .data_source = shortened(instance->wanted->name),
                                       .pid = producer->identity.pid,
                                       .uid = producer->identity.uid});
}

static void note_event(const struct tw_session *session, const char *kind, struct tw_span name,
                       const char *detail) {
    if (catalog_of(session))
        tw_catalog_record_event(
            catalog_of(session), session->key,
            (struct tw_event_entry){kind, shortened(name), shortened(tw_span_of_text(detail))});
}

void tw_chronicle_trigger(const struct tw_session *session, struct tw_span name,
                          const char *detail) {
    note_event(session, "trigger", name, detail);
}

void tw_chronicle_flush(const struct tw_session *session, enum tw_flush_flag reason, size_t n_asked,
                        size_t n_silent) {
    static const char *const reasons[] = {
        "unknown", [TW_FLUSH_PERIODIC] = "periodic", [TW_FLUSH_FOR_STOP] = "stop",
        [TW_FLUSH_FOR_CLONE] = "snapshot", [TW_FLUSH_EXPLICIT] = "explicit"};
    char outcome[96] = "ok";
    if (n_silent > 0)
        snprintf(outcome, sizeof outcome, "timed out: %zu of %zu producers did not answer",
                 n_silent, n_asked);
    note_event(session, "flush", tw_span_of_text(reasons[reason < TW_COUNT(reasons) ? reason : 0]),
               outcome);
}
