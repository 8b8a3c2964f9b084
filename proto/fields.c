#include "proto/fields.h"

#include <pb_common.h>
#include <pb_decode.h>
#include <pb_encode.h>
#include <stdlib.h>

static bool read_input(pb_istream_t *stream, pb_byte_t *out, size_t size) {
    memcpy(out, stream->state, size);
    stream->state = (uint8_t *)stream->state + size;
    return true;
}

pb_istream_t tw_field_stream(struct tw_span input) {
    return (pb_istream_t){
        .callback = read_input, .state = (void *)input.data, .bytes_left = input.size};
}

static bool decode_span(pb_istream_t *input, struct tw_span *span) {
    /* nanopb hands over a value of any other wire type in a stream on its own stack. */
    if (input->callback != read_input)
        return false;
    *span = tw_span_of(input->state, input->bytes_left);
    input->state = (uint8_t *)input->state + input->bytes_left;
    input->bytes_left = 0;
    return true;
}

static bool encode_span(pb_ostream_t *output, const pb_field_t *field, const struct tw_span *span) {
    return !span->data || (pb_encode_tag(output, PB_WT_STRING, field->tag) &&
                           pb_encode_string(output, span->data, span->size));
}

static bool decode_number(pb_istream_t *input, struct tw_numbers *numbers) {
    uint64_t value;
    if (!pb_decode_varint(input, &value))
        return false;
    const bool is_full = (numbers->count & (numbers->count - 1)) == 0; /* sizes are powers of two */
    if (is_full) {
        uint64_t *items = reallocarray(numbers->items, numbers->count * 2 + 1, sizeof *items);
        if (!items)
            return false;
        numbers->items = items;
    }
    numbers->items[numbers->count++] = value;
    return true;
}

static bool encode_numbers(pb_ostream_t *output, const pb_field_t *field,
                           const struct tw_numbers *numbers) {
    for (size_t i = 0; i < numbers->count; i++)
        if (!pb_encode_tag(output, PB_WT_VARINT, field->tag) ||
            !pb_encode_varint(output, numbers->items[i]))
            return false;
    return true;
}

static bool holds_numbers(const pb_field_t *field) {
    return PB_LTYPE(field->type) <= PB_LTYPE_LAST_PACKABLE;
}

bool tw_field_callback(pb_istream_t *input, pb_ostream_t *output, const pb_field_t *field) {
    if (holds_numbers(field))
        return input ? decode_number(input, field->pData)
                     : encode_numbers(output, field, field->pData);
    return input ? decode_span(input, field->pData) : encode_span(output, field, field->pData);
}

void tw_field_release(const pb_msgdesc_t *type, void *message) {
    pb_field_iter_t field;
    for (bool has_field = pb_field_iter_begin(&field, type, message); has_field;
         has_field = pb_field_iter_next(&field)) {
        if (PB_ATYPE(field.type) == PB_ATYPE_CALLBACK && holds_numbers(&field)) {
            struct tw_numbers *numbers = field.pData;
            free(numbers->items);
            *numbers = (struct tw_numbers){0};
        } else if (PB_LTYPE_IS_SUBMSG(field.type) && PB_ATYPE(field.type) == PB_ATYPE_STATIC) {
            tw_field_release(field.submsg_desc, field.pData);
        }
    }
}
