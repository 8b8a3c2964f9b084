/* glibc ends a process when its last thread leaves, but counts ours too. */
#pragma once

/* Calls exit(0) if every thread of the host's has left by pthread_exit(). Hold no lock. */
void tw_agent_exit_if_orphaned(void);
