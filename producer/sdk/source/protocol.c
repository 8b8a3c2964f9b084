#include "producer/sdk/source/protocol.h"

#include <errno.h>

#include "producer/sdk/source/commands.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "proto/perfetto/producer_port.pb.h"
#include "proto/tracewire/ports.pb.h"

/* The requests that are answered. Each is made once, so its id can say what it was. */
enum request {
    REQUEST_BIND = 1,
    REQUEST_BIND_OWN,
    REQUEST_INITIALIZE,
    REQUEST_LEDGER,
    REQUEST_COMMANDS,
    REQUEST_SYNC, /* and all above it, by the version of the registry */
};

enum {
    DESCRIPTOR_BYTES = 512,
};

void tw_protocol_bind(struct tw_connection *connection) {
    connection->phase = TW_CONNECTION_BINDING;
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
static void send_calls(struct burst *burst, const struct tw_descriptor *passed) {
    struct tw_connection *connection = burst->connection;
    const int passed_fd = tw_descriptor_check(passed);
    connection->is_broken |= passed_fd < 0 || burst->frames.failed;
    if (!connection->is_broken) {
        const ssize_t sent =
            tw_descriptor_send(&connection->socket, tw_bytes_span(&burst->frames), passed_fd);
        if (sent != (ssize_t)burst->frames.size)
            tw_connection_fail(connection, sent);
    }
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

static void add_attach_ledger(struct burst *burst) {
    const struct tw_connection *connection = burst->connection;
    tracewire_AttachLedgerRequest request = {0};
    if (atomic_load(&connection->is_carried)) {
        TW_SET(request, lineage, connection->origin.lineage);
        TW_SET(request, run, connection->origin.run);
    }
    add_call(burst, REQUEST_LEDGER, TW_RPC_ATTACH_LEDGER,
             TW_MESSAGE(tracewire_AttachLedgerRequest, &request));
}

/* These go last, where they win over any of the source's own. */
static void put_descriptor(struct tw_bytes *out, const struct tw_announced *source) {
    perfetto_DataSourceDescriptor descriptor = {.name = tw_span_of_text(source->name)};
    TW_SET(descriptor, id, source->id);
    TW_SET(descriptor, will_notify_on_start, true);
    TW_SET(descriptor, will_notify_on_stop, true);
    TW_SET(descriptor, handles_incremental_state_clear, true);
    tw_message_encode(out, TW_MESSAGE(perfetto_DataSourceDescriptor, &descriptor));
}

/* A registration is small and needs no heap. The source's own fields follow as an update. */
static void put_registration(struct tw_bytes *out, const struct tw_connection *connection,
                             struct tw_announced *source) {
    uint8_t storage[DESCRIPTOR_BYTES];
    struct tw_bytes encoded = tw_bytes_fixed(storage, sizeof storage);
    put_descriptor(&encoded, source);
    const perfetto_DataSourceRequest request = {tw_bytes_span(&encoded)};
    tw_frame_put_call(out, &connection->binding, TW_NO_REPLY, TW_RPC_REGISTER_DATA_SOURCE,
                      TW_MESSAGE(perfetto_DataSourceRequest, &request));
    source->revision = 0;
}

static void announce(struct tw_bytes *out, struct tw_connection *connection,
                     const struct tw_source *source) {
    struct tw_announced *announced = &connection->announced[source->index];
    announced->id = source->id;
    memcpy(announced->name, source->type->name, strlen(source->type->name) + 1);
    put_registration(out, connection, announced);
}

/* Its reply says that the service has acted on this version of the registry. */
static void put_sync(struct tw_bytes *out, struct tw_connection *connection, uint32_t version) {
    connection->asked_version = version;
    tw_frame_put_call(out, &connection->binding, REQUEST_SYNC + (uint64_t)version, TW_RPC_SYNC,
                      TW_NO_MESSAGE);
}

/* Perfetto's service stops reading once a reply fails, so it may never see what a short-lived child
 * sends after the burst. Its first thread will take these ids; any other choice registers again. */
static void add_first_writers(struct burst *burst, const struct tw_producer *producer) {
    perfetto_TraceWriterRequest request = {.has_trace_writer_id = true};
    TW_FOR_EACH_INSTANCE(instance, &producer->registry, NULL) {
        if (instance->buffer_id == 0 || instance->connection->backend_kind != TW_BACKEND_SYSTEM)
            continue;
        request.trace_writer_id++;
        TW_SET(request, target_buffer, instance->buffer_id);
        add_call(burst, TW_NO_REPLY, TW_RPC_REGISTER_TRACE_WRITER,
                 TW_MESSAGE(perfetto_TraceWriterRequest, &request));
    }
}

void tw_protocol_introduce(const struct tw_producer *producer, struct tw_connection *connection) {
    const bool has_ledger = tw_binding_has(&connection->binding, TW_RPC_ATTACH_LEDGER);
    const size_t limit = has_ledger ? TW_SHM_MAX_BYTES : TW_SHM_PERFETTO_MAX_BYTES;
    const bool is_carried = atomic_load(&connection->is_carried);
    connection->is_broken |=
        (is_carried && !has_ledger) ||
        tw_connection_make_memory(connection, TW_MIN(producer->shm_bytes, limit)) < 0;
    if (connection->is_broken)
        return;
    /* The exiting thread does these two the other way round, so one of us says it. */
    atomic_store(&connection->has_ledger, has_ledger);
    if (atomic_load(&producer->is_exiting))
        tw_connection_say_goodbye(connection);

    /* Until we have spoken the service has nothing to say, so the inbox is free for drafting. */
    struct burst burst = {connection, tw_bytes_fixed(connection->inbox, sizeof connection->inbox)};
    add_initialize(&burst, producer);
    const struct tw_descriptor *passed = &connection->memory_file;
    if (has_ledger) {
        send_calls(&burst, passed);
        add_attach_ledger(&burst);
        passed = &connection->ledger_file;
    }
    if (is_carried) {
        send_calls(&burst, passed);
        connection->phase = TW_CONNECTION_OFFERING;
        return;
    }
    add_call(&burst, REQUEST_COMMANDS, TW_RPC_GET_ASYNC_COMMAND, TW_NO_MESSAGE);
    bool has_more_to_say = false;
    for (size_t i = 0; i < TW_MAX_SOURCES; i++) {
        const struct tw_source *source = producer->registry.sources[i];
        if (source && !source->is_leaving) {
            announce(&burst.frames, connection, source);
            has_more_to_say |= i > 0 && atomic_load(&source->revision) != 0;
        }
    }
    if (!has_ledger)
        add_first_writers(&burst, producer);
    put_sync(&burst.frames, connection, producer->registry.version - has_more_to_say);
    send_calls(&burst, passed);
    if (!has_ledger)
        tw_connection_close_files(connection);

    connection->phase = TW_CONNECTION_INTRODUCED;
    tw_latch_open(&connection->side_door);
}

/* The sources are those that the last service knew, since one that has left may have chunks here.
 * The service takes the Sync as the end of the hand-over. Changes, and another Sync, follow it. */
static void hand_over(const struct tw_producer *producer, struct tw_connection *connection) {
    connection->phase = TW_CONNECTION_HANDING_OVER;
    tw_frame_put_call(connection->outbox, &connection->binding, REQUEST_COMMANDS,
                      TW_RPC_GET_ASYNC_COMMAND, TW_NO_MESSAGE);
    for (size_t i = 0; i < TW_MAX_SOURCES; i++)
        if (connection->announced[i].id != 0)
            put_registration(connection->outbox, connection, &connection->announced[i]);
    tw_connection_commit_again(connection);
    put_sync(connection->outbox, connection, producer->registry.version - 1);
}

/* ---- Keeping the service up to date ---- */

static void post_descriptor(struct tw_connection *connection, const struct tw_source *source) {
    TW_AUTO_BYTES struct tw_bytes descriptor = {0};
    source->type->describe(source, &descriptor);
    put_descriptor(&descriptor, &connection->announced[source->index]);
    const perfetto_DataSourceRequest request = {tw_bytes_span(&descriptor)};
    if (!descriptor.failed)
        tw_connection_post(connection, TW_RPC_UPDATE_DATA_SOURCE,
                           TW_MESSAGE(perfetto_DataSourceRequest, &request));
}

/* Changes wait for an empty outbox, so that a stalled service is owed one round at most. */
void tw_protocol_update(const struct tw_producer *producer, struct tw_connection *connection) {
    const struct tw_registry *registry = &producer->registry;
    if (connection->is_broken || connection->phase < TW_CONNECTION_INTRODUCED ||
        connection->outbox->size > 0)
        return;
    /* Departures go first, since a newcomer may have the same name. */
    for (size_t i = 0; i < TW_MAX_SOURCES; i++) {
        const struct tw_source *source = registry->sources[i];
        struct tw_announced *announced = &connection->announced[i];
        if (announced->id == 0 || (source && source->id == announced->id && !source->is_leaving))
            continue;
        const perfetto_UnregisterDataSourceRequest request = {tw_span_of_text(announced->name)};
        tw_connection_post(connection, TW_RPC_UNREGISTER_DATA_SOURCE,
                           TW_MESSAGE(perfetto_UnregisterDataSourceRequest, &request));
        announced->id = 0;
    }
    for (size_t i = 0; i < TW_MAX_SOURCES; i++) {
        const struct tw_source *source = registry->sources[i];
        if (!source || source->is_leaving)
            continue;
        struct tw_announced *announced = &connection->announced[i];
        const uint32_t revision = atomic_load(&source->revision);
        if (announced->id == 0)
            announce(connection->outbox, connection, source);
        if (announced->revision != revision)
            post_descriptor(connection, source);
        announced->revision = revision;
    }
    if (connection->asked_version != registry->version)
        put_sync(connection->outbox, connection, registry->version);
}

/* Not the producer's own notice, which every later session would show too. */
void tw_protocol_report_gap(const struct tw_producer *producer, struct tw_connection *connection) {
    tw_report_to_sessions(
        producer, connection,
        "the program closed the library's descriptors, or it or the service ran short of "
        "descriptors or memory, and events around that moment may be missing; "
        "close descriptors before tw_init, or raise its limits");
}

/* ---- Replies ---- */

static bool accepts_our_memory(struct tw_span encoded) {
    perfetto_InitializeConnectionResponse response = {0};
    return tw_message_decode(TW_MESSAGE(perfetto_InitializeConnectionResponse, &response),
                             encoded) &&
           response.using_shmem_provided_by_producer;
}

/* In a pid namespace the daemon knows this process by another pid, and so should the trace. A track
 * cannot change its pid, so it is too late once anything has been written. Any other service may
 * be inside the namespace, so it never overrules what is known. */
static void learn_host_pid(struct tw_producer *producer, int32_t pid, bool is_from_daemon) {
    const bool is_known = producer->identity.pid != producer->identity.own_pid;
    if (pid > 0 && pid != producer->identity.pid && (is_from_daemon || !is_known) &&
        !tw_registry_next_instance(&producer->registry, NULL, NULL))
        producer->identity.pid = pid;
}

/* False if the memory was offered again and the service has no use for it. */
static bool handle_ledger_reply(struct tw_producer *producer, struct tw_connection *connection,
                                struct tw_span encoded) {
    tracewire_AttachLedgerResponse response = {0};
    const bool is_daemon = connection->backend_kind == TW_BACKEND_SYSTEM;
    if (!tw_message_decode(TW_MESSAGE(tracewire_AttachLedgerResponse, &response), encoded))
        response = (tracewire_AttachLedgerResponse){0};
    learn_host_pid(producer, response.pid, is_daemon);
    if (!is_daemon)
        response = (tracewire_AttachLedgerResponse){0};
    connection->is_spurned = connection->phase == TW_CONNECTION_OFFERING && response.has_run &&
                             response.run == connection->origin.run;
    connection->origin = (struct tw_origin){response.has_lineage, response.lineage, response.run};
    if (!response.has_lineage)
        tw_connection_close_files(connection);
    if (connection->phase != TW_CONNECTION_OFFERING)
        return true;
    if (response.is_rejoined)
        hand_over(producer, connection);
    return response.is_rejoined;
}

/* An inherited instance that the service has not set up by now belongs to a finished session. */
static void settle(const struct tw_producer *producer, struct tw_connection *connection,
                   uint32_t version) {
    TW_FOR_EACH_INSTANCE(instance, &producer->registry, connection) {
        if (instance->is_inherited)
            tw_instance_stop(instance);
    }
    connection->phase = TW_CONNECTION_SETTLED;
    connection->synced_version = version;
    if (connection->n_owed_bytes == 0)
        tw_latch_open(&connection->side_door);
    atomic_store(&connection->is_carried, false);
}

static bool handle_bind_reply(struct tw_connection *connection, const perfetto_Frame *frame) {
    if (frame->request_id == REQUEST_BIND)
        tw_binding_learn(&connection->binding, TW_PORT_PRODUCER, &frame->bind_reply);
    else if (frame->request_id == REQUEST_BIND_OWN)
        tw_binding_learn(&connection->binding, TW_PORT_OWN_PRODUCER, &frame->bind_reply);
    return tw_binding_has(&connection->binding, TW_RPC_INITIALIZE_CONNECTION);
}

static bool handle_reply(struct tw_producer *producer, struct tw_connection *connection,
                         const perfetto_Frame *frame) {
    const perfetto_InvokeMethodReply *reply = &frame->invoke_reply;
    switch (frame->request_id) {
    case REQUEST_INITIALIZE:
        return reply->success && accepts_our_memory(reply->reply_proto);
    case REQUEST_LEDGER:
        return handle_ledger_reply(producer, connection, reply->reply_proto);
    case REQUEST_COMMANDS:
        return reply->success && tw_obey(producer, connection, reply->reply_proto);
    default:
        if (frame->request_id >= REQUEST_SYNC)
            settle(producer, connection, (uint32_t)(frame->request_id - REQUEST_SYNC));
        return true;
    }
}

/* Returns the id of the request that the frame answers. */
static uint64_t handle_frame(struct tw_producer *producer, struct tw_connection *connection,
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

void tw_protocol_receive(struct tw_producer *producer, struct tw_connection *connection) {
    const ssize_t received = tw_socket_receive(
        tw_descriptor_check(&connection->socket), connection->inbox + connection->n_inbox_bytes,
        sizeof connection->inbox - connection->n_inbox_bytes, NULL);
    if (received <= 0) {
        if (received != -EAGAIN)
            tw_connection_fail(connection, received);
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
