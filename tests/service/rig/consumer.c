#include "tests/service/rig/consumer.h"

#include "common/ipc/socket.h"
#include "common/wire/writer.h"

struct consumer *consumer_open(void) {
    struct consumer *consumer = tw_test_keep(calloc(1, sizeof *consumer));
    consumer->link = link_open(tw_consumer_socket_name(), TW_PORT_CONSUMER);
    return consumer;
}

static void send_enable(struct consumer *consumer, const char *config, int file_fd) {
    consumer->enable_id = link_send(consumer->link, TW_RPC_ENABLE_TRACING,
                                    bytes_field(1, config_of(config)), file_fd);
    link_sync(consumer->link);
}

void consumer_enable(struct consumer *consumer, const char *config, int file_fd) {
    send_enable(consumer, config, file_fd);
    for (const struct reply *reply = consumer->link->replies; reply; reply = reply->next)
        if (reply->request_id == consumer->enable_id)
            ck_assert_str_eq(text_in(reply->result, 3), "");
}

struct consumer *consumer_with_session(const char *config) {
    struct consumer *consumer = consumer_open();
    consumer_enable(consumer, config, -1);
    return consumer;
}

const char *refusal_of(const char *config) {
    struct consumer *consumer = consumer_open();
    send_enable(consumer, config, -1);
    ck_assert_msg(consumer_has_ended(consumer), "accepted: %s", config);
    const char *error = consumer_wait_end(consumer);
    link_close(consumer->link);
    return error;
}

bool consumer_has_ended(struct consumer *consumer) {
    link_sync(consumer->link);
    return link_has_reply(consumer->link, consumer->enable_id);
}

const char *consumer_wait_end(struct consumer *consumer) {
    const struct tw_span response = link_collect(consumer->link, consumer->enable_id);
    ck_assert_uint_eq(number_in(response, 1), true);
    return text_in(response, 3);
}

void consumer_stop(struct consumer *consumer) {
    link_call(consumer->link, TW_RPC_DISABLE_TRACING, NOTHING);
    ck_assert_str_eq(consumer_wait_end(consumer), "");
}

uint64_t consumer_send_flush(struct consumer *consumer, uint32_t timeout_ms) {
    return link_send(consumer->link, TW_RPC_FLUSH, number_field(1, timeout_ms), -1);
}

struct tw_span consumer_read(struct consumer *consumer) {
    struct tw_bytes trace = {0};
    TW_AUTO_BYTES struct tw_bytes packet = {0};
    struct tw_wire_reader reader =
        tw_wire_reader_of(link_call(consumer->link, TW_RPC_READ_BUFFERS, NOTHING));
    for (struct tw_wire_field slice; tw_wire_next(&reader, &slice);) {
        const struct tw_span data = bytes_in(slice.bytes, 1);
        tw_bytes_append(&packet, data.data, data.size);
        if (number_in(slice.bytes, 2)) {
            tw_wire_put_bytes(&trace, 1, tw_bytes_span(&packet));
            tw_bytes_clear(&packet);
        }
    }
    ck_assert(!reader.is_malformed && packet.size == 0);
    tw_test_keep(trace.data);
    return tw_bytes_span(&trace);
}

struct tw_span consumer_stats(struct consumer *consumer) {
    return bytes_in(link_call(consumer->link, TW_RPC_GET_TRACE_STATS, NOTHING), 1);
}

struct tw_span consumer_state(struct consumer *consumer) {
    struct tw_span state = NOTHING;
    struct tw_wire_reader reader =
        tw_wire_reader_of(link_call(consumer->link, TW_RPC_QUERY_SERVICE_STATE, NOTHING));
    for (struct tw_wire_field part; tw_wire_next(&reader, &part);) {
        count_in(part.bytes, 1); /* each part must parse by itself */
        state = JOIN(state, part.bytes);
    }
    return state;
}

void consumer_observe(struct consumer *consumer, uint32_t types) {
    struct tw_span request = NOTHING;
    for (uint32_t type = 1; type <= types; type *= 2)
        if (types & type)
            request = JOIN(request, number_field(1, type));
    consumer->observe_id = link_send(consumer->link, TW_RPC_OBSERVE_EVENTS, request, -1);
    link_sync(consumer->link);
}

struct tw_span consumer_next_event(struct consumer *consumer) {
    return bytes_in(link_wait(consumer->link, consumer->observe_id).result, 1);
}

struct tw_span consumer_clone(struct consumer *consumer, struct tw_span request, int file_fd) {
    return link_collect(consumer->link,
                        link_send(consumer->link, TW_RPC_CLONE_SESSION, request, file_fd));
}

struct scene scene_with(const char *config, int file_fd) {
    struct scene scene = {.daemon = tw_start_daemon("")};
    scene.producer = producer_with_source("producer", NO_FLUSH);
    scene.consumer = consumer_open();
    consumer_enable(scene.consumer, config, file_fd);
    scene.writer = producer_started_writer(scene.producer);
    return scene;
}

const char *scene_end(struct scene scene) {
    link_close(scene.consumer->link);
    return tw_stop_daemon(scene.daemon);
}
