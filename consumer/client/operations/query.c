/* The operations that ask the service a question. */
#include "common/wire/reader.h"
#include "consumer/client/operation.h"
#include "proto/perfetto/consumer_port.pb.h"

enum {
    WRAPPED_FIELD = perfetto_GetTraceStatsResponse_trace_stats_tag,
};

_Static_assert(WRAPPED_FIELD == perfetto_QueryServiceStateResponse_service_state_tag,
               "the state is wrapped as the statistics are");
_Static_assert(WRAPPED_FIELD == perfetto_QueryCapabilitiesResponse_capabilities_tag,
               "and so are the capabilities");

static void on_wrapped_part(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    tw_operation_add_part(context, kind, tw_wire_find(reply, WRAPPED_FIELD).bytes);
}

static void begin_get_stats(struct tw_operation *operation) {
    tw_operation_call(operation, TW_RPC_GET_TRACE_STATS, TW_NO_MESSAGE, on_wrapped_part);
}

int tw_consumer_get_stats(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_get_stats,
                                   .done = done,
                                   .user = user,
                                   .holds_queue = true,
                                   .needs_session = true};
    return tw_operation_submit(consumer, &request);
}

static void begin_get_state(struct tw_operation *operation) {
    tw_operation_call(operation, TW_RPC_QUERY_SERVICE_STATE, TW_NO_MESSAGE, on_wrapped_part);
}

int tw_consumer_get_state(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_get_state, .done = done, .user = user};
    return tw_operation_submit(consumer, &request);
}

static void begin_get_capabilities(struct tw_operation *operation) {
    tw_operation_call(operation, TW_RPC_QUERY_CAPABILITIES, TW_NO_MESSAGE, on_wrapped_part);
}

int tw_consumer_get_capabilities(struct tw_consumer *consumer, tw_consumer_callback *done,
                                 void *user) {
    struct tw_operation request = {.begin = begin_get_capabilities, .done = done, .user = user};
    return tw_operation_submit(consumer, &request);
}
