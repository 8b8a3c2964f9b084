/* The catalog's database, opened on first use. Several services may share it. These calls block,
 * and belong to one thread at a time. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "proto/tracewire/catalog.pb.h"

struct tw_catalog_entry {
    uint64_t session_id; /* within this service */
    const char *state;   /* a constant */
    struct tw_span name, config, error;
    uint32_t owner_uid;
    int64_t uuid_msb, uuid_lsb;
    uint64_t created_ns, started_ns, ended_ns; /* 0 until reached */
    uint64_t producers, bytes_written, dropped_events, lost_chunks;
};

struct tw_catalog_range {
    uint32_t viewer_uid;
    int64_t before_id;
    uint32_t limit;
};

struct tw_store {
    char *folder; /* NULL if the environment names none */
    const char *service_kind;
    int64_t run; /* random; tells this service's rows from others' */
    int lock_fd; /* holds the byte at `run` locked for as long as the service lives */
    struct sqlite3 *db;
};

void tw_store_init(struct tw_store *store, const char *service_kind);

void tw_store_deinit(struct tw_store *store);

int tw_store_write(struct tw_store *store, const struct tw_catalog_entry *entry,
                   struct tw_error *error);

/* Appends a ListSessionsResponse that fits in a frame, and narrows `range` to what is left. */
int tw_store_list(struct tw_store *store, struct tw_catalog_range *range, struct tw_bytes *out,
                  struct tw_error *error);
