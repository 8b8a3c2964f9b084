#include "producer/sdk/source/commands.h"

#include <errno.h>

#include "common/wire/reader.h"
#include "producer/sdk/guest/lock.h"
#include "proto/perfetto/producer_port.pb.h"
#include "proto/tracewire/ports.pb.h"

enum {
    MAX_OUTBOX_BYTES = 1 << 20
};

static struct tw_instance *find_instance(const struct tw_producer *producer,
                                         const struct tw_connection *connection, uint64_t id) {
    TW_FOR_EACH_INSTANCE(instance, &producer->registry, connection) {
        if (instance->id == id && !instance->is_inherited && !instance->is_early)
            return instance;
    }
    return NULL;
}

static void notify(struct tw_connection *connection, enum tw_method method, uint64_t id) {
    perfetto_InstanceId request = {0};
    TW_SET(request, instance_id, id);
    tw_connection_post(connection, method, TW_MESSAGE(perfetto_InstanceId, &request));
}

static void report_problem(struct tw_connection *connection, uint64_t id, const char *text,
                           bool is_refusal) {
    tracewire_ReportProblemRequest request = {
        .text = tw_span_of(text, strnlen(text, TW_NOTICE_MAX_BYTES))};
    TW_SET(request, instance_id, id);
    TW_SET(request, is_refusal, is_refusal);
    tw_connection_post(connection, TW_RPC_REPORT_PROBLEM,
                       TW_MESSAGE(tracewire_ReportProblemRequest, &request));
}

int tw_report_to_session(const struct tw_instance *instance, const char *text, bool is_refusal) {
    /* A service that has stopped reading is owed a bounded amount. */
    if (instance->is_inherited || instance->is_early || instance->connection->is_broken ||
        instance->connection->outbox->size > MAX_OUTBOX_BYTES)
        return -ENOENT;
    if (!tw_binding_has(&instance->connection->binding, TW_RPC_REPORT_PROBLEM))
        return -ENOTSUP;
    report_problem(instance->connection, instance->id, text, is_refusal);
    return 0;
}

void tw_report_to_sessions(const struct tw_producer *producer,
                           const struct tw_connection *connection, const char *text) {
    TW_FOR_EACH_INSTANCE(instance, &producer->registry, connection) {
        tw_report_to_session(instance, text, false);
    }
}

_Static_assert(TW_MAX_SOURCES - 1 == 64, "the text states the limit");
static const char full_registry[] = "a data source could not be registered, as the process already "
                                    "had 64; unregister some, or merge them";

void tw_report_full_registry(struct tw_producer *producer) {
    if (producer->registry.has_refused)
        return;
    producer->registry.has_refused = true;
    tw_report_to_sessions(producer, NULL, full_registry);
}

static const char *describe_refusal(int code) {
    _Static_assert(TW_MAX_INSTANCES == 16, "the text states the limit");
    switch (code) {
    case -EUSERS:
        return "not recorded: the data source already runs for 16 sessions in this process; "
               "end one of them and record again";
    case -ENOMEM:
        return "not recorded: the process is out of memory; free some and record again";
    case -EPERM:
        return "not recorded: the program's policy refuses this session; see what its "
               "allow_session callback permits";
    case -ENOEXEC:
        return "not recorded: the process has no interceptor of that name; check "
               "interceptor_config";
    default:
        return "not recorded: the process has no such data source or buffer; check the config";
    }
}

static bool is_allowed(const struct tw_producer *producer, const struct tw_connection *connection,
                       const struct tw_source *source, struct tw_span config) {
    if (!producer->allow_session)
        return true;
    const struct tw_session_request request = {.user = producer->user,
                                               .backend = connection->backend_kind,
                                               .session_id =
                                                   tw_wire_find(config, TW_CONFIG_SESSION_ID).value,
                                               .data_source = source->type->name,
                                               .config = config.data,
                                               .config_size = config.size};
    tw_unlock();
    const bool is_welcome = producer->allow_session(&request);
    tw_lock();
    return is_welcome;
}

static int try_to_set_up(struct tw_producer *producer, struct tw_connection *connection,
                         const perfetto_InstanceConfig *command) {
    struct tw_source *source =
        tw_registry_find(&producer->registry, tw_wire_find(command->config, TW_CONFIG_NAME).bytes);
    const struct tw_interceptor_options *interceptor;
    /* A hand-over also registers the sources that left during the outage, and asks the host nothing
     * that it has answered before. */
    if (connection->phase == TW_CONNECTION_HANDING_OVER &&
        (!source ||
         tw_source_reclaim(source, connection, command->new_instance_id, command->config)))
        return 0;
    if (!source)
        return -ENOENT;
    if (!is_allowed(producer, connection, source, command->config))
        return -EPERM;
    if (!tw_interceptors_find(&producer->interceptors, command->config, &interceptor))
        return -ENOEXEC;
    return tw_source_set_up(source, connection, command->new_instance_id, command->config,
                            interceptor);
}

static void set_up(struct tw_producer *producer, struct tw_connection *connection,
                   const perfetto_InstanceConfig *command) {
    const int rc = try_to_set_up(producer, connection, command);
    if (rc < 0 || producer->notice)
        report_problem(connection, command->new_instance_id,
                       rc < 0 ? describe_refusal(rc) : producer->notice, rc < 0);
    if (rc == 0 && producer->registry.has_refused)
        report_problem(connection, command->new_instance_id, full_registry, false);
}

/* An instance that was refused is acknowledged like any other, or its session would wait for it. */
static void start(const struct tw_producer *producer, struct tw_connection *connection,
                  uint64_t id) {
    struct tw_instance *instance = find_instance(producer, connection, id);
    if (instance)
        tw_instance_start(instance);
    notify(connection, TW_RPC_NOTIFY_STARTED, id);
}

/* The step frees the slot before the next command, which may be a setup that needs it. */
static void stop(const struct tw_producer *producer, struct tw_connection *connection,
                 uint64_t id) {
    struct tw_instance *instance = find_instance(producer, connection, id);
    if (!instance) {
        notify(connection, TW_RPC_NOTIFY_STOPPED, id);
        return;
    }
    instance->owes_stop = true;
    tw_instance_stop(instance);
    tw_instance_step(instance);
}

static void apply_to_each(const struct tw_producer *producer,
                          const struct tw_connection *connection, struct tw_numbers ids,
                          void (*apply)(struct tw_instance *)) {
    for (size_t i = 0; i < ids.count; i++) {
        struct tw_instance *instance = find_instance(producer, connection, ids.items[i]);
        if (instance)
            apply(instance);
    }
}

bool tw_obey(struct tw_producer *producer, struct tw_connection *connection,
             struct tw_span encoded) {
    perfetto_Command command = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_Command, &command), encoded))
        return false;
    if (command.has_setup_data_source) {
        set_up(producer, connection, &command.setup_data_source);
    } else if (command.has_start_data_source) {
        start(producer, connection, command.start_data_source.new_instance_id);
    } else if (command.has_stop_data_source) {
        stop(producer, connection, command.stop_data_source.instance_id);
    } else if (command.has_clear_incremental_state) {
        apply_to_each(producer, connection, command.clear_incremental_state.data_source_ids,
                      tw_instance_clear_state);
    } else if (command.has_flush) {
        apply_to_each(producer, connection, command.flush.data_source_ids, tw_instance_flush);
        tw_connection_commit(connection, command.flush.request_id);
    } else if (command.open_attach_server) {
        producer->is_attach_wanted = true;
    }
    tw_message_release(TW_MESSAGE(perfetto_Command, &command));
    return true;
}
