#include "service/transport/calls.h"

#include <errno.h>

static void put_reply(struct tw_connection *connection, struct tw_ticket *ticket,
                      enum tw_reply_kind kind, struct tw_message result, struct tw_span encoded) {
    const bool is_push = kind == TW_REPLY_MORE && !connection->is_answering;
    if (!ticket->is_open || (is_push && !tw_connection_may_push(connection)))
        return;
    ticket->is_open = kind == TW_REPLY_MORE;
    struct tw_bytes *out = &connection->output;
    const struct tw_open_reply reply = tw_frame_begin_reply(out, ticket->request_id, kind);
    tw_message_encode(out, result);
    tw_bytes_append(out, encoded.data, encoded.size);
    tw_frame_end_reply(out, reply);
    connection->n_pushed += is_push ? out->size - reply.frame_at : 0;
    tw_connection_queued(connection);
}

void tw_reply(struct tw_connection *connection, struct tw_ticket *ticket, enum tw_reply_kind kind,
              struct tw_message result) {
    put_reply(connection, ticket, kind, result, (struct tw_span){0});
}

void tw_reply_encoded(struct tw_connection *connection, struct tw_ticket *ticket,
                      enum tw_reply_kind kind, struct tw_span result) {
    put_reply(connection, ticket, kind, TW_NO_MESSAGE, result);
}

bool tw_answer(struct tw_connection *connection, const struct tw_call *call,
               struct tw_message result) {
    struct tw_ticket ticket = tw_ticket_for(call);
    tw_reply(connection, &ticket, TW_REPLY_LAST, result);
    return true;
}

/* ---- Requests. A port's wire id is its enum value plus one, and so is a method's. ---- */

static bool serves(const struct tw_connection *connection, enum tw_port port) {
    return port == connection->role->ports[0] || port == connection->role->ports[1];
}

static void send_frame(struct tw_connection *connection, uint64_t request_id,
                       perfetto_Frame frame) {
    TW_SET(frame, request_id, request_id);
    tw_frame_put(&connection->output, &frame);
    tw_connection_queued(connection);
}

static void bind_port(struct tw_connection *connection, const perfetto_Frame *request) {
    perfetto_Method methods[TW_N_METHODS];
    perfetto_BindServiceReply reply = {.has_success = true, .methods = methods};
    for (enum tw_method method = 0; method < TW_N_METHODS; method++) {
        const enum tw_port port = tw_method_port(method);
        if (!serves(connection, port) ||
            !tw_span_is(request->bind.service_name, tw_port_name(port)))
            continue;
        reply.success = true;
        TW_SET(reply, service_id, port + 1);
        methods[reply.methods_count++] = (perfetto_Method){
            .has_id = true, .id = method + 1, .name = tw_span_of_text(tw_method_name(method))};
    }
    send_frame(connection, request->request_id,
               (perfetto_Frame){.has_bind_reply = true, .bind_reply = reply});
}

static void invoke(struct tw_connection *connection, const perfetto_Frame *request) {
    const perfetto_InvokeMethod *fields = &request->invoke;
    const bool is_known = fields->method_id - 1 < TW_N_METHODS &&
                          serves(connection, tw_method_port(fields->method_id - 1)) &&
                          fields->service_id == tw_method_port(fields->method_id - 1) + 1;
    const struct tw_call call = {.method = is_known ? fields->method_id - 1 : TW_N_METHODS,
                                 .request_id = request->request_id,
                                 .wants_reply = !fields->drop_reply,
                                 .arguments = fields->args_proto};
    connection->is_answering = true;
    errno = 0; /* all by which the decoder tells want of memory from malformed arguments */
    const bool is_served = is_known && connection->role->handle(connection, &call);
    if (!is_served && errno == ENOMEM)
        tw_connection_drop_for_memory(connection);
    else if (!is_served)
        tw_reply(connection, &(struct tw_ticket){call.request_id, true}, TW_REPLY_FAILED,
                 TW_NO_MESSAGE);
    connection->is_answering = false;
}

void tw_calls_handle_frame(struct tw_connection *connection, struct tw_span body) {
    perfetto_Frame frame = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_Frame, &frame), body)) {
        if (!connection->was_malformed)
            tw_connection_complain(connection,
                                   "sent a malformed frame, which was skipped; check that it "
                                   "speaks Perfetto's protocol");
        connection->was_malformed = true;
        return;
    }
    if (frame.has_bind)
        bind_port(connection, &frame);
    else if (frame.has_invoke)
        invoke(connection, &frame);
    else if (frame.set_peer_identity.data && connection->role->on_identity)
        connection->role->on_identity(connection, frame.set_peer_identity);
    else if (body.size > 0 && !frame.set_peer_identity.data) /* a local peer's is not believed */
        send_frame(connection, frame.request_id,
                   (perfetto_Frame){.has_request_error = true,
                                    .request_error.error = tw_span_of_text("unknown request")});
    tw_message_release(TW_MESSAGE(perfetto_Frame, &frame));
}
