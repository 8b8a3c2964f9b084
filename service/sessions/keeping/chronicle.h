/* What the catalog is told about a session besides its state. */
#pragma once

#include "service/sessions/model.h"

/* It has started or, in the state STOPPED, has ended. */
void tw_chronicle_instance(const struct tw_instance *instance);

void tw_chronicle_trigger(const struct tw_session *session, struct tw_span name,
                          const char *detail);

/* A flush is over, and `n_silent` of the producers that it asked did not answer in time. */
void tw_chronicle_flush(const struct tw_session *session, enum tw_flush_flag reason, size_t n_asked,
                        size_t n_silent);
