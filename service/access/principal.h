/* Who is at the other end of a connection, as proved by the kernel or by a certificate. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/role.h"

enum {
    TW_MAX_PRINCIPAL_NAME = 255,
    TW_MAX_PEER_ADDRESS = 63,
};

#define TW_NO_UID UINT32_MAX

struct tw_principal {
    enum tw_access_role role;
    uint32_t uid;                          /* TW_NO_UID for a remote one */
    char name[TW_MAX_PRINCIPAL_NAME + 1];  /* from its certificate; empty for a local one */
    char address[TW_MAX_PEER_ADDRESS + 1]; /* HOST:PORT, likewise */
};

static inline struct tw_principal tw_principal_of_uid(uint32_t uid) {
    return (struct tw_principal){.role = uid == 0 ? TW_ROLE_ADMIN : TW_ROLE_RECORDER, .uid = uid};
}

static inline bool tw_principal_is_remote(const struct tw_principal *principal) {
    return principal->uid == TW_NO_UID;
}
