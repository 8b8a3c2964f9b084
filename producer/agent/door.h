/* The agent's own attach socket, and the thread that serves it. */
#pragma once

#include "common/attach/server.h"

/* Does nothing if it is open. The caller has every signal blocked. */
int tw_agent_door_open(const struct tw_attach_handler *handler);

/* Frees the socket's name before it returns. A handler may call it. */
void tw_agent_door_close(void);

/* In a forked child. */
void tw_agent_door_disown(void);
