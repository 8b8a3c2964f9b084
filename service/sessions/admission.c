/* Whether a new session may run beside the others. */
#include <errno.h>
#include <inttypes.h>
#include <utlist.h>

#include "common/text/text.h"
#include "service/access/policy.h"
#include "service/sessions/sessions.h"

enum {
    GUARDED_INTERVAL_S = 5 * 60,
    MAX_SEMAPHORES = 32
};

/* A released session is only finishing its file, and a clone only being read. */
static bool has_claims(const struct tw_session *session) {
    return !session->is_clone && !session->is_released;
}

int tw_admit_one_more(const struct tw_broker *broker, struct tw_error *error) {
    if (broker->is_closing)
        return tw_error_set(error, -ESHUTDOWN, "the service is shutting down; start it again");
    if (broker->n_sessions >= broker->limits.max_sessions)
        return tw_error_set(error, -EDQUOT,
                            "the service has %u sessions, which is its limit; end one, or raise "
                            "tracewired's --max-sessions",
                            broker->n_sessions);
    return 0;
}

static int check_exclusive(const struct tw_broker *broker, const perfetto_TraceConfig *config,
                           struct tw_error *error) {
    for (const struct tw_session *other = broker->sessions; other; other = other->next) {
        const uint32_t priority = other->plan.config.exclusive_prio;
        if (has_claims(other) && priority > 0 && config->exclusive_prio <= priority)
            return tw_error_set(error, -EBUSY,
                                "session %" PRIu64 " is exclusive; wait for it, or set an "
                                "exclusive_prio above %u",
                                other->id, priority);
    }
    return 0;
}

static int check_name(const struct tw_broker *broker, const perfetto_TraceConfig *config,
                      struct tw_error *error) {
    const struct tw_span name = config->unique_session_name;
    for (const struct tw_session *other = broker->sessions; other; other = other->next)
        if (has_claims(other) && name.size > 0 && tw_span_equal(tw_session_name(other), name))
            return tw_error_set(error, -EEXIST,
                                "a session named '%s' already exists; end it, or choose another "
                                "unique_session_name",
                                tw_printable(name).text);
    return 0;
}

static int check_guarded_name(const struct tw_broker *broker, const perfetto_TraceConfig *config,
                              struct tw_error *error) {
    const struct tw_span name = config->unique_session_name;
    if (config->enable_extra_guardrails &&
        tw_history_count(&broker->guarded_names, TW_EVERY_SCOPE, name, GUARDED_INTERVAL_S) > 0)
        return tw_error_set(error, -EAGAIN,
                            "enable_extra_guardrails allows one session named '%s' in 5 minutes; "
                            "wait, or choose another unique_session_name",
                            tw_printable(name).text);
    return 0;
}

static int check_semaphore(const struct tw_broker *broker,
                           const perfetto_TraceConfig_SessionSemaphore *ours,
                           struct tw_error *error) {
    uint64_t n_holders = 0, limit = ours->max_other_session_count;
    for (const struct tw_session *other = broker->sessions; other; other = other->next) {
        const perfetto_TraceConfig *config = &other->plan.config;
        bool holds = false;
        for (size_t i = 0; i < config->session_semaphores_count; i++) {
            const perfetto_TraceConfig_SessionSemaphore *theirs = &config->session_semaphores[i];
            if (!tw_session_has_stopped(other) && tw_span_equal(theirs->name, ours->name)) {
                holds = true;
                limit = TW_MIN(limit, theirs->max_other_session_count);
            }
        }
        n_holders += holds;
    }
    if (n_holders <= limit)
        return 0;
    return tw_error_set(error, -EBUSY,
                        "semaphore '%s' is held by %" PRIu64 " sessions and allows %" PRIu64
                        " others; wait for one to end",
                        tw_printable(ours->name).text, n_holders, limit);
}

static int check_owner(struct tw_session *session, struct tw_error *error) {
    struct tw_error refusal;
    if (tw_access_check_plan(&session->owner, &session->plan, &refusal) == 0)
        return tw_quota_admit_session(session, error);
    tw_audit_refusal(
        session->broker, &session->owner, NULL,
        tw_method_name(session->is_owned ? TW_RPC_START_SESSION : TW_RPC_ENABLE_TRACING),
        refusal.text);
    return tw_error_set(error, refusal.code, "%s", refusal.text);
}

int tw_admit(struct tw_session *session, struct tw_error *error) {
    const struct tw_broker *broker = session->broker;
    const perfetto_TraceConfig *config = &session->plan.config;
    if (config->session_semaphores_count > MAX_SEMAPHORES)
        return tw_error_set(error, -E2BIG, "the config has %u session_semaphores; use at most %d",
                            config->session_semaphores_count, MAX_SEMAPHORES);
    int rc = check_owner(session, error);
    if (rc == 0)
        rc = check_exclusive(broker, config, error);
    if (rc == 0)
        rc = check_guarded_name(broker, config, error);
    /* An exclusive session is about to have no rivals. */
    if (rc < 0 || (config->exclusive_prio > 0 && !broker->is_closing))
        return rc;
    rc = tw_admit_one_more(broker, error);
    if (rc == 0)
        rc = check_name(broker, config, error);
    for (size_t i = 0; i < config->session_semaphores_count && rc == 0; i++)
        rc = check_semaphore(broker, &config->session_semaphores[i], error);
    return rc;
}

static void evict_others(struct tw_session *exclusive) {
    struct tw_session *other, *following;
    DL_FOREACH_SAFE(exclusive->broker->sessions, other, following) {
        if (other == exclusive || other->is_released)
            continue;
        if (!tw_session_has_stopped(other))
            tw_error_set(&other->failure, -ECANCELED,
                         "the session was ended by one with exclusive_prio %u; record again when "
                         "that is over",
                         exclusive->plan.config.exclusive_prio);
        if (other->consumer)
            other->consumer->events->session_ended(other->consumer, other->failure.text);
        tw_session_release(other);
    }
}

int tw_admit_effects(struct tw_session *session, struct tw_error *error) {
    const perfetto_TraceConfig *config = &session->plan.config;
    const int rc = config->has_priority_boost ? tw_boost_update(session->broker, error) : 0;
    if (rc < 0)
        return rc;
    if (config->enable_extra_guardrails)
        tw_history_add(&session->broker->guarded_names, TW_EVERY_SCOPE,
                       config->unique_session_name);
    if (config->exclusive_prio > 0)
        evict_others(session);
    return 0;
}
