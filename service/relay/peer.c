#include "service/relay/peer.h"

#include <sys/resource.h>

#include "common/wire/reader.h"
#include "proto/perfetto/relay_port.pb.h"
#include "service/access/principal.h"

/* Strangers must not be able to crowd out the host's own clients. NULL if there is room. */
static const char *limit_reached(const struct tw_broker *broker) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    if (broker->n_network_peers >= (broker->limits.max_producers + 1) / 2)
        return "half of --max-producers";
    return broker->n_network_peers >= files.rlim_cur / 4 ? "a quarter of the limit on open files"
                                                         : NULL;
}

struct tw_network_peer *tw_network_peer_new(struct tw_broker *broker, int socket_fd) {
    const char *limit = limit_reached(broker);
    if (limit) {
        tw_log(broker->loop, TW_LOG_WARNING,
               "refused a remote producer, as they have %u connections, which is %s; raise that",
               broker->n_network_peers, limit);
        return NULL;
    }
    struct tw_network_peer *peer = malloc(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (struct tw_network_peer){.broker = broker, .uid = TW_NO_UID};
    peer->address = tw_tcp_peer_name(socket_fd);
    broker->n_network_peers++;
    return peer;
}

void tw_network_peer_free(struct tw_network_peer *peer) {
    if (!peer)
        return;
    tw_remote_machine_release(peer->broker, peer->machine);
    peer->broker->n_network_peers--;
    free(peer);
}

/* Its address stands in for whatever it leaves unsaid. */
static bool settle(struct tw_network_peer *peer, struct tw_span hint, struct tw_span name) {
    const struct tw_span host = tw_span_of(peer->address.text, peer->address.host_length);
    peer->machine = tw_remote_machine_acquire(peer->broker, hint.size > 0 ? hint : host,
                                              name.size > 0 ? name : host);
    return peer->is_settled = peer->machine != NULL;
}

void tw_network_peer_claim(struct tw_network_peer *peer, struct tw_span claim) {
    perfetto_PeerIdentity identity = {0};
    if (peer->is_settled ||
        !tw_message_decode(TW_MESSAGE(perfetto_PeerIdentity, &identity), claim) ||
        !settle(peer, identity.machine_id_hint, identity.machine_name))
        return;
    peer->uid = identity.has_uid ? (uint32_t)identity.uid : TW_NO_UID;
    peer->pid = TW_MAX(identity.pid, 0);
}

static bool is_loopback(const char *address) {
    return strncmp(address, "127.", 4) == 0 || strncmp(address, "[::ffff:127.", 12) == 0 ||
           strncmp(address, "[::1]", 5) == 0;
}

/* A peer that has claimed nothing is on the host only if it has come from there. */
static bool settle_unclaimed(struct tw_network_peer *peer) {
    peer->is_settled |= is_loopback(peer->address.text);
    return peer->is_settled || settle(peer, (struct tw_span){0}, (struct tw_span){0});
}

bool tw_network_peer_identify(struct tw_network_peer *peer, struct tw_producer *producer) {
    if (!settle_unclaimed(peer))
        return false;
    producer->is_emulated = true;
    producer->machine = peer->machine;
    producer->identity.machine_id = peer->machine ? peer->machine->facts.id : 0;
    producer->identity.uid = peer->uid;
    producer->identity.pid = peer->pid;
    return true;
}

/* Nobody speaks for the host. */
static struct tw_machine_facts *facts_of(struct tw_network_peer *peer) {
    return settle_unclaimed(peer) && peer->machine ? &peer->machine->facts : NULL;
}

bool tw_network_peer_init_relay(struct tw_network_peer *peer, struct tw_span arguments) {
    struct tw_machine_facts *facts = facts_of(peer);
    perfetto_InitRelayRequest request = {0};
    if (!facts || !tw_message_decode(TW_MESSAGE(perfetto_InitRelayRequest, &request), arguments) ||
        !tw_message_decode(TW_MESSAGE(perfetto_SystemInfo, &(perfetto_SystemInfo){0}),
                           request.system_info))
        return false;
    facts->system_info_size = tw_wire_whole_fields(request.system_info, sizeof facts->system_info);
    if (facts->system_info_size > 0)
        memcpy(facts->system_info, request.system_info.data, facts->system_info_size);
    tw_remote_machine_publish(peer->broker, peer->machine);
    return true;
}

bool tw_network_peer_sync_clock(struct tw_network_peer *peer, struct tw_span arguments) {
    struct tw_machine_facts *facts = facts_of(peer);
    struct tw_clock_round round = {.ping = peer->ping};
    if (!facts || !tw_clocks_pair(&round.update, arguments))
        return false;
    if (tw_wire_find(arguments, perfetto_SyncClockRequest_phase_tag).value ==
        perfetto_SyncClockRequest_Phase_PING) {
        peer->ping = round.update;
        return true;
    }
    peer->ping = (perfetto_SyncedClocks){0};
    if (!tw_round_is_usable(&round))
        return false; /* upon which a relay begins again */
    if (tw_round_supersedes(&round, &facts->round)) {
        facts->round = round;
        tw_remote_machine_publish(peer->broker, peer->machine);
    }
    return true;
}
