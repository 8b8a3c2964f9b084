/* The operations that take a consumer's session from set-up to its end. */
#pragma once

#include "consumer/client/operation.h"
#include "proto/perfetto/consumer_port.pb.h"

/* Calls EnableTracing, whose reply refuses or ends the consumer's session. */
void tw_session_call_enable(struct tw_consumer *consumer,
                            const perfetto_EnableTracingRequest *request);
