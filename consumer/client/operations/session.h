/* The operations that take a consumer's session from set-up to its end. */
#pragma once

#include "consumer/client/operation.h"
#include "proto/perfetto/consumer_port.pb.h"

/* Puts the encoded config in the request's `bytes`, and any warnings in its `result`. Sets and
 * returns its error. */
int tw_session_copy_setup(struct tw_operation *request,
                          const struct tw_consumer_setup_options *given);

/* Calls EnableTracing, whose reply refuses or ends the consumer's session. */
void tw_session_call_enable(struct tw_consumer *consumer,
                            const perfetto_EnableTracingRequest *request);
