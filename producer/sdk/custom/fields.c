/* A packet's content: protobuf fields, encoded straight into its chunk. */
#include <errno.h>

#include "common/wire/varint.h"
#include "producer/sdk/custom/packet.h"

enum {
    MAX_HEAD_BYTES = 5 + TW_VARINT_MAX_BYTES
}; /* a tag, and a number or a length */

static void ensure(struct tw_packet *packet, size_t size) {
    if (TW_LIKELY(size <= (size_t)(packet->end - packet->at)))
        return;
    const int host_errno = errno;
    tw_packet_extend(packet, size);
    errno = host_errno;
}

static void put_tag(struct tw_packet *packet, uint32_t field, enum tw_wire_type type) {
    ensure(packet, MAX_HEAD_BYTES);
    packet->at = tw_varint_write(packet->at, TW_TAG(field, type));
}

void tw_packet_varint(struct tw_packet *packet, uint32_t field, uint64_t value) {
    put_tag(packet, field, TW_WIRE_VARINT);
    packet->at = tw_varint_write(packet->at, value);
}

void tw_packet_fixed32(struct tw_packet *packet, uint32_t field, uint32_t value) {
    put_tag(packet, field, TW_WIRE_FIXED32);
    packet->at = mempcpy(packet->at, &value, sizeof value);
}

void tw_packet_fixed64(struct tw_packet *packet, uint32_t field, uint64_t value) {
    put_tag(packet, field, TW_WIRE_FIXED64);
    packet->at = mempcpy(packet->at, &value, sizeof value);
}

void tw_packet_double(struct tw_packet *packet, uint32_t field, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    tw_packet_fixed64(packet, field, bits);
}

void tw_packet_bytes(struct tw_packet *packet, uint32_t field, const void *data, size_t size) {
    put_tag(packet, field, TW_WIRE_BYTES);
    packet->at = tw_varint_write(packet->at, size);
    tw_packet_append(packet, data, size);
}

void tw_packet_string(struct tw_packet *packet, uint32_t field, const char *text) {
    tw_packet_bytes(packet, field, text, text ? strlen(text) : 0);
}

void tw_packet_open(struct tw_packet *packet, uint32_t field) {
    if (packet->depth == TW_MAX_PACKET_DEPTH)
        tw_packet_drop(packet, TW_DROP_TOO_LARGE);
    put_tag(packet, field, TW_WIRE_BYTES);
    if (packet->is_dropped)
        return;
    uint8_t *length = packet->at;
    packet->at += TW_PADDED_BYTES;
    packet->open[packet->depth++] =
        (struct tw_open_message){length, packet->writer.page, tw_packet_size(packet)};
}

void tw_packet_append(struct tw_packet *packet, const void *data, size_t size) {
    if (size > TW_MAX_PACKET_BYTES)
        tw_packet_drop(packet, TW_DROP_TOO_LARGE);
    for (size_t done = 0, room; done < size && !packet->is_dropped; done += room) {
        void *at = tw_packet_room(packet, &room);
        room = TW_MIN(room, size - done);
        packet->at = mempcpy(at, (const uint8_t *)data + done, room);
    }
}

void *tw_packet_room(struct tw_packet *packet, size_t *size) {
    ensure(packet, 1);
    *size = (size_t)(packet->end - packet->at);
    return packet->at;
}

void tw_packet_advance(struct tw_packet *packet, size_t size) {
    packet->at += TW_MIN(size, (size_t)(packet->end - packet->at));
}
