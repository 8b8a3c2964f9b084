/* Snapshots that go into the catalog, and the flight recorder that asks for them. */
#pragma once

#include "service/sessions/model.h"

/* ---- clone.c ---- */

/* All zeros asks for everything that the buffers hold, for no particular reason. */
struct tw_snapshot_request {
    perfetto_Trigger trigger;
    uint64_t trigger_ns; /* CLOCK_BOOTTIME */
    uint32_t before_ms;  /* what is older than this at `trigger_ns` is left out; 0 keeps all */
    uint64_t number;     /* in the catalog; 0 for a new one */
};

/* Flushes the session, and stores a copy of it. A `waiter`, which may be NULL, is answered through
 * its `cloned` and gets the clone. Fails with -EBUSY while too many are being stored. */
int tw_snapshot_begin(struct tw_session *source, const struct tw_snapshot_request *request,
                      struct tw_client *waiter, struct tw_error *error);

/* The snapshot that the waiter asked for is stored without it. */
void tw_snapshot_disown(struct tw_client *waiter);

/* Copies the buffers now for each snapshot that still waits for its flush. */
void tw_snapshot_hurry(struct tw_session *source);

/* Whether an earlier daemon stored this snapshot. Removes what it left half written. */
bool tw_snapshot_recover(const struct tw_session *source,
                         const struct tw_snapshot_request *request);

/* Tells the source of a clone that is being freed what became of it, if it is a snapshot. */
void tw_snapshot_conclude(const struct tw_session *clone);

/* ---- triggers.c ---- */

/* Appends a SavedTriggers: the hits whose snapshots are not filed yet, and the rate limits'
 * history. */
void tw_trigger_save(const struct tw_session *session, struct tw_bytes *out);

/* For a restored session that is listed, before it is next saved. Snapshots that are overdue wait
 * until the broker has recovered. */
void tw_trigger_restore(struct tw_session *session, struct tw_span saved);

/* The snapshot is filed or, with a `failure`, never will be. */
void tw_trigger_settle(struct tw_session *source, const struct tw_trace_label *label,
                       const char *failure);

/* The member's producer has gone without a goodbye, and has been scraped. */
void tw_trigger_note_death(const struct tw_member *member);

/* Takes at once the snapshots that are waiting out a delay or a flush. */
void tw_trigger_take_pending(struct tw_session *session);

/* ---- flight.c ---- */

bool tw_flight_listens_for(const struct tw_session *session, struct tw_span name);

/* Whether the member's producer, which went without a goodbye, is to count as a trigger. */
bool tw_flight_mourns(const struct tw_member *member);

/* Whether the rate limits allow a snapshot now. Either way the catalog learns of the trigger. */
bool tw_flight_admit(struct tw_session *session, struct tw_span name, uint64_t now_ns,
                     const char *origin);

/* The trigger that was admitted at this time got no snapshot, and so counts towards no limit. */
void tw_flight_refund(struct tw_session *session, uint64_t admitted_ns);

/* Appends the `admitted_ns` of a SavedTriggers. */
void tw_flight_save(const struct tw_session *session, struct tw_bytes *out);

/* Counts a trigger towards max_per_24_h. Oldest first. */
void tw_flight_count(struct tw_session *session, uint64_t admitted_ns);

void tw_flight_end(struct tw_session *session);
