/* What can be done to sessions, by the file that does it. */
#pragma once

#include "service/sessions/keeping/keeping.h"

/* ---- broker.c ---- */

int tw_broker_init(struct tw_broker *broker, struct tw_loop *loop, struct tw_limits limits);

/* Refuses new sessions. Leaves to the next daemon those that can wait for it, and ends the rest at
 * once. Consumers may still read theirs. */
void tw_broker_close(struct tw_broker *broker);

/* Frees whatever sessions remain, finished or not. Their files stay. */
void tw_broker_abandon_sessions(struct tw_broker *broker);

void tw_broker_deinit(struct tw_broker *broker);

/* One that the consumer may use for `method`: by name, or by id if the name is empty. A clone has
 * no name. */
struct tw_session *tw_client_find_session(const struct tw_client *consumer, enum tw_method method,
                                          struct tw_span name, uint64_t id, struct tw_error *error);

/* Logs something that every unfinished recording may be the poorer for, and tells each. */
void tw_broker_notify(struct tw_broker *broker, const char *format, ...) TW_PRINTF(2, 3);

/* The same, for one session. */
void tw_session_warn(struct tw_session *session, const char *format, ...) TW_PRINTF(2, 3);

/* Gives the target a service-wide buffer id, or takes it back. */
int tw_broker_add_target(struct tw_broker *broker, struct tw_target *target,
                         struct tw_error *error);

/* Gives it the id that it had in an earlier run. */
void tw_broker_restore_target(struct tw_broker *broker, struct tw_target *target, uint16_t id);

void tw_broker_remove_target(struct tw_broker *broker, struct tw_target *target);

/* ---- admission.c ---- */

int tw_admit_one_more(const struct tw_broker *broker, struct tw_error *error);

/* Whether its owner may have this new session, and it may run beside the others. */
int tw_admit(struct tw_session *session, struct tw_error *error);

/* Does what an admitted session asks of the whole service: it may destroy all the others. */
int tw_admit_effects(struct tw_session *session, struct tw_error *error);

/* ---- boost.c ---- */

/* Schedules the loop as the most demanding unfinished session asks. */
int tw_boost_update(struct tw_broker *broker, struct tw_error *error);

/* ---- setup.c ---- */

/* Makes the consumer's session and, unless the config defers that, starts it. `*file_fd` is taken
 * over if the session writes into it. */
int tw_session_create(struct tw_client *consumer, struct tw_span config, int *file_fd,
                      struct tw_error *error);

/* The same for one that the daemon owns. If it cannot store its first part it has ended already. */
int tw_session_create_owned(struct tw_broker *broker, const struct tw_principal *owner,
                            struct tw_span config, bool is_drop_in, struct tw_session **out,
                            struct tw_error *error);

/* A session with a plan and empty targets, which the broker does not list. */
int tw_session_new(struct tw_session **out, struct tw_broker *broker,
                   const struct tw_principal *owner, struct tw_span config, struct tw_error *error);

/* Gives it an id unless it has one. `consumer` may be NULL. */
void tw_session_enlist(struct tw_session *session, struct tw_client *consumer);

void tw_session_free(struct tw_session *session);

/* ---- lifecycle.c ----
 * A released session is freed by whichever of these ends it. */

enum tw_session_input {
    TW_INPUT_CONFIGURE,
    TW_INPUT_START,
    TW_INPUT_STOP,
    TW_INPUT_STOP_NOW, /* also: the last acknowledgement came, or the wait for it ran out */
    TW_INPUT_FILE_DONE,
    TW_N_INPUTS,
};

void tw_session_init_timers(struct tw_session *session);

void tw_session_stop_timers(struct tw_session *session);

/* Does nothing if the input means nothing in the session's state. */
void tw_session_advance(struct tw_session *session, enum tw_session_input input);

/* Flushes, and then stops. */
void tw_session_wind_down(struct tw_session *session);

/* Puts a restored session in the state that it had: CONFIGURED, STARTED or FINISHING. Its deadline,
 * or the stop that it was in, waits for the second function. */
void tw_session_take_up(struct tw_session *session, enum tw_session_state state);

void tw_session_go_on(struct tw_session *session);

/* For a session that is to be stored after all: stops it or, if it has ended, finishes it again. */
void tw_session_reopen(struct tw_session *session);

/* Stops at once, and tells the consumer why. */
void tw_session_fail(struct tw_session *session, const struct tw_error *failure);

/* Takes the session from its consumer, stops it at once, and frees it when its file is whole. */
void tw_session_release(struct tw_session *session);

/* Forgets the consumer, and ends its reading. */
void tw_session_drop_consumer(struct tw_session *session);

/* Acts on instances having started, stopped or gone. */
void tw_session_review_instances(struct tw_session *session);

/* ---- members.c ---- */

/* Sets the source up for each entry of the config that wants it. */
void tw_session_offer(struct tw_session *session, struct tw_producer *producer,
                      const struct tw_source *source);

/* Offers the sources of every producer that has no instance in the session. */
void tw_session_recruit(struct tw_session *session);

void tw_session_for_instances(struct tw_session *session, void (*act)(struct tw_instance *));

/* Asks the instances that keep incremental state to start it afresh. */
void tw_member_clear_state(struct tw_member *member);

/* Keeps its losses in the session's tally. */
void tw_member_free(struct tw_member *member);

/* NULL if the producer has no part in the session. */
struct tw_member *tw_member_find(const struct tw_session *session,
                                 const struct tw_producer *producer);

struct tw_loss tw_member_loss(const struct tw_member *member);

void tw_instance_start(struct tw_instance *instance);

void tw_instance_stop(struct tw_instance *instance);

void tw_instance_set_state(struct tw_instance *instance, enum tw_instance_state state);

/* Tells an observing consumer its state, unless that awaits an acknowledgement. */
void tw_instance_announce(struct tw_instance *instance);

/* Its producer is about to take it away. That is a loss if it was recording the machine. */
void tw_instance_note_departure(const struct tw_instance *instance);

void tw_instance_free(struct tw_instance *instance);

/* ---- intake.c ---- */

void tw_intake_commit(struct tw_producer *producer, const perfetto_CommitDataRequest *request);

/* Copies what the producer has not committed: for one session, or for all if that is NULL. */
void tw_intake_scrape(struct tw_producer *producer, const struct tw_session *session);

void tw_session_scrape(struct tw_session *session);

/* ---- turning.c ---- */

void tw_turning_note_start(const struct tw_instance *instance);

void tw_turning_note_store(struct tw_target *target, struct tw_member *member, size_t bytes);

/* ---- throttle.c ---- */

/* Whether a chunk that was just stored is to be kept from its producer for now. */
bool tw_throttle_keeps(const struct tw_target *target, struct tw_member *member);

/* Gives the kept chunks back, once the follower has caught up or gone. */
void tw_throttle_review(struct tw_session *session, size_t bytes_read);

/* ---- flush.c ---- */

enum tw_flush_scope {
    TW_FLUSH_ALL,
    TW_FLUSH_KEPT_BUFFERS, /* all but those marked transfer_on_clone */
    TW_FLUSH_TRANSFERRED_BUFFERS,
};

struct tw_flush_request {
    uint32_t timeout_ms; /* 0 for the config's */
    uint64_t flags;      /* enum tw_flush_flag */
    enum tw_flush_scope scope;
    /* Optional. Runs after the scrape, perhaps before tw_flush() returns, and may end the session.
     */
    void (*done)(struct tw_session *session, const struct tw_flush_request *request,
                 bool succeeded);
    void *owner;
    uint64_t token;
};

void tw_flush(struct tw_session *session, struct tw_flush_request request);

/* Takes this id and every lower one as acknowledged. */
void tw_flush_acknowledge(struct tw_member *member, uint64_t flush_id);

/* The owner's flushes go on, but it is not told. */
void tw_flush_disown(struct tw_session *session, const void *owner);

/* Those that have an owner fail. */
void tw_flush_cancel_all(struct tw_session *session);

bool tw_scope_includes(enum tw_flush_scope scope, const struct tw_target *target);

/* ---- triggers.c ---- */

void tw_trigger_activate(const struct tw_producer *producer, struct tw_span name);

/* The same for a consumer, in the sessions within its reach. */
void tw_trigger_activate_as(const struct tw_client *consumer, int32_t pid, struct tw_span name);

void tw_trigger_cancel_hits(struct tw_session *session);

/* Whether the session's data is withheld, because no trigger has asked for it. */
bool tw_session_awaits_trigger(const struct tw_session *session);

/* ---- clone.c ---- */

/* Answers through the consumer's `cloned`. `*file_fd` is taken over if it is needed. */
void tw_clone_begin(struct tw_client *consumer, const perfetto_CloneSessionRequest *request,
                    int *file_fd);

void tw_clone_cancel(struct tw_cloning *cloning, const char *reason);

/* That user's clones of it that wait for a flush. They may hold copies of buffers already. */
size_t tw_clone_count_pending(const struct tw_session *source, const struct tw_principal *user);

/* ---- readback.c ---- */

/* Both fail only for want of memory. The file's descriptor is taken over. */
int tw_readback_into_stream(struct tw_session *session, enum tw_read_kind kind,
                            struct tw_stream *stream);

int tw_readback_into_file(struct tw_session *session, int *file_fd);

/* Asks for a pass, if anybody is reading. */
void tw_readback_wake(struct tw_session *session);

void tw_readback_cancel(struct tw_session *session);

/* ---- chronicle.c ---- */

/* After each change of state, and when a session has been restored. */
void tw_chronicle_state(const struct tw_session *session);

/* ---- inspect.c ---- */

struct tw_totals tw_session_totals(const struct tw_session *session);

/* Adds the session's totals to `sum`, unless it is a clone, whose data is another's. */
void tw_session_add_totals(const struct tw_session *session, struct tw_totals *sum);

/* A copy of the tally that includes the losses of producers that are still there. */
void tw_session_copy_tally(const struct tw_session *session, struct tw_tally *tally);

/* These append an encoded TraceStats, and an encoded ServiceState as `viewer` may see it. */
void tw_session_write_stats(const struct tw_session *session, struct tw_bytes *out);

void tw_broker_write_state(const struct tw_broker *broker, const struct tw_principal *viewer,
                           bool sessions_only, struct tw_bytes *out);

/* Notes the state of `other` in the journal of `session`, if that asks for it. */
void tw_session_note_other(struct tw_session *session, const struct tw_session *other);

enum {
    TW_MAX_SLOW_SOURCES = 32
};

/* Names an instance in a service event's list, which has room for that many. */
void tw_slow_sources_add(perfetto_SlowDataSources *list, const struct tw_instance *instance);
