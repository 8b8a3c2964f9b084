/* Reading the audit table. It holds the queue, like the other operations on the catalog. */
#include <errno.h>

#include "common/wire/reader.h"
#include "consumer/client/operation.h"
#include "proto/tracewire/catalog.pb.h"

/* An error comes alone, in the last part. */
static void on_listed(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    const struct tw_span reason = tw_wire_find(reply, tracewire_ListAuditResponse_error_tag).bytes;
    if (kind == TW_REPLY_LAST && reason.size > 0)
        tw_operation_fail_quoting(context, -EIO, "", reason);
    else
        tw_operation_add_part(context, kind, reply);
}

static void begin_list(struct tw_operation *operation) {
    const tracewire_ListAuditRequest request = {.has_limit = true, .limit = operation->number};
    tw_operation_call(operation, TW_RPC_LIST_AUDIT,
                      TW_MESSAGE(tracewire_ListAuditRequest, &request), on_listed);
}

int tw_consumer_list_audit(struct tw_consumer *consumer, uint64_t limit, tw_consumer_callback *done,
                           void *user) {
    struct tw_operation request = {
        .begin = begin_list, .done = done, .user = user, .holds_queue = true, .number = limit};
    return tw_operation_submit(consumer, &request);
}
