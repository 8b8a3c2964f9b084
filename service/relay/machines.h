/* The other machines that are connected, and their part in sessions. One is known for as long as
 * any connection claims to come from it. */
#pragma once

#include "service/sessions/model.h"

struct tw_remote_machine {
    struct tw_machine_facts facts;
    size_t n_connections;
    UT_hash_handle hh;
};

/* The id comes from `hint`, and the first connection gives the name. NULL when memory is short. */
struct tw_remote_machine *tw_remote_machine_acquire(struct tw_broker *broker, struct tw_span hint,
                                                    struct tw_span name);

/* Accepts NULL. */
void tw_remote_machine_release(struct tw_broker *broker, struct tw_remote_machine *machine);

/* Passes a change in its facts on to the sessions that record it. */
void tw_remote_machine_publish(struct tw_broker *broker, const struct tw_remote_machine *machine);

/* A session takes other machines only if it names them, or asks for all. */
bool tw_remote_machine_is_wanted(const struct tw_remote_machine *machine,
                                 const struct tw_plan *plan, const struct tw_wanted *wanted);

/* Before any of its producers joins. False, with a notice, if the session has no room for it. */
bool tw_remote_machine_enrol(const struct tw_remote_machine *machine, struct tw_session *session);

/* Lockdown admits the service's own user, which nobody on a network can prove to be. */
static inline bool tw_producer_is_locked_out(const struct tw_producer *producer) {
    return producer->broker->is_locked_down &&
           (producer->is_emulated || producer->identity.uid != geteuid());
}
