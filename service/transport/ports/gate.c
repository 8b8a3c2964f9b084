#include "service/transport/ports/gate.h"

#include <inttypes.h>

#include "common/text/text.h"
#include "common/wire/reader.h"
#include "proto/tracewire/catalog.pb.h"
#include "proto/tracewire/owned.pb.h"
#include "proto/tracewire/ports.pb.h"
#include "service/access/policy.h"

enum {
    MAX_SURPLUS_CONNECTIONS = 4 /* of one user; any more are closed without a word */
};

static size_t count_others(const struct tw_connection *connection) {
    size_t count = 0;
    for (const struct tw_connection *each = connection->clients->list; each; each = each->next)
        count += each != connection && tw_is_same_user(&each->principal, &connection->principal);
    return count;
}

/* A connection's first calls may be handled while it is being opened. */
static void count_once(struct tw_gate *gate) {
    if (gate->has_counted)
        return;
    gate->has_counted = true;
    const struct tw_principal *user = &gate->connection->principal;
    const size_t n_held = count_others(gate->connection);
    gate->is_surplus = tw_quota_admit_consumer(gate->broker, user, n_held, &gate->refusal) < 0;
    if (gate->is_surplus)
        gate->is_unwanted =
            n_held - gate->broker->limits.user.connections >= MAX_SURPLUS_CONNECTIONS;
    else if (tw_principal_is_remote(user))
        tw_audit_action(gate->broker, user, "connect", "");
}

void tw_gate_admit_consumer(struct tw_gate *gate) {
    count_once(gate);
    if (gate->is_unwanted)
        tw_connection_close(gate->connection);
}

void tw_gate_admit_producer(struct tw_broker *broker, struct tw_connection *connection) {
    const struct tw_principal *user = &connection->principal;
    struct tw_error error;
    /* Counting one user's takes a walk over all, which is needless while all would fit. */
    if (tw_access_is_admin(user) || connection->clients->count <= broker->limits.user.producers ||
        tw_quota_admit_producer(broker, user, count_others(connection), &error) == 0)
        return;
    tw_log(broker->loop, TW_LOG_WARNING, "a producer of uid %" PRIu32 " was refused: %s", user->uid,
           error.text);
    tw_connection_close(connection);
}

static void put_name_or_id(struct tw_bytes *out, struct tw_span name, uint64_t id) {
    if (name.size > 0)
        tw_bytes_printf(out, "session '%s'", tw_printable(name).text);
    else if (id != 0)
        tw_bytes_printf(out, "session %" PRIu64, id);
}

#define ARGUMENT(field) tw_wire_find(call->arguments, field##_tag)

/* What the call is about, for the audit table. */
static void put_subject(struct tw_bytes *out, const struct tw_call *call) {
    switch (call->method) {
    case TW_RPC_ENABLE_TRACING:
        put_name_or_id(out,
                       tw_wire_find(ARGUMENT(perfetto_EnableTracingRequest_trace_config).bytes,
                                    perfetto_TraceConfig_unique_session_name_tag)
                           .bytes,
                       0);
        break;
    case TW_RPC_CLONE_SESSION:
        put_name_or_id(out, ARGUMENT(perfetto_CloneSessionRequest_unique_session_name).bytes,
                       ARGUMENT(perfetto_CloneSessionRequest_session_id).value);
        break;
    case TW_RPC_START_SESSION:
        put_name_or_id(out, ARGUMENT(tracewire_StartSessionRequest_name).bytes, 0);
        break;
    case TW_RPC_FLUSH_SESSION:
    case TW_RPC_GET_SESSION_STATS:
    case TW_RPC_STORE_SNAPSHOT:
    case TW_RPC_STOP_SESSION:
        put_name_or_id(out, ARGUMENT(tracewire_SessionRequest_name).bytes,
                       ARGUMENT(tracewire_SessionRequest_id).value);
        break;
    case TW_RPC_DESCRIBE_SESSION:
    case TW_RPC_READ_STORED_TRACE:
    case TW_RPC_REMOVE_SESSION:
    case TW_RPC_PIN_TRACE:
        tw_bytes_printf(out, "catalog session %" PRIu64,
                        ARGUMENT(tracewire_CatalogRequest_session_id).value);
        break;
    default:
        break;
    }
}

static void audit(const struct tw_gate *gate, const struct tw_call *call) {
    char text[sizeof(struct tw_printable) + 32] = "";
    struct tw_bytes subject = tw_bytes_fixed(text, sizeof text);
    put_subject(&subject, call);
    tw_audit_action(gate->broker, &gate->connection->principal, tw_method_name(call->method), text);
}

static bool refuse(const struct tw_gate *gate, const struct tw_call *call,
                   const struct tw_error *error) {
    const tracewire_Refusal refusal = {
        .has_code = true, .code = error->code, .reason = tw_span_of_text(error->text)};
    tw_reply(gate->connection, &(struct tw_ticket){call->request_id, true}, TW_REPLY_FAILED,
             TW_MESSAGE(tracewire_Refusal, &refusal));
    return false;
}

bool tw_gate_pass(struct tw_gate *gate, const struct tw_call *call) {
    const struct tw_principal *caller = &gate->connection->principal;
    count_once(gate);
    if (gate->is_surplus)
        return refuse(gate, call, &gate->refusal);
    struct tw_error error;
    if (tw_access_check_method(caller, call->method, &error) < 0) {
        tw_audit_refusal(gate->broker, caller, NULL, tw_method_name(call->method), error.text);
        return refuse(gate, call, &error);
    }
    if (tw_access_is_audited(caller, call->method))
        audit(gate, call);
    return true;
}
