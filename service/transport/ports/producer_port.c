/* ProducerPort, with TracewireProducerPort on the host and RelayPort on a network. */
#include "common/wire/reader.h"
#include "proto/tracewire/ports.pb.h"
#include "service/clients/attach.h"
#include "service/clients/producer.h"
#include "service/relay/peer.h"
#include "service/relay/port.h"
#include "service/transport/ports/gate.h"

enum {
    MAX_QUEUED_BYTES = 4 << 20
};

struct port {
    struct tw_connection connection;
    struct tw_producer producer;
    struct tw_network_peer *peer; /* NULL on a local socket */
    bool is_open;
    struct tw_ticket commands;
    /* Commands that fell due before GetAsyncCommand, as fields. Only the first has a descriptor. */
    struct tw_bytes early_commands;
    int early_fd;
};

#define DECODE(type, request) tw_message_decode(TW_MESSAGE(type, &(request)), call->arguments)

static bool done(struct port *port, const struct tw_call *call) {
    return tw_answer(&port->connection, call, TW_NO_MESSAGE);
}

/* The producer may have been writing for any session, even before it had introduced itself. */
static void note_shortage(struct tw_broker *broker) {
    tw_broker_notify(broker, "the service ran short of memory or descriptors for a producer, so "
                             "events may be missing; raise the service's limits");
    for (struct tw_session *each = broker->sessions; each; each = each->next)
        each->tally.has_uncounted_loss |= tw_session_is_live(each);
}

static void on_shortage(struct tw_connection *connection) {
    note_shortage(TW_CONTAINER_OF(connection, struct port, connection)->producer.broker);
}

static void send_command(struct tw_producer *producer, const perfetto_Command *command,
                         int passed_fd) {
    struct port *port = TW_CONTAINER_OF(producer, struct port, producer);
    if (port->commands.is_open) {
        if (passed_fd >= 0)
            tw_connection_attach_fd(&port->connection, passed_fd);
        tw_reply(&port->connection, &port->commands, TW_REPLY_MORE,
                 TW_MESSAGE(perfetto_Command, command));
        return;
    }
    if (passed_fd >= 0)
        port->early_fd = passed_fd;
    if (port->early_commands.size < MAX_QUEUED_BYTES)
        tw_message_encode_field(&port->early_commands, 1, TW_MESSAGE(perfetto_Command, command));
    if (port->early_commands.failed)
        tw_connection_drop_for_memory(&port->connection);
}

static void log_refusal(const struct port *port, const char *what, const struct tw_error *error) {
    if (port->peer)
        tw_log(port->connection.loop, TW_LOG_WARNING, "refused %s at %s: %s", what,
               port->peer->address.text, error->text);
    else
        tw_log(port->connection.loop, TW_LOG_WARNING, "refused %s with pid %d: %s", what,
               port->connection.pid, error->text);
}

static void notify_unusable(const struct port *port, const char *what) {
    tw_broker_notify(port->producer.broker,
                     "a producer's %s did not arrive or is not valid, so its events may be "
                     "missing; raise the service's limit on open files, or update the producer",
                     what);
}

static bool initialize(struct port *port, const struct tw_call *call) {
    perfetto_InitializeConnectionRequest request = {0};
    if (!DECODE(perfetto_InitializeConnectionRequest, request))
        return false;
    TW_AUTO_CLOSE int memory_fd =
        request.producer_provided_shmem ? tw_connection_take_fd(&port->connection) : -1;
    port->producer.identity.uid = port->connection.principal.uid;
    port->producer.identity.pid = port->connection.pid;
    if (port->peer && !tw_network_peer_identify(port->peer, &port->producer))
        return false;
    struct tw_error error;
    const int is_adopted = tw_producer_open(&port->producer, &request, memory_fd, &error);
    if (is_adopted < 0) {
        if (error.code == -ENOMEM)
            tw_connection_drop_for_memory(&port->connection);
        else if (error.code == -EPERM) /* a config asked for it */
            log_refusal(port, "a producer", &error);
        else
            tw_broker_notify(port->producer.broker, "refused a producer: %s", error.text);
        return false;
    }
    if (request.producer_provided_shmem && !is_adopted && !port->peer)
        notify_unusable(port, "shared memory");
    port->is_open = true;
    perfetto_InitializeConnectionResponse response = {0};
    TW_SET(response, use_shmem_emulation, port->peer != NULL);
    TW_SET(response, using_shmem_provided_by_producer, is_adopted);
    TW_SET(response, direct_smb_patching_supported, true);
    return tw_answer(&port->connection, call,
                     TW_MESSAGE(perfetto_InitializeConnectionResponse, &response));
}

static bool get_commands(struct port *port, const struct tw_call *call) {
    tw_reply(&port->connection, &port->commands, TW_REPLY_FAILED, TW_NO_MESSAGE);
    port->commands = (struct tw_ticket){call->request_id, true};
    if (port->early_fd >= 0)
        tw_connection_attach_fd(&port->connection, tw_take_fd(&port->early_fd));
    struct tw_wire_reader reader = tw_wire_reader_of(tw_bytes_span(&port->early_commands));
    for (struct tw_wire_field command; tw_wire_next(&reader, &command);)
        tw_reply_encoded(&port->connection, &port->commands, TW_REPLY_MORE, command.bytes);
    tw_bytes_deinit(&port->early_commands);
    return true;
}

/* A refusal is a successful call, as Perfetto's producers expect. */
static bool register_or_update(struct port *port, const struct tw_call *call) {
    perfetto_DataSourceRequest request = {0};
    if (!DECODE(perfetto_DataSourceRequest, request))
        return false;
    const bool is_new = call->method == TW_RPC_REGISTER_DATA_SOURCE;
    struct tw_error error;
    perfetto_RegisterDataSourceResponse response = {0};
    if ((is_new ? tw_producer_register : tw_producer_update)(
            &port->producer, request.data_source_descriptor, &error) < 0) {
        log_refusal(port, "a data source of the producer", &error);
        response.error = tw_span_of_text(error.text);
        if (error.code == -ENOMEM)
            tw_connection_drop_for_memory(&port->connection);
    }
    return tw_answer(&port->connection, call,
                     TW_MESSAGE(perfetto_RegisterDataSourceResponse, &response));
}

static bool unregister(struct port *port, const struct tw_call *call) {
    perfetto_UnregisterDataSourceRequest request = {0};
    if (!DECODE(perfetto_UnregisterDataSourceRequest, request))
        return false;
    tw_producer_unregister(&port->producer, request.data_source_name);
    return done(port, call);
}

static bool commit(struct port *port, const struct tw_call *call) {
    perfetto_CommitDataRequest request = {0};
    if (!DECODE(perfetto_CommitDataRequest, request))
        return false;
    tw_intake_commit(&port->producer, &request);
    tw_message_release(TW_MESSAGE(perfetto_CommitDataRequest, &request));
    return done(port, call);
}

static bool register_writer(struct port *port, const struct tw_call *call) {
    perfetto_TraceWriterRequest request = {0};
    if (!DECODE(perfetto_TraceWriterRequest, request))
        return false;
    tw_producer_register_writer(&port->producer, request.trace_writer_id,
                                call->method == TW_RPC_REGISTER_TRACE_WRITER ? request.target_buffer
                                                                             : 0);
    return done(port, call);
}

static bool acknowledge(struct port *port, const struct tw_call *call) {
    perfetto_InstanceId request = {0};
    if (!DECODE(perfetto_InstanceId, request))
        return false;
    tw_producer_acknowledge(&port->producer, request.instance_id,
                            call->method == TW_RPC_NOTIFY_STARTED ? TW_INSTANCE_STARTING
                                                                  : TW_INSTANCE_STOPPING);
    return done(port, call);
}

static bool activate_triggers(struct port *port, const struct tw_call *call) {
    perfetto_ActivateTriggersRequest request = {0};
    if (!DECODE(perfetto_ActivateTriggersRequest, request))
        return false;
    for (size_t i = 0; i < request.trigger_names_count; i++)
        tw_trigger_activate(&port->producer, tw_span_of_text(request.trigger_names[i]));
    tw_message_release(TW_MESSAGE(perfetto_ActivateTriggersRequest, &request));
    return done(port, call);
}

static bool synchronize(struct port *port, const struct tw_call *call) {
    if (port->producer.is_rejoined)
        tw_absence_end(&port->producer);
    return done(port, call);
}

static bool attach_ledger(struct port *port, const struct tw_call *call) {
    TW_AUTO_CLOSE int fd = tw_connection_take_fd(&port->connection);
    tracewire_AttachLedgerRequest request = {0};
    if (!DECODE(tracewire_AttachLedgerRequest, request))
        return false;
    const int rc = tw_producer_attach_ledger(&port->producer, fd);
    if (rc == -ENOMEM)
        tw_connection_drop_for_memory(&port->connection);
    else if (rc < 0)
        notify_unusable(port, "ledger");
    if (rc < 0)
        return false;
    /* The agent is handed its connection. Perfetto's producers stay whoever connected, as under
     * traced. */
    if (port->connection.speaker.pid > 0) {
        port->producer.identity.pid = port->connection.speaker.pid;
        port->producer.identity.uid = port->connection.speaker.uid;
    }
    const struct tw_broker *broker = port->producer.broker;
    tracewire_AttachLedgerResponse response = {.has_pid = true, .pid = port->producer.identity.pid};
    if (broker->vault) {
        /* This run has closed the sequences of a producer that it lost. */
        port->producer.is_rejoined =
            request.lineage == broker->lineage && request.run != broker->run;
        TW_SET(response, lineage, broker->lineage);
        TW_SET(response, run, broker->run);
        TW_SET(response, is_rejoined, port->producer.is_rejoined);
    }
    return tw_answer(&port->connection, call,
                     TW_MESSAGE(tracewire_AttachLedgerResponse, &response));
}

static bool report_problem(struct port *port, const struct tw_call *call) {
    tracewire_ReportProblemRequest request = {0};
    if (!DECODE(tracewire_ReportProblemRequest, request))
        return false;
    tw_producer_report_problem(&port->producer, request.instance_id, request.text,
                               request.is_refusal);
    return done(port, call);
}

static bool report_attach(struct port *port, const struct tw_call *call) {
    tracewire_AttachReport report = {0};
    if (!DECODE(tracewire_AttachReport, report))
        return false;
    report.pid = port->producer.identity.pid;
    tw_attach_note(port->producer.broker, port->producer.identity.uid, "server", &report);
    return done(port, call);
}

static bool declare_category(struct port *port, const struct tw_call *call) {
    tracewire_DeclareCategoryRequest request = {0};
    if (!DECODE(tracewire_DeclareCategoryRequest, request))
        return false;
    tw_producer_declare_category(&port->producer, request.name);
    return done(port, call);
}

static bool init_relay(struct port *port, const struct tw_call *call) {
    return tw_network_peer_init_relay(port->peer, call->arguments) && done(port, call);
}

static bool sync_clock(struct port *port, const struct tw_call *call) {
    return tw_network_peer_sync_clock(port->peer, call->arguments) && done(port, call);
}

static bool (*const handlers[TW_N_METHODS])(struct port *, const struct tw_call *) = {
    [TW_RPC_INITIALIZE_CONNECTION] = initialize,
    [TW_RPC_GET_ASYNC_COMMAND] = get_commands,
    [TW_RPC_REGISTER_DATA_SOURCE] = register_or_update,
    [TW_RPC_UPDATE_DATA_SOURCE] = register_or_update,
    [TW_RPC_UNREGISTER_DATA_SOURCE] = unregister,
    [TW_RPC_COMMIT_DATA] = commit,
    [TW_RPC_REGISTER_TRACE_WRITER] = register_writer,
    [TW_RPC_UNREGISTER_TRACE_WRITER] = register_writer,
    [TW_RPC_NOTIFY_STARTED] = acknowledge,
    [TW_RPC_NOTIFY_STOPPED] = acknowledge,
    [TW_RPC_ACTIVATE_TRIGGERS] = activate_triggers,
    [TW_RPC_SYNC] = synchronize,
    [TW_RPC_ATTACH_LEDGER] = attach_ledger,
    [TW_RPC_REPORT_PROBLEM] = report_problem,
    [TW_RPC_DECLARE_CATEGORY] = declare_category,
    [TW_RPC_REPORT_ATTACH] = report_attach,
    [TW_RPC_INIT_RELAY] = init_relay,
    [TW_RPC_SYNC_CLOCK] = sync_clock,
};

static bool handle(struct tw_connection *connection, const struct tw_call *call) {
    struct port *port = TW_CONTAINER_OF(connection, struct port, connection);
    const bool is_in_order = tw_method_port(call->method) == TW_PORT_RELAY ||
                             port->is_open != (call->method == TW_RPC_INITIALIZE_CONNECTION);
    return is_in_order && handlers[call->method](port, call);
}

static void on_identity(struct tw_connection *connection, struct tw_span claim) {
    tw_network_peer_claim(TW_CONTAINER_OF(connection, struct port, connection)->peer, claim);
}

static void on_end(struct tw_connection *connection) {
    struct port *port = TW_CONTAINER_OF(connection, struct port, connection);
    if (port->is_open)
        tw_producer_close(&port->producer);
    tw_bytes_deinit(&port->early_commands);
    tw_close_slot(&port->early_fd);
}

static void free_port(struct tw_connection *connection) {
    struct port *port = TW_CONTAINER_OF(connection, struct port, connection);
    tw_network_peer_free(port->peer);
    free(port);
}

static struct port *new_port(struct tw_broker *broker) {
    struct port *port = malloc(sizeof *port);
    if (port)
        *port = (struct port){.producer = {.broker = broker, .send = send_command}, .early_fd = -1};
    return port;
}

void tw_serve_producer(struct tw_broker *broker, struct tw_connections *clients, int fd) {
    static const struct tw_role role = {.name = "the producer",
                                        .may_be_handed_over = true,
                                        .ports = {TW_PORT_PRODUCER, TW_PORT_OWN_PRODUCER},
                                        .max_pushed_bytes = MAX_QUEUED_BYTES,
                                        .handle = handle,
                                        .on_shortage = on_shortage,
                                        .on_end = on_end,
                                        .free = free_port};
    struct port *port = new_port(broker);
    if (!port) {
        note_shortage(broker);
        close(fd);
        return;
    }
    /* One that had already hung up has been served and closed by now. */
    if (tw_connection_open(&port->connection, &role, broker->loop, clients, fd) &&
        !uv_is_closing((uv_handle_t *)&port->connection.poll))
        tw_gate_admit_producer(broker, &port->connection);
}

void tw_serve_remote_producer(struct tw_broker *broker, struct tw_connections *clients, int fd) {
    static const struct tw_role role = {.name = "the remote producer",
                                        .ports = {TW_PORT_PRODUCER, TW_PORT_RELAY},
                                        .max_pushed_bytes = MAX_QUEUED_BYTES,
                                        .handle = handle,
                                        .on_identity = on_identity,
                                        .on_shortage = on_shortage,
                                        .on_end = on_end,
                                        .free = free_port};
    struct port *port = new_port(broker);
    if (!port || !(port->peer = tw_network_peer_new(broker, fd))) {
        free(port);
        close(fd);
        return;
    }
    tw_connection_open(&port->connection, &role, broker->loop, clients, fd);
}
