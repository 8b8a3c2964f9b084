/* The SDK's attach server. The SDK's thread opens it, watches it and closes it, under the lock.
 * Each client gets a short-lived thread, one at a time, so that neither a slow client nor a slow
 * library holds up tracing. All zeros is a closed door. */
#pragma once

#include <poll.h>
#include <tracewire.h>

#include "producer/sdk/attach/profiler.h"
#include "producer/sdk/guest/doorbell.h"
#include "proto/tracewire/ports.pb.h"

struct tw_door {
    enum tw_attach_mode mode;
    uint32_t idle_ms;
    struct tw_doorbell *doorbell;
    void (*report)(const tracewire_AttachReport *outcome); /* called under the lock */

    struct tw_descriptor listener;
    uint64_t close_at_ms; /* on demand */
    uint64_t retry_at_ms; /* after a failure to listen or accept */

    bool is_busy; /* a client's thread is running, and the rest is that thread's */
    struct tw_attach_server server;
    struct tw_profiler profiler;  /* all zeros unless one is attached */
    struct tw_descriptor held[3]; /* the client's socket, then what it passed; under the lock */
};

/* A service has asked for the door to be opened, or kept open. */
void tw_door_knock(struct tw_door *door);

/* Acts on what poll() said in `watched`, and fills it in again. Returns how many milliseconds to
 * wait at most, or -1. */
int tw_door_step(struct tw_door *door, struct pollfd *watched);

/* Stops listening and reading. It waits for no profiler, and one that is attached stays so. */
void tw_door_close(struct tw_door *door);

/* In a forked child, which starts with no client and no profiler. */
void tw_door_disown(struct tw_door *door);
