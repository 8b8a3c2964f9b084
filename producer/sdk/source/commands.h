/* What the SDK's thread does when a service gives it a command. */
#pragma once

#include "producer/sdk/source/protocol.h"

/* False if the command is malformed. */
bool tw_obey(struct tw_producer *producer, struct tw_connection *connection,
             struct tw_span encoded);

/* Queues a notice. Fails as tw_data_source_notice() does. */
int tw_report_to_session(const struct tw_instance *instance, const char *text, bool is_refusal);

/* Queues a notice for each session on `connection`, or on any if that is NULL. */
void tw_report_to_sessions(const struct tw_producer *producer,
                           const struct tw_connection *connection, const char *text);

/* Tells the sessions that a source was refused: those running now, and new ones until there is
 * room. */
void tw_report_full_registry(struct tw_producer *producer);
