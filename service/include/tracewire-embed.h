/* libtracewire-embed: the tracewire service on a thread of your own process.
 *
 * It is the daemon's code, reached through the same protocol, with buffers in anonymous memory.
 * Its threads block every signal. It needs descriptors 0 to 2 to be open, and does not survive in
 * a forked child. Everything here was added in version 0.1. */
#ifndef TRACEWIRE_EMBED_H
#define TRACEWIRE_EMBED_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct tw_embed;

enum tw_embed_flag {
    /* Keep sessions in the catalog, which is in TRACEWIRE_STATE_DIR or its default. */
    TW_EMBED_CATALOG = 1,
};

struct tw_embed_options {
    size_t size;                 /* sizeof this struct, as you compiled it */
    const char *producer_socket; /* a path or "@name" to listen on; NULL for none */
    uint64_t flags;              /* of enum tw_embed_flag */
};

/* Starts a service; `options` may be NULL. Returns 0, or a negative errno with its cause and
 * remedy in `message`, which may be NULL. */
int tw_embed_start(struct tw_embed **out, const struct tw_embed_options *options, char *message,
                   size_t message_size);

/* Each returns a connected, non-blocking socket that the caller owns, or a negative errno.
 * Thread-safe. */
int tw_embed_connect_consumer(struct tw_embed *embed);

int tw_embed_connect_producer(struct tw_embed *embed);

/* Ends every session, finishes the catalog, removes the socket and frees the service.
 * Accepts NULL. */
void tw_embed_stop(struct tw_embed *embed);

#ifdef __cplusplus
}
#endif

#endif
