#include "tests/bench/service/clients/consumer.h"

#include <err.h>
#include <stdio.h>

#include "common/config/config.h"
#include "common/ipc/socket.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "proto/perfetto/consumer_port.pb.h"
#include "tests/bench/service/clients/producer.h"

enum {
    SLICE_DATA = 1,
    SLICE_IS_LAST = 2,
    FLUSH_TIMEOUT_MS = 30000
};

static void take_slice(struct consumer *consumer, struct tw_span slice) {
    struct tw_span data = {0};
    bool is_last = false;
    struct tw_wire_reader reader = tw_wire_reader_of(slice);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == SLICE_DATA)
            data = field.bytes;
        is_last |= field.number == SLICE_IS_LAST && field.value;
    }
    if (!is_last || consumer->packet.size > 0) {
        tw_bytes_append(&consumer->packet, data.data, data.size);
        data = tw_bytes_span(&consumer->packet);
    }
    if (is_last) {
        consumer->n_events += tw_wire_find(data, TW_PACKET_TRACK_EVENT).number != 0;
        tw_bytes_clear(&consumer->packet);
    }
}

static void on_reply(struct link *link, const struct reply *reply) {
    struct consumer *consumer = TW_CONTAINER_OF(link, struct consumer, link);
    if (reply->request_id == consumer->enable_id) {
        const struct tw_span error =
            tw_wire_find(reply->result, perfetto_EnableTracingResponse_error_tag).bytes;
        if (error.size > 0)
            errx(1, "the session failed: %.*s", TW_SPAN_FORMAT(error));
        consumer->has_ended = true;
    } else if (reply->request_id == consumer->observe_id) {
        consumer->has_started = true;
    } else if (reply->request_id == consumer->request_id) {
        struct tw_wire_reader reader = tw_wire_reader_of(reply->result);
        for (struct tw_wire_field slice; !consumer->skims && tw_wire_next(&reader, &slice);)
            take_slice(consumer, slice.bytes);
        consumer->n_bytes += reply->result.size;
        consumer->is_answered = !reply->has_more;
    }
}

void consumer_open(struct consumer *consumer) {
    *consumer = (struct consumer){0};
    link_open(&consumer->link, tw_consumer_socket_name(), TW_PORT_CONSUMER, on_reply);
    link_watch(&consumer->link);
}

void consumer_start(struct consumer *consumer, size_t ring_kib) {
    char text[128];
    snprintf(text, sizeof text,
             "buffers { size_kb: %zu } data_sources { config { name: \"" SOURCE_NAME "\" } }",
             ring_kib);
    TW_AUTO_BYTES struct tw_bytes config = {0};
    struct tw_error error;
    if (tw_config_load_text(tw_span_of_text(text), "config", &config, NULL, &error) < 0)
        errx(1, "%s", error.text);

    const perfetto_EnableTracingRequest enable = {.trace_config = tw_bytes_span(&config)};
    const perfetto_ObserveEventsRequest observe = {
        {&(uint64_t){perfetto_EventType_EVENT_ALL_STARTED}, 1}};
    consumer->observe_id = link_send(&consumer->link, TW_RPC_OBSERVE_EVENTS,
                                     TW_MESSAGE(perfetto_ObserveEventsRequest, &observe));
    consumer->enable_id = link_send(&consumer->link, TW_RPC_ENABLE_TRACING,
                                    TW_MESSAGE(perfetto_EnableTracingRequest, &enable));
    links_serve_until(&consumer->has_started);
}

static void ask(struct consumer *consumer, enum tw_method method, struct tw_message arguments) {
    consumer->is_answered = false;
    consumer->request_id = link_send(&consumer->link, method, arguments);
}

void consumer_flush(struct consumer *consumer) {
    const perfetto_FlushRequest request = {.has_timeout_ms = true, .timeout_ms = FLUSH_TIMEOUT_MS};
    ask(consumer, TW_RPC_FLUSH, TW_MESSAGE(perfetto_FlushRequest, &request));
    links_serve_until(&consumer->is_answered);
}

void consumer_stop(struct consumer *consumer) {
    ask(consumer, TW_RPC_DISABLE_TRACING, TW_NO_MESSAGE);
    links_serve_until(&consumer->has_ended);
}

void consumer_ask_for_trace(struct consumer *consumer) {
    ask(consumer, TW_RPC_READ_BUFFERS, TW_NO_MESSAGE);
}

void consumer_read(struct consumer *consumer) {
    consumer_ask_for_trace(consumer);
    links_serve_until(&consumer->is_answered);
}
