#include "service/transport/catalog_calls.h"

static void on_page(void *context, struct tw_span response, struct tw_catalog_range rest) {
    struct tw_catalog_calls *calls = context;
    calls->query = NULL;
    calls->range = rest;
    tw_reply_encoded(calls->connection, &calls->listing,
                     rest.limit > 0 ? TW_REPLY_MORE : TW_REPLY_LAST, response);
}

void tw_catalog_calls_resume(struct tw_catalog_calls *calls) {
    if (!calls->listing.is_open || calls->query)
        return;
    calls->query = tw_catalog_list(calls->broker->catalog, calls->range, on_page, calls);
    if (!calls->query)
        tw_reply(calls->connection, &calls->listing, TW_REPLY_FAILED, TW_NO_MESSAGE);
}

bool tw_catalog_calls_handle(struct tw_catalog_calls *calls, const struct tw_call *call) {
    tracewire_ListSessionsRequest request = {0};
    if (calls->listing.is_open ||
        !tw_message_decode(TW_MESSAGE(tracewire_ListSessionsRequest, &request), call->arguments))
        return false;
    if (!calls->broker->catalog)
        return tw_answer(calls->connection, call, TW_NO_MESSAGE);
    calls->listing = tw_ticket_for(call);
    calls->range = (struct tw_catalog_range){.viewer_uid = calls->connection->uid,
                                             .before_id = INT64_MAX,
                                             .limit = request.limit ? request.limit : UINT32_MAX};
    tw_catalog_calls_resume(calls);
    return true;
}

void tw_catalog_calls_end(struct tw_catalog_calls *calls) {
    tw_catalog_cancel(calls->query);
}
