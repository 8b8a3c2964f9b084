#include "service/clients/resume.h"

#include <errno.h>
#include <utlist.h>

#include "service/clients/consumer.h"

bool tw_client_read(struct tw_client *consumer, enum tw_read_kind kind, struct tw_stream *stream) {
    struct tw_session *session = consumer->session;
    return session && !session->readback.pump && session->readback.kind != TW_READ_FILE &&
           tw_readback_into_stream(session, kind, stream) == 0;
}

void tw_client_resume_read(struct tw_client *consumer) {
    const struct tw_session *session = consumer->session;
    if (session && session->readback.pump && session->readback.kind != TW_READ_FILE)
        tw_pump_wake(session->readback.pump);
}

int tw_client_keep(struct tw_client *consumer, int32_t pid, struct tw_error *error) {
    struct tw_session *session = consumer->session;
    if (!session || !session->saved.shelf)
        return tw_error_set(error, -ENOTSUP,
                            "the session has no files, so it cannot outlive the service");
    session->is_kept = !session->is_owned;
    session->keeper_pid = pid;
    tw_session_save(session);
    return 0;
}

int tw_client_resume(struct tw_client *consumer, uint64_t key, uint64_t least_offset, int32_t pid,
                     struct tw_error *error) {
    struct tw_session *session;
    LL_SEARCH_SCALAR(consumer->broker->sessions, session, key, key);
    if (consumer->session || consumer->cloning)
        return tw_error_set(error, -EBUSY,
                            "this connection already has a session; resume over a new one");
    if (!session || !session->is_kept || session->consumer || !tw_client_owns(consumer, session))
        return tw_error_set(error, -ENOENT,
                            "the restarted daemon could not resume the session; see its log, and "
                            "'tracewire sessions' for what was saved");
    if (session->readback.safe_bytes < least_offset)
        return tw_error_set(error, -ESPIPE,
                            "the last bytes must be sent again, and the output cannot go back; "
                            "record into a regular file to outlive any crash");
    session->consumer = consumer;
    consumer->session = session;
    return tw_client_keep(consumer, pid, error);
}

void tw_client_leave(struct tw_client *consumer) {
    for (struct tw_session *each = consumer->broker->sessions; each; each = each->next)
        tw_flush_disown(each, consumer);
    struct tw_session *session = consumer->session;
    if (session && session->is_owned) {
        tw_session_drop_consumer(session);
        if (session->state == TW_SESSION_ENDED) /* in case it left half way through reading */
            tw_store_rewind(session);
    }
    tw_client_free_session(consumer);
}
