#include "service/transport/ports/catalog_calls.h"

#include "common/wire/reader.h"
#include "service/access/policy.h"
#include "service/sessions/sessions.h"

/* Whole fields, up to half a frame. A larger one goes alone, and in pieces if it must. */
static size_t next_reply_size(struct tw_span rest, size_t *field_left) {
    struct tw_wire_reader reader = tw_wire_reader_of(rest);
    struct tw_wire_field field;
    if (*field_left == 0)
        *field_left = tw_wire_whole_fields(rest, TW_FRAME_MAX_PAYLOAD / 2);
    if (*field_left == 0)
        *field_left = tw_wire_next(&reader, &field) ? (size_t)(reader.at - rest.data) : rest.size;
    const size_t size = TW_MIN(*field_left, (size_t)TW_FRAME_MAX_PAYLOAD);
    *field_left -= size;
    return size;
}

/* The next page is asked for when the connection has room, which paces it to its reader. */
static void on_page(void *context, struct tw_span response, bool is_last, const char *trespass) {
    struct tw_catalog_calls *calls = context;
    struct tw_bytes *out = &calls->connection->output;
    size_t field_left = 0;
    if (trespass)
        tw_audit_refusal(calls->broker, &calls->connection->principal, NULL,
                         tw_method_name(calls->method), trespass);
    if (is_last)
        calls->query = NULL;
    do {
        const size_t size = next_reply_size(response, &field_left);
        const struct tw_open_reply reply =
            tw_frame_begin_reply(out, calls->request_id,
                                 is_last && size == response.size ? TW_REPLY_LAST : TW_REPLY_MORE);
        tw_bytes_append(out, response.data, size);
        tw_frame_end_reply(out, reply);
        response = tw_span_of(response.data + size, response.size - size);
    } while (response.size > 0);
    tw_connection_queued(calls->connection);
}

void tw_catalog_calls_resume(struct tw_catalog_calls *calls) {
    if (calls->query)
        tw_catalog_ask_more(calls->query);
}

/* Their totals are otherwise those of their last change of state. */
static void refresh_live_sessions(const struct tw_catalog_calls *calls) {
    for (const struct tw_session *each = calls->broker->sessions; each; each = each->next)
        if (each->state == TW_SESSION_STARTED &&
            tw_access_reaches(&calls->connection->principal, TW_RPC_DESCRIBE_SESSION, &each->owner))
            tw_chronicle_state(each);
}

bool tw_catalog_calls_handle(struct tw_catalog_calls *calls, const struct tw_call *call) {
    struct tw_catalog *catalog = calls->broker->catalog;
    if (calls->query || !call->wants_reply)
        return false;
    if (!catalog)
        return call->method == TW_RPC_LIST_SESSIONS &&
               tw_answer(calls->connection, call, TW_NO_MESSAGE);
    if (call->method == TW_RPC_DESCRIBE_SESSION)
        refresh_live_sessions(calls);
    calls->request_id = call->request_id;
    calls->method = call->method;
    const struct tw_principal *caller = &calls->connection->principal;
    const struct tw_asker asker = {
        .user = *caller,
        .reaches_all = tw_access_reach(caller, call->method) == TW_REACH_ALL,
        .sees_all = tw_access_reach(caller, TW_RPC_LIST_SESSIONS) == TW_REACH_ALL};
    calls->query = tw_catalog_ask(catalog, &asker, call->method, call->arguments, on_page, calls);
    return calls->query != NULL;
}

void tw_catalog_calls_end(struct tw_catalog_calls *calls) {
    tw_catalog_cancel(calls->query);
    calls->query = NULL;
}
