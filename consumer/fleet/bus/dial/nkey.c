/* Both forms are base 32 of a prefix, 32 bytes of key and a little-endian CRC-16/XMODEM. */
#include "consumer/fleet/bus/dial/nkey.h"

#include <openssl/evp.h>
#include <stdint.h>
#include <string.h>

enum {
    KEY_BYTES = 32,
    SEED_LENGTH = 58,
    PUBLIC_LENGTH = 56,
    USER_PREFIX = ('U' - 'A') << 3,
};

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

static unsigned crc16(const uint8_t *data, size_t size) {
    unsigned crc = 0;
    for (size_t i = 0; i < size; i++) {
        crc ^= (unsigned)data[i] << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
    }
    return crc;
}

/* Repacks digits of one width as `n_out` digits of another, most significant bit first. */
static void regroup(const uint8_t *in, size_t in_bits, uint8_t *out, size_t out_bits,
                    size_t n_out) {
    memset(out, 0, n_out);
    for (size_t at = 0; at < n_out * out_bits; at++) {
        const unsigned bit = ((unsigned)in[at / in_bits] >> (in_bits - 1 - at % in_bits)) & 1U;
        out[at / out_bits] = (uint8_t)((unsigned)out[at / out_bits] << 1 | bit);
    }
}

static bool derive_public_key(const uint8_t *private_key, char *text) {
    uint8_t raw[1 + KEY_BYTES + 2] = {USER_PREFIX}, digits[PUBLIC_LENGTH];
    size_t size = KEY_BYTES;
    EVP_PKEY *pair = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, private_key, KEY_BYTES);
    const bool is_derived = pair && EVP_PKEY_get_raw_public_key(pair, raw + 1, &size) == 1;
    EVP_PKEY_free(pair);
    const unsigned crc = crc16(raw, 1 + KEY_BYTES);
    raw[1 + KEY_BYTES] = (uint8_t)crc;
    raw[2 + KEY_BYTES] = (uint8_t)(crc >> 8);
    regroup(raw, 8, digits, 5, PUBLIC_LENGTH);
    for (size_t i = 0; i < PUBLIC_LENGTH; i++)
        text[i] = alphabet[digits[i]];
    return is_derived;
}

bool tw_nkey_parse(const char *text, struct tw_nkey *key) {
    const char *seed = text;
    while ((seed = strstr(seed, "SU")) && strspn(seed, alphabet) != SEED_LENGTH)
        seed++;
    if (!seed)
        return false;
    *key = (struct tw_nkey){0};
    memcpy(key->seed, seed, SEED_LENGTH);
    uint8_t digits[SEED_LENGTH], raw[2 + KEY_BYTES + 2];
    for (size_t i = 0; i < SEED_LENGTH; i++)
        digits[i] = (uint8_t)(strchr(alphabet, seed[i]) - alphabet);
    regroup(digits, 5, raw, 8, sizeof raw);
    const unsigned crc = raw[2 + KEY_BYTES] | (unsigned)raw[3 + KEY_BYTES] << 8;
    return crc == crc16(raw, 2 + KEY_BYTES) && derive_public_key(raw + 2, key->public_key);
}
