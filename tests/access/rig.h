/* Users of a daemon, and what it answers them. */
#pragma once

#include "tests/catalog/rig.h"
#include "tests/tls/rig.h"

struct link *as_remote(struct tw_remote_daemon daemon, const char *credentials);

struct link *as_local(uid_t uid);

/* These give the complaint, which is empty on success. */
const char *start_as(struct link *user, const char *name, const char *config);

const char *ask_of_session(struct link *user, enum tw_method method, const char *name);

const char *ask_of_catalog(struct link *user, enum tw_method method, uint64_t id);

/* The reason in a refusal, or "" for any other reply. */
const char *reason_in(struct reply reply);

/* Queries the audit table, once all that has been noted is in it. */
const char *audited(const char *columns, const char *condition);
