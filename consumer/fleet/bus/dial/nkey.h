/* A NATS user's Ed25519 key. People keep only the seed, but libnats wants the public key too. */
#pragma once

#include <stdbool.h>

struct tw_nkey {
    char seed[59];
    char public_key[57];
};

/* Finds the seed in `text`. */
bool tw_nkey_parse(const char *text, struct tw_nkey *key);
