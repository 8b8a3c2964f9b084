#include "tests/service/rig/scenario.h"

#include <fcntl.h>

const char *end_scenario(struct tw_process daemon) {
    link_close_all();
    return tw_stop_daemon(daemon);
}

void ack_next(struct producer *producer, enum command kind) {
    link_call(producer->link, kind == START ? TW_RPC_NOTIFY_STARTED : TW_RPC_NOTIFY_STOPPED,
              number_field(1, number_in(producer_next(producer, kind), 1)));
}

const char *first_session_state(struct consumer *consumer) {
    return text_in(nth_in(consumer_state(consumer), 6, 0).bytes, 3);
}

uint64_t count_sessions(struct consumer *consumer) {
    return number_in(consumer_state(consumer), 3);
}

static const char *add_word(const char *text, const char *word) {
    return tw_text("%s%s%s", text, *text ? " " : "", word);
}

const char *observed_events(struct consumer *consumer) {
    const char *text = "";
    link_sync(consumer->link);
    while (link_has_reply(consumer->link, consumer->observe_id)) {
        const struct tw_span events = consumer_next_event(consumer);
        for (size_t i = 0; i < count_in(events, 1); i++) {
            const struct tw_span change = nth_in(events, 1, i).bytes;
            text = add_word(text, tw_text("%s:%s", text_in(change, 1),
                                          number_in(change, 3) == 2 ? "started" : "stopped"));
        }
        if (number_in(events, 2))
            text = add_word(text, "all");
        if (count_in(events, 3))
            text = add_word(text, "hit");
    }
    return text;
}

const char *service_events_in(struct tw_span trace) {
    static const char *const names[] = {
        [1] = "all_started", [2] = "started",    [3] = "flushed", [4] = "read",   [5] = "disabled",
        [7] = "slow_start",  [8] = "slow_flush", [9] = "flush",   [10] = "clone", [11] = "cloned"};
    const char *text = "";
    const struct tw_span events = payloads_in(trace, 69);
    for (size_t i = 0; i < count_in(events, 1); i++)
        for (uint32_t field = 1; field < TW_COUNT(names); field++)
            if (names[field] && count_in(nth_in(events, 1, i).bytes, field))
                text = add_word(text, names[field]);
    return text;
}

size_t packets_with(struct tw_span trace, uint32_t field) {
    return count_in(payloads_in(trace, field), 1);
}

struct tw_span first_payload(struct tw_span trace, uint32_t field) {
    return nth_in(payloads_in(trace, field), 1, 0).bytes;
}

const char *notices_of(struct consumer *consumer) {
    const struct tw_span summary = bytes_in(consumer_stats(consumer), 8400);
    const char *text = "";
    for (size_t i = 0; i < count_in(summary, 5); i++)
        text = add_word(text, text_in(nth_in(summary, 5, i).bytes, 1));
    return text;
}

struct consumer *consumer_with_clone(struct tw_span request, int file_fd) {
    struct consumer *consumer = consumer_open();
    const struct tw_span response = consumer_clone(consumer, request, file_fd);
    ck_assert_str_eq(text_in(response, 2), "");
    ck_assert_uint_eq(number_in(response, 1), true);
    return consumer;
}

int new_trace_file(const char *path) {
    const int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ck_assert_int_ge(fd, 0);
    return fd;
}

bool file_has(const char *path, const char *label) {
    const struct tw_span content = file_content(path);
    return memmem(content.data, content.size, label, strlen(label)) != NULL;
}
