/* What `host-program SCENARIO [NUMBER]` can do. Each scenario is given NUMBER. */
#pragma once

#include <tracewire.h>
#include <unistd.h>

#include "common/base/util.h"
#include "tests/host/programs/probe.h"

#define WRITE_SLICES(name, count)                                                                  \
    for (long n_written = 0; n_written < (count); n_written++) {                                   \
        TW_SLICE("test", name);                                                                    \
    }

/* A scenario starts with this, unless it says otherwise. */
void start_tracing(void);

/* With HOST_LINGERS set, waits until the service has heard of this process. */
void linger_if_asked(void);

void fork_under_load(long n_forks);
void exec_after_tracing(long unused);
void be_a_zygote(long n_children);
void start_containers(long n_containers);
void fork_containers(long n_containers);
void daemonise(long unused);
void close_descriptors(long unused);

void share_with_plugins(long unused);
void reload_plugins(long n_loads);

void interrupt_events(long unused);
void interrupt_malloc(long unused);
void jump_out_of_event(long unused);

void stall_service(long service_pid);
void churn_threads(long n_threads);
void write_through_sessions(long n_sessions);
