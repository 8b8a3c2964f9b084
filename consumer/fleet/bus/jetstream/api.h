/* JetStream's JSON interface: which refusals pass with time, and what to say of the others. To the
 * codes of bus.h it adds -ENOMSG for no such record, -EEXIST for a stream that exists, -EDOM for
 * replicas without a cluster, and -ERANGE for a cluster with too few servers. */
#pragma once

#include <jansson.h>

#include "consumer/fleet/bus/request.h"

#define TW_AUTO_JSON TW_AUTO(json_decrefp)

/* Sends `body`, which it takes and which may be NULL, to $JS.API.STREAM.<verb>.<stream>. `answer`
 * may be NULL too. */
int tw_bus_ask(struct tw_bus *bus, const char *verb, enum tw_bus_stream stream, json_t *body,
               json_t **answer, struct tw_error *error);

/* `sequence` may be NULL. */
int tw_bus_store(struct tw_bus *bus, const struct tw_bus_address *address, struct tw_span payload,
                 uint64_t *sequence, struct tw_error *error);

/* 0 if absent or negative. */
uint64_t tw_bus_json_count(const json_t *object, const char *key);

/* Empty if absent. */
const char *tw_bus_json_text(const json_t *object, const char *key);

/* Of a UTC time such as 2024-01-31T15:45:02.25Z; 0 if it is none. */
uint64_t tw_bus_parse_time(const char *text);
