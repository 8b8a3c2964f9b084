/* Scripted machines, which reach the daemon over TCP the way Perfetto's traced_relay does. */
#pragma once

#include "tests/service/rig/scenario.h"

#define HOUR_NS (INT64_C(3600) * 1000000000)
#define ALL_MACHINES PLAIN_CONFIG "trace_all_machines: true "

/* Fields of TracePacket. */
enum {
    TRUSTED_UID = 3,
    SYSTEM_INFO = 45,
    TRUSTED_PID = 79,
    MACHINE_ID = 98,
    CLOCK_SYNC = 107
};

enum phase {
    PING = 1,
    UPDATE = 2
};

struct machine {
    const char *hint, *name;
    uint32_t id;     /* that Perfetto's service derives from the hint */
    int64_t lead_ns; /* of its clocks over ours */
};

/* Starts tracewired with a relay endpoint, to which the functions below then connect. */
struct tw_process start_relay_daemon(const char *flags);

const char *relay_address(void);

int relay_connect(void);

/* A SetPeerIdentity frame. */
struct tw_span identity_frame(struct machine machine, int32_t pid, uint32_t uid);

/* A connection that has said who it is, and bound the port. */
struct link *machine_link(struct machine machine, int32_t pid, uint32_t uid, enum tw_port port);

/* Has registered SOURCE, and takes no flushes. */
struct producer *remote_producer_on(struct link *link);

struct producer *machine_producer(struct machine machine, int32_t pid);

/* Sends the machine's present readings, and returns whether they were accepted. */
bool machine_send_clocks(struct link *relay, struct machine machine, enum phase phase);

/* Connects the machine's relay, which describes it and does one round of clock sync. */
struct link *machine_relay(struct machine machine);

/* Waits for emulated memory and for the next start, and registers a writer. */
struct writer *remote_started_writer(struct producer *producer);

/* Commits a chunk with this one packet, in the request itself. */
void remote_put(struct writer *writer, struct tw_span packet);

void remote_write(struct writer *writer, const char *label);
