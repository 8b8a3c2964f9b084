/* Reaching the catalog, with or without a daemon, and finding one session in it. */
#pragma once

#include "consumer/cli/daemon/service.h"
#include "proto/tracewire/catalog.pb.h"

#define TW_ABOUT_ID "ID is an id that 'tracewire sessions' shows, or a name for the newest with it."
#define TW_NAME_A_PAST_SESSION "name a session; 'tracewire sessions' lists them"

/* With the digits of a key after it, stands for an id that is not known yet. */
#define TW_KEY_PREFIX "key:"

/* Connects to tracewired or, with none there, to a private service that reads the same catalog. */
int tw_lookup_connect(struct tw_consumer **consumer, struct tw_error *error);

/* These give the newest match, whose spans last until the consumer's next operation. They return
 * -ENOENT if there is none, or the operation's failure. */
int tw_lookup_name(struct tw_consumer *consumer, const char *name,
                   tracewire_CatalogSession *session);

int tw_lookup_key(struct tw_consumer *consumer, uint64_t key, tracewire_CatalogSession *session);

/* The id that a user means by `text`, or 0 after saying why there is none. */
int64_t tw_lookup_id(struct tw_consumer *consumer, const char *text);

/* Steps through a ListSessionsResponse. */
bool tw_lookup_next(struct tw_wire_reader *reader, tracewire_CatalogSession *session);

/* If a ListSessionsResponse says that the catalog cannot be written, warns of `effect`, and why. */
void tw_lookup_warn_if_behind(struct tw_span list, const char *effect);

/* The session in a DescribeSessionResponse, or all zeros. */
tracewire_CatalogSession tw_lookup_described(struct tw_span description);
