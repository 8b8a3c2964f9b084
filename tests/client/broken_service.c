/* The library, and the CLI above it, against a service that is absent, silent or talks nonsense.
 * The test plays the service. */
#include <errno.h>
#include <poll.h>
#include <tracewire-consumer.h>

#include "common/base/random.h"
#include "common/ipc/frame.h"
#include "common/ipc/socket.h"
#include "common/wire/writer.h"
#include "tests/support/process.h"

struct tally {
    int n_calls;
    int code;
    const char *message;
    struct tw_span data;
};

static void note(void *user, const struct tw_consumer_result *result) {
    struct tally *tally = user;
    const struct tw_span data = tw_span_of(result->data, result->data_size);
    *tally = (struct tally){tally->n_calls + 1, result->code, tw_text("%s", result->message),
                            tw_span_of(tw_test_keep(tw_span_to_text(data)), data.size)};
}

static int listen_as_service(void) {
    struct tw_address address;
    ck_assert_int_eq(tw_address_parse(&address, tw_consumer_socket_name()), 0);
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&address.un, address.size), 0);
    ck_assert_int_eq(listen(fd, 8), 0);
    return fd;
}

static void send_all(int fd, struct tw_span data) {
    ck_assert_int_eq(send(fd, data.data, data.size, MSG_NOSIGNAL), (ssize_t)data.size);
}

/* Offers ConsumerPort and refuses our own port, as traced does. */
static void put_greeting(struct tw_bytes *out) {
    perfetto_Method methods[TW_RPC_CLONE_SESSION - TW_RPC_ENABLE_TRACING + 1];
    for (uint32_t i = 0; i < TW_COUNT(methods); i++)
        methods[i] = (perfetto_Method){true, i + 1,
                                       tw_span_of_text(tw_method_name(TW_RPC_ENABLE_TRACING + i))};
    perfetto_Frame frame = {.has_bind_reply = true,
                            .bind_reply = {.methods = methods, .methods_count = TW_COUNT(methods)}};
    TW_SET(frame, request_id, 1);
    TW_SET(frame.bind_reply, success, true);
    TW_SET(frame.bind_reply, service_id, 1);
    tw_frame_put(out, &frame);
    tw_frame_put(out, &(perfetto_Frame){true, 2, .has_bind_reply = true});
}

enum {
    FIRST_CALL = 3 /* the request id that follows the two binds */
};

static void put_state_part(struct tw_bytes *out, enum tw_reply_kind kind, const char *part) {
    const struct tw_open_reply reply = tw_frame_begin_reply(out, FIRST_CALL, kind);
    tw_wire_put_bytes(out, 1, tw_span_of_text(part));
    tw_frame_end_reply(out, reply);
}

static struct tw_consumer *new_consumer(struct tw_consumer_options options) {
    struct tw_consumer *consumer;
    options.size = sizeof options;
    ck_assert_int_eq(tw_consumer_new(&consumer, &options), 0);
    return consumer;
}

/* As an application's own event loop would. */
static void run_until_called(struct tw_consumer *consumer, const struct tally *tally) {
    while (tally->n_calls == 0) {
        struct pollfd ready = {.fd = tw_consumer_fd(consumer), .events = POLLIN};
        ck_assert_int_eq(poll(&ready, 1, TW_TEST_PATIENCE_MS), 1);
        tw_consumer_dispatch(consumer, 0);
    }
}

/* Returns the service's end of a connection on which a query is waiting for its answer. */
static int accept_query(struct tw_consumer *consumer, struct tally *answer) {
    TW_AUTO_CLOSE int listener = listen_as_service();
    ck_assert_int_eq(tw_consumer_get_state(consumer, note, answer), 0);
    tw_consumer_dispatch(consumer, 0);
    const int fd = accept(listener, NULL, NULL);
    TW_AUTO_BYTES struct tw_bytes greeting = {0};
    put_greeting(&greeting);
    send_all(fd, tw_bytes_span(&greeting));
    ck_assert_int_eq(tw_consumer_dispatch(consumer, 0), 0);
    unlink(tw_consumer_socket_name());
    return fd;
}

TW_TEST(with_no_daemon_every_operation_fails_and_the_error_is_reported_once) {
    struct tally error = {0}, queued = {0};
    struct tw_consumer *consumer =
        new_consumer((struct tw_consumer_options){.user = &error, .on_error = note});
    ck_assert_int_eq(tw_consumer_get_state(consumer, note, &queued), 0);
    ck_assert_int_eq(queued.n_calls, 0);
    ck_assert_int_eq(tw_consumer_get_state(consumer, NULL, NULL), -ECONNREFUSED);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), -ECONNREFUSED);
    TW_ASSERT_CONTAINS(tw_consumer_last_result(consumer)->message, "start tracewired");
    tw_consumer_free(consumer);
    ck_assert(queued.n_calls == 1 && queued.code == -ECONNREFUSED);
    ck_assert(error.n_calls == 1 && error.code == -ECONNREFUSED);
    TW_ASSERT_CONTAINS(error.message, tw_consumer_socket_name());
}

TW_TEST(a_silent_service_times_out) {
    listen_as_service();
    struct tw_consumer *consumer =
        new_consumer((struct tw_consumer_options){.connect_timeout_ms = 20});
    ck_assert_int_eq(tw_consumer_get_state(consumer, NULL, NULL), -ETIMEDOUT);
    tw_consumer_free(consumer);
}

TW_TEST(freeing_cancels_what_is_unfinished) {
    struct tally answer = {0};
    struct tw_consumer *consumer = new_consumer((struct tw_consumer_options){0});
    accept_query(consumer, &answer);
    tw_consumer_free(consumer);
    ck_assert(answer.n_calls == 1 && answer.code == -ECANCELED);
}

TW_TEST(an_answer_in_parts_is_joined_however_its_bytes_arrive) {
    struct tally answer = {0};
    struct tw_consumer *consumer = new_consumer((struct tw_consumer_options){0});
    TW_AUTO_CLOSE int service = accept_query(consumer, &answer);
    TW_AUTO_BYTES struct tw_bytes replies = {0};
    put_state_part(&replies, TW_REPLY_MORE, "first ");
    tw_bytes_append(&replies, "\0\0\0\0", 4); /* an empty frame */
    put_state_part(&replies, TW_REPLY_LAST, "second");
    put_state_part(&replies, TW_REPLY_LAST, "after the last");
    for (size_t i = 0; i < replies.size; i++) {
        send_all(service, tw_span_of(replies.data + i, 1));
        ck_assert_int_eq(tw_consumer_dispatch(consumer, 0), 0);
    }
    ck_assert(answer.n_calls == 1 && tw_span_is(answer.data, "first second"));
    tw_consumer_free(consumer);
}

TW_TEST(damaged_replies_finish_an_operation_exactly_once) {
    uint64_t random = tw_test_seed();
    for (unsigned run = 0; run < tw_test_repetitions(3000); run++) {
        struct tally answer = {0};
        struct tw_consumer *consumer = new_consumer((struct tw_consumer_options){0});
        const int service = accept_query(consumer, &answer);
        TW_AUTO_BYTES struct tw_bytes replies = {0};
        put_state_part(&replies, TW_REPLY_MORE, "first");
        put_state_part(&replies, TW_REPLY_LAST, "second");
        for (int i = 0; i < 3; i++)
            replies.data[tw_random_below(&random, replies.size)] = (uint8_t)tw_random_next(&random);
        send_all(service, tw_bytes_span(&replies));
        close(service);
        run_until_called(consumer, &answer);
        tw_consumer_free(consumer);
        ck_assert_int_eq(answer.n_calls, 1);
        ck_assert((answer.code == 0) == (answer.message[0] == '\0'));
    }
}

static void reply_and_dispatch(struct tw_consumer *consumer, int service, uint64_t request_id,
                               enum tw_reply_kind kind, struct tw_span first_field) {
    TW_AUTO_BYTES struct tw_bytes out = {0};
    const struct tw_open_reply reply = tw_frame_begin_reply(&out, request_id, kind);
    tw_wire_put_bytes(&out, 1, first_field);
    tw_frame_end_reply(&out, reply);
    send_all(service, tw_bytes_span(&out));
    ck_assert_int_eq(tw_consumer_dispatch(consumer, 0), 0);
}

TW_TEST(a_flood_of_events_is_kept_up_to_a_limit_and_the_gap_is_reported) {
    enum {
        OBSERVE_CALL = FIRST_CALL + 1,
        OBSERVE_ECHO = FIRST_CALL + 2,
        SETUP_ECHO = FIRST_CALL + 5,
        EVENT_BYTES = 1 << 16
    };
    struct tally other = {0}, seen = {0};
    struct tw_consumer *consumer =
        new_consumer((struct tw_consumer_options){.user = &seen, .on_events = note});
    TW_AUTO_CLOSE int service = accept_query(consumer, &other);
    const struct tw_consumer_setup_options setup = {.size = sizeof setup,
                                                    .config_text = "buffers { size_kb: 4 }"};
    tw_consumer_observe(consumer, TW_CONSUMER_EVENT_INSTANCES, note, &other);
    tw_consumer_setup(consumer, &setup, note, &other);
    tw_consumer_dispatch(consumer, 0);
    reply_and_dispatch(consumer, service, OBSERVE_ECHO, TW_REPLY_LAST, tw_span_of_text(""));
    reply_and_dispatch(consumer, service, OBSERVE_ECHO + 1, TW_REPLY_LAST, tw_span_of_text(""));
    reply_and_dispatch(consumer, service, SETUP_ECHO, TW_REPLY_LAST, tw_span_of_text(""));
    reply_and_dispatch(consumer, service, SETUP_ECHO + 1, TW_REPLY_LAST, tw_span_of_text(""));
    ck_assert(other.n_calls == 2 && other.code == 0);

    TW_AUTO_BYTES struct tw_bytes event = {0};
    tw_wire_put_bytes(&event, 1, tw_span_of_text(tw_text("%*s", EVENT_BYTES, "")));
    for (int i = 0; i < 300; i++)
        reply_and_dispatch(consumer, service, OBSERVE_CALL, TW_REPLY_MORE, tw_bytes_span(&event));
    ck_assert_int_eq(seen.n_calls, 300);
    int n_kept = 0;
    while (tw_consumer_next_event(consumer, NULL, NULL) == 0)
        n_kept++;
    ck_assert_int_eq(tw_consumer_last_result(consumer)->code, -ENOBUFS);
    ck_assert_int_eq(n_kept, (16 << 20) / EVENT_BYTES);
    reply_and_dispatch(consumer, service, OBSERVE_CALL, TW_REPLY_MORE, tw_bytes_span(&event));
    ck_assert_int_eq(tw_consumer_next_event(consumer, NULL, NULL), 0);
    ck_assert_uint_eq(tw_consumer_last_result(consumer)->data_size, event.size);
    tw_consumer_free(consumer);
}

static const struct {
    bool follows_greeting;
    const char *bytes;
    size_t size;
    const char *cause;
} nonsense[] = {
    {false, "HTTP/1.1 400 Bad Request\r\n", 26, "malformed frame"},
    {false, "\2\0\0\0\x10\x07", 6, "malformed greeting"},
    {false, "\4\0\0\0\x10\x01\x22\x00", 8, "producer socket"},
    {true, "\3\0\0\0\xff\xff\xff", 7, "malformed frame"},
    {true, "\xff\xff\xff\x7f", 4, "malformed frame"},
    {true, "\x40\0\0\0\x10", 5, "lost the connection"},
};

TW_TEST_ROWS(record_names_a_malformed_frame_and_keeps_the_old_file, TW_COUNT(nonsense)) {
    TW_AUTO_CLOSE int listener = listen_as_service();
    tw_write_file("old", "precious");
    const struct tw_process cli = tw_spawn("exec tracewire record -o old");
    TW_AUTO_CLOSE int service = accept(listener, NULL, NULL);
    TW_AUTO_BYTES struct tw_bytes out = {0};
    if (nonsense[row].follows_greeting)
        put_greeting(&out);
    tw_bytes_append(&out, nonsense[row].bytes, nonsense[row].size);
    send_all(service, tw_bytes_span(&out));
    shutdown(service, SHUT_WR);
    const struct tw_outcome outcome = TW_ASSERT_STATUS(tw_wait(cli), 1);
    TW_ASSERT_CONTAINS(outcome.err, nonsense[row].cause);
    TW_ASSERT_CONTAINS(outcome.err, tw_consumer_socket_name());
    ck_assert_str_eq(tw_read_file("old", NULL), "precious");
}

TW_TEST(options_from_a_later_version_are_refused_only_if_used) {
    struct {
        struct tw_consumer_options known;
        uint64_t later;
    } options = {.known.size = sizeof options};
    struct tw_consumer *consumer;
    ck_assert_int_eq(tw_consumer_new(&consumer, &options.known), 0);
    tw_consumer_free(consumer);
    options.later = 1;
    ck_assert_int_eq(tw_consumer_new(&consumer, &options.known), -ENOTSUP);
    options.later = 0;
    options.known.flags = 1 << 20;
    ck_assert_int_eq(tw_consumer_new(&consumer, &options.known), -ENOTSUP);
}
