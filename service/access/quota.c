#include "service/access/quota.h"

#include <inttypes.h>

#include "common/text/units.h"
#include "service/access/policy.h"
#include "service/sessions/sessions.h"

enum {
    BACKLOG_SHARE = 4 /* a session's backlog takes one part in so many of what is left */
};

struct claim {
    struct tw_broker *broker;
    const struct tw_principal *user;
    uint64_t limit, held, wanted;
    const char *what, *flag;
};

static bool is_limited(const struct tw_principal *user, uint64_t limit) {
    return limit > 0 && !tw_access_is_admin(user);
}

static bool fits(const struct claim *claim) {
    return !is_limited(claim->user, claim->limit) || claim->held + claim->wanted <= claim->limit;
}

static int refuse(const struct claim *claim, const struct tw_error *why, struct tw_error *error) {
    tw_audit_refusal(claim->broker, claim->user, NULL, "quota", why->text);
    return tw_error_set(error, why->code, "%s", why->text);
}

static int claim_one(struct claim claim, struct tw_error *error) {
    claim.wanted = 1;
    if (fits(&claim))
        return 0;
    struct tw_error why;
    tw_error_set(&why, -EDQUOT,
                 "a user's quota of %s is %" PRIu64
                 ", and yours is used up; end one, or raise tracewired's %s",
                 claim.what, claim.limit, claim.flag);
    return refuse(&claim, &why, error);
}

static int claim_bytes(struct claim claim, struct tw_error *error) {
    if (fits(&claim))
        return 0;
    struct tw_error why;
    tw_error_set(&why, -EDQUOT,
                 "%s of %s beside the %s in use would pass a user's quota of %s; ask for less, or "
                 "raise tracewired's %s",
                 tw_format_size(claim.wanted).text, claim.what, tw_format_size(claim.held).text,
                 tw_format_size(claim.limit).text, claim.flag);
    return refuse(&claim, &why, error);
}

int tw_quota_admit_consumer(struct tw_broker *broker, const struct tw_principal *user,
                            size_t n_held, struct tw_error *error) {
    return claim_one((struct claim){broker, user, broker->limits.user.connections, n_held,
                                    .what = "connections", .flag = "--max-user-connections"},
                     error);
}

int tw_quota_admit_producer(struct tw_broker *broker, const struct tw_principal *user,
                            size_t n_held, struct tw_error *error) {
    return claim_one((struct claim){broker, user, broker->limits.user.producers, n_held,
                                    .what = "producers", .flag = "--max-user-producers"},
                     error);
}

static uint64_t buffer_bytes_of(const struct tw_session *session) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < session->n_targets; i++) {
        const struct tw_target *target = &session->targets[i];
        bytes += target->buffer ? tw_buffer_stats(target->buffer).buffer_size
                                : target->config->size_kb * (uint64_t)TW_KIB;
    }
    return bytes;
}

/* A snapshot is not charged: it is soon stored, and a session has only a few on their way. */
static int claim_session(const struct tw_session *like, const struct tw_principal *user,
                         uint64_t *bytes_left, struct tw_error *error) {
    struct tw_broker *broker = like->broker;
    struct claim count = {broker, user, broker->limits.user.sessions, .what = "sessions",
                          .flag = "--max-user-sessions"};
    struct claim bytes = {broker,
                          user,
                          broker->limits.user.buffer_bytes,
                          .wanted = buffer_bytes_of(like),
                          .what = "buffers",
                          .flag = "--max-user-buffers"};
    for (const struct tw_session *each = broker->sessions; each; each = each->next) {
        const bool is_charged =
            tw_is_same_user(&each->owner, user) && each->store.label.kind != TW_TRACE_SNAPSHOT;
        const size_t n_copies = is_charged + tw_clone_count_pending(each, user);
        count.held += n_copies;
        bytes.held += n_copies * buffer_bytes_of(each);
    }
    *bytes_left = bytes.limit - TW_MIN(bytes.limit, bytes.held + bytes.wanted);
    const int rc = claim_one(count, error);
    return rc < 0 ? rc : claim_bytes(bytes, error);
}

int tw_quota_admit_session(struct tw_session *session, struct tw_error *error) {
    uint64_t bytes_left;
    const int rc = claim_session(session, &session->owner, &bytes_left, error);
    if (session->n_targets > 0 &&
        is_limited(&session->owner, session->broker->limits.user.buffer_bytes)) {
        uint32_t *backlog_kb = &session->plan.config.tracewire.max_backlog_kb;
        const uint64_t share_kb = bytes_left / BACKLOG_SHARE / session->n_targets / TW_KIB;
        *backlog_kb = (uint32_t)TW_MIN((uint64_t)*backlog_kb, share_kb);
    }
    return rc;
}

int tw_quota_admit_clone(const struct tw_session *source, const struct tw_principal *user,
                         struct tw_error *error) {
    return claim_session(source, user, &(uint64_t){0}, error);
}

int tw_quota_admit_shared_memory(const struct tw_producer *producer, uint64_t bytes,
                                 struct tw_error *error) {
    struct tw_broker *broker = producer->broker;
    const struct tw_principal user = tw_principal_of_uid(producer->identity.uid);
    struct claim claim = {broker,
                          &user,
                          broker->limits.user.shared_bytes,
                          .wanted = bytes,
                          .what = "shared memory",
                          .flag = "--max-user-shared-memory"};
    if (!is_limited(&user, claim.limit))
        return 0;
    for (const struct tw_producer *each = broker->producers; each; each = each->next)
        if (each != producer && !each->is_emulated && each->identity.uid == user.uid)
            claim.held += each->memory.region.size;
    return claim_bytes(claim, error);
}
