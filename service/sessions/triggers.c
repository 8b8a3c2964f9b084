/* Triggers: names that producers activate, which start, stop or snapshot the sessions that list
 * them. */
#include <utlist.h>

#include "common/base/random.h"
#include "common/wire/trace_fields.h"
#include "service/sessions/sessions.h"

enum {
    DAY_S = 24 * 3600,
    MAX_PENDING_HITS = 256
};

typedef perfetto_TraceConfig_TriggerConfig_Trigger trigger_rule;

/* A snapshot trigger that is waiting out its delay. The consumer then does the cloning. */
struct tw_trigger_hit {
    struct tw_trigger_hit *prev, *next;
    struct tw_session *session;
    struct tw_timer delay;
    perfetto_CloneTriggerHit event;
    char producer_name[];
};

static void free_hit(struct tw_trigger_hit *hit) {
    tw_timer_stop(&hit->delay);
    DL_DELETE(hit->session->trigger_hits, hit);
    hit->session->n_trigger_hits--;
    free(hit);
}

static void on_hit_due(struct tw_timer *timer) {
    struct tw_trigger_hit *hit = TW_CONTAINER_OF(timer, struct tw_trigger_hit, delay);
    struct tw_client *observer =
        tw_session_observer(hit->session, perfetto_EventType_EVENT_CLONE_TRIGGER_HIT);
    if (observer)
        observer->events->observed(observer,
                                   &(perfetto_ObservableEvents){.has_clone_trigger_hit = true,
                                                                .clone_trigger_hit = hit->event});
    free_hit(hit);
}

static void schedule_hit(struct tw_session *session, const trigger_rule *rule,
                         const struct tw_producer *producer, uint64_t boot_ns) {
    const size_t name_size = strlen(producer->name) + 1;
    struct tw_trigger_hit *hit =
        session->n_trigger_hits < MAX_PENDING_HITS ? calloc(1, sizeof *hit + name_size) : NULL;
    if (!hit)
        return;
    hit->session = session;
    hit->event.trigger_name = rule->name;
    hit->event.producer_name =
        tw_span_of_text(memcpy(hit->producer_name, producer->name, name_size));
    TW_SET(hit->event, tracing_session_id, (int64_t)session->id);
    TW_SET(hit->event, producer_uid, producer->identity.uid);
    TW_SET(hit->event, boot_time_ns, boot_ns);
    TW_SET(hit->event, trigger_delay_ms, rule->stop_delay_ms);
    DL_APPEND(session->trigger_hits, hit);
    session->n_trigger_hits++;
    tw_timer_init(&hit->delay, session->broker->loop, on_hit_due);
    tw_timer_start(&hit->delay, rule->stop_delay_ms);
}

void tw_trigger_cancel_hits(struct tw_session *session) {
    if (session->trigger_hits)
        tw_tally_add_notice(
            &session->tally, NULL,
            tw_span_of_text("the session ended during a snapshot trigger's stop_delay_ms, so that "
                            "snapshot was not taken; record for longer, or shorten the delay"));
    while (session->trigger_hits)
        free_hit(session->trigger_hits);
}

static void fire(struct tw_session *session, const trigger_rule *rule,
                 const struct tw_producer *producer) {
    const uint64_t boot_ns = tw_clock_ns(CLOCK_BOOTTIME);
    perfetto_Trigger note = {.trigger_name = rule->name,
                             .producer_name = tw_span_of_text(producer->name)};
    TW_SET(note, trusted_producer_uid, (int32_t)producer->identity.uid);
    TW_SET(note, stop_delay_ms, rule->stop_delay_ms);
    tw_journal_note_clocks(&session->journal);
    tw_journal_note_trigger(&session->journal, TW_PACKET_TRIGGER, boot_ns, &note);

    const bool is_first = !session->was_triggered;
    const enum tw_trigger_mode mode = session->plan.trigger_mode;
    session->was_triggered = true;
    if (mode == TW_TRIGGERS_START && session->state == TW_SESSION_CONFIGURED) {
        session->plan.duration_ms = rule->stop_delay_ms;
        tw_session_advance(session, TW_INPUT_START);
    } else if (mode == TW_TRIGGERS_STOP && is_first && tw_session_is_live(session)) {
        tw_timer_start(&session->deadline, rule->stop_delay_ms);
    } else if (mode == TW_TRIGGERS_CLONE && tw_session_is_live(session)) {
        schedule_hit(session, rule, producer, boot_ns);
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

void tw_trigger_activate(const struct tw_producer *producer, struct tw_span name) {
    struct tw_broker *broker = producer->broker;
    bool was_accepted = false;
    for (struct tw_session *session = broker->sessions; session; session = session->next) {
        const trigger_rule *rule = session->is_clone ? NULL : find_rule(session, producer, name);
        if (!rule || is_skipped(rule) ||
            (rule->max_per_24_h > 0 &&
             tw_history_count(&broker->triggers, name, DAY_S) >= rule->max_per_24_h))
            continue;
        was_accepted = true;
        fire(session, rule, producer);
    }
    if (was_accepted)
        tw_history_add(&broker->triggers, name);
}

bool tw_session_awaits_trigger(const struct tw_session *session) {
    return !session->is_clone && session->plan.config.trigger_config.triggers_count > 0 &&
           (!session->was_triggered || session->plan.trigger_mode == TW_TRIGGERS_CLONE);
}
