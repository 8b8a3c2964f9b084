#include "producer/sdk/source/protocol.h"

#include <errno.h>

#include "common/wire/reader.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "proto/perfetto/producer_port.pb.h"
#include "proto/tracewire/ports.pb.h"

/* The requests that are answered. Each is made once, so its id can say what it was. */
enum request {
    REQUEST_BIND = 1,
    REQUEST_BIND_OWN,
    REQUEST_INITIALIZE,
    REQUEST_COMMANDS,
    REQUEST_SYNC,
};

enum {
    CONFIG_NAME = 1, /* of DataSourceConfig */
    DESCRIPTOR_BYTES = 512,
};

void tw_protocol_bind(struct tw_connection *connection) {
    tw_frame_put_bind(connection->outbox, REQUEST_BIND, TW_PORT_PRODUCER);
    tw_frame_put_bind(connection->outbox, REQUEST_BIND_OWN, TW_PORT_OWN_PRODUCER);
}

/* ---- The introduction ---- */

struct burst {
    struct tw_connection *connection;
    struct tw_bytes frames;
};

static void add_call(struct burst *burst, uint64_t request_id, enum tw_method method,
                     struct tw_message arguments) {
    tw_frame_put_call(&burst->frames, &burst->connection->binding, request_id, method, arguments);
}

/* The socket is new, so it has room for all of this. */
static void send_calls(struct burst *burst, int passed_fd) {
    struct tw_connection *connection = burst->connection;
    if (burst->frames.failed || connection->is_broken ||
        tw_descriptor_send(&connection->socket, tw_bytes_span(&burst->frames), passed_fd) !=
            (ssize_t)burst->frames.size)
        connection->is_broken = true;
    tw_bytes_clear(&burst->frames);
}

static void add_initialize(struct burst *burst, const struct tw_producer *producer) {
    perfetto_InitializeConnectionRequest request = {
        .producer_name = tw_span_of_text(producer->identity.name),
        .sdk_version = tw_span_of_text("tracewire " TW_VERSION),
    };
    TW_SET(request, shared_memory_page_size_hint_bytes, TW_PAGE_BYTES);
    TW_SET(request, shared_memory_size_hint_bytes,
           (uint32_t)burst->connection->arbiter.memory.size);
    TW_SET(request, smb_scraping_mode, perfetto_ScrapingMode_SCRAPING_ON);
    TW_SET(request, producer_provided_shmem, true);
    add_call(burst, REQUEST_INITIALIZE, TW_RPC_INITIALIZE_CONNECTION,
             TW_MESSAGE(perfetto_InitializeConnectionRequest, &request));
}

static void put_descriptor(struct tw_bytes *out, const struct tw_source *source) {
    perfetto_DataSourceDescriptor descriptor = {.name = tw_span_of_text(source->type->name)};
    TW_SET(descriptor, id, source->index + 1);
    TW_SET(descriptor, will_notify_on_start, true);
    TW_SET(descriptor, will_notify_on_stop, true);
    TW_SET(descriptor, handles_incremental_state_clear, true);
    tw_message_encode(out, TW_MESSAGE(perfetto_DataSourceDescriptor, &descriptor));
}

static void add_registration(struct burst *burst, const struct tw_source *source) {
    uint8_t storage[DESCRIPTOR_BYTES];
    struct tw_bytes encoded = tw_bytes_fixed(storage, sizeof storage);
    put_descriptor(&encoded, source);
    burst->frames.failed |= encoded.failed;
    const perfetto_DataSourceRequest request = {tw_bytes_span(&encoded)};
    add_call(burst, TW_NO_REPLY, TW_RPC_REGISTER_DATA_SOURCE,
             TW_MESSAGE(perfetto_DataSourceRequest, &request));
}

static void close_files(struct tw_arbiter_files *files) {
    tw_close_slot(&files->memory_fd);
    tw_close_slot(&files->ledger_fd);
}

void tw_protocol_introduce(const struct tw_producer *producer, struct tw_connection *connection) {
    const bool has_ledger = tw_connection_has_ledger(connection);
    const size_t limit = has_ledger ? TW_SHM_MAX_BYTES : TW_SHM_PERFETTO_MAX_BYTES;
    TW_AUTO(close_files) struct tw_arbiter_files files = {-1, -1};
    if (tw_arbiter_init(&connection->arbiter, TW_MIN(producer->shm_bytes, limit), &files) < 0) {
        connection->is_broken = true;
        return;
    }
    /* Until we have spoken the service has nothing to say, so the inbox is free for drafting. */
    struct burst burst = {connection, tw_bytes_fixed(connection->inbox, sizeof connection->inbox)};
    add_initialize(&burst, producer);
    int passed_fd = files.memory_fd;
    if (has_ledger) {
        send_calls(&burst, passed_fd);
        add_call(&burst, TW_NO_REPLY, TW_RPC_ATTACH_LEDGER, TW_NO_MESSAGE);
        passed_fd = files.ledger_fd;
    }
    add_call(&burst, REQUEST_COMMANDS, TW_RPC_GET_ASYNC_COMMAND, TW_NO_MESSAGE);
    for (size_t i = 0; i < producer->registry.n_sources; i++)
        add_registration(&burst, producer->registry.sources[i]);
    add_call(&burst, REQUEST_SYNC, TW_RPC_SYNC, TW_NO_MESSAGE);
    send_calls(&burst, passed_fd);

    connection->phase = TW_CONNECTION_INTRODUCED;
    tw_latch_open(&connection->side_door);
}

/* An update waits for an empty outbox, so that a stalled service is owed one at most. */
void tw_protocol_update(const struct tw_producer *producer, struct tw_connection *connection) {
    for (size_t i = 0; i < producer->registry.n_sources && connection->outbox->size == 0; i++) {
        const struct tw_source *source = producer->registry.sources[i];
        const uint32_t revision = atomic_load(&source->revision);
        if (revision == connection->described_revisions[i])
            continue;
        connection->described_revisions[i] = revision;
        TW_AUTO_BYTES struct tw_bytes descriptor = {0};
        put_descriptor(&descriptor, source);
        source->type->describe(&descriptor);
        const perfetto_DataSourceRequest request = {tw_bytes_span(&descriptor)};
        if (!descriptor.failed)
            tw_connection_post(connection, TW_RPC_UPDATE_DATA_SOURCE,
                               TW_MESSAGE(perfetto_DataSourceRequest, &request));
    }
}

/* ---- Commands ---- */

static struct tw_instance *find_instance(const struct tw_producer *producer,
                                         const struct tw_connection *connection, uint64_t id) {
    TW_FOR_EACH_INSTANCE(instance, &producer->registry, connection) {
        if (instance->id == id && !instance->is_inherited)
            return instance;
    }
    return NULL;
}

static void notify(struct tw_connection *connection, enum tw_method method, uint64_t id) {
    perfetto_InstanceId request = {0};
    TW_SET(request, instance_id, id);
    tw_connection_post(connection, method, TW_MESSAGE(perfetto_InstanceId, &request));
}

static void report_problem(struct tw_connection *connection, uint64_t id, const char *text) {
    tracewire_ReportProblemRequest request = {.text = tw_span_of_text(text)};
    TW_SET(request, instance_id, id);
    tw_connection_post(connection, TW_RPC_REPORT_PROBLEM,
                       TW_MESSAGE(tracewire_ReportProblemRequest, &request));
}

static const char *describe_refusal(int code) {
    _Static_assert(TW_MAX_INSTANCES == 16, "the text states the limit");
    switch (code) {
    case -EUSERS:
        return "not recorded: the data source already runs for 16 sessions in this process; "
               "end one of them and record again";
    case -ENOMEM:
        return "not recorded: the process is out of memory; free some and record again";
    default:
        return "not recorded: the process has no such data source or buffer; check the config";
    }
}

static void set_up(const struct tw_producer *producer, struct tw_connection *connection,
                   const perfetto_InstanceConfig *command) {
    const uint64_t id = command->new_instance_id;
    struct tw_source *source =
        tw_registry_find(&producer->registry, tw_wire_find(command->config, CONFIG_NAME).bytes);
    const int rc = source ? tw_source_set_up(source, connection, id, command->config) : -ENOENT;
    if (rc < 0)
        report_problem(connection, id, describe_refusal(rc));
    else if (producer->notice)
        report_problem(connection, id, producer->notice);
}

/* An instance that was refused is acknowledged like any other, or its session would wait for it. */
static void start(const struct tw_producer *producer, struct tw_connection *connection,
                  uint64_t id) {
    struct tw_instance *instance = find_instance(producer, connection, id);
    if (instance)
        tw_instance_start(instance);
    notify(connection, TW_RPC_NOTIFY_STARTED, id);
}

static void stop(const struct tw_producer *producer, struct tw_connection *connection,
                 uint64_t id) {
    struct tw_instance *instance = find_instance(producer, connection, id);
    if (instance)
        tw_instance_end(instance);
    tw_connection_commit(connection, 0);
    notify(connection, TW_RPC_NOTIFY_STOPPED, id);
}

static void clear_state(const struct tw_producer *producer, struct tw_connection *connection,
                        struct tw_numbers ids) {
    for (size_t i = 0; i < ids.count; i++) {
        struct tw_instance *instance = find_instance(producer, connection, ids.items[i]);
        if (instance)
            tw_instance_clear_state(instance);
    }
}

static void release_command(perfetto_Command *command) {
    tw_message_release(TW_MESSAGE(perfetto_Command, command));
}

static bool obey(const struct tw_producer *producer, struct tw_connection *connection,
                 struct tw_span encoded) {
    TW_AUTO(release_command) perfetto_Command command = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_Command, &command), encoded))
        return false;
    if (command.has_setup_data_source)
        set_up(producer, connection, &command.setup_data_source);
    else if (command.has_start_data_source)
        start(producer, connection, command.start_data_source.new_instance_id);
    else if (command.has_stop_data_source)
        stop(producer, connection, command.stop_data_source.instance_id);
    else if (command.has_clear_incremental_state)
        clear_state(producer, connection, command.clear_incremental_state.data_source_ids);
    else if (command.has_flush)
        tw_connection_commit(connection, command.flush.request_id);
    return true;
}

/* ---- Replies ---- */

static bool accepts_our_memory(struct tw_span encoded) {
    perfetto_InitializeConnectionResponse response = {0};
    return tw_message_decode(TW_MESSAGE(perfetto_InitializeConnectionResponse, &response),
                             encoded) &&
           response.using_shmem_provided_by_producer;
}

/* An inherited instance that the service has not set up by now belongs to a finished session. */
static void settle(const struct tw_producer *producer, struct tw_connection *connection) {
    TW_FOR_EACH_INSTANCE(instance, &producer->registry, connection) {
        if (instance->is_inherited)
            tw_instance_end(instance);
    }
    connection->phase = TW_CONNECTION_SETTLED;
}

static bool handle_bind_reply(struct tw_connection *connection, const perfetto_Frame *frame) {
    if (frame->request_id == REQUEST_BIND)
        tw_binding_learn(&connection->binding, TW_PORT_PRODUCER, &frame->bind_reply);
    else if (frame->request_id == REQUEST_BIND_OWN)
        tw_binding_learn(&connection->binding, TW_PORT_OWN_PRODUCER, &frame->bind_reply);
    return tw_binding_has(&connection->binding, TW_RPC_INITIALIZE_CONNECTION);
}

static bool handle_reply(const struct tw_producer *producer, struct tw_connection *connection,
                         const perfetto_Frame *frame) {
    const perfetto_InvokeMethodReply *reply = &frame->invoke_reply;
    switch (frame->request_id) {
    case REQUEST_INITIALIZE:
        return reply->success && accepts_our_memory(reply->reply_proto);
    case REQUEST_COMMANDS:
        return reply->success && obey(producer, connection, reply->reply_proto);
    case REQUEST_SYNC:
        settle(producer, connection);
        return true;
    default:
        return true;
    }
}

/* Returns the id of the request that the frame answers. */
static uint64_t handle_frame(const struct tw_producer *producer, struct tw_connection *connection,
                             struct tw_span body) {
    perfetto_Frame frame = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_Frame, &frame), body)) {
        connection->is_broken = true;
        return 0;
    }
    const bool is_sound = connection->phase == TW_CONNECTION_BINDING
                              ? handle_bind_reply(connection, &frame)
                              : handle_reply(producer, connection, &frame);
    connection->is_broken |= !is_sound;
    tw_message_release(TW_MESSAGE(perfetto_Frame, &frame));
    return frame.request_id;
}

void tw_protocol_receive(const struct tw_producer *producer, struct tw_connection *connection) {
    const ssize_t received = tw_socket_receive(
        tw_descriptor_check(&connection->socket), connection->inbox + connection->n_inbox_bytes,
        sizeof connection->inbox - connection->n_inbox_bytes, NULL);
    if (received <= 0) {
        connection->is_broken |= received != -EAGAIN;
        return;
    }
    struct tw_span unread =
        tw_span_of(connection->inbox, connection->n_inbox_bytes + (size_t)received);
    enum tw_frame_status status;
    for (struct tw_span body; (status = tw_frame_take(&unread, &body)) == TW_FRAME_WHOLE;) {
        const uint64_t answered = handle_frame(producer, connection, body);
        if (connection->is_broken)
            return;
        if (connection->phase == TW_CONNECTION_BINDING && answered == REQUEST_BIND_OWN) {
            connection->n_inbox_bytes = 0;
            tw_protocol_introduce(producer, connection);
            return;
        }
    }
    connection->is_broken |= status == TW_FRAME_OVERSIZE;
    memmove(connection->inbox, unread.data, unread.size);
    connection->n_inbox_bytes = unread.size;
}
