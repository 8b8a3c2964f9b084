/* Triggers: names that producers activate, which start, stop or snapshot the sessions that list
 * them. */
#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "proto/tracewire/saved_triggers.pb.h"
#include "service/access/policy.h"
#include "service/sessions/keeping/chronicle.h"
#include "service/sessions/sessions.h"
#include "service/sessions/snapshots/snapshots.h"

#define DEATH_TRIGGER "producer_death"

enum {
    DAY_S = 24 * 3600,
    MAX_PENDING_HITS = 256,
    BUSY_RETRY_MS = 20,
};

typedef perfetto_TraceConfig_TriggerConfig_Trigger trigger_rule;

/* A snapshot trigger that is waiting out its delay, or for its snapshot to be filed. */
struct tw_trigger_hit {
    struct tw_trigger_hit *prev, *next;
    struct tw_session *session;
    struct tw_timer delay;
    bool is_stored; /* by the service; otherwise the consumer is told, and does the cloning */
    bool is_taken;  /* its snapshot has begun */
    struct tw_snapshot_request request;
    uint8_t names[]; /* the producer's and the trigger's, which the request points to */
};

static void free_hit(struct tw_trigger_hit *hit) {
    tw_timer_stop(&hit->delay);
    DL_DELETE(hit->session->trigger_hits, hit);
    hit->session->n_trigger_hits--;
    free(hit);
}

static void note_missed(struct tw_session *session, struct tw_span name, const char *reason) {
    if (name.size > 0)
        tw_session_warn(session, "trigger '%s' got no snapshot: %s", tw_printable(name).text,
                        reason);
    else
        tw_session_warn(session, "a snapshot was not stored: %s", reason);
    char detail[sizeof(struct tw_error) + 16];
    snprintf(detail, sizeof detail, "no snapshot: %s", reason);
    tw_chronicle_trigger(session, name.size > 0 ? name : tw_span_of_text("(snapshot)"), detail);
}

static void settle(struct tw_trigger_hit *hit, const char *failure) {
    struct tw_session *session = hit->session;
    if (failure) {
        note_missed(session, hit->request.trigger.trigger_name, failure);
        tw_flight_refund(session, hit->request.trigger_ns);
    }
    free_hit(hit);
    tw_session_save(session);
}

void tw_trigger_settle(struct tw_session *source, const struct tw_trace_label *label,
                       const char *failure) {
    struct tw_trigger_hit *hit;
    LL_SEARCH_SCALAR(source->trigger_hits, hit, request.number, label->number);
    if (hit) {
        settle(hit, failure);
    } else if (failure) {
        note_missed(source, tw_span_of_text(label->trigger), failure);
        tw_session_save(source);
    }
}

static void tell_consumer(const struct tw_trigger_hit *hit) {
    struct tw_client *observer =
        tw_session_observer(hit->session, perfetto_EventType_EVENT_CLONE_TRIGGER_HIT);
    if (!observer)
        return;
    const perfetto_Trigger *trigger = &hit->request.trigger;
    perfetto_CloneTriggerHit event = {.trigger_name = trigger->trigger_name,
                                      .producer_name = trigger->producer_name};
    TW_SET(event, tracing_session_id, (int64_t)hit->session->id);
    TW_SET(event, producer_uid, (uint32_t)trigger->trusted_producer_uid);
    TW_SET(event, boot_time_ns, hit->request.trigger_ns);
    TW_SET(event, trigger_delay_ms, trigger->stop_delay_ms);
    observer->events->observed(observer, &(perfetto_ObservableEvents){.has_clone_trigger_hit = true,
                                                                      .clone_trigger_hit = event});
}

static void store(struct tw_trigger_hit *hit, bool can_wait) {
    struct tw_error error;
    tw_timer_stop(&hit->delay);
    hit->is_taken = true;
    /* After a success the hit may already be settled and gone. */
    const int rc = can_wait && hit->session->broker->is_recovering
                       ? -EBUSY
                       : tw_snapshot_begin(hit->session, &hit->request, NULL, &error);
    if (rc == -EBUSY && can_wait) {
        hit->is_taken = false;
        tw_timer_start(&hit->delay, BUSY_RETRY_MS);
    } else if (rc < 0) {
        settle(hit, error.text);
    }
}

static void on_hit_due(struct tw_timer *timer) {
    struct tw_trigger_hit *hit = TW_CONTAINER_OF(timer, struct tw_trigger_hit, delay);
    if (hit->is_stored) {
        store(hit, true);
    } else {
        tell_consumer(hit);
        free_hit(hit);
    }
}

static void schedule_hit(struct tw_session *session, const struct tw_snapshot_request *request,
                         bool is_stored) {
    const struct tw_span name = request->trigger.trigger_name;
    const struct tw_span producer = request->trigger.producer_name;
    struct tw_trigger_hit *hit = session->n_trigger_hits < MAX_PENDING_HITS
                                     ? malloc(sizeof *hit + producer.size + name.size)
                                     : NULL;
    if (!hit) {
        note_missed(session, name, "too many are waiting; trigger less often");
        tw_flight_refund(session, request->trigger_ns);
        return;
    }
    *hit = (struct tw_trigger_hit){.session = session, .is_stored = is_stored, .request = *request};
    hit->request.trigger.producer_name.data = memcpy(hit->names, producer.data, producer.size);
    hit->request.trigger.trigger_name.data =
        memcpy(hit->names + producer.size, name.data, name.size);
    DL_APPEND(session->trigger_hits, hit);
    session->n_trigger_hits++;
    tw_timer_init(&hit->delay, session->broker->loop, on_hit_due);
    const uint64_t waited_ms = (tw_clock_ns(CLOCK_BOOTTIME) - request->trigger_ns) / TW_NS_PER_MS;
    const uint64_t delay_ms = request->trigger.stop_delay_ms;
    tw_timer_start(&hit->delay, delay_ms - TW_MIN(waited_ms, delay_ms));
}

void tw_trigger_save(const struct tw_session *session, struct tw_bytes *out) {
    tw_flight_save(session, out); /* first, as a hit that is restored may be refunded */
    for (const struct tw_trigger_hit *hit = session->trigger_hits; hit; hit = hit->next) {
        if (!hit->is_stored)
            continue;
        const struct tw_snapshot_request *request = &hit->request;
        tracewire_SavedHit saved = {.trigger_name = request->trigger.trigger_name,
                                    .producer_name = request->trigger.producer_name};
        TW_SET(saved, producer_uid, request->trigger.trusted_producer_uid);
        TW_SET(saved, trigger_ns, request->trigger_ns);
        TW_SET(saved, before_ms, request->before_ms);
        TW_SET(saved, delay_ms, request->trigger.stop_delay_ms);
        TW_SET(saved, number, request->number);
        tw_message_encode_field(out, tracewire_SavedTriggers_hits_tag,
                                TW_MESSAGE(tracewire_SavedHit, &saved));
    }
}

static void restore_hit(struct tw_session *session, struct tw_span encoded) {
    tracewire_SavedHit saved = {.trigger_name = tw_span_of("", 0),
                                .producer_name = tw_span_of("", 0)};
    if (!tw_message_decode(TW_MESSAGE(tracewire_SavedHit, &saved), encoded))
        return;
    struct tw_snapshot_request request = {
        .trigger = {.trigger_name = saved.trigger_name, .producer_name = saved.producer_name},
        .trigger_ns = saved.trigger_ns,
        .before_ms = saved.before_ms,
        .number = saved.number};
    TW_SET(request.trigger, trusted_producer_uid, saved.producer_uid);
    TW_SET(request.trigger, stop_delay_ms, saved.delay_ms);
    if (!tw_snapshot_recover(session, &request))
        schedule_hit(session, &request, true);
}

void tw_trigger_restore(struct tw_session *session, struct tw_span saved) {
    struct tw_wire_reader reader = tw_wire_reader_of(saved);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == tracewire_SavedTriggers_admitted_ns_tag)
            tw_flight_count(session, field.value);
        else if (field.number == tracewire_SavedTriggers_hits_tag)
            restore_hit(session, field.bytes);
    }
}

void tw_trigger_take_pending(struct tw_session *session) {
    struct tw_trigger_hit *hit, *following;
    DL_FOREACH_SAFE(session->trigger_hits, hit, following)
        if (hit->is_stored && !hit->is_taken)
            store(hit, false);
    tw_snapshot_hurry(session);
}

/* Called when the session stops, and again when it is freed, which is too late for a snapshot. */
void tw_trigger_cancel_hits(struct tw_session *session) {
    tw_snapshot_conclude(session);
    if (session->state == TW_SESSION_FINISHING)
        tw_trigger_take_pending(session);
    const struct tw_trigger_hit *untaken;
    LL_SEARCH_SCALAR(session->trigger_hits, untaken, is_taken, false);
    if (untaken)
        tw_tally_add_notice(
            &session->tally, NULL,
            tw_span_of_text("the session ended during a snapshot trigger's stop_delay_ms, so that "
                            "snapshot was not taken; record for longer, or shorten the delay"));
    while (session->trigger_hits)
        free_hit(session->trigger_hits);
    tw_flight_end(session);
}

static struct tw_snapshot_request request_by(const struct tw_producer *producer,
                                             struct tw_span name, uint32_t delay_ms) {
    struct tw_snapshot_request request = {
        .trigger = {.trigger_name = name,
                    .producer_name = tw_span_of(producer->name, strlen(producer->name))},
        .trigger_ns = tw_clock_ns(CLOCK_BOOTTIME),
        .number = tw_clock_ns(CLOCK_REALTIME)};
    TW_SET(request.trigger, trusted_producer_uid, (int32_t)producer->identity.uid);
    TW_SET(request.trigger, stop_delay_ms, delay_ms);
    return request;
}

static void note_in_trace(struct tw_session *session, const struct tw_snapshot_request *request) {
    tw_journal_note_clocks(&session->journal);
    tw_journal_note_trigger(&session->journal, TW_PACKET_TRIGGER, request->trigger_ns,
                            &request->trigger);
}

struct origin {
    char text[sizeof(struct tw_printable) + 32];
};

static struct origin origin_of(const struct tw_producer *producer) {
    struct origin origin;
    snprintf(origin.text, sizeof origin.text, "from %s, pid %" PRId32,
             tw_printable(tw_span_of_text(producer->name)).text, producer->identity.pid);
    return origin;
}

static void fire_flight_recorder(struct tw_session *session, struct tw_span name,
                                 const struct tw_producer *producer) {
    const tracewire_SessionOptions_FlightRecorder *settings =
        &session->plan.config.tracewire.flight_recorder;
    struct tw_snapshot_request request = request_by(producer, name, settings->after_ms);
    request.before_ms = settings->before_ms;
    note_in_trace(session, &request);
    if (!tw_flight_admit(session, name, request.trigger_ns, origin_of(producer).text))
        return;
    schedule_hit(session, &request, true);
    tw_session_save(session);
}

void tw_trigger_note_death(const struct tw_member *member) {
    if (tw_flight_mourns(member))
        fire_flight_recorder(member->session, tw_span_of_text(DEATH_TRIGGER), member->producer);
}

static void fire(struct tw_session *session, const trigger_rule *rule, struct tw_span name,
                 const struct tw_producer *producer) {
    const struct tw_snapshot_request request = request_by(producer, name, rule->stop_delay_ms);
    note_in_trace(session, &request);
    tw_chronicle_trigger(session, name, origin_of(producer).text);

    const bool is_first = !session->was_triggered;
    const enum tw_trigger_mode mode = session->plan.trigger_mode;
    session->was_triggered = true;
    if (mode == TW_TRIGGERS_START && session->state == TW_SESSION_CONFIGURED) {
        session->plan.duration_ms = rule->stop_delay_ms;
        tw_session_advance(session, TW_INPUT_START);
    } else if (mode == TW_TRIGGERS_STOP && is_first && tw_session_is_live(session)) {
        tw_timer_start(&session->deadline, rule->stop_delay_ms);
        session->absence.deadline_ns = 0; /* which recovery would put back */
        tw_session_save(session);
    } else if (mode == TW_TRIGGERS_CLONE && tw_session_is_live(session)) {
        schedule_hit(session, &request, session->is_owned);
        tw_session_save(session);
    }
}

static bool is_skipped(const trigger_rule *rule) {
    return rule->skip_probability > 0 &&
           (double)(tw_random_fresh() >> 11) * 0x1p-53 < rule->skip_probability;
}

static const trigger_rule *find_rule(const struct tw_session *session,
                                     const struct tw_producer *producer, struct tw_span name) {
    const perfetto_TraceConfig_TriggerConfig *triggers = &session->plan.config.trigger_config;
    for (size_t i = 0; i < triggers->triggers_count; i++) {
        const struct tw_pattern *pattern = session->plan.trigger_patterns[i];
        if (tw_span_equal(triggers->triggers[i].name, name))
            return !pattern || tw_pattern_matches(pattern, producer->name) ? &triggers->triggers[i]
                                                                           : NULL;
    }
    return NULL;
}

/* `caller` is NULL for a real producer, which reaches every session. */
static void activate(const struct tw_producer *producer, const struct tw_principal *caller,
                     struct tw_span name) {
    struct tw_broker *broker = producer->broker;
    bool was_accepted = false;
    for (struct tw_session *session = broker->sessions; session; session = session->next) {
        if (caller && !tw_access_reaches(caller, TW_RPC_FIRE_TRIGGERS, &session->owner))
            continue;
        if (tw_flight_listens_for(session, name))
            fire_flight_recorder(session, name, producer);
        const trigger_rule *rule = session->is_clone ? NULL : find_rule(session, producer, name);
        if (!rule || is_skipped(rule) ||
            (rule->max_per_24_h > 0 && tw_history_count(&broker->triggers, session->owner.name,
                                                        name, DAY_S) >= rule->max_per_24_h))
            continue;
        was_accepted = true;
        fire(session, rule, name, producer);
    }
    /* A remote user must not use up the max_per_24_h of sessions that it cannot reach. */
    const bool reaches_all =
        !caller || tw_access_reach(caller, TW_RPC_FIRE_TRIGGERS) == TW_REACH_ALL;
    if (was_accepted)
        tw_history_add(&broker->triggers, reaches_all ? TW_EVERY_SCOPE : caller->name, name);
}

void tw_trigger_activate(const struct tw_producer *producer, struct tw_span name) {
    activate(producer, NULL, name);
}

void tw_trigger_activate_as(const struct tw_client *consumer, int32_t pid, struct tw_span name) {
    char program[] = "tracewire";
    const struct tw_producer stand_in = {.broker = consumer->broker,
                                         .identity = {.uid = consumer->principal.uid, .pid = pid},
                                         .name = program};
    activate(&stand_in, &consumer->principal, name);
}

bool tw_session_awaits_trigger(const struct tw_session *session) {
    return !session->is_clone && !session->is_owned &&
           session->plan.config.trigger_config.triggers_count > 0 &&
           (!session->was_triggered || session->plan.trigger_mode == TW_TRIGGERS_CLONE);
}
