#include "common/ipc/rpc.h"

static const char *const port_names[TW_N_PORTS] = {
    [TW_PORT_PRODUCER] = "ProducerPort",
    [TW_PORT_CONSUMER] = "ConsumerPort",
    [TW_PORT_OWN_PRODUCER] = "TracewireProducerPort",
    [TW_PORT_OWN_CONSUMER] = "TracewireConsumerPort",
    [TW_PORT_RELAY] = "RelayPort",
};

static const struct {
    enum tw_port port;
    const char *name;
} methods[TW_N_METHODS] = {
    [TW_RPC_INITIALIZE_CONNECTION] = {TW_PORT_PRODUCER, "InitializeConnection"},
    [TW_RPC_REGISTER_DATA_SOURCE] = {TW_PORT_PRODUCER, "RegisterDataSource"},
    [TW_RPC_UNREGISTER_DATA_SOURCE] = {TW_PORT_PRODUCER, "UnregisterDataSource"},
    [TW_RPC_COMMIT_DATA] = {TW_PORT_PRODUCER, "CommitData"},
    [TW_RPC_GET_ASYNC_COMMAND] = {TW_PORT_PRODUCER, "GetAsyncCommand"},
    [TW_RPC_REGISTER_TRACE_WRITER] = {TW_PORT_PRODUCER, "RegisterTraceWriter"},
    [TW_RPC_UNREGISTER_TRACE_WRITER] = {TW_PORT_PRODUCER, "UnregisterTraceWriter"},
    [TW_RPC_NOTIFY_STARTED] = {TW_PORT_PRODUCER, "NotifyDataSourceStarted"},
    [TW_RPC_NOTIFY_STOPPED] = {TW_PORT_PRODUCER, "NotifyDataSourceStopped"},
    [TW_RPC_ACTIVATE_TRIGGERS] = {TW_PORT_PRODUCER, "ActivateTriggers"},
    [TW_RPC_SYNC] = {TW_PORT_PRODUCER, "Sync"},
    [TW_RPC_UPDATE_DATA_SOURCE] = {TW_PORT_PRODUCER, "UpdateDataSource"},
    [TW_RPC_ENABLE_TRACING] = {TW_PORT_CONSUMER, "EnableTracing"},
    [TW_RPC_DISABLE_TRACING] = {TW_PORT_CONSUMER, "DisableTracing"},
    [TW_RPC_READ_BUFFERS] = {TW_PORT_CONSUMER, "ReadBuffers"},
    [TW_RPC_FREE_BUFFERS] = {TW_PORT_CONSUMER, "FreeBuffers"},
    [TW_RPC_FLUSH] = {TW_PORT_CONSUMER, "Flush"},
    [TW_RPC_START_TRACING] = {TW_PORT_CONSUMER, "StartTracing"},
    [TW_RPC_CHANGE_TRACE_CONFIG] = {TW_PORT_CONSUMER, "ChangeTraceConfig"},
    [TW_RPC_DETACH] = {TW_PORT_CONSUMER, "Detach"},
    [TW_RPC_ATTACH] = {TW_PORT_CONSUMER, "Attach"},
    [TW_RPC_GET_TRACE_STATS] = {TW_PORT_CONSUMER, "GetTraceStats"},
    [TW_RPC_OBSERVE_EVENTS] = {TW_PORT_CONSUMER, "ObserveEvents"},
    [TW_RPC_QUERY_SERVICE_STATE] = {TW_PORT_CONSUMER, "QueryServiceState"},
    [TW_RPC_QUERY_CAPABILITIES] = {TW_PORT_CONSUMER, "QueryCapabilities"},
    [TW_RPC_SAVE_TRACE_FOR_BUGREPORT] = {TW_PORT_CONSUMER, "SaveTraceForBugreport"},
    [TW_RPC_CLONE_SESSION] = {TW_PORT_CONSUMER, "CloneSession"},
    [TW_RPC_ATTACH_LEDGER] = {TW_PORT_OWN_PRODUCER, "AttachLedger"},
    [TW_RPC_REPORT_PROBLEM] = {TW_PORT_OWN_PRODUCER, "ReportProblem"},
    [TW_RPC_READ_TRACE] = {TW_PORT_OWN_CONSUMER, "ReadTrace"},
    [TW_RPC_LIST_SESSIONS] = {TW_PORT_OWN_CONSUMER, "ListSessions"},
    [TW_RPC_FLUSH_SESSION] = {TW_PORT_OWN_CONSUMER, "FlushSession"},
    [TW_RPC_GET_SESSION_STATS] = {TW_PORT_OWN_CONSUMER, "GetSessionStats"},
    [TW_RPC_DECLARE_CATEGORY] = {TW_PORT_OWN_PRODUCER, "DeclareCategory"},
    [TW_RPC_DESCRIBE_SESSION] = {TW_PORT_OWN_CONSUMER, "DescribeSession"},
    [TW_RPC_READ_STORED_TRACE] = {TW_PORT_OWN_CONSUMER, "ReadStoredTrace"},
    [TW_RPC_REMOVE_SESSION] = {TW_PORT_OWN_CONSUMER, "RemoveSession"},
    [TW_RPC_START_SESSION] = {TW_PORT_OWN_CONSUMER, "StartSession"},
    [TW_RPC_STORE_SNAPSHOT] = {TW_PORT_OWN_CONSUMER, "StoreSnapshot"},
    [TW_RPC_STOP_SESSION] = {TW_PORT_OWN_CONSUMER, "StopSession"},
    [TW_RPC_KEEP_SESSION] = {TW_PORT_OWN_CONSUMER, "KeepSession"},
    [TW_RPC_RESUME_SESSION] = {TW_PORT_OWN_CONSUMER, "ResumeSession"},
    [TW_RPC_REPORT_ATTACH] = {TW_PORT_OWN_PRODUCER, "ReportAttach"},
    [TW_RPC_OPEN_ATTACH_SERVER] = {TW_PORT_OWN_CONSUMER, "OpenAttachServer"},
    [TW_RPC_RECORD_ATTACH] = {TW_PORT_OWN_CONSUMER, "RecordAttach"},
    [TW_RPC_INIT_RELAY] = {TW_PORT_RELAY, "InitRelay"},
    [TW_RPC_SYNC_CLOCK] = {TW_PORT_RELAY, "SyncClock"},
    [TW_RPC_PING] = {TW_PORT_OWN_CONSUMER, "Ping"},
    [TW_RPC_FIRE_TRIGGERS] = {TW_PORT_OWN_CONSUMER, "FireTriggers"},
    [TW_RPC_ACKNOWLEDGE_TRACE] = {TW_PORT_OWN_CONSUMER, "AcknowledgeTrace"},
    [TW_RPC_LIST_AUDIT] = {TW_PORT_OWN_CONSUMER, "ListAudit"},
    [TW_RPC_PIN_TRACE] = {TW_PORT_OWN_CONSUMER, "PinTrace"},
};

const char *tw_port_name(enum tw_port port) {
    return port_names[port];
}

const char *tw_method_name(enum tw_method method) {
    return methods[method].name;
}

enum tw_port tw_method_port(enum tw_method method) {
    return methods[method].port;
}

void tw_binding_learn(struct tw_binding *binding, enum tw_port port,
                      const perfetto_BindServiceReply *reply) {
    if (!reply->success)
        return;
    binding->port_ids[port] = reply->service_id;
    for (size_t i = 0; i < reply->methods_count; i++)
        for (size_t method = 0; method < TW_N_METHODS; method++)
            if (methods[method].port == port &&
                tw_span_is(reply->methods[i].name, methods[method].name))
                binding->method_ids[method] = reply->methods[i].id;
}
