/* What a consumer can ask of the service. It has at most one session, so requests name none. */
#pragma once

#include "service/sessions/sessions.h"

/* Destroys its session, unless that was detached, and abandons a clone in progress. */
void tw_consumer_close(struct tw_consumer *consumer);

/* `*file_fd` is taken over if the session writes into it. */
int tw_consumer_enable(struct tw_consumer *consumer, struct tw_span config, int *file_fd,
                       struct tw_error *error);

/* Does nothing without a session. */
void tw_consumer_advance(struct tw_consumer *consumer, enum tw_session_input input);

int tw_consumer_change_config(struct tw_consumer *consumer, struct tw_span config,
                              struct tw_error *error);

/* Answers through `flushed`, with the same token. */
void tw_consumer_flush(struct tw_consumer *consumer, const perfetto_FlushRequest *request,
                       uint64_t token);

/* False if there is nothing for it to read, in which case the stream is left alone. */
bool tw_consumer_read(struct tw_consumer *consumer, enum tw_read_kind kind,
                      struct tw_stream *stream);

/* Call when the stream has room again. */
void tw_consumer_resume_read(struct tw_consumer *consumer);

bool tw_consumer_detach(struct tw_consumer *consumer, struct tw_span key);

bool tw_consumer_attach(struct tw_consumer *consumer, struct tw_span key);

/* `types` is a mask of perfetto_EventType. Instance states are replayed. */
void tw_consumer_observe(struct tw_consumer *consumer, uint32_t types);
