#include "tests/ftrace_decode/recording.h"

#include <inttypes.h>

#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"

struct tw_bytes tw_trace;
unsigned tw_n_packets_to_drop;

/* ---- In place of the SDK ---- */

static struct tw_bytes open_packet;

__typeof__(tw_packet_begin) begin_packet __asm__("__wrap_tw_packet_begin");
__typeof__(tw_packet_varint) put_varint __asm__("__wrap_tw_packet_varint");
__typeof__(tw_packet_bytes) put_bytes __asm__("__wrap_tw_packet_bytes");
__typeof__(tw_packet_end) end_packet __asm__("__wrap_tw_packet_end");

struct tw_packet *begin_packet(struct tw_data_source *source, uint64_t instance) {
    (void)source, (void)instance;
    tw_bytes_clear(&open_packet);
    tw_wire_put_varint(&open_packet, TW_PACKET_SEQUENCE_ID, 2);
    return (void *)&open_packet;
}

void put_varint(struct tw_packet *packet, uint32_t field, uint64_t value) {
    tw_wire_put_varint((void *)packet, field, value);
}

void put_bytes(struct tw_packet *packet, uint32_t field, const void *data, size_t size) {
    tw_wire_put_bytes((void *)packet, field, tw_span_of(data, size));
}

int end_packet(struct tw_packet *packet) {
    if (tw_n_packets_to_drop > 0) {
        tw_n_packets_to_drop--;
        return -ENOBUFS;
    }
    tw_wire_put_bytes(&tw_trace, TW_TRACE_PACKET, tw_bytes_span((void *)packet));
    return 0;
}

/* ---- Bundles as text ---- */

static void print_value(struct tw_bytes *out, struct tw_wire_field field) {
    if (field.bytes.data)
        tw_bytes_printf(out, "'%.*s'", TW_SPAN_FORMAT(field.bytes));
    else
        tw_bytes_printf(out, "%" PRId64, (int64_t)field.value);
}

static void print_typed(struct tw_bytes *out, struct tw_wire_field field) {
    tw_bytes_printf(out, "%u:", field.number);
    print_value(out, field);
}

static void print_generic(struct tw_bytes *out, struct tw_wire_field field) {
    struct tw_wire_reader reader = tw_wire_reader_of(field.bytes);
    struct tw_wire_field name, value;
    ck_assert(tw_wire_next(&reader, &name) && tw_wire_next(&reader, &value));
    tw_bytes_printf(out, "%.*s=", TW_SPAN_FORMAT(name.bytes));
    print_value(out, value);
}

static void print_column(struct tw_bytes *out, struct tw_wire_field field) {
    if (field.number == 5) {
        print_value(out, field);
        return;
    }
    tw_bytes_printf(out, "%u:(", field.number);
    for (const uint8_t *at = field.bytes.data, *end = at + field.bytes.size; at < end;) {
        uint64_t value = 0;
        at = tw_varint_read(at, end, &value);
        ck_assert_ptr_nonnull(at);
        tw_bytes_printf(out, "%" PRId64 "%s", (int64_t)value, at < end ? " " : ")");
    }
}

static void print_rest(struct tw_bytes *out, struct tw_wire_reader reader,
                       void (*print)(struct tw_bytes *, struct tw_wire_field)) {
    tw_bytes_printf(out, "{");
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        print(out, field);
        tw_bytes_printf(out, "%s", reader.at < reader.end ? " " : "");
    }
    ck_assert(!reader.is_malformed);
    tw_bytes_printf(out, "}");
}

static void print_event(struct tw_bytes *out, struct tw_span event) {
    struct tw_wire_reader reader = tw_wire_reader_of(event);
    struct tw_wire_field body = {0};
    while (tw_wire_next(&reader, &body) && !body.bytes.data)
        continue;
    tw_bytes_printf(out, " [%" PRIu64 " %" PRIu64 " ", tw_wire_find(event, 1).value,
                    tw_wire_find(event, 2).value);
    reader = tw_wire_reader_of(body.bytes);
    struct tw_wire_field name;
    if (body.number == 327 && tw_wire_next(&reader, &name))
        tw_bytes_printf(out, "%.*s", TW_SPAN_FORMAT(name.bytes));
    else
        tw_bytes_printf(out, "%u", body.number);
    print_rest(out, reader, body.number == 327 ? print_generic : print_typed);
    tw_bytes_printf(out, "]");
}

static void print_bundle(struct tw_bytes *out, struct tw_span bundle) {
    tw_bytes_printf(out, "%scpu%" PRIu64 " since=%" PRIu64 "%s", out->size ? "\n" : "",
                    tw_wire_find(bundle, 1).value, tw_wire_find(bundle, 10).value,
                    tw_wire_find(bundle, 3).value ? " lost" : "");
    struct tw_wire_reader reader = tw_wire_reader_of(bundle);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == 2)
            print_event(out, field.bytes);
        if (field.number == 4) {
            tw_bytes_printf(out, " compact");
            print_rest(out, tw_wire_reader_of(field.bytes), print_column);
        }
    }
    ck_assert(!reader.is_malformed);
}

const char *tw_decode(struct tw_ftrace_decoder *decoder, uint32_t cpu) {
    /* A copy of the exact size, so that a sanitizer sees any read past the end. */
    TW_AUTO_FREE void *pages = malloc(TW_MAX(tw_pages.size, 1));
    memcpy(pages, tw_bytes_span(&tw_pages).data, tw_pages.size);
    tw_bytes_clear(&tw_trace);
    const int expected = tw_n_packets_to_drop ? -ENOBUFS : 0;
    ck_assert_int_eq(tw_ftrace_decoder_write(decoder, cpu, pages, tw_pages.size), expected);

    struct tw_bytes text = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(tw_bytes_span(&tw_trace));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        print_bundle(&text, tw_wire_find(packet.bytes, TW_PACKET_FTRACE_EVENTS).bytes);
    return text.data ? tw_test_keep(text.data) : "";
}

struct tw_ftrace_decoder *tw_session_of(struct tw_ftrace_decoder_options options, const int *ids) {
    static struct tw_ftrace_decoder *decoders[8];
    static size_t n_decoders;
    ck_assert_uint_lt(n_decoders, TW_COUNT(decoders));
    struct tw_ftrace_decoder **decoder = &decoders[n_decoders++];
    ck_assert_int_eq(tw_ftrace_decoder_new(decoder, tw_formats, &options, NULL), 0);
    for (; *ids; ids++)
        ck_assert_int_eq(tw_ftrace_decoder_select(*decoder, *ids), 0);
    return *decoder;
}
