/* A small shop that answers one question: how much has this customer spent?
 *
 *     client threads --- Unix socket ---> server.c, which gives each connection to
 *     (client.c)                          a worker process with SQLite (worker.c)
 *
 * It is slower than it should be. To see why, and to see the cure:
 *
 *     tracewire record -o before.pftrace -- tracewire-example
 *     tracewire report before.pftrace
 *     tracewire record -o after.pftrace -- tracewire-example --index
 *     tracewire report after.pftrace
 *
 * A request is a customer's number on one line, and the reply is one line too. */
#pragma once

#include <stdbool.h>

enum {
    N_CUSTOMERS = 1000,
    N_ORDERS = 20000,
    N_CLIENTS = 3,
    REQUESTS_PER_CLIENT = 200,
};

struct client {
    int socket;
    int n_replies;
};

/* Returns whether it connected. */
bool client_connect(struct client *client, const char *socket_path);

/* A thread's body: sends the client's requests one by one, then hangs up. */
void client_run(void *argument);

/* Answers the requests on standard input until it ends. Returns the exit status. */
int worker_run(bool has_index);
