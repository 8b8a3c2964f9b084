#include "service/clients/consumer.h"

#include <errno.h>

#include "service/access/policy.h"

void tw_client_free_session(struct tw_client *consumer) {
    if (consumer->cloning)
        tw_clone_cancel(consumer->cloning, "the clone was abandoned");
    if (consumer->session)
        tw_session_release(consumer->session);
}

int tw_client_enable(struct tw_client *consumer, struct tw_span config, int *file_fd,
                     struct tw_error *error) {
    if (consumer->session || consumer->cloning)
        return tw_error_set(error, -EBUSY,
                            "this connection already has a session; free its buffers first, or "
                            "open another connection");
    return tw_session_create(consumer, config, file_fd, error);
}

void tw_client_advance(struct tw_client *consumer, enum tw_session_input input) {
    if (consumer->session)
        tw_session_advance(consumer->session, input);
}

int tw_client_change_config(struct tw_client *consumer, struct tw_span config,
                            struct tw_error *error) {
    struct tw_session *session = consumer->session;
    if (!session || !tw_session_is_live(session))
        return 0;
    TW_AUTO(tw_plan_deinit) struct tw_plan update = {0};
    const int rc = tw_plan_load_filters(&update, config, error);
    if (rc < 0) {
        tw_tally_add_notice(&session->tally, NULL, tw_span_of_text(error->text));
        return rc;
    }
    tw_plan_take_filters(&session->plan, &update);
    tw_session_recruit(session);
    return 0;
}

static void on_flushed(struct tw_session *session, const struct tw_flush_request *request,
                       bool succeeded) {
    (void)session;
    struct tw_client *consumer = request->owner;
    consumer->events->flushed(consumer, request->token, succeeded);
}

void tw_client_flush(struct tw_client *consumer, struct tw_session *session,
                     const perfetto_FlushRequest *request, uint64_t token) {
    if (!session) {
        consumer->events->flushed(consumer, token, false);
        return;
    }
    tw_flush(session, (struct tw_flush_request){.timeout_ms = request->timeout_ms,
                                                .flags = request->flags,
                                                .done = on_flushed,
                                                .owner = consumer,
                                                .token = token});
}

static bool has_key(const struct tw_session *session, struct tw_span key) {
    return session->detach_key && !session->is_released && tw_span_is(key, session->detach_key);
}

static struct tw_session *find_detached(const struct tw_broker *broker,
                                        const struct tw_principal *owner, struct tw_span key) {
    for (struct tw_session *each = broker->sessions; each; each = each->next)
        if (has_key(each, key) && tw_is_same_user(&each->owner, owner))
            return each;
    return NULL;
}

/* Each user has keys of their own, so another's counts only if it leaves no doubt. */
static struct tw_session *find_to_attach(const struct tw_client *consumer, struct tw_span key) {
    struct tw_session *found = find_detached(consumer->broker, &consumer->principal, key);
    if (found)
        return found;
    for (struct tw_session *each = consumer->broker->sessions; each; each = each->next) {
        if (!has_key(each, key))
            continue;
        if (found)
            return NULL;
        found = each;
    }
    if (!found || tw_access_reaches(&consumer->principal, TW_RPC_ATTACH, &found->owner))
        return found;
    tw_audit_refusal(consumer->broker, &consumer->principal, NULL, tw_method_name(TW_RPC_ATTACH),
                     "the key is another user's");
    return NULL;
}

bool tw_client_detach(struct tw_client *consumer, struct tw_span key) {
    struct tw_session *session = consumer->session;
    if (!session || key.size == 0 || memchr(key.data, 0, key.size) ||
        find_detached(consumer->broker, &session->owner, key) ||
        !(session->detach_key = tw_span_to_text(key)))
        return false;
    tw_session_drop_consumer(session);
    session->is_kept = false;
    tw_session_save(session);
    tw_chronicle_state(session);
    return true;
}

bool tw_client_attach(struct tw_client *consumer, struct tw_span key) {
    struct tw_session *session = find_to_attach(consumer, key);
    if (!session || consumer->session || consumer->cloning)
        return false;
    free(session->detach_key);
    session->detach_key = NULL;
    session->consumer = consumer;
    consumer->session = session;
    tw_session_save(session);
    tw_chronicle_state(session);
    return true;
}

void tw_client_observe(struct tw_client *consumer, uint32_t types) {
    consumer->observed = types;
    if (consumer->session)
        tw_session_for_instances(consumer->session, tw_instance_announce);
}
