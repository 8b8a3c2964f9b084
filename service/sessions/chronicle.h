/* What the catalog is told about a session besides its state. */
#pragma once

#include "service/sessions/model.h"

/* It has started or, in the state STOPPED, has ended. */
void tw_chronicle_instance(const struct tw_instance *instance);

void tw_chronicle_trigger(const struct tw_session *session, struct tw_span name,
                          const char *detail);
