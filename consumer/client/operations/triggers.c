/* Triggers from a consumer, which may have no way to the producer socket. */
#include "common/wire/writer.h"
#include "consumer/client/operation.h"
#include "proto/perfetto/producer_port.pb.h"

static void on_fired(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    (void)reply;
    tw_operation_add_part(context, kind, (struct tw_span){0});
}

static void begin_fire(struct tw_operation *operation) {
    perfetto_ActivateTriggersRequest names = {0};
    const struct tw_message arguments = TW_MESSAGE(perfetto_ActivateTriggersRequest, &names);
    if (!tw_message_decode(arguments, tw_bytes_span(&operation->bytes))) {
        tw_error_no_memory(&operation->error);
        tw_operation_finish(operation);
        return;
    }
    tw_operation_call(operation, TW_RPC_FIRE_TRIGGERS, arguments, on_fired);
    tw_message_release(arguments);
}

int tw_consumer_fire_triggers(struct tw_consumer *consumer, const char *const *names,
                              size_t n_names, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_fire, .done = done, .user = user};
    for (size_t i = 0; i < n_names; i++)
        tw_wire_put_bytes(&request.bytes, perfetto_ActivateTriggersRequest_trigger_names_tag,
                          tw_span_of_text(names[i]));
    if (request.bytes.size > TW_FRAME_MAX_PAYLOAD)
        tw_error_set(&request.error, -EINVAL,
                     "the triggers take %zu bytes and the protocol carries %d; send fewer at once",
                     request.bytes.size, TW_FRAME_MAX_PAYLOAD);
    return tw_operation_submit(consumer, &request);
}
