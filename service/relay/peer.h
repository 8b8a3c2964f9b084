/* The far end of a network connection to the producer port: who it claims to be, and its calls to
 * RelayPort. A claim labels its data and earns it nothing, since anybody can make one. */
#pragma once

#include "common/ipc/network.h"
#include "service/relay/machines.h"

struct tw_network_peer {
    struct tw_broker *broker;
    struct tw_tcp_name address;
    bool is_settled;                   /* its identity can no longer change */
    struct tw_remote_machine *machine; /* NULL for the host */
    uint32_t uid;
    int32_t pid;
    perfetto_SyncedClocks ping; /* of a round under way, or all zeros */
};

/* NULL if the network has its share of the connections, or memory is short. */
struct tw_network_peer *tw_network_peer_new(struct tw_broker *broker, int socket_fd);

/* Accepts NULL. */
void tw_network_peer_free(struct tw_network_peer *peer);

/* Takes a PeerIdentity, unless the identity is settled. */
void tw_network_peer_claim(struct tw_network_peer *peer, struct tw_span claim);

/* Gives the peer's identity to the producer that it is about to become. False if memory is short.
 */
bool tw_network_peer_identify(struct tw_network_peer *peer, struct tw_producer *producer);

/* These take the call's arguments, and return whether it succeeds. */
bool tw_network_peer_init_relay(struct tw_network_peer *peer, struct tw_span arguments);

bool tw_network_peer_sync_clock(struct tw_network_peer *peer, struct tw_span arguments);
