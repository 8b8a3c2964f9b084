#include "tests/sources/rig.h"

#include <stdio.h>

void host_init(struct tw_options options) {
    options.size = sizeof options;
    options.wait_ms = TW_TEST_PATIENCE_MS;
    ck_assert_int_eq(tw_init(&options), 0);
}

struct tw_data_source *host_register(struct tw_data_source_options options) {
    struct tw_data_source *source;
    options.size = sizeof options;
    options.name = options.name ? options.name : SOURCE;
    ck_assert_int_eq(tw_data_source_register(&source, &options), 0);
    return source;
}

size_t count_instances(struct tw_data_source *source) {
    size_t count = 0;
    for (uint64_t instance = 0; (instance = tw_data_source_next(source, instance));)
        count++;
    return count;
}

struct consumer *start_session(const char *config) {
    struct consumer *consumer = consumer_open();
    consumer_observe(consumer, 2);
    consumer_enable(consumer, config, -1);
    consumer_next_event(consumer);
    return consumer;
}

int write_to(struct tw_data_source *source, uint64_t instance, const char *label) {
    struct tw_packet *packet = tw_packet_begin(source, instance);
    if (!packet)
        return -1;
    tw_packet_open(packet, 900);
    tw_packet_string(packet, 1, label);
    return tw_packet_end(packet);
}

void write_to_all(struct tw_data_source *source, const char *label) {
    for (uint64_t instance = 0; (instance = tw_data_source_next(source, instance));)
        write_to(source, instance, label);
}

struct tw_span finish_session(struct consumer *consumer) {
    consumer_stop(consumer);
    const struct tw_span trace = consumer_read(consumer);
    link_close(consumer->link);
    return trace;
}

const char *finish_with_labels(struct consumer *consumer) {
    const char *labels = labels_in(finish_session(consumer));
    return labels + (*labels == '!');
}

struct tw_reported finish_with_report(struct consumer *consumer) {
    const struct tw_span trace = finish_session(consumer);
    FILE *file = fopen("t.pftrace", "we");
    ck_assert(file && fwrite(trace.data, 1, trace.size, file) == trace.size && fclose(file) == 0);
    return tw_run_report("t.pftrace");
}

const char *notices_of(struct consumer *consumer) {
    const struct tw_span summary = bytes_in(consumer_stats(consumer), 8400);
    const char *text = "";
    for (size_t i = 0; i < count_in(summary, 5); i++)
        text = tw_text("%s%s\n", text, text_in(nth_in(summary, 5, i).bytes, 1));
    return text;
}
