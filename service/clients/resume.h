/* A consumer reads its trace, goes away, and may come back for the rest. */
#pragma once

#include "proto/tracewire/ports.pb.h"
#include "service/sessions/sessions.h"

/* Fails with -ENODATA if there is nothing for it to read, or -ENOMEM. The stream is then left
 * alone. */
int tw_client_read(struct tw_client *consumer, enum tw_read_kind kind, struct tw_stream *stream);

/* Call when the stream has room again. */
void tw_client_resume_read(struct tw_client *consumer);

/* On what terms a session waits for its consumer. */
struct tw_keeper {
    int32_t pid;              /* after a restart: for as long as this process lives */
    uint32_t grace_ms;        /* after a lost connection: this long, or with 0 not at all */
    struct tw_outlet *outlet; /* where the trace goes, if there is a grace period */
};

int tw_client_keep(struct tw_client *consumer, struct tw_keeper keeper, struct tw_error *error);

/* Takes back such a session. */
int tw_client_resume(struct tw_client *consumer, const tracewire_ResumeRequest *request,
                     struct tw_keeper keeper, struct tw_error *error);

/* Where the next read of a kept session begins. */
uint64_t tw_client_read_offset(const struct tw_client *consumer);

/* Begins a read of a session that has a grace period, or goes on with one that was cut off. */
void tw_client_read_held(struct tw_client *consumer, enum tw_read_kind kind);

/* It has gone: nothing is answered any more, and its session is destroyed unless that is detached,
 * has a grace period or is the daemon's own. */
void tw_client_leave(struct tw_client *consumer);
