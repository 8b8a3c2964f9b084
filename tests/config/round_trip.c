/* Seeded random configs over the whole schema, with protoc as the second opinion. */
#include <endian.h>

#include "common/config/schema.h"
#include "common/wire/writer.h"
#include "tests/config/helpers.h"

static uint64_t random_bits(void) {
    return (uint64_t)mrand48() << 32 ^ (uint32_t)mrand48();
}

static size_t random_below(size_t limit) {
    return (size_t)(random_bits() % limit);
}

static void put_string(struct tw_bytes *out, const struct tw_schema_field *field) {
    static const char *const pieces[] = {"a",  "7",    "\"", "'", "\\", "\n",
                                         "\r", "\x1b", "#",  "é", "😀"};
    const size_t begun = tw_wire_begin(out, field->number);
    for (size_t n = random_below(8); n > 0; n--) {
        const uint8_t byte = (uint8_t)random_bits();
        if (field->type == TW_SCHEMA_BYTES)
            tw_bytes_append(out, &byte, 1);
        else
            tw_bytes_printf(out, "%s", pieces[byte % TW_COUNT(pieces)]);
    }
    tw_wire_end(out, begun);
}

static void put_double(struct tw_bytes *out, const struct tw_schema_field *field) {
    const uint8_t tag = (uint8_t)TW_TAG(field->number, TW_WIRE_FIXED64);
    const uint64_t finite = htole64(random_bits() & ~(UINT64_C(1) << 52));
    tw_bytes_append(out, &tag, 1);
    tw_bytes_append(out, &finite, sizeof finite);
}

static uint64_t random_number(const struct tw_schema_field *field) {
    const uint64_t bits = random_bits() >> (random_below(2) ? 0 : random_below(64));
    switch (field->type) {
    case TW_SCHEMA_BOOL:
        return bits & 1;
    case TW_SCHEMA_ENUM:
        return (uint64_t)field->enumeration->constants[bits % field->enumeration->n_constants]
            .number;
    case TW_SCHEMA_INT32:
        return (uint64_t)(int64_t)(int32_t)bits;
    case TW_SCHEMA_UINT32:
        return (uint32_t)bits;
    default:
        return bits;
    }
}

static void put_fields(struct tw_bytes *out, const struct tw_schema_message *type);

static void put_value(struct tw_bytes *out, const struct tw_schema_field *field) {
    if (field->type == TW_SCHEMA_MESSAGE) {
        const size_t begun = tw_wire_begin(out, field->number);
        put_fields(out, field->message);
        tw_wire_end(out, begun);
    } else if (field->type == TW_SCHEMA_STRING || field->type == TW_SCHEMA_BYTES) {
        put_string(out, field);
    } else if (field->type == TW_SCHEMA_DOUBLE) {
        put_double(out, field);
    } else if (field->type != TW_SCHEMA_UNDECLARED) {
        tw_wire_put_varint(out, field->number, random_number(field));
    }
}

/* Every field is set, except that each oneof gets at most one of its own. */
static void put_fields(struct tw_bytes *out, const struct tw_schema_message *type) {
    bool is_taken[UINT8_MAX + 1] = {false};
    for (size_t i = 0; i < type->n_fields; i++) {
        const struct tw_schema_field *field = &type->fields[i];
        if (field->oneof && (is_taken[field->oneof] || random_below(2)))
            continue;
        is_taken[field->oneof] = true;
        for (size_t n = field->is_repeated ? 1 + random_below(3) : 1; n > 0; n--)
            put_value(out, field);
    }
}

static struct tw_span random_config(void) {
    struct tw_bytes binary = {0};
    put_fields(&binary, tw_schema_trace_config);
    return tw_span_of(tw_test_keep(binary.data), binary.size);
}

TW_TEST(we_and_protoc_read_what_either_prints) {
    srand48((long)tw_test_seed());
    for (unsigned i = tw_test_repetitions(200); i > 0; i--) {
        const struct tw_span binary = random_config();
        const char *printed = tw_print(binary);
        const struct tw_span ours = tw_span_of(printed, strlen(printed));
        ck_assert_ptr_null(strchr(printed, '\x1b'));
        TW_ASSERT_SAME_CONFIG(tw_load(binary).binary, binary);
        TW_ASSERT_SAME_CONFIG(tw_load(ours).binary, binary);
        TW_ASSERT_SAME_CONFIG(tw_protoc("encode", ours), binary);
        TW_ASSERT_SAME_CONFIG(tw_load(tw_protoc("decode", binary)).binary, binary);
    }
}

TW_TEST(a_packed_list_prints_as_its_elements) {
    const struct tw_span packed =
        tw_span_of_text("\x12\x0a\x0a\x08\xe2\x06\x05\x12\x03\x01\x80\x01");
    TW_ASSERT_SAME_CONFIG(
        tw_encode(tw_print(packed)),
        tw_encode("data_sources { config { gpu_counter_config { counter_ids: [1, 128] } } }"));
}

/* The copy is exactly as long as the input, so that a sanitizer sees any read past its end. */
static void check_damaged(struct tw_span intact) {
    ck_assert_uint_gt(intact.size, 0);
    const size_t size = random_below(2) ? intact.size : 1 + random_below(intact.size);
    TW_AUTO_FREE uint8_t *damaged = malloc(size);
    memcpy(damaged, intact.data, size);
    for (size_t n = random_below(3); n > 0; n--)
        damaged[random_below(size)] = intact.data[random_below(intact.size)];

    TW_AUTO_BYTES struct tw_bytes binary = {0}, text = {0};
    struct tw_error error = {0};
    if (tw_config_load(tw_span_of(damaged, size), "a.cfg", &binary, NULL, &error) == 0)
        ck_assert_int_eq(tw_config_print(tw_bytes_span(&binary), &text, &error), 0);
    else
        ck_assert_msg(strncmp(error.text, "a.cfg", 5) == 0 && binary.size == 0, "%s", error.text);
}

TW_TEST(a_damaged_config_is_refused_or_gives_a_whole_one) {
    srand48((long)tw_test_seed());
    const struct tw_span binary = random_config(), text = tw_span_of_text(tw_print(binary));
    for (unsigned i = tw_test_repetitions(5000); i > 0; i--) {
        check_damaged(binary);
        check_damaged(text);
    }
}
