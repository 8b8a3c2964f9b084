/* The roles of consumers. service/access/policy.c says what each may do. */
#pragma once

enum tw_access_role {
    TW_ROLE_VIEWER,
    TW_ROLE_RECORDER,
    TW_ROLE_ADMIN,
    TW_N_ROLES,
};

/* In a certificate, a role is an organizational unit: this, then the role's name. */
#define TW_ROLE_UNIT_PREFIX "tracewire-"

static inline const char *tw_role_name(enum tw_access_role role) {
    return (const char *const[TW_N_ROLES]){"viewer", "recorder", "admin"}[role];
}
