/* What a consumer can ask of the service. It has at most one session, so requests name none. */
#pragma once

#include "service/sessions/sessions.h"

/* Destroys its session, unless that was detached, and abandons a clone in progress. */
void tw_client_free_session(struct tw_client *consumer);

/* `*file_fd` is taken over if the session writes into it. */
int tw_client_enable(struct tw_client *consumer, struct tw_span config, int *file_fd,
                     struct tw_error *error);

/* Does nothing without a session. */
void tw_client_advance(struct tw_client *consumer, enum tw_session_input input);

int tw_client_change_config(struct tw_client *consumer, struct tw_span config,
                            struct tw_error *error);

/* Answers through `flushed`, with the same token. `session` may be another's, or NULL. */
void tw_client_flush(struct tw_client *consumer, struct tw_session *session,
                     const perfetto_FlushRequest *request, uint64_t token);

bool tw_client_detach(struct tw_client *consumer, struct tw_span key);

bool tw_client_attach(struct tw_client *consumer, struct tw_span key);

/* `types` is a mask of perfetto_EventType. Instance states are replayed. */
void tw_client_observe(struct tw_client *consumer, uint32_t types);
