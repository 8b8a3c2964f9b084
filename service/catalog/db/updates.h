/* One thing to be written, as it waits in a queue, and the SQL that writes it. Writing the same
 * state, instance or trace twice changes nothing. */
#pragma once

#include "service/catalog/db/store.h"
#include "service/catalog/entries.h"
#include "service/catalog/files.h"

enum {
    TW_MAX_EVENTS_OF_A_KIND = 1000, /* for each session, like the next; the newest are kept */
    TW_MAX_INSTANCES = 20000,
    TW_MAX_ATTACHES = 1000 /* of each user that reports them */
};

enum tw_update_kind {
    TW_UPDATE_SESSION,
    TW_UPDATE_EVENT,
    TW_UPDATE_INSTANCE,
    TW_UPDATE_ATTACH,
    TW_UPDATE_AUDIT,
    TW_UPDATE_TRACE
};

struct tw_update {
    struct tw_update *prev, *next;
    enum tw_update_kind kind;
    uint64_t session_key, time_ns;
    union {
        struct tw_session_entry session;
        struct tw_event_entry event;
        struct tw_instance_entry instance;
        struct tw_attach_entry attach;
        struct tw_audit_entry audit;
        struct tw_span trace; /* a struct tw_trace_file */
    };
    size_t size; /* of a copy */
};

/* With all that it points to, in one block for free(). NULL when memory is short. */
struct tw_update *tw_update_copy(const struct tw_update *update);

/* Inside a transaction. Details of a session that is not listed are left out. */
void tw_update_apply(struct tw_store *store, const struct tw_update *update);

/* Ends the sessions whose service has gone. Only a daemon knows that one will not be resumed. */
void tw_mark_interrupted(struct tw_store *store);
