/* Accounts for a session in FtraceStats packets, and tells the person recording of any loss. The
 * kernel counts for the instance, so a session's figures are differences from its start. */
#pragma once

#include "producer/probes/ftrace/session.h"

int tw_ftrace_statistics_begin(struct tw_ftrace_session *session, struct tw_error *error);

/* After each flush, since any of them may be the last that a snapshot holds. A loss is told when it
 * is first seen, and again at the end if it has grown. */
void tw_ftrace_statistics_update(struct tw_ftrace_session *session);
void tw_ftrace_statistics_end(struct tw_ftrace_session *session);

/* Puts the reason in the trace too, since Perfetto's service passes on no notices. */
void tw_ftrace_statistics_refuse(const struct tw_ftrace_session *session, const char *reason);
