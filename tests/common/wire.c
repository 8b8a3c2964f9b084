#include "common/ipc/frame.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "proto/perfetto/producer_port.pb.h"
#include "tests/support/test.h"

TW_TEST(varints_of_every_width_round_trip) {
    for (unsigned bits = 0; bits < 64; bits++) {
        for (uint64_t less = 0; less < 2; less++) {
            const uint64_t value = (UINT64_C(1) << bits) - less;
            uint8_t encoded[TW_VARINT_MAX_BYTES];
            const uint8_t *end = tw_varint_write(encoded, value);
            uint64_t decoded = ~value;
            ck_assert_uint_eq((size_t)(end - encoded), tw_varint_size(value));
            ck_assert_ptr_null(tw_varint_read(encoded, end - 1, &decoded));
            ck_assert_ptr_eq(tw_varint_read(encoded, end, &decoded), end);
            ck_assert_uint_eq(decoded, value);
        }
    }
}

TW_TEST(a_varint_past_64_bits_is_malformed) {
    uint8_t encoded[TW_VARINT_MAX_BYTES];
    const uint8_t *end = tw_varint_write(encoded, UINT64_MAX);
    for (unsigned last = 0; last <= UINT8_MAX; last++) {
        uint64_t decoded;
        encoded[TW_VARINT_MAX_BYTES - 1] = (uint8_t)last;
        ck_assert_ptr_eq(tw_varint_read(encoded, end, &decoded), last <= 1 ? end : NULL);
    }
}

TW_TEST(repeated_numbers_are_written_unpacked) {
    perfetto_InstanceList sent = {.data_source_ids = {(uint64_t[]){1, 2, 3, 4, 5}, 5}}, got = {0};
    TW_AUTO_BYTES struct tw_bytes out = {0};
    tw_message_encode(&out, TW_MESSAGE(perfetto_InstanceList, &sent));
    ck_assert(tw_span_is(tw_bytes_span(&out), "\x08\x01\x08\x02\x08\x03\x08\x04\x08\x05"));
    ck_assert(tw_message_decode(TW_MESSAGE(perfetto_InstanceList, &got), tw_bytes_span(&out)));
    ck_assert_uint_eq(got.data_source_ids.count, 5);
    ck_assert_uint_eq(got.data_source_ids.items[4], 5);
    tw_message_release(TW_MESSAGE(perfetto_InstanceList, &got));
}

TW_TEST(a_number_in_place_of_bytes_is_refused) {
    perfetto_DataSourceRequest request = {0};
    ck_assert(!tw_message_decode(TW_MESSAGE(perfetto_DataSourceRequest, &request),
                                 tw_span_of_text("\x08\x01")));
}

TW_TEST(a_call_with_a_large_argument_is_one_frame) {
    static const uint8_t large[TW_FRAME_MAX_BYTES];
    const struct tw_binding binding = {.port_ids = {7}, .method_ids = {1, 9}};
    perfetto_DataSourceRequest request = {tw_span_of(large, 100000)};
    TW_AUTO_BYTES struct tw_bytes out = {0};
    tw_frame_put_call(&out, &binding, 3, TW_RPC_REGISTER_DATA_SOURCE,
                      TW_MESSAGE(perfetto_DataSourceRequest, &request));

    struct tw_span body, cut = tw_span_of(out.data, out.size - 1), input = tw_bytes_span(&out);
    ck_assert_int_eq(tw_frame_take(&cut, &body), TW_FRAME_PARTIAL);
    ck_assert_int_eq(tw_frame_take(&input, &body), TW_FRAME_WHOLE);
    perfetto_Frame frame = {0};
    ck_assert(tw_message_decode(TW_MESSAGE(perfetto_Frame, &frame), body));
    ck_assert(frame.request_id == 3 && frame.invoke.service_id == 7 && frame.invoke.method_id == 9);
    ck_assert_uint_eq(tw_wire_find(frame.invoke.args_proto, 1).bytes.size, 100000);

    request.data_source_descriptor.size = sizeof large;
    tw_frame_put_call(&out, &binding, 4, TW_RPC_REGISTER_DATA_SOURCE,
                      TW_MESSAGE(perfetto_DataSourceRequest, &request));
    ck_assert(out.failed);
}
