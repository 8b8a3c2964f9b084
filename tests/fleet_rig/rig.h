/* A fleet on loopback: real NATS servers, and hosts that are each a daemon and an agent. */
#pragma once

#include "consumer/fleet/bus/bus.h"
#include "tests/support/process.h"

struct tw_nats_node {
    const char *name; /* n0, n1, n2 */
    const char *url;
    unsigned port, cluster_port; /* reserved for the whole test, so a node can come back */
    const char *command;
    struct tw_process process;
};

struct tw_nats {
    const char *urls; /* of all nodes, for --nats */
    unsigned n_nodes;
    struct tw_nats_node nodes[3];
};

/* A loopback port on which nothing listens, and which the kernel gives to nobody else. */
unsigned tw_reserve_port(void);

/* Skips the test if there is no nats-server, and puts it on PATH. */
void tw_require_nats(void);

/* One server or three, open to all, with JetStream ready and no streams. */
struct tw_nats *tw_start_nats(unsigned n_nodes);

/* One server with this text as its configuration file, and no JetStream unless that says so. */
struct tw_nats *tw_start_nats_with(const char *config);

/* From the files in deploy/nats, with the user "operator" and the hosts named, separated by spaces.
 * The passwords are in nats/operators/operator and nats/hosts/NAME. */
struct tw_nats *tw_start_guarded_nats(unsigned n_nodes, const char *hosts);

void tw_kill_node(struct tw_nats_node *node);

/* With the same port and data. */
void tw_restart_node(struct tw_nats_node *node);

struct tw_nats_node *tw_leader_of(struct tw_nats *nats, struct tw_bus *bus,
                                  enum tw_bus_stream stream);

/* As `host`, or as an operator if that is NULL; with the password, if the server is guarded. The
 * streams are there afterwards. The caller frees it. */
struct tw_bus *tw_join_bus(const struct tw_nats *nats, const char *host);

/* Replaces the stream of traces with an empty one that can be purged, and lose single records. */
void tw_make_traces_erasable(struct tw_bus *bus);

struct tw_host {
    const char *name; /* also its folder */
    /* Goes before a command to run it on this host: tw_run("%s tracewire sessions", host->env). */
    const char *env;
    const char *wrapper;
    struct tw_process daemon, agent;
};

/* Starts the daemon, and waits until it listens. `wrapper` is empty, or a command through which
 * the daemon and the agent run, such as unshare. */
struct tw_host *tw_start_host(const char *name, const char *wrapper, const char *daemon_flags);

/* After the last one was killed. */
void tw_restart_daemon(struct tw_host *host, const char *flags);

/* Does not wait. Also for starting it again. */
void tw_start_agent(struct tw_host *host, const char *urls, const char *flags);

/* Waits until the host has an announcement in the stream. */
void tw_await_host(struct tw_bus *operator_bus, const struct tw_host *host);
