/* The operations with which the service helps to attach a profiler. */
#include "consumer/client/operations/session.h"
#include "proto/tracewire/ports.pb.h"

/* RecordAttach answers with nothing, which reads as success. */
static void on_answered(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    tracewire_OpenAttachServerResponse response = {0};
    if (tw_message_decode(TW_MESSAGE(tracewire_OpenAttachServerResponse, &response), reply) &&
        response.code < 0 && kind == TW_REPLY_LAST)
        tw_operation_fail_quoting(context, response.code, "", response.error);
    else
        tw_operation_add_part(context, kind, (struct tw_span){0});
}

static void begin_open(struct tw_operation *operation) {
    tracewire_OpenAttachServerRequest scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_OPEN_ATTACH_SERVER,
                             TW_MESSAGE(tracewire_OpenAttachServerRequest, &scratch), on_answered);
}

int tw_consumer_open_attach_server(struct tw_consumer *consumer, int32_t pid,
                                   tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_open, .done = done, .user = user};
    const tracewire_OpenAttachServerRequest arguments = {.has_pid = true, .pid = pid};
    tw_operation_copy_arguments(&request,
                                TW_MESSAGE(tracewire_OpenAttachServerRequest, &arguments));
    return tw_operation_submit(consumer, &request);
}

static void begin_report(struct tw_operation *operation) {
    tracewire_AttachReport scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_RECORD_ATTACH,
                             TW_MESSAGE(tracewire_AttachReport, &scratch), on_answered);
}

int tw_consumer_report_attach(struct tw_consumer *consumer, int32_t pid, const char *library,
                              int code, const char *message, tw_consumer_callback *done,
                              void *user) {
    struct tw_operation request = {.begin = begin_report, .done = done, .user = user};
    tracewire_AttachReport arguments = {.library = tw_span_of_text(library),
                                        .message = tw_span_of_text(message)};
    TW_SET(arguments, pid, pid);
    TW_SET(arguments, code, code);
    tw_operation_copy_arguments(&request, TW_MESSAGE(tracewire_AttachReport, &arguments));
    return tw_operation_submit(consumer, &request);
}
