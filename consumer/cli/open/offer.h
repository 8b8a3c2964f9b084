/* One file, offered on loopback until Perfetto's UI has fetched it whole. The origin keeps other
 * web pages out, and a secret in the path keeps out the machine's other users. There is no thread:
 * everything happens inside tw_offer_serve(). */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "common/base/error.h"

#define TW_UI_ORIGIN "https://ui.perfetto.dev"

enum {
    TW_UI_PORT = 9001 /* the one on loopback that the UI's content security policy allows */
};

enum tw_offer_state {
    TW_OFFER_WAITING,
    TW_OFFER_SENDING, /* back to waiting if the transfer breaks off */
    TW_OFFER_TAKEN,
};

/* Start from all zeros, and do not move it. */
struct tw_offer {
    enum tw_offer_state state;
    uint16_t port;
    char path[NAME_MAX + 64]; /* needs no escaping in an address */
    struct MHD_Daemon *server;
    struct MHD_Response *file;
};

#define TW_AUTO_OFFER TW_AUTO(tw_offer_deinit)

/* Takes over `fd`, a regular file. Port 0 is any free one. Call tw_offer_deinit() even after a
 * failure. */
int tw_offer_init(struct tw_offer *offer, int fd, const char *name, uint16_t port,
                  struct tw_error *error);

/* Returns as soon as it has done something, or after `timeout_ms`. */
void tw_offer_serve(struct tw_offer *offer, int timeout_ms);

void tw_offer_deinit(struct tw_offer *offer);
