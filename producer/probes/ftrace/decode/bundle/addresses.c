#include "producer/probes/ftrace/decode/bundle/addresses.h"

void tw_ftrace_addresses_init(struct tw_ftrace_addresses *addresses, uint32_t word_bytes) {
    *addresses = (struct tw_ftrace_addresses){.word_bytes = word_bytes};
    uint8_t key[AES128_KEY_SIZE];
    arc4random_buf(key, sizeof key);
    aes128_set_encrypt_key(&addresses->cipher, key);
}

void tw_ftrace_addresses_deinit(struct tw_ftrace_addresses *addresses) {
    tw_kernel_symbols_release(addresses->symbols);
}

/* The very top holds no randomised address, but error codes and masks of all ones. */
bool tw_ftrace_is_kernel_address(const struct tw_ftrace_addresses *addresses, uint64_t value) {
    if (addresses->word_bytes == 4)
        return value >= UINT32_C(0x80000000) && value < UINT32_C(0xfffff000);
    return value >= UINT64_C(0xf000000000000000) && value < UINT64_C(0xffffffffff800000);
}

/* A cipher, because addresses are so predictable that a seeded hash could be worked backwards. */
uint64_t tw_ftrace_address_alias(const struct tw_ftrace_addresses *addresses, uint64_t address) {
    if (address == 0)
        return 0;
    uint64_t block[AES_BLOCK_SIZE / sizeof(uint64_t)] = {address};
    aes128_encrypt(&addresses->cipher, sizeof block, (uint8_t *)block, (const uint8_t *)block);
    return block[0] >> 16;
}

const char *tw_ftrace_address_name(const struct tw_ftrace_addresses *addresses, uint64_t address) {
    return addresses->symbols ? tw_kernel_symbols_find(addresses->symbols, address) : NULL;
}
