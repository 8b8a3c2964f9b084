/* What a producer can ask of the service. Its requests are untrusted: one that makes no sense is
 * ignored or refused, and harms nobody else. */
#pragma once

#include "service/sessions/sessions.h"

/* The caller has set `broker`, `send`, and who and where the producer is. `memory_fd`, which may be
 * -1, stays the caller's. Returns whether the memory was adopted, or a negative errno. */
int tw_producer_open(struct tw_producer *producer,
                     const perfetto_InitializeConnectionRequest *request, int memory_fd,
                     struct tw_error *error);

/* Saves what the producer left in shared memory, and takes it out of every session. */
void tw_producer_close(struct tw_producer *producer);

int tw_producer_attach_ledger(struct tw_producer *producer, int ledger_fd);

int tw_producer_register(struct tw_producer *producer, struct tw_span descriptor,
                         struct tw_error *error);

int tw_producer_update(struct tw_producer *producer, struct tw_span descriptor,
                       struct tw_error *error);

void tw_producer_unregister(struct tw_producer *producer, struct tw_span name);

/* A `buffer_id` of 0 unregisters the writer. */
void tw_producer_register_writer(struct tw_producer *producer, uint32_t writer_id,
                                 uint32_t buffer_id);

/* `owed` is TW_INSTANCE_STARTING or TW_INSTANCE_STOPPING. */
void tw_producer_acknowledge(struct tw_producer *producer, uint64_t instance_id,
                             enum tw_instance_state owed);

void tw_producer_report_problem(struct tw_producer *producer, uint64_t instance_id,
                                struct tw_span text, bool is_refusal);

void tw_producer_declare_category(struct tw_producer *producer, struct tw_span name);
