/* The ports and methods of the socket protocol. They are bound by name; the ids on the wire are
 * each service's own choice. */
#pragma once

#include "proto/perfetto/ipc.pb.h"

enum tw_port {
    TW_PORT_PRODUCER,
    TW_PORT_CONSUMER,
    TW_PORT_OWN_PRODUCER, /* the two that only tracewire serves */
    TW_PORT_OWN_CONSUMER,
    TW_PORT_RELAY, /* for producers on other machines */
    TW_N_PORTS,
};

/* Our service derives its wire ids from these values, and the SDK's forked children reuse ids
 * across connections, so only append. */
enum tw_method {
    TW_RPC_INITIALIZE_CONNECTION,
    TW_RPC_REGISTER_DATA_SOURCE,
    TW_RPC_UNREGISTER_DATA_SOURCE,
    TW_RPC_COMMIT_DATA,
    TW_RPC_GET_ASYNC_COMMAND,
    TW_RPC_REGISTER_TRACE_WRITER,
    TW_RPC_UNREGISTER_TRACE_WRITER,
    TW_RPC_NOTIFY_STARTED,
    TW_RPC_NOTIFY_STOPPED,
    TW_RPC_ACTIVATE_TRIGGERS,
    TW_RPC_SYNC,
    TW_RPC_UPDATE_DATA_SOURCE,

    TW_RPC_ENABLE_TRACING,
    TW_RPC_DISABLE_TRACING,
    TW_RPC_READ_BUFFERS,
    TW_RPC_FREE_BUFFERS,
    TW_RPC_FLUSH,
    TW_RPC_START_TRACING,
    TW_RPC_CHANGE_TRACE_CONFIG,
    TW_RPC_DETACH,
    TW_RPC_ATTACH,
    TW_RPC_GET_TRACE_STATS,
    TW_RPC_OBSERVE_EVENTS,
    TW_RPC_QUERY_SERVICE_STATE,
    TW_RPC_QUERY_CAPABILITIES,
    TW_RPC_SAVE_TRACE_FOR_BUGREPORT,
    TW_RPC_CLONE_SESSION,

    TW_RPC_ATTACH_LEDGER,
    TW_RPC_REPORT_PROBLEM,
    TW_RPC_READ_TRACE,
    TW_RPC_LIST_SESSIONS,
    TW_RPC_FLUSH_SESSION,
    TW_RPC_GET_SESSION_STATS,
    TW_RPC_DECLARE_CATEGORY,
    TW_RPC_DESCRIBE_SESSION,
    TW_RPC_READ_STORED_TRACE,
    TW_RPC_REMOVE_SESSION,
    TW_RPC_START_SESSION,
    TW_RPC_STORE_SNAPSHOT,
    TW_RPC_STOP_SESSION,
    TW_RPC_KEEP_SESSION,
    TW_RPC_RESUME_SESSION,
    TW_RPC_REPORT_ATTACH,
    TW_RPC_OPEN_ATTACH_SERVER,
    TW_RPC_RECORD_ATTACH,
    TW_RPC_INIT_RELAY,
    TW_RPC_SYNC_CLOCK,
    TW_RPC_PING,
    TW_RPC_FIRE_TRIGGERS,
    TW_RPC_ACKNOWLEDGE_TRACE,
    TW_RPC_LIST_AUDIT,
    TW_RPC_PIN_TRACE,
    TW_N_METHODS,
};

/* Why a flush was asked for, and by whom: one of each, or-ed together. */
enum tw_flush_flag {
    TW_FLUSH_PERIODIC = 0x01,
    TW_FLUSH_FOR_STOP = 0x02,
    TW_FLUSH_FOR_CLONE = 0x03,
    TW_FLUSH_EXPLICIT = 0x04,
    TW_FLUSH_BY_SERVICE = 0x10,
    TW_FLUSH_BY_CLI = 0x20,
    TW_FLUSH_BY_LIBRARY = 0x30,
    TW_FLUSH_FOR_BUGREPORT = 0x100,
};

const char *tw_port_name(enum tw_port port);

const char *tw_method_name(enum tw_method method);

enum tw_port tw_method_port(enum tw_method method);

/* The wire ids that a client has learnt. Zero means that the service lacks the port or method. */
struct tw_binding {
    uint32_t port_ids[TW_N_PORTS];
    uint32_t method_ids[TW_N_METHODS];
};

void tw_binding_learn(struct tw_binding *binding, enum tw_port port,
                      const perfetto_BindServiceReply *reply);

static inline bool tw_binding_has(const struct tw_binding *binding, enum tw_method method) {
    return binding->method_ids[method] != 0;
}
