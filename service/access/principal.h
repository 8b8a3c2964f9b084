/* Who is at the other end of a connection, as proved by the kernel or by a certificate. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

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

/* The service's own user could read its files anyway. */
static inline struct tw_principal tw_principal_of_uid(uint32_t uid) {
    const bool is_admin = uid == 0 || uid == geteuid();
    return (struct tw_principal){.role = is_admin ? TW_ROLE_ADMIN : TW_ROLE_RECORDER, .uid = uid};
}

static inline bool tw_principal_is_remote(const struct tw_principal *principal) {
    return principal->uid == TW_NO_UID;
}

/* Whatever their roles and addresses. No name is ever taken for a uid, or the reverse. */
static inline bool tw_is_same_user(const struct tw_principal *one,
                                   const struct tw_principal *other) {
    return one->uid == other->uid && strcmp(one->name, other->name) == 0;
}
