/* The way in for remote consumers: a connection stays here until its certificate is verified.
 *
 * Anybody can make one wait, so their time and number are bounded, and they give way to newcomers
 * rather than keep them out. Every refusal is logged and audited with its cause. */
#pragma once

#include "service/loop/worker.h"
#include "service/sessions/model.h"
#include "service/transport/connection.h"

enum {
    TW_DEFAULT_HANDSHAKE_MS = 10000
};

struct tw_lobby_options {
    const char *folder; /* of the credentials; borrowed */
    uint64_t handshake_ms;
};

/* All zeros is one that was never opened. */
struct tw_lobby {
    struct tw_broker *broker;
    struct tw_lobby_options options;
    struct tw_credentials *credentials; /* NULL unless open */
    struct tw_connections *consumers;
    void (*admit)(struct tw_lobby *lobby, struct tw_peer *peer);

    struct tw_handshake *handshakes; /* oldest first */
    size_t n_handshakes, max_handshakes;
    uint64_t crowd_quiet_until_ms, delay_quiet_until_ms;

    struct tw_timer review; /* runs while there are remote consumers, whose certificates expire */

    struct tw_job reading; /* owns the next two while `is_reading` */
    struct tw_credentials *fresh;
    struct tw_error error;
    bool is_reading, must_read_again;
};

/* Reads the credentials on this thread. `admit` takes over each verified peer, for `consumers`. */
int tw_lobby_open(struct tw_lobby *lobby, struct tw_broker *broker, struct tw_lobby_options options,
                  struct tw_connections *consumers,
                  void (*admit)(struct tw_lobby *lobby, struct tw_peer *peer),
                  struct tw_error *error);

/* Takes over a peer that has proved who it is. */
void tw_lobby_admit(struct tw_lobby *lobby, struct tw_peer *peer);

/* Reads the credentials again, off the loop, and drops the consumers that they no longer vouch for.
 * If they cannot be read, the old ones stay. */
void tw_lobby_reload(struct tw_lobby *lobby);

/* Ends the handshakes. Consumers that were admitted stay. */
void tw_lobby_close(struct tw_lobby *lobby);

/* Takes over a connected, non-blocking socket. */
void tw_handshake_begin(struct tw_lobby *lobby, int fd);

/* Frees one descriptor, if any handshake holds one. */
bool tw_handshake_evict(struct tw_lobby *lobby);

void tw_handshake_end_all(struct tw_lobby *lobby);
