/* What the SDK's thread does when a service gives it a command. */
#pragma once

#include "producer/sdk/source/protocol.h"

/* False if the command is malformed. */
bool tw_obey(struct tw_producer *producer, struct tw_connection *connection,
             struct tw_span encoded);

/* Tells the sessions that a source was refused: those running now, and new ones until there is
 * room. */
void tw_report_full_registry(struct tw_producer *producer);
