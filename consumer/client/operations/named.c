/* The operations on a session that is not the consumer's: any one, by name or id, and those that
 * the daemon owns. */
#include <errno.h>

#include "common/base/options.h"
#include "common/wire/reader.h"
#include "consumer/client/operations/session.h"
#include "proto/tracewire/owned.pb.h"
#include "proto/tracewire/ports.pb.h"

/* ---- Any session, by name or id ---- */

/* Adds the target to `arguments`. */
static void copy_target(struct tw_operation *request, const struct tw_consumer_target *given,
                        tracewire_SessionRequest arguments) {
    struct tw_consumer_target target;
    const int rc = tw_options_import(&target, sizeof target, given);
    if (rc < 0 || !target.name == !target.id) {
        tw_error_set(&request->error, rc < 0 ? rc : -EINVAL,
                     "bad target; set `size`, and one of `name` and `id`");
        return;
    }
    arguments.name = tw_span_of_text(target.name);
    TW_SET(arguments, id, target.id);

    tw_operation_copy_arguments(request, TW_MESSAGE(tracewire_SessionRequest, &arguments));
}

static void on_target_answered(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    const struct tw_span reason = tw_wire_find(reply, tracewire_SessionResponse_error_tag).bytes;
    if (reason.size > 0 && kind == TW_REPLY_LAST)
        tw_operation_fail_quoting(context, -ENOENT, "", reason);
    else
        tw_operation_add_part(context, kind,
                              tw_wire_find(reply, tracewire_SessionResponse_trace_stats_tag).bytes);
}

static void on_target_flushed(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    if (kind == TW_REPLY_FAILED)
        tw_operation_fail(context, -ETIMEDOUT,
                          "a producer did not answer the flush in time; allow it longer");
    else
        on_target_answered(context, kind, reply);
}

static void begin_flush_session(struct tw_operation *operation) {
    tracewire_SessionRequest scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_FLUSH_SESSION,
                             TW_MESSAGE(tracewire_SessionRequest, &scratch), on_target_flushed);
}

int tw_consumer_flush_session(struct tw_consumer *consumer, const struct tw_consumer_target *target,
                              uint32_t timeout_ms, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {
        .begin = begin_flush_session, .done = done, .user = user, .holds_queue = true};
    copy_target(&request, target,
                (tracewire_SessionRequest){.has_timeout_ms = true, .timeout_ms = timeout_ms});
    return tw_operation_submit(consumer, &request);
}

static void begin_get_session_stats(struct tw_operation *operation) {
    tracewire_SessionRequest scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_GET_SESSION_STATS,
                             TW_MESSAGE(tracewire_SessionRequest, &scratch), on_target_answered);
}

int tw_consumer_get_session_stats(struct tw_consumer *consumer,
                                  const struct tw_consumer_target *target,
                                  tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_get_session_stats, .done = done, .user = user};
    copy_target(&request, target, (tracewire_SessionRequest){0});
    return tw_operation_submit(consumer, &request);
}

/* ---- Sessions that the daemon owns ---- */

static void on_owned_answered(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    const struct tw_span reason =
        tw_wire_find(reply, tracewire_OwnedSessionResponse_error_tag).bytes;
    if (reason.size > 0 && kind == TW_REPLY_LAST)
        tw_operation_fail_quoting(context, -EINVAL, "", reason);
    else
        tw_operation_add_part(context, kind, reply);
}

static void begin_start_session(struct tw_operation *operation) {
    tracewire_StartSessionRequest scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_START_SESSION,
                             TW_MESSAGE(tracewire_StartSessionRequest, &scratch),
                             on_owned_answered);
}

static void copy_start(struct tw_operation *request, const char *name,
                       const struct tw_consumer_setup_options *options) {
    if (tw_session_copy_setup(request, options) < 0 || request->bytes.failed)
        return;
    TW_AUTO_BYTES struct tw_bytes config = request->bytes;
    request->bytes = (struct tw_bytes){0};
    tw_bytes_clear(&request->result); /* the warnings */
    const tracewire_StartSessionRequest arguments = {.name = tw_span_of_text(name),
                                                     .trace_config = tw_bytes_span(&config)};
    if (arguments.name.size == 0)
        tw_error_set(&request->error, -EINVAL, "the name is empty; give it a character at least");
    else if (request->has_fd)
        tw_error_set(&request->error, -EINVAL, "the trace goes to the catalog; omit `output_fd`");
    else
        tw_operation_copy_arguments(request, TW_MESSAGE(tracewire_StartSessionRequest, &arguments));
}

int tw_consumer_start_session(struct tw_consumer *consumer, const char *name,
                              const struct tw_consumer_setup_options *options,
                              tw_consumer_callback *done, void *user) {
    struct tw_operation request = {
        .begin = begin_start_session, .done = done, .user = user, .holds_queue = true};
    copy_start(&request, name, options);
    return tw_operation_submit(consumer, &request);
}

static void begin_store_snapshot(struct tw_operation *operation) {
    tracewire_SessionRequest scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_STORE_SNAPSHOT,
                             TW_MESSAGE(tracewire_SessionRequest, &scratch), on_owned_answered);
}

int tw_consumer_store_snapshot_around(struct tw_consumer *consumer,
                                      const struct tw_consumer_target *target,
                                      uint64_t trigger_boot_time_ns, tw_consumer_callback *done,
                                      void *user) {
    struct tw_operation request = {
        .begin = begin_store_snapshot, .done = done, .user = user, .holds_queue = true};
    copy_target(
        &request, target,
        (tracewire_SessionRequest){.has_trigger_ns = true, .trigger_ns = trigger_boot_time_ns});
    return tw_operation_submit(consumer, &request);
}

int tw_consumer_store_snapshot(struct tw_consumer *consumer,
                               const struct tw_consumer_target *target, tw_consumer_callback *done,
                               void *user) {
    return tw_consumer_store_snapshot_around(consumer, target, 0, done, user);
}

static void on_owned_stopped(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_operation *operation = context;
    if (kind != TW_REPLY_LAST ||
        !tw_wire_find(reply, tracewire_OwnedSessionResponse_is_attached_tag).value) {
        on_owned_answered(operation, kind, reply);
        return;
    }
    tw_consumer_reset_session(operation->consumer, TW_PHASE_ENDED);
    tw_operation_fail_quoting(operation, -EREMOTEIO, "",
                              tw_wire_find(reply, tracewire_OwnedSessionResponse_error_tag).bytes);
}

static void begin_stop_session(struct tw_operation *operation) {
    tracewire_SessionRequest scratch = {0};
    tw_operation_call_copied(operation, TW_RPC_STOP_SESSION,
                             TW_MESSAGE(tracewire_SessionRequest, &scratch), on_owned_stopped);
}

int tw_consumer_stop_session(struct tw_consumer *consumer, const struct tw_consumer_target *target,
                             tw_consumer_callback *done, void *user) {
    struct tw_operation request = {.begin = begin_stop_session,
                                   .done = done,
                                   .user = user,
                                   .needs_no_session = true,
                                   .holds_queue = true};
    copy_target(&request, target, (tracewire_SessionRequest){0});
    return tw_operation_submit(consumer, &request);
}
