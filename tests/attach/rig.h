/* A real target, and short ways to ask it things. */
#pragma once

#include <tracewire.h>

#include "common/attach/client.h"
#include "tests/support/process.h"

/* Of the last call below that failed. */
extern struct tw_error last_error;

/* Returns once tw_init() has. Its pid is the target's own, also in a container. */
struct tw_process start_target(const char *environment, enum tw_attach_mode mode,
                               const char *arguments);

struct tw_process start_listening_target(void);

bool is_listening(pid_t pid);

enum tw_attach_status status_of(pid_t pid);

int attach_path(pid_t pid, const char *library, const char *data);

/* Passes a copy of the library in a memfd. */
int attach_copy(pid_t pid, const char *library, int profiler_fd);

int detach(pid_t pid);

/* A connection on which nothing has been sent. */
int knock(pid_t pid);
