/* ConsumerPort and TracewireConsumerPort. */
#include "common/wire/reader.h"
#include "proto/perfetto/producer_port.pb.h"
#include "proto/tracewire/ports.pb.h"
#include "service/clients/attach.h"
#include "service/clients/consumer.h"
#include "service/transport/ports/catalog_calls.h"
#include "service/transport/ports/gate.h"
#include "service/transport/ports/named_calls.h"
#include "service/transport/ports/ports.h"
#include "service/transport/ports/stream_calls.h"

enum {
    MAX_PUSHED_BYTES = 8 << 20
};

struct port {
    struct tw_connection connection;
    struct tw_gate gate;
    struct tw_client consumer;
    struct tw_ticket enabling, observing, cloning;

    struct tw_stream_calls stream_calls;
    struct tw_catalog_calls catalog_calls;
    struct tw_named_calls named_calls;
};

#define PORT_OF(pointer, member) TW_CONTAINER_OF(pointer, struct port, member)
#define DECODE(type, request) tw_message_decode(TW_MESSAGE(type, &(request)), call->arguments)
#define ANSWER(type, response) tw_answer(&port->connection, call, TW_MESSAGE(type, &(response)))

static bool done(struct port *port, const struct tw_call *call) {
    return tw_answer(&port->connection, call, TW_NO_MESSAGE);
}

/* ---- The session ---- */

static void reply_ended(struct port *port, struct tw_ticket *ticket, const char *error) {
    perfetto_EnableTracingResponse response = {.error = tw_span_of_text(*error ? error : NULL)};
    TW_SET(response, disabled, true);
    tw_reply(&port->connection, ticket, TW_REPLY_LAST,
             TW_MESSAGE(perfetto_EnableTracingResponse, &response));
}

static void on_session_ended(struct tw_client *consumer, const char *error) {
    struct port *port = PORT_OF(consumer, consumer);
    reply_ended(port, &port->enabling, error);
}

static void await_end(struct port *port, const struct tw_call *call) {
    const struct tw_session *session = port->consumer.session;
    tw_reply(&port->connection, &port->enabling, TW_REPLY_FAILED, TW_NO_MESSAGE);
    port->enabling = tw_ticket_for(call);
    if (!session || session->state == TW_SESSION_ENDED)
        reply_ended(port, &port->enabling, session ? session->failure.text : "");
}

static bool enable(struct port *port, const struct tw_call *call) {
    perfetto_EnableTracingRequest request = {0};
    TW_AUTO_CLOSE int file_fd = -1;
    if (!DECODE(perfetto_EnableTracingRequest, request))
        return false;
    if (tw_wire_find(request.trace_config, perfetto_TraceConfig_write_into_file_tag).value)
        file_fd = tw_connection_take_fd(&port->connection);
    struct tw_error error;
    if (request.attach_notification_only ||
        tw_client_enable(&port->consumer, request.trace_config, &file_fd, &error) == 0)
        await_end(port, call);
    else
        reply_ended(port, &(struct tw_ticket){call->request_id, call->wants_reply}, error.text);
    return true;
}

static bool start_or_disable(struct port *port, const struct tw_call *call) {
    done(port, call);
    tw_client_advance(&port->consumer,
                      call->method == TW_RPC_START_TRACING ? TW_INPUT_START : TW_INPUT_STOP);
    return true;
}

static bool free_buffers(struct port *port, const struct tw_call *call) {
    tw_client_free_session(&port->consumer);
    reply_ended(port, &port->enabling, "");
    return done(port, call);
}

static bool change_config(struct port *port, const struct tw_call *call) {
    perfetto_ConfigHolder request = {0};
    struct tw_error error;
    return DECODE(perfetto_ConfigHolder, request) &&
           tw_client_change_config(&port->consumer, request.trace_config, &error) == 0 &&
           done(port, call);
}

static void on_flushed(struct tw_client *consumer, uint64_t request_id, bool succeeded) {
    tw_reply(&PORT_OF(consumer, consumer)->connection,
             &(struct tw_ticket){request_id, request_id != TW_NO_REPLY},
             succeeded ? TW_REPLY_LAST : TW_REPLY_FAILED, TW_NO_MESSAGE);
}

static bool flush(struct port *port, const struct tw_call *call) {
    perfetto_FlushRequest request = {0};
    if (!DECODE(perfetto_FlushRequest, request))
        return false;
    tw_client_flush(&port->consumer, port->consumer.session, &request,
                    call->wants_reply ? call->request_id : TW_NO_REPLY);
    return true;
}

static bool detach(struct port *port, const struct tw_call *call) {
    perfetto_KeyRequest request = {0};
    if (!DECODE(perfetto_KeyRequest, request) || !tw_client_detach(&port->consumer, request.key))
        return false;
    port->enabling.is_open = false; /* an answer would say that the session has ended */
    return done(port, call);
}

static bool attach(struct port *port, const struct tw_call *call) {
    perfetto_KeyRequest request = {0};
    if (!DECODE(perfetto_KeyRequest, request) || !tw_client_attach(&port->consumer, request.key))
        return false;
    TW_AUTO_BYTES struct tw_bytes config = {0};
    tw_plan_write_config(&port->consumer.session->plan, &config);
    const perfetto_ConfigHolder response = {tw_bytes_span(&config)};
    return ANSWER(perfetto_ConfigHolder, response);
}

static void on_cloned(struct tw_client *consumer, const perfetto_CloneSessionResponse *response) {
    struct port *port = PORT_OF(consumer, consumer);
    tw_reply(&port->connection, &port->cloning, TW_REPLY_LAST,
             TW_MESSAGE(perfetto_CloneSessionResponse, response));
}

static bool clone_session(struct port *port, const struct tw_call *call) {
    perfetto_CloneSessionRequest request = {0};
    TW_AUTO_CLOSE int file_fd = tw_connection_take_fd(&port->connection);
    if (port->cloning.is_open || !DECODE(perfetto_CloneSessionRequest, request))
        return false;
    port->cloning = tw_ticket_for(call);
    tw_clone_begin(&port->consumer, &request, &file_fd);
    return true;
}

static bool save_for_bugreport(struct port *port, const struct tw_call *call) {
    const perfetto_SaveTraceForBugreportResponse response = {
        .has_success = true,
        .msg = tw_span_of_text("SaveTraceForBugreport is obsolete; use CloneSession")};
    return ANSWER(perfetto_SaveTraceForBugreportResponse, response);
}

/* ---- Queries ---- */

static bool get_stats(struct port *port, const struct tw_call *call) {
    if (!port->consumer.session)
        return false;
    TW_AUTO_BYTES struct tw_bytes stats = {0};
    tw_session_write_stats(port->consumer.session, &stats);
    const perfetto_GetTraceStatsResponse response = {tw_bytes_span(&stats)};
    return !stats.failed && ANSWER(perfetto_GetTraceStatsResponse, response);
}

static void on_observed(struct tw_client *consumer, const perfetto_ObservableEvents *events) {
    struct port *port = PORT_OF(consumer, consumer);
    const perfetto_ObserveEventsResponse response = {.has_events = true, .events = *events};
    tw_reply(&port->connection, &port->observing, TW_REPLY_MORE,
             TW_MESSAGE(perfetto_ObserveEventsResponse, &response));
}

static const uint64_t event_types[] = {perfetto_EventType_EVENT_INSTANCE_STATES,
                                       perfetto_EventType_EVENT_ALL_STARTED,
                                       perfetto_EventType_EVENT_CLONE_TRIGGER_HIT};

static bool observe(struct port *port, const struct tw_call *call) {
    perfetto_ObserveEventsRequest request = {0};
    if (!DECODE(perfetto_ObserveEventsRequest, request))
        return false;
    uint32_t mask = 0;
    for (size_t i = 0; i < request.events_to_observe.count; i++)
        mask |= (uint32_t)request.events_to_observe.items[i];
    tw_message_release(TW_MESSAGE(perfetto_ObserveEventsRequest, &request));
    tw_reply(&port->connection, &port->observing, TW_REPLY_LAST, TW_NO_MESSAGE);
    port->observing = tw_ticket_for(call);
    if (mask == 0)
        tw_reply(&port->connection, &port->observing, TW_REPLY_LAST, TW_NO_MESSAGE);
    tw_client_observe(&port->consumer, mask);
    return true;
}

/* Clients decode each part by itself, so the cuts fall between fields. */
static bool query_state(struct port *port, const struct tw_call *call) {
    perfetto_QueryServiceStateRequest request = {0};
    if (!DECODE(perfetto_QueryServiceStateRequest, request))
        return false;
    TW_AUTO_BYTES struct tw_bytes state = {0};
    tw_broker_write_state(port->consumer.broker, &port->consumer.principal, request.sessions_only,
                          &state);
    struct tw_ticket ticket = tw_ticket_for(call);
    for (struct tw_span rest = tw_bytes_span(&state); rest.size > 0 && !state.failed;) {
        const size_t size = tw_wire_whole_fields(rest, TW_FRAME_MAX_PAYLOAD);
        const perfetto_QueryServiceStateResponse part = {tw_span_of(rest.data, size)};
        rest = tw_span_of(rest.data + size, rest.size - size);
        tw_reply(&port->connection, &ticket, rest.size > 0 ? TW_REPLY_MORE : TW_REPLY_LAST,
                 TW_MESSAGE(perfetto_QueryServiceStateResponse, &part));
    }
    return !state.failed;
}

static bool query_capabilities(struct port *port, const struct tw_call *call) {
    perfetto_QueryCapabilitiesResponse response = {
        .has_capabilities = true,
        .capabilities.observable_events = {(uint64_t *)event_types, TW_COUNT(event_types)}};
    TW_SET(response.capabilities, has_query_capabilities, true);
    TW_SET(response.capabilities, has_trace_config_output_path, true);
    TW_SET(response.capabilities, has_clone_session, true);
    return ANSWER(perfetto_QueryCapabilitiesResponse, response);
}

static bool fire_triggers(struct port *port, const struct tw_call *call) {
    perfetto_ActivateTriggersRequest request = {0};
    if (!DECODE(perfetto_ActivateTriggersRequest, request))
        return false;
    for (size_t i = 0; i < request.trigger_names_count; i++)
        tw_trigger_activate_as(&port->consumer, port->connection.pid,
                               tw_span_of_text(request.trigger_names[i]));
    tw_message_release(TW_MESSAGE(perfetto_ActivateTriggersRequest, &request));
    return done(port, call);
}

static bool open_attach_server(struct port *port, const struct tw_call *call) {
    tracewire_OpenAttachServerRequest request = {0};
    if (!DECODE(tracewire_OpenAttachServerRequest, request))
        return false;
    struct tw_error error;
    const int rc = tw_attach_open_server(&port->consumer, request.pid, &error);
    const tracewire_OpenAttachServerResponse response = {
        .has_code = true, .code = rc, .error = tw_span_of_text(rc < 0 ? error.text : NULL)};
    return ANSWER(tracewire_OpenAttachServerResponse, response);
}

static bool record_attach(struct port *port, const struct tw_call *call) {
    tracewire_AttachReport report = {0};
    if (!DECODE(tracewire_AttachReport, report))
        return false;
    report.client_uid = port->consumer.principal.uid;
    tw_attach_note(port->consumer.broker, port->consumer.principal.uid, "injection", &report);
    return done(port, call);
}

static bool use_stream(struct port *port, const struct tw_call *call) {
    return tw_stream_calls_handle(&port->stream_calls, call);
}

static bool use_catalog(struct port *port, const struct tw_call *call) {
    return tw_catalog_calls_handle(&port->catalog_calls, call);
}

static bool use_named_session(struct port *port, const struct tw_call *call) {
    return tw_named_calls_handle(&port->named_calls, call);
}

/* ---- The connection ---- */

static bool (*const handlers[TW_N_METHODS])(struct port *, const struct tw_call *) = {
    [TW_RPC_ENABLE_TRACING] = enable,
    [TW_RPC_START_TRACING] = start_or_disable,
    [TW_RPC_DISABLE_TRACING] = start_or_disable,
    [TW_RPC_FREE_BUFFERS] = free_buffers,
    [TW_RPC_CHANGE_TRACE_CONFIG] = change_config,
    [TW_RPC_FLUSH] = flush,
    [TW_RPC_DETACH] = detach,
    [TW_RPC_ATTACH] = attach,
    [TW_RPC_KEEP_SESSION] = use_stream,
    [TW_RPC_RESUME_SESSION] = use_stream,
    [TW_RPC_CLONE_SESSION] = clone_session,
    [TW_RPC_SAVE_TRACE_FOR_BUGREPORT] = save_for_bugreport,
    [TW_RPC_READ_BUFFERS] = use_stream,
    [TW_RPC_READ_TRACE] = use_stream,
    [TW_RPC_ACKNOWLEDGE_TRACE] = use_stream,
    [TW_RPC_GET_TRACE_STATS] = get_stats,
    [TW_RPC_OBSERVE_EVENTS] = observe,
    [TW_RPC_QUERY_SERVICE_STATE] = query_state,
    [TW_RPC_QUERY_CAPABILITIES] = query_capabilities,
    [TW_RPC_FLUSH_SESSION] = use_named_session,
    [TW_RPC_GET_SESSION_STATS] = use_named_session,
    [TW_RPC_START_SESSION] = use_named_session,
    [TW_RPC_STORE_SNAPSHOT] = use_named_session,
    [TW_RPC_STOP_SESSION] = use_named_session,
    [TW_RPC_OPEN_ATTACH_SERVER] = open_attach_server,
    [TW_RPC_RECORD_ATTACH] = record_attach,
    [TW_RPC_LIST_SESSIONS] = use_catalog,
    [TW_RPC_DESCRIBE_SESSION] = use_catalog,
    [TW_RPC_READ_STORED_TRACE] = use_catalog,
    [TW_RPC_REMOVE_SESSION] = use_catalog,
    [TW_RPC_PIN_TRACE] = use_catalog,
    [TW_RPC_LIST_AUDIT] = use_catalog,
    [TW_RPC_FIRE_TRIGGERS] = fire_triggers,
    [TW_RPC_PING] = done,
};

static bool handle(struct tw_connection *connection, const struct tw_call *call) {
    struct port *port = PORT_OF(connection, connection);
    port->consumer.principal = connection->principal;
    if (!tw_gate_pass(&port->gate, call))
        return true;
    return handlers[call->method] && handlers[call->method](port, call);
}

static void on_room(struct tw_connection *connection) {
    struct port *port = PORT_OF(connection, connection);
    tw_stream_calls_resume(&port->stream_calls);
    tw_catalog_calls_resume(&port->catalog_calls);
}

static void on_end(struct tw_connection *connection) {
    struct port *port = PORT_OF(connection, connection);
    tw_named_calls_end(&port->named_calls);
    tw_stream_calls_end(&port->stream_calls);
    tw_catalog_calls_end(&port->catalog_calls);
}

static void free_port(struct tw_connection *connection) {
    free(PORT_OF(connection, connection));
}

void tw_serve_consumer(struct tw_broker *broker, struct tw_connections *clients,
                       struct tw_peer *peer) {
    static const struct tw_role role = {.name = "the consumer",
                                        .ports = {TW_PORT_CONSUMER, TW_PORT_OWN_CONSUMER},
                                        .goes_last = true,
                                        .max_pushed_bytes = MAX_PUSHED_BYTES,
                                        .may_miss_pushes = true,
                                        .handle = handle,
                                        .on_room = on_room,
                                        .on_end = on_end,
                                        .free = free_port};
    static const struct tw_client_events events = {on_session_ended, on_flushed, on_cloned,
                                                   on_observed};
    struct port *port = malloc(sizeof *port);
    if (!port) {
        tw_peer_close(peer);
        return;
    }
    *port = (struct port){
        .gate = {.connection = &port->connection, .broker = broker},
        .consumer = {.broker = broker, .events = &events},
        .catalog_calls = {.connection = &port->connection, .broker = broker},
        .named_calls = {.connection = &port->connection, .consumer = &port->consumer}};
    tw_stream_calls_init(&port->stream_calls, &port->connection, &port->consumer);
    if (!tw_connection_adopt(&port->connection, &role, broker->loop, clients, peer))
        return;
    if (broker->is_recovering)
        tw_connection_pause(&port->connection, true);
    tw_gate_admit_consumer(&port->gate);
}
