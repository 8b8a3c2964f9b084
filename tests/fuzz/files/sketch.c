#include "tests/fuzz/files/sketch.h"

#include "common/wire/writer.h"
#include "tests/fuzz/fuzz.h"

enum {
    MAX_DEPTH = 200,
    MAX_FIELD = (1 << 29) - 1,
};

static uint64_t take_number(char **at) {
    return strtoull(*at, at, 10);
}

static void encode_packed(struct tw_bytes *out, char **at) {
    for (const char *before = NULL; before != *at;) {
        before = *at;
        uint8_t varint[10];
        const uint8_t *end = tw_varint_write(varint, take_number(at));
        if (before != *at)
            tw_bytes_append(out, varint, (size_t)(end - varint));
    }
}

/* Up to the closing brace or the end. */
static void encode_fields(struct tw_bytes *out, char **at, unsigned depth) {
    for (;;) {
        const uint64_t field = take_number(at);
        const char kind = **at;
        *at += kind != '\0';
        if (kind == '\0' || kind == '}')
            return;
        if (field == 0 || field > MAX_FIELD)
            continue;
        if (kind == ':') {
            tw_wire_put_varint(out, (uint32_t)field, take_number(at));
        } else if (kind == '=') {
            tw_wire_put_fixed64(out, (uint32_t)field, take_number(at));
        } else if (kind == '"') {
            const size_t length = strcspn(*at, "\"");
            tw_wire_put_bytes(out, (uint32_t)field, tw_span_of(*at, length));
            *at += length + ((*at)[length] != '\0');
        } else if (kind == '[' || (kind == '{' && depth < MAX_DEPTH)) {
            const size_t begun = tw_wire_begin(out, (uint32_t)field);
            if (kind == '[')
                encode_packed(out, at);
            else
                encode_fields(out, at, depth + 1);
            tw_wire_end(out, begun);
        }
    }
}

void tw_sketch_encode(struct tw_bytes *out, struct tw_span input) {
    if (input.size == 0 || input.data[0] != '#') {
        tw_bytes_append(out, input.data, input.size);
        return;
    }
    TW_AUTO_FREE char *text = tw_span_to_text(input);
    TW_FUZZ_CHECK(text);
    for (char *at = text; *at;)
        encode_fields(out, &at, 0);
}

void tw_sketch_add_seeds(const char *sketch) {
    TW_AUTO_BYTES struct tw_bytes encoded = {0};
    tw_sketch_encode(&encoded, tw_span_of_text(sketch));
    tw_fuzz_add_seed(tw_span_of_text(sketch));
    tw_fuzz_add_seed(tw_bytes_span(&encoded));
}
