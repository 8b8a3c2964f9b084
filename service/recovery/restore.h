/* Making a session from its files. */
#pragma once

#include "service/sessions/model.h"

/* Whatever is damaged is logged and set aside. A session of another lineage, as from before a
 * reboot, is only stored. */
void tw_restore_session(struct tw_broker *broker, const struct tw_shelf *shelf, uint64_t key);

/* Stops the session, and stores what it holds as an interrupted trace. */
void tw_interrupt_session(struct tw_session *session);
