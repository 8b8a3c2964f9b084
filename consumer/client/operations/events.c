#include "consumer/client/operations/events.h"

#include <errno.h>

#include "common/wire/reader.h"
#include "consumer/client/operation.h"
#include "proto/perfetto/consumer_port.pb.h"

enum {
    MAX_KEPT_BYTES = 16 << 20,
    ALL_KINDS = TW_CONSUMER_EVENT_INSTANCES | TW_CONSUMER_EVENT_ALL_STARTED |
                TW_CONSUMER_EVENT_CLONE_TRIGGER,
};

static uint64_t kind_of(uint32_t field_number) {
    switch (field_number) {
    case perfetto_ObservableEvents_instance_state_changes_tag:
        return TW_CONSUMER_EVENT_INSTANCES;
    case perfetto_ObservableEvents_all_data_sources_started_tag:
        return TW_CONSUMER_EVENT_ALL_STARTED;
    case perfetto_ObservableEvents_clone_trigger_hit_tag:
        return TW_CONSUMER_EVENT_CLONE_TRIGGER;
    default:
        return 0;
    }
}

static void keep(struct tw_kept_events *kept, uint64_t kinds, struct tw_span events) {
    struct tw_wire_reader reader = tw_wire_reader_of(events);
    const uint8_t *start = reader.at;
    for (struct tw_wire_field event; tw_wire_next(&reader, &event); start = reader.at) {
        if (!(kinds & kind_of(event.number)) || kept->has_gap)
            continue;
        if (kept->fields.size - kept->taken_size < MAX_KEPT_BYTES)
            tw_bytes_append(&kept->fields, start, (size_t)(reader.at - start));
        else
            kept->has_gap = true;
        kept->has_gap |= kept->fields.failed;
    }
}

static void on_events(void *context, enum tw_reply_kind kind, struct tw_span reply) {
    struct tw_consumer *consumer = context;
    struct tw_client_session *session = &consumer->session;
    if (kind != TW_REPLY_MORE || session->phase == TW_PHASE_NONE)
        return;
    const struct tw_span events =
        tw_wire_find(reply, perfetto_ObserveEventsResponse_events_tag).bytes;
    keep(&session->events, consumer->kept_events, events);
    tw_consumer_notify(consumer, consumer->options.on_events, NULL, events);
    if (tw_wire_find(events, perfetto_ObservableEvents_all_data_sources_started_tag).value &&
        !session->has_started) {
        session->has_started = true;
        tw_consumer_notify(consumer, consumer->options.on_start, NULL, (struct tw_span){0});
    }
}

/* Only the states of instances are many, so the other kinds are always asked for. That also spares
 * a second subscription to them, which would replay them. */
void tw_events_subscribe(struct tw_consumer *consumer) {
    const bool needs_all =
        consumer->options.on_events || (consumer->kept_events & TW_CONSUMER_EVENT_INSTANCES);
    const uint64_t needed = needs_all ? ALL_KINDS : ALL_KINDS & ~TW_CONSUMER_EVENT_INSTANCES;
    if (!(needed & ~consumer->subscribed_events))
        return;
    uint64_t types[] = {perfetto_EventType_EVENT_ALL_STARTED,
                        perfetto_EventType_EVENT_CLONE_TRIGGER_HIT,
                        perfetto_EventType_EVENT_INSTANCE_STATES};
    const perfetto_ObserveEventsRequest request = {
        .events_to_observe = {types, TW_COUNT(types) - !needs_all}};
    tw_link_call(&consumer->link, TW_RPC_OBSERVE_EVENTS,
                 TW_MESSAGE(perfetto_ObserveEventsRequest, &request), on_events, consumer);
    consumer->subscribed_events = needed;
}

static void begin_observe(struct tw_operation *operation) {
    operation->consumer->kept_events = operation->number;
    tw_events_subscribe(operation->consumer);
    tw_operation_settle(operation, tw_operation_finish);
}

int tw_consumer_observe(struct tw_consumer *consumer, uint64_t kinds, tw_consumer_callback *done,
                        void *user) {
    struct tw_operation request = {
        .begin = begin_observe, .done = done, .user = user, .holds_queue = true, .number = kinds};
    if (kinds & ~(uint64_t)ALL_KINDS)
        tw_error_set(&request.error, -ENOTSUP, "unknown kind of event; update the library");
    return tw_operation_submit(consumer, &request);
}

static bool take_oldest(struct tw_kept_events *kept, struct tw_bytes *out) {
    if (kept->taken_size == kept->fields.size)
        return false;
    const struct tw_span rest =
        tw_span_of(kept->fields.data + kept->taken_size, kept->fields.size - kept->taken_size);
    struct tw_wire_reader reader = tw_wire_reader_of(rest);
    tw_wire_next(&reader, &(struct tw_wire_field){0});
    const size_t size = (size_t)(reader.at - rest.data);
    tw_bytes_append(out, rest.data, size);
    kept->taken_size += size;
    if (kept->taken_size > kept->fields.size / 2) {
        tw_bytes_remove_front(&kept->fields, kept->taken_size);
        kept->taken_size = 0;
    }
    return true;
}

static void await_event(struct tw_operation *operation) {
    struct tw_client_session *session = &operation->consumer->session;
    struct tw_kept_events *kept = &session->events;
    if (session->phase == TW_PHASE_NONE) {
        tw_operation_fail_orphaned(operation);
    } else if (take_oldest(kept, &operation->result)) {
        tw_operation_finish(operation);
    } else if (kept->has_gap) {
        kept->has_gap = false;
        tw_bytes_clear(&kept->fields);
        tw_operation_fail(operation, -ENOBUFS, "events were dropped here; take them more often");
    } else if (session->phase == TW_PHASE_ENDED) {
        tw_operation_fail(operation, -ENODATA, "the session has ended, and no event is left");
    } else if (!operation->consumer->kept_events) {
        tw_operation_fail(operation, -EINVAL, "no events are kept; observe some first");
    } else {
        operation->resume = await_event;
    }
}

int tw_consumer_next_event(struct tw_consumer *consumer, tw_consumer_callback *done, void *user) {
    struct tw_operation request = {
        .begin = await_event, .done = done, .user = user, .needs_session = true};
    return tw_operation_submit(consumer, &request);
}
