#include "tests/access/rig.h"

struct link *as_remote(struct tw_remote_daemon daemon, const char *credentials) {
    return link_adopt(tw_tls_bridge(daemon.port, credentials), TW_PORT_CONSUMER);
}

struct link *as_local(uid_t uid) {
    link_next_as(uid);
    return open_link();
}

const char *start_as(struct link *user, const char *name, const char *config) {
    const struct tw_span request = JOIN(text_field(1, name), bytes_field(2, config_of(config)));
    return text_in(link_call(user, TW_RPC_START_SESSION, request), 1);
}

const char *ask_of_session(struct link *user, enum tw_method method, const char *name) {
    return text_in(link_call(user, method, text_field(1, name)), 1);
}

const char *ask_of_catalog(struct link *user, enum tw_method method, uint64_t id) {
    return text_in(link_collect(user, link_send(user, method, number_field(1, id), -1)),
                   method == TW_RPC_READ_STORED_TRACE ? 2 : 1);
}

const char *reason_in(struct reply reply) {
    return reply.succeeded ? "" : text_in(reply.result, 2);
}

const char *audited(const char *columns, const char *condition) {
    call(TW_RPC_LIST_AUDIT, number_field(1, 1));
    return ask("SELECT %s FROM audit WHERE %s ORDER BY id", columns, condition);
}
