/* Cloning a session, which gives the consumer an ended copy of it to read. */
#include <errno.h>

#include "common/base/options.h"
#include "common/wire/reader.h"
#include "consumer/client/operation.h"
#include "proto/perfetto/consumer_port.pb.h"

static void on_cloned(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_operation *operation = context;
    if (kind == TW_REPLY_MORE)
        return;
    if (!tw_wire_find(reply, perfetto_CloneSessionResponse_success_tag).value) {
        tw_operation_fail_quoting(
            operation, -EINVAL, "the service refused the clone: ",
            tw_wire_find(reply, perfetto_CloneSessionResponse_error_tag).bytes);
        return;
    }
    tw_consumer_reset_session(operation->consumer, TW_PHASE_ENDED);
    tw_bytes_append(&operation->result, reply.data, reply.size);
    tw_operation_finish(operation);
}

static void begin_clone(struct tw_operation *operation) {
    struct tw_link *link = &operation->consumer->link;
    if (operation->has_fd && tw_binding_has(&link->binding, TW_RPC_CLONE_SESSION))
        tw_link_pass_fd(link, tw_take_fd(&operation->fd));
    perfetto_CloneSessionRequest scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_CLONE_SESSION,
                             TW_MESSAGE(perfetto_CloneSessionRequest, &scratch), on_cloned);
}

/* The source and the trigger, whichever way the options give them. */
static bool describe_hit(const struct tw_consumer_clone_options *options,
                         perfetto_CloneTriggerHit *hit) {
    *hit = (perfetto_CloneTriggerHit){0};
    if (options->events) {
        const struct tw_span encoded =
            tw_wire_find(tw_span_of(options->events, options->events_size),
                         perfetto_ObservableEvents_clone_trigger_hit_tag)
                .bytes;
        return encoded.data &&
               tw_message_decode(TW_MESSAGE(perfetto_CloneTriggerHit, hit), encoded);
    }
    hit->tracing_session_id = (int64_t)options->id;
    hit->trigger_name = tw_span_of_text(options->trigger_name);
    hit->producer_name = tw_span_of_text(options->trigger_producer_name);
    hit->producer_uid = (uint32_t)options->trigger_producer_uid;
    hit->boot_time_ns = options->trigger_boot_time_ns;
    hit->trigger_delay_ms = options->trigger_delay_ms;
    return true;
}

static int copy_clone(struct tw_operation *request, const struct tw_consumer_clone_options *given) {
    struct tw_consumer_clone_options options;
    const int rc = tw_options_import(&options, sizeof options, given);
    if (rc < 0 || !!options.name + !!options.id + !!options.events != 1)
        return tw_error_set(&request->error, rc < 0 ? rc : -EINVAL,
                            "bad clone options; set `size`, and one of `name`, `id` and `events`");
    perfetto_CloneTriggerHit hit;
    if (!describe_hit(&options, &hit))
        return tw_error_set(&request->error, -EINVAL,
                            "`events` holds no clone_trigger_hit; clone by `name` or `id` instead");
    perfetto_CloneSessionRequest arguments = {.unique_session_name = tw_span_of_text(options.name)};
    if (!options.name)
        TW_SET(arguments, session_id, (uint64_t)hit.tracing_session_id);
    if (hit.trigger_name.size > 0) {
        arguments.clone_trigger_name = hit.trigger_name;
        arguments.clone_trigger_producer_name = hit.producer_name;
        TW_SET(arguments, clone_trigger_trusted_producer_uid, (int32_t)hit.producer_uid);
        TW_SET(arguments, clone_trigger_boot_time_ns, hit.boot_time_ns);
        TW_SET(arguments, clone_trigger_delay_ms, hit.trigger_delay_ms);
    }
    tw_operation_copy_arguments(request, TW_MESSAGE(perfetto_CloneSessionRequest, &arguments));
    tw_operation_copy_fd(request, options.output_fd);
    return request->error.code;
}

int tw_consumer_clone(struct tw_consumer *consumer, const struct tw_consumer_clone_options *options,
                      tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_clone,
                                   .done = done,
                                   .user = user,
                                   .needs_no_session = true,
                                   .holds_queue = true};
    copy_clone(&request, options);
    return tw_operation_submit(consumer, &request);
}
