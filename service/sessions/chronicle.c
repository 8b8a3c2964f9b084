/* What the catalog is told about sessions. */
#include "service/sessions/chronicle.h"

#include "service/sessions/sessions.h"

static const char *catalog_state(const struct tw_session *session) {
    switch (session->state) {
    case TW_SESSION_CONFIGURED:
        return "configured";
    case TW_SESSION_STARTED:
        return "recording";
    case TW_SESSION_ENDED:
        return session->failure.code != 0 ? "failed" : "finished";
    default:
        return "stopping";
    }
}

void tw_chronicle_state(const struct tw_session *session) {
    if (!session->broker->catalog)
        return;
    const struct tw_totals totals = tw_session_totals(session);
    tw_catalog_record(session->broker->catalog,
                      &(struct tw_catalog_entry){.session_id = session->id,
                                                 .state = catalog_state(session),
                                                 .name = tw_session_name(session),
                                                 .config = tw_bytes_span(&session->plan.bytes),
                                                 .error = tw_span_of_text(session->failure.text),
                                                 .owner_uid = session->owner_uid,
                                                 .uuid_msb = session->uuid_msb,
                                                 .uuid_lsb = session->uuid_lsb,
                                                 .created_ns = session->created_ns,
                                                 .started_ns = session->started_ns,
                                                 .ended_ns = session->ended_ns,
                                                 .producers = session->tally.producers_joined,
                                                 .bytes_written = totals.bytes_written,
                                                 .dropped_events = totals.dropped_events,
                                                 .lost_chunks = totals.lost_chunks});
}

void tw_chronicle_instance(const struct tw_instance *instance) {
    (void)instance;
}

void tw_chronicle_trigger(const struct tw_session *session, struct tw_span name,
                          const char *detail) {
    (void)session, (void)name, (void)detail;
}
