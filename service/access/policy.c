#include "service/access/policy.h"

#include "common/text/text.h"
#include "common/wire/config_paths.h"

#define NONE TW_REACH_NONE
#define OWN TW_REACH_OWN
#define ALL TW_REACH_ALL

enum rule_flag {
    LOCAL_ONLY = 1, /* it is about processes of the caller's machine */
    ROUTINE = 2,    /* clients repeat it by themselves, so that auditing it would tell nothing */
};

/* A method without a row is refused to all. docs/security.md shows this table. */
static const struct rule {
    enum tw_reach reach[TW_N_ROLES]; /* of a viewer, a recorder and an admin */
    unsigned flags;
} rules[TW_N_METHODS] = {
    /* Looking */
    [TW_RPC_PING] = {.reach = {OWN, OWN, OWN}, .flags = ROUTINE},
    [TW_RPC_QUERY_CAPABILITIES] = {.reach = {OWN, OWN, OWN}, .flags = ROUTINE},
    [TW_RPC_QUERY_SERVICE_STATE] = {.reach = {ALL, OWN, ALL}},
    [TW_RPC_GET_SESSION_STATS] = {.reach = {ALL, OWN, ALL}},
    [TW_RPC_LIST_SESSIONS] = {.reach = {ALL, OWN, ALL}},
    [TW_RPC_DESCRIBE_SESSION] = {.reach = {ALL, OWN, ALL}},
    [TW_RPC_READ_STORED_TRACE] = {.reach = {OWN, OWN, ALL}},
    [TW_RPC_LIST_AUDIT] = {.reach = {NONE, NONE, ALL}},

    /* Getting a session for the connection */
    [TW_RPC_ENABLE_TRACING] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_RESUME_SESSION] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_ATTACH] = {.reach = {NONE, OWN, ALL}},
    [TW_RPC_CLONE_SESSION] = {.reach = {NONE, OWN, ALL}},

    /* Using that session */
    [TW_RPC_START_TRACING] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_DISABLE_TRACING] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_CHANGE_TRACE_CONFIG] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_FLUSH] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_READ_BUFFERS] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_READ_TRACE] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_ACKNOWLEDGE_TRACE] = {.reach = {NONE, OWN, OWN}, .flags = ROUTINE},
    [TW_RPC_GET_TRACE_STATS] = {.reach = {NONE, OWN, OWN}, .flags = ROUTINE},
    [TW_RPC_OBSERVE_EVENTS] = {.reach = {NONE, OWN, OWN}, .flags = ROUTINE},
    [TW_RPC_KEEP_SESSION] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_DETACH] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_FREE_BUFFERS] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_SAVE_TRACE_FOR_BUGREPORT] = {.reach = {NONE, OWN, OWN}},

    /* Acting on sessions by name */
    [TW_RPC_START_SESSION] = {.reach = {NONE, OWN, OWN}},
    [TW_RPC_FLUSH_SESSION] = {.reach = {NONE, OWN, ALL}},
    [TW_RPC_STORE_SNAPSHOT] = {.reach = {NONE, OWN, ALL}},
    [TW_RPC_STOP_SESSION] = {.reach = {NONE, OWN, ALL}},
    [TW_RPC_FIRE_TRIGGERS] = {.reach = {NONE, OWN, ALL}},
    [TW_RPC_REMOVE_SESSION] = {.reach = {NONE, OWN, ALL}},
    [TW_RPC_PIN_TRACE] = {.reach = {NONE, OWN, ALL}},

    /* Profiling a running process */
    [TW_RPC_OPEN_ATTACH_SERVER] = {.reach = {NONE, OWN, OWN}, .flags = LOCAL_ONLY},
    [TW_RPC_RECORD_ATTACH] = {.reach = {NONE, OWN, OWN}, .flags = LOCAL_ONLY},
};

#define DENY(...) tw_error_set(error, -EACCES, __VA_ARGS__)

static bool is_out_of_place(const struct tw_principal *caller, enum tw_method method) {
    return rules[method].flags & LOCAL_ONLY && tw_principal_is_remote(caller);
}

enum tw_reach tw_access_reach(const struct tw_principal *caller, enum tw_method method) {
    return is_out_of_place(caller, method) ? NONE : rules[method].reach[caller->role];
}

static int need_role(const struct tw_principal *caller, const char *what, enum tw_access_role role,
                     struct tw_error *error) {
    if (!tw_principal_is_remote(caller))
        return DENY("%s is for admins; do without it, or run as root or as the daemon's user",
                    what);
    return DENY("%s needs the %s role, and '%s' has the %s role; ask for credentials made with "
                "'tracewire cert issue --role %s'",
                what, tw_role_name(role), tw_printable(tw_span_of_text(caller->name)).text,
                tw_role_name(caller->role), tw_role_name(role));
}

int tw_access_check_method(const struct tw_principal *caller, enum tw_method method,
                           struct tw_error *error) {
    if (tw_access_reach(caller, method) != NONE)
        return 0;
    const char *name = tw_method_name(method);
    if (is_out_of_place(caller, method))
        return DENY("%s is for local users only; run the command on the daemon's machine", name);
    for (enum tw_access_role role = 0; role < TW_N_ROLES; role++)
        if (rules[method].reach[role] != NONE)
            return need_role(caller, name, role, error);
    return DENY("%s has no access rule, so nobody may call it", name);
}

static bool has_source_with(const struct tw_plan *plan, uint32_t field) {
    for (size_t i = 0; i < plan->config.data_sources_count; i++)
        if (tw_wire_find(plan->config.data_sources[i].config, field).number != 0)
            return true;
    return false;
}

static const char *field_with_path(const struct tw_plan *plan) {
    const char *field = plan->config.output_path.size > 0 ? "output_path" : NULL;
    for (size_t i = 0; !field && i < plan->config.data_sources_count; i++)
        field = tw_source_path_field(plan->config.data_sources[i].config);
    return field;
}

static const char *field_for_admins(const struct tw_plan *plan) {
    if (plan->config.lockdown_mode != 0)
        return "lockdown_mode";
    if (plan->config.exclusive_prio > 0)
        return "exclusive_prio";
    if (plan->config.has_priority_boost ||
        has_source_with(plan, perfetto_DataSourceConfig_priority_boost_tag))
        return "priority_boost";
    return NULL;
}

int tw_access_check_plan(const struct tw_principal *caller, const struct tw_plan *plan,
                         struct tw_error *error) {
    const char *field = field_with_path(plan);
    if (field && tw_principal_is_remote(caller))
        return DENY("%s names a path on the daemon's machine, which a remote consumer may not; "
                    "remove it from the config",
                    field);
    if (tw_access_is_admin(caller))
        return 0;
    if (plan->config.write_into_file && plan->config.output_path.size > 0)
        return DENY("output_path would let you create files as %s; remove it, and pass the file "
                    "with -o",
                    geteuid() == 0 ? "root" : "the daemon's user");
    field = field_for_admins(plan);
    return field ? need_role(caller, field, TW_ROLE_ADMIN, error) : 0;
}

/* Not for every admin: a daemon's user has no say over other users' processes. */
int tw_access_check_process(const struct tw_principal *caller, int32_t pid, uint32_t uid,
                            struct tw_error *error) {
    if (caller->uid == 0 || caller->uid == uid)
        return 0;
    return DENY("process %d is another user's; attach as that user, or as root", pid);
}

bool tw_access_is_audited(const struct tw_principal *caller, enum tw_method method) {
    return tw_principal_is_remote(caller) && !(rules[method].flags & ROUTINE);
}
