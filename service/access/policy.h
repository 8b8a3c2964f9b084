/* Who may do what. Every such decision is made here; callers only ask, and act on the answer. */
#pragma once

#include "common/ipc/rpc.h"
#include "service/access/principal.h"
#include "service/config/plan.h"

/* Whose sessions and stored traces a method may touch. */
enum tw_reach {
    TW_REACH_NONE, /* the call is refused */
    TW_REACH_OWN,
    TW_REACH_ALL,
};

enum tw_reach tw_access_reach(const struct tw_principal *caller, enum tw_method method);

static inline bool tw_access_reaches(const struct tw_principal *caller, enum tw_method method,
                                     const struct tw_principal *owner) {
    const enum tw_reach reach = tw_access_reach(caller, method);
    return reach == TW_REACH_ALL || (reach == TW_REACH_OWN && tw_is_same_user(caller, owner));
}

/* The checks give -EACCES, with the cause and the remedy. */
int tw_access_check_method(const struct tw_principal *caller, enum tw_method method,
                           struct tw_error *error);

int tw_access_check_plan(const struct tw_principal *caller, const struct tw_plan *plan,
                         struct tw_error *error);

/* Whether it may have a profiler loaded into a process of this user. */
int tw_access_check_process(const struct tw_principal *caller, int32_t pid, uint32_t uid,
                            struct tw_error *error);

/* Whether it may do what affects all users, and is free of quotas. */
static inline bool tw_access_is_admin(const struct tw_principal *caller) {
    return caller->role == TW_ROLE_ADMIN;
}

/* Whether a call that is allowed goes in the audit table. A refused one always does. */
bool tw_access_is_audited(const struct tw_principal *caller, enum tw_method method);
