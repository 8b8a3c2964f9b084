/* The hand-unrolled encoding of an argument, read back by the general reader. */
#include "producer/sdk/track/encode.h"
#include "common/wire/reader.h"
#include "tests/support/test.h"

enum {
    LIMIT = TW_SHORT_EVENT_BYTES - TW_ARGUMENT_OVERHEAD_BYTES,
    UNTOUCHED = 0xee,
};

static const enum tw_width widths[] = {TW_SHORT, TW_LONG};

static uint8_t room[4 * TW_SHORT_EVENT_BYTES];

/* Of exactly this size and with no two bytes alike, so that a stray read or a misplaced one shows.
 */
static struct tw_span text_of(size_t size, uint8_t first) {
    uint8_t *text = tw_test_keep(malloc(size + 1));
    for (size_t i = 0; i < size; i++)
        text[i + 1] = (uint8_t)(first + i);
    return tw_span_of(text + 1, size);
}

/* The annotation's fields, or nothing if it was refused. */
static struct tw_span encode(const struct tw_arg *arg, enum tw_width width) {
    memset(room, UNTOUCHED, sizeof room);
    const uint8_t *end = tw_encode_argument(room, room + LIMIT, arg, width);
    ck_assert(width == TW_LONG || room[TW_SHORT_EVENT_BYTES] == UNTOUCHED);
    if (!end)
        return (struct tw_span){0};
    ck_assert(*end == UNTOUCHED && (uint64_t)(end - room) <= tw_encode_argument_bound(arg));
    return tw_wire_find(tw_span_of(room, (size_t)(end - room)), TW_EVENT_ARGUMENT).bytes;
}

TW_TEST_ROWS(names_and_strings_of_every_size_come_back, TW_COUNT(widths)) {
    for (uint32_t name_size = 0; name_size <= TW_SHORT_EVENT_BYTES; name_size++) {
        const struct tw_span name = text_of(name_size, 1);
        for (size_t size = 0; size <= TW_SHORT_EVENT_BYTES; size += name_size < 20 ? 1 : 31) {
            const struct tw_span text = text_of(size, 100);
            const struct tw_span fields =
                encode(&(struct tw_arg){(const char *)name.data, text.data, size, name_size,
                                        TW_ARG_STRING},
                       widths[row]);
            const bool must_fit = widths[row] == TW_LONG || name_size + size + 4 <= LIMIT;
            ck_assert(must_fit == (fields.data != NULL));
            ck_assert(!must_fit ||
                      (tw_span_equal(tw_wire_find(fields, TW_ANNOTATION_NAME).bytes, name) &&
                       tw_span_equal(tw_wire_find(fields, TW_ANNOTATION_STRING).bytes, text)));
        }
    }
}

TW_TEST_ROWS(numbers_of_every_width_come_back, TW_COUNT(widths)) {
    static const uint32_t kinds[][2] = {
        {TW_ARG_INT, TW_ANNOTATION_INT},         {TW_ARG_UINT, TW_ANNOTATION_UINT},
        {TW_ARG_BOOL, TW_ANNOTATION_BOOL},       {TW_ARG_DOUBLE, TW_ANNOTATION_DOUBLE},
        {TW_ARG_POINTER, TW_ANNOTATION_POINTER},
    };
    for (size_t kind = 0; kind < TW_COUNT(kinds); kind++) {
        for (unsigned i = 0; i < 2 * 64; i++) {
            const uint64_t bits = (UINT64_C(1) << i / 2) - i % 2;
            const struct tw_arg arg = tw_arg_bits_("rows", kinds[kind][0], bits);
            const struct tw_wire_field value =
                tw_wire_find(encode(&arg, widths[row]), kinds[kind][1]);
            ck_assert_uint_eq(value.number, kinds[kind][1]);
            ck_assert_uint_eq(value.value, bits);
        }
    }
}

TW_TEST(the_short_form_leaves_other_kinds_to_the_detailed_path) {
    for (uint32_t type = TW_ARG_NONE; type <= TW_ARG_UNIT + 1; type++) {
        const struct tw_arg arg = {.name = "", .data = "", .type = type};
        ck_assert(tw_arg_is_annotation(&arg) == (encode(&arg, TW_SHORT).data != NULL));
    }
}
