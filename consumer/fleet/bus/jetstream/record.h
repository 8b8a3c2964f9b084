/* Writing and reading the streams. A record is "TWF", a version byte and a message of fleet.proto.
 * A host can make the server send a JSON reply to any subject, so readers skip whatever lacks that
 * prefix. Reading keeps no state on the server: it goes on by sequence after any failure. */
#pragma once

#include "common/wire/message.h"
#include "consumer/fleet/bus/bus.h"
#include "proto/tracewire/fleet.pb.h"

enum {
    TW_BUS_VERSION = 1,
    TW_BUS_MAX_RECORD_BYTES = 1023 * 1024, /* leaves a KiB of the server's limit for headers */
};

/* Returns once the stream has the record: on a majority of its replicas, though not yet synced to
 * their disks. Retries carry one random id, which nobody else can take first, so a call stores one
 * copy unless it outlasts the de-duplication window. A failed call may have stored one as well.
 * `sequence` may be NULL. */
int tw_bus_publish(struct tw_bus *bus, struct tw_bus_address address, struct tw_message message,
                   uint64_t *sequence, struct tw_error *error);

/* Start from all zeros. Each read reuses the storage. */
struct tw_bus_record {
    struct tw_bus_address address;
    uint64_t sequence;
    uint64_t fleet_ns; /* when it was stored */
    uint8_t version;
    struct tw_span body;
    struct tw_bytes storage;
};

#define TW_AUTO_RECORD TW_AUTO(tw_bus_record_deinit)

void tw_bus_record_deinit(struct tw_bus_record *record);

/* These return 1 with a record, 0 if there is none, or a negative errno. */

/* The first match after `*cursor`, which starts at 0 and moves past the record and any junk. */
int tw_bus_read_next(struct tw_bus *bus, struct tw_bus_address filter, uint64_t *cursor,
                     struct tw_bus_record *record, struct tw_error *error);

/* Likewise, on any subject of the stream. */
int tw_bus_read_stream(struct tw_bus *bus, enum tw_bus_stream stream, uint64_t *cursor,
                       struct tw_bus_record *record, struct tw_error *error);

int tw_bus_read_last(struct tw_bus *bus, struct tw_bus_address address,
                     struct tw_bus_record *record, struct tw_error *error);

/* As tw_message_decode(): spans point into the record. Fails with -EPROTONOSUPPORT for a later
 * version and -EBADMSG for damage. */
int tw_bus_decode(const struct tw_bus_record *record, struct tw_message message,
                  struct tw_error *error);
