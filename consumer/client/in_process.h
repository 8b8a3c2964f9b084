/* Makes this process a producer of a consumer's private service. */
#pragma once

#include "consumer/client/consumer.h"

/* Whether descriptors 0 to 2 are open. If not, the service's would take their numbers. */
bool tw_in_process_has_streams(void);

/* Once the service has started. Returns 0, or a negative errno with `error` set. */
int tw_in_process_join(struct tw_consumer *consumer, struct tw_error *error);

/* Fails with -ECONNABORTED if the SDK or the service has given up the connection between them. */
int tw_in_process_check(const struct tw_consumer *consumer, struct tw_error *error);
