#include "service/config/history.h"

#include <string.h>
#include <zlib.h>

#include "common/base/clock.h"

enum {
    MAX_USES = 16384
};

struct use {
    uint32_t scope_hash; /* 0 for TW_EVERY_SCOPE */
    uint32_t name_hash;
    uint32_t boot_s;
};

static struct use use_now(const char *scope, struct tw_span name) {
    return (struct use){(uint32_t)crc32_z(0, (const uint8_t *)scope, strlen(scope)),
                        (uint32_t)crc32_z(0, name.data, name.size),
                        (uint32_t)(tw_clock_ns(CLOCK_BOOTTIME) / TW_NS_PER_S)};
}

void tw_history_add(struct tw_history *history, const char *scope, struct tw_span name) {
    const struct use use = use_now(scope, name);
    if (history->uses.size >= MAX_USES * sizeof use)
        tw_bytes_remove_front(&history->uses, MAX_USES / 4 * sizeof use);
    tw_bytes_append(&history->uses, &use, sizeof use);
}

size_t tw_history_count(const struct tw_history *history, const char *scope, struct tw_span name,
                        uint64_t within_s) {
    const struct use now = use_now(scope, name), *uses = (const void *)history->uses.data;
    size_t count = 0;
    for (size_t i = 0; i < history->uses.size / sizeof now; i++)
        count += (uses[i].scope_hash == 0 || uses[i].scope_hash == now.scope_hash) &&
                 uses[i].name_hash == now.name_hash && now.boot_s - uses[i].boot_s < within_s;
    return count;
}

void tw_history_deinit(struct tw_history *history) {
    tw_bytes_deinit(&history->uses);
}
