#include "tests/service/rig/message.h"

#include "common/config/config.h"
#include "common/wire/writer.h"

enum {
    TEST_PAYLOAD = 900,
    PREVIOUS_DROPPED = 42
};

static struct tw_span keep(struct tw_bytes *bytes) {
    if (bytes->failed)
        ck_abort_msg("out of memory");
    tw_test_keep(bytes->data);
    return tw_bytes_span(bytes);
}

struct tw_span number_field(uint32_t field, uint64_t value) {
    struct tw_bytes out = {0};
    tw_wire_put_varint(&out, field, value);
    return keep(&out);
}

struct tw_span bytes_field(uint32_t field, struct tw_span value) {
    struct tw_bytes out = {0};
    tw_wire_put_bytes(&out, field, value);
    return keep(&out);
}

struct tw_span text_field(uint32_t field, const char *text) {
    return bytes_field(field, tw_span_of_text(text));
}

struct tw_span join_spans(const struct tw_span *parts, size_t count) {
    struct tw_bytes out = {0};
    for (size_t i = 0; i < count; i++)
        tw_bytes_append(&out, parts[i].data, parts[i].size);
    return keep(&out);
}

uint64_t number_in(struct tw_span message, uint32_t field) {
    return tw_wire_find(message, field).value;
}

struct tw_span bytes_in(struct tw_span message, uint32_t field) {
    return tw_wire_find(message, field).bytes;
}

const char *text_in(struct tw_span message, uint32_t field) {
    const struct tw_span text = bytes_in(message, field);
    return tw_text("%.*s", TW_SPAN_FORMAT(text));
}

struct tw_wire_field nth_in(struct tw_span message, uint32_t field, size_t index) {
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    struct tw_wire_field found = {0};
    while (tw_wire_next(&reader, &found))
        if (found.number == field && index-- == 0)
            return found;
    ck_abort_msg("too few of field %u", field);
    return found;
}

size_t count_in(struct tw_span message, uint32_t field) {
    size_t count = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    for (struct tw_wire_field found; tw_wire_next(&reader, &found);)
        count += found.number == field;
    if (reader.is_malformed)
        ck_abort_msg("malformed message");
    return count;
}

struct tw_span config_of(const char *text) {
    struct tw_bytes binary = {0};
    TW_AUTO_BYTES struct tw_bytes warnings = {0};
    struct tw_error error;
    if (tw_config_load_text(tw_span_of_text(text), "config", &binary, &warnings, &error) < 0)
        ck_abort_msg("%s", error.text);
    return keep(&binary);
}

static struct tw_span padding_for(const char *label, size_t size) {
    uint8_t *padding = tw_test_keep(malloc(size + 1));
    const size_t length = strlen(label);
    for (size_t i = 0; i < size; i++)
        padding[i] = (uint8_t)((size_t)label[i % length] + i / 251);
    return tw_span_of(padding, size);
}

struct tw_span packet_of(const char *label, size_t padding) {
    return bytes_field(TEST_PAYLOAD,
                       JOIN(text_field(1, label), bytes_field(5, padding_for(label, padding))));
}

const char *labels_in(struct tw_span trace) {
    struct tw_bytes labels = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(trace);
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);) {
        const struct tw_span payload = bytes_in(packet.bytes, TEST_PAYLOAD);
        if (!payload.data)
            continue;
        const char *label = text_in(payload, 1);
        const struct tw_span padding = bytes_in(payload, 5);
        if (!tw_span_equal(padding, padding_for(label, padding.size)))
            ck_abort_msg("packet %s is damaged", label);
        tw_bytes_printf(&labels, "%s%s%s", labels.size ? " " : "",
                        number_in(packet.bytes, PREVIOUS_DROPPED) ? "!" : "", label);
    }
    ck_assert(!reader.is_malformed);
    return (const char *)keep(&labels).data;
}

struct tw_span packet_labelled(struct tw_span trace, const char *label) {
    struct tw_wire_reader reader = tw_wire_reader_of(trace);
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        if (tw_span_is(bytes_in(bytes_in(packet.bytes, TEST_PAYLOAD), 1), label))
            return packet.bytes;
    ck_abort_msg("no packet %s", label);
    return NOTHING;
}

struct tw_span payloads_in(struct tw_span trace, uint32_t field) {
    struct tw_bytes payloads = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(trace);
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        if (bytes_in(packet.bytes, field).data)
            tw_wire_put_bytes(&payloads, 1, bytes_in(packet.bytes, field));
    return keep(&payloads);
}

struct tw_span file_content(const char *path) {
    size_t size;
    const char *data = tw_read_file(path, &size);
    return tw_span_of(data, size);
}
