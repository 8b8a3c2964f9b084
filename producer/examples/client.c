/* The load: each client is a thread that asks about one customer after another. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <uv.h>

#include <tracewire.h>

#include "shop.h"

bool client_connect(struct client *client, const char *socket_path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", socket_path);
    client->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return client->socket >= 0 &&
           connect(client->socket, (const struct sockaddr *)&address, sizeof address) == 0;
}

static bool ask(FILE *replies, int socket, int customer) {
    const uint64_t sent_ns = uv_hrtime();
    TW_INSTANT("client", "send request", TW_INT("customer", customer));
    char reply[32];
    if (dprintf(socket, "%d\n", customer) < 0 || !fgets(reply, sizeof reply, replies))
        return false;
    TW_COUNTER("client", "latency in ms", (double)(uv_hrtime() - sent_ns) / 1e6);
    return true;
}

void client_run(void *argument) {
    struct client *client = argument;
    FILE *replies = fdopen(client->socket, "r");
    if (!replies) {
        close(client->socket);
        return;
    }
    while (client->n_replies < REQUESTS_PER_CLIENT &&
           ask(replies, client->socket, client->n_replies * 7 % N_CUSTOMERS))
        client->n_replies++;
    fclose(replies);
}
