/* The broker: the root of the service's objects, and the keeper of service-wide ids. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/text/suggest.h"
#include "common/text/text.h"
#include "service/access/policy.h"
#include "service/sessions/sessions.h"
#include "service/sessions/snapshots/snapshots.h"

int tw_broker_init(struct tw_broker *broker, struct tw_loop *loop, struct tw_limits limits) {
    *broker = (struct tw_broker){
        .loop = loop,
        .started_ns = tw_clock_ns(CLOCK_REALTIME),
        .limits = limits,
        .ids = TW_NO_VALUE_FILE,
        .targets = calloc(TW_MAX_BUFFER_ID + 1, sizeof(struct tw_target *)),
    };
    return broker->targets ? 0 : -ENOMEM;
}

/* A file that was asked for is finished instead, as there may be no next daemon. */
static bool can_wait(const struct tw_session *session) {
    const bool is_unattended = session->detach_key || (session->is_kept && !session->consumer);
    return session->saved.shelf && !session->is_released &&
           (session->is_owned ? tw_session_is_live(session) || session->state == TW_SESSION_ENDED
                              : is_unattended && !session->plan.config.write_into_file);
}

static void suspend(struct tw_session *session) {
    if (!tw_session_has_stopped(session))
        tw_session_scrape(session);
    tw_session_save(session);
    tw_chronicle_state(session);
    session->saved.are_files_kept = true;
    tw_session_free(session);
}

void tw_broker_close(struct tw_broker *broker) {
    for (struct tw_session *each = broker->sessions; each; each = each->next)
        tw_trigger_take_pending(each);
    broker->is_closing = true;
    struct tw_error failure;
    tw_error_set(&failure, -ESHUTDOWN,
                 "the service was shut down, which ended the recording early; start it again");
    struct tw_session *session, *following;
    DL_FOREACH_SAFE(broker->sessions, session, following) {
        if (can_wait(session)) {
            suspend(session);
            continue;
        }
        session->is_released |= !session->consumer;
        if (session->is_released && session->state == TW_SESSION_ENDED)
            tw_session_free(session);
        else if (tw_session_is_live(session))
            tw_session_fail(session, &failure);
        else
            tw_session_advance(session, TW_INPUT_STOP_NOW);
    }
}

void tw_broker_abandon_sessions(struct tw_broker *broker) {
    while (broker->sessions) {
        broker->sessions->saved.are_files_kept = true;
        tw_session_free(broker->sessions);
    }
    tw_worker_close(broker->reserver);
    broker->reserver = NULL;
    tw_audit_flush(broker);
}

void tw_broker_deinit(struct tw_broker *broker) {
    tw_audit_flush(broker);
    tw_history_deinit(&broker->triggers);
    tw_history_deinit(&broker->guarded_names);
    tw_close_slot(&broker->ids.fd);
    free(broker->targets);
    free(broker->unboosted);
}

/* The consumer itself is not told that the session exists. */
static void audit_trespass(const struct tw_client *consumer, enum tw_method method,
                           const struct tw_session *session) {
    char cause[sizeof(struct tw_printable) + 64];
    snprintf(cause, sizeof cause, "session %" PRIu64 " '%s' is another user's", session->id,
             tw_printable(tw_session_name(session)).text);
    tw_audit_refusal(consumer->broker, &consumer->principal, NULL, tw_method_name(method), cause);
}

struct tw_session *tw_client_find_session(const struct tw_client *consumer, enum tw_method method,
                                          struct tw_span name, uint64_t id,
                                          struct tw_error *error) {
    struct tw_suggestion nearest = tw_suggestion_for(name);
    for (struct tw_session *each = consumer->broker->sessions; each; each = each->next) {
        if (each->is_released || (name.size > 0 && each->is_clone))
            continue;
        const bool is_match =
            name.size > 0 ? tw_span_equal(tw_session_name(each), name) : each->id == id;
        if (!tw_access_reaches(&consumer->principal, method, &each->owner)) {
            if (is_match)
                audit_trespass(consumer, method, each);
        } else if (is_match) {
            return each;
        } else if (tw_session_name(each).size > 0) {
            tw_suggestion_offer(&nearest, tw_session_name(each));
        }
    }
    if (name.size == 0)
        tw_error_set(error, -ENOENT,
                     "you have no session %" PRIu64 "; 'tracewire status' lists yours", id);
    else if (tw_suggestion_is_close(&nearest))
        tw_error_set(error, -ENOENT, "you have no session named '%s'; did you mean '%s'?",
                     tw_printable(name).text, tw_printable(nearest.best).text);
    else
        tw_error_set(error, -ENOENT,
                     "you have no session named '%s'; 'tracewire status' lists yours",
                     tw_printable(name).text);
    return NULL;
}

void tw_broker_notify(struct tw_broker *broker, const char *format, ...) {
    char text[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tw_log(broker->loop, TW_LOG_ERROR, "%s", text);
    for (struct tw_session *session = broker->sessions; session; session = session->next)
        if (!tw_session_has_stopped(session))
            tw_tally_add_notice(&session->tally, NULL, tw_span_of_text(text));
}

void tw_session_warn(struct tw_session *session, const char *format, ...) {
    char text[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tw_log(session->broker->loop, TW_LOG_WARNING, "%s", text);
    tw_tally_add_notice(&session->tally, NULL, tw_span_of_text(text));
}

/* Round robin, so that a late commit to a freed buffer does not land in a new one. */
int tw_broker_add_target(struct tw_broker *broker, struct tw_target *target,
                         struct tw_error *error) {
    if (broker->n_targets == TW_MAX_BUFFER_ID)
        return tw_error_set(error, -EDQUOT,
                            "the service has %d buffers in use, which is all; end some sessions",
                            TW_MAX_BUFFER_ID);
    do
        target->id = ++broker->last_buffer_id;
    while (target->id == 0 || broker->targets[target->id]);
    broker->targets[target->id] = target;
    broker->n_targets++;
    return 0;
}

void tw_broker_restore_target(struct tw_broker *broker, struct tw_target *target, uint16_t id) {
    if (id == 0 || broker->targets[id])
        return;
    target->id = id;
    broker->targets[id] = target;
    broker->n_targets++;
}

void tw_broker_remove_target(struct tw_broker *broker, struct tw_target *target) {
    if (target->id == 0)
        return;
    broker->targets[target->id] = NULL;
    broker->n_targets--;
}
