/* A consumer reads its trace, goes away, and may come back for the rest. */
#pragma once

#include "service/sessions/sessions.h"

/* False if there is nothing for it to read, in which case the stream is left alone. */
bool tw_client_read(struct tw_client *consumer, enum tw_read_kind kind, struct tw_stream *stream);

/* Call when the stream has room again. */
void tw_client_resume_read(struct tw_client *consumer);

/* Has its session wait for it after a restart, for as long as the process `pid` lives. */
int tw_client_keep(struct tw_client *consumer, int32_t pid, struct tw_error *error);

/* Takes back such a session. */
int tw_client_resume(struct tw_client *consumer, uint64_t key, uint64_t least_offset, int32_t pid,
                     struct tw_error *error);

/* It has gone: nothing is answered any more, and its session is destroyed unless that is detached
 * or the daemon owns it. */
void tw_client_leave(struct tw_client *consumer);
