/* The data source `tracewire.agent`: a sampler for each session that chooses this process. */
#pragma once

/* With the agent's copy of the SDK, before each tw_init(). */
int tw_agent_source_register(void);

/* As the host exits. Waits a second at most. */
void tw_agent_source_finish(void);

/* In a forked child: leaves it with no sampler, and its signals as the host set them. */
void tw_agent_source_disown(void);

/* Later in that child, with every signal blocked: samples it for its parent's sessions. */
void tw_agent_source_resume(void);
