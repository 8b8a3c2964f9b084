/* The service's small part in attaching a profiler: it passes on the wish, and notes the outcome.
 */
#pragma once

#include "proto/tracewire/ports.pb.h"
#include "service/sessions/model.h"

/* Asks every producer of ours in that process, if the consumer may attach to it. */
int tw_attach_open_server(const struct tw_client *consumer, int32_t pid, struct tw_error *error);

/* `method` is a constant. The report's pid and client are taken as they stand. */
void tw_attach_note(const struct tw_broker *broker, uint32_t reporter_uid, const char *method,
                    const tracewire_AttachReport *report);
