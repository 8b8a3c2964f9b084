#include "producer/sdk/source/source.h"

#include <errno.h>
#include <limits.h>

#include "common/base/clock.h"
#include "common/wire/reader.h"
#include "producer/sdk/guest/lock.h"
#include "proto/perfetto/producer_port.pb.h"

enum {
    DEFAULT_STOP_TIMEOUT_MS = 5000,
    DRAIN_TIMEOUT_MS = 2000,
    DRAIN_CHECK_MS = 1, /* a writer leaves the latch without waking anybody */
};

_Atomic uint32_t tw_n_ended_instances;

static uint32_t bit_of(const struct tw_instance *instance) {
    return UINT32_C(1) << tw_instance_slot(instance);
}

struct tw_instance_info tw_instance_info_of(const struct tw_instance *instance, void *user,
                                            void *state) {
    return (struct tw_instance_info){.user = user,
                                     .state = state,
                                     .instance = tw_instance_handle(instance),
                                     .config = instance->config.data,
                                     .config_size = instance->config.size};
}

/* The host's callback may wait for a thread that is itself waiting for the lock. */
static bool tell(struct tw_instance *instance, enum tw_moment moment) {
    bool (*const call)(struct tw_instance *, enum tw_moment) = instance->source->type->tell;
    if (!call)
        return true;
    tw_unlock();
    const bool is_done = call(instance, moment);
    tw_lock();
    return is_done;
}

static void tell_interceptor(struct tw_instance *instance, enum tw_moment moment) {
    const struct tw_interceptor_options *interceptor = instance->interceptor;
    if (!interceptor)
        return;
    const struct tw_instance_info info =
        tw_instance_info_of(instance, interceptor->user, instance->interceptor_state);
    tw_unlock();
    if (moment == TW_MOMENT_SETUP && interceptor->on_setup)
        instance->interceptor_state = interceptor->on_setup(&info);
    else if (moment == TW_MOMENT_DESTROY && interceptor->on_destroy)
        interceptor->on_destroy(&info);
    tw_lock();
}

/* ---- Setting up ---- */

static void open_tally(struct tw_instance *instance) {
    instance->tally = tw_arbiter_open_tally(&instance->connection->arbiter, instance->buffer_id,
                                            instance->session_id);
}

/* Takes over `config`. */
static void configure(struct tw_instance *instance, uint64_t id, struct tw_bytes config) {
    tw_bytes_deinit(&instance->config);
    instance->config = config;
    instance->id = id;
    instance->buffer_id =
        (uint32_t)tw_wire_find(tw_bytes_span(&config), TW_CONFIG_TARGET_BUFFER).value;
    instance->session_id = tw_wire_find(tw_bytes_span(&config), TW_CONFIG_SESSION_ID).value;
    open_tally(instance);
}

static void occupy(struct tw_instance *instance, struct tw_connection *connection) {
    instance->phase = TW_INSTANCE_SET_UP;
    instance->connection = tw_connection_ref(connection);
    instance->state = instance->interceptor_state = NULL;
    instance->interceptor = NULL;
    instance->is_inherited = instance->is_early = instance->owes_stop = false;
    atomic_store(&instance->serial, ++instance->source->last_epoch);
}

/* Its writers carry on as they are, so slices that began early still end. */
static void adopt(struct tw_instance *early, uint64_t id, struct tw_bytes config) {
    tw_latch_close(&early->latch);
    configure(early, id, config);
    early->is_early = early->is_inherited = false;
    tw_connection_release_early(early->connection, early->buffer_id, early->session_id);
    tw_latch_open(&early->latch);
}

bool tw_source_reclaim(struct tw_source *source, const struct tw_connection *connection,
                       uint64_t id, struct tw_span config) {
    for (struct tw_instance *each = source->instances; each < source->instances + TW_MAX_INSTANCES;
         each++) {
        if (each->connection == connection && each->is_inherited && !each->is_early &&
            each->phase <= TW_INSTANCE_RUNNING &&
            each->buffer_id == tw_wire_find(config, TW_CONFIG_TARGET_BUFFER).value &&
            each->session_id == tw_wire_find(config, TW_CONFIG_SESSION_ID).value) {
            each->is_inherited = false;
            each->id = id;
            return true;
        }
    }
    return false;
}

int tw_source_set_up(struct tw_source *source, struct tw_connection *connection, uint64_t id,
                     struct tw_span config, const struct tw_interceptor_options *interceptor) {
    const uint64_t buffer_id = tw_wire_find(config, TW_CONFIG_TARGET_BUFFER).value;
    if (buffer_id == 0 || buffer_id > TW_MAX_BUFFER_ID)
        return -EINVAL;
    if (tw_source_reclaim(source, connection, id, config))
        return 0;

    struct tw_instance *vacant = NULL, *early = NULL;
    for (struct tw_instance *each = source->instances; each < source->instances + TW_MAX_INSTANCES;
         each++) {
        if (!each->connection && tw_latch_is_empty(&each->latch) && !vacant)
            vacant = each;
        if (each->connection != connection || each->phase > TW_INSTANCE_RUNNING)
            continue;
        if (each->is_early && !each->is_inherited && !interceptor &&
            source->type->may_adopt(each, config))
            early = each;
    }
    if (!vacant && !early)
        return -EUSERS;

    struct tw_bytes copy = {0};
    tw_bytes_append(&copy, config.data, config.size);
    if (copy.failed)
        return -ENOMEM;
    if (early) {
        adopt(early, id, copy);
        return 0;
    }
    occupy(vacant, connection);
    configure(vacant, id, copy);
    vacant->interceptor = interceptor;
    tell_interceptor(vacant, TW_MOMENT_SETUP);
    tell(vacant, TW_MOMENT_SETUP);
    return 0;
}

void tw_source_start_early(struct tw_source *source, struct tw_connection *connection,
                           uint64_t deadline_ms) {
    struct tw_instance *instance = &source->instances[0];
    occupy(instance, connection);
    configure(instance, 0, (struct tw_bytes){0});
    instance->is_early = connection->parks_early_chunks = true;
    instance->deadline_ms = deadline_ms;
    tw_instance_start(instance);
}

void tw_instance_inherit(struct tw_instance *instance, struct tw_connection *connection) {
    tw_latch_close(&instance->latch);
    tw_connection_unref(instance->connection);
    instance->connection = tw_connection_ref(connection);
    instance->is_inherited = true;
    instance->owes_stop = false;
    open_tally(instance);
    if (atomic_load(&instance->epoch) != 0)
        tw_latch_open(&instance->latch);
}

/* An early instance had no id to lose, and any later session may still adopt it. */
void tw_instance_carry(struct tw_instance *instance) {
    instance->is_inherited |= !instance->is_early;
    instance->owes_stop = false;
}

/* ---- Running ---- */

/* The epoch comes after on_start(), so all that the source switches on takes effect at once, and
 * before `running`, so whoever is told that the instance runs can write to it. */
void tw_instance_start(struct tw_instance *instance) {
    struct tw_source *source = instance->source;
    if (instance->phase != TW_INSTANCE_SET_UP)
        return;
    instance->phase = TW_INSTANCE_RUNNING;
    tw_latch_open(&instance->latch);
    if (source->type->on_start)
        source->type->on_start(instance);
    atomic_store(&instance->epoch, ++source->last_epoch);
    atomic_fetch_or(&source->running, bit_of(instance));
    tell(instance, TW_MOMENT_START);
}

void tw_instance_flush(struct tw_instance *instance) {
    if (instance->phase == TW_INSTANCE_RUNNING)
        tell(instance, TW_MOMENT_FLUSH);
}

void tw_instance_clear_state(struct tw_instance *instance) {
    if (instance->phase != TW_INSTANCE_RUNNING)
        return;
    atomic_store(&instance->epoch, ++instance->source->last_epoch);
    tell(instance, TW_MOMENT_CLEAR);
}

void tw_source_count_drop(struct tw_source *source, uint32_t instances, enum tw_drop_cause cause) {
    for (size_t slot = 0; slot < TW_MAX_INSTANCES; slot++) {
        struct tw_instance *instance = &source->instances[slot];
        if ((instances >> slot & 1) && tw_latch_enter(&instance->latch)) {
            tw_tally_add(instance->tally, cause, 1);
            tw_latch_leave(&instance->latch);
        }
    }
}

void tw_instance_open_writer(const struct tw_instance *instance, struct tw_writer *writer,
                             size_t private_bytes) {
    tw_writer_open(writer, instance->connection, instance->buffer_id, instance->tally);
    if (instance->interceptor)
        tw_writer_make_private(writer, private_bytes, instance->interceptor->thread_state_bytes);
}

void tw_instance_intercept(const struct tw_instance *instance, struct tw_writer *writer) {
    for (struct tw_span packet; tw_writer_take_private(writer, &packet);)
        instance->interceptor->on_packet(
            &(struct tw_intercepted){.user = instance->interceptor->user,
                                     .state = instance->interceptor_state,
                                     .thread_state = tw_writer_private_state(writer),
                                     .packet = packet.data,
                                     .packet_size = packet.size});
}

/* ---- Stopping ---- */

static void begin_draining(struct tw_instance *instance) {
    instance->phase = TW_INSTANCE_DRAINING;
    instance->deadline_ms = tw_monotonic_ms() + DRAIN_TIMEOUT_MS;
    atomic_fetch_and(&instance->source->running, ~bit_of(instance));
    atomic_store(&instance->epoch, 0);
    tw_latch_shut(&instance->latch);
}

void tw_instance_stop(struct tw_instance *instance) {
    if (instance->phase >= TW_INSTANCE_STOPPING)
        return;
    const bool has_started = instance->phase == TW_INSTANCE_RUNNING;
    const uint32_t timeout_ms =
        (uint32_t)tw_wire_find(tw_bytes_span(&instance->config), TW_CONFIG_STOP_TIMEOUT_MS).value;
    instance->phase = TW_INSTANCE_STOPPING;
    instance->deadline_ms = tw_monotonic_ms() + (timeout_ms ? timeout_ms : DEFAULT_STOP_TIMEOUT_MS);
    if (!has_started || tell(instance, TW_MOMENT_STOP))
        begin_draining(instance);
}

/* If the host is slow to end a packet, its states are left to leak rather than freed under it, and
 * the slot stays out of use until it has. */
static void vacate(struct tw_instance *instance) {
    struct tw_connection *connection = instance->connection;
    if (instance->source->type->on_stop)
        instance->source->type->on_stop(instance);
    if (tw_latch_is_empty(&instance->latch)) {
        tell(instance, TW_MOMENT_DESTROY);
        tell_interceptor(instance, TW_MOMENT_DESTROY);
    }
    atomic_store(&instance->serial, ++instance->source->last_epoch);
    atomic_fetch_add(&tw_n_ended_instances, 1);
    if (instance->is_early)
        tw_connection_release_early(connection, 0, 0);
    if (instance->owes_stop) {
        perfetto_InstanceId request = {0};
        TW_SET(request, instance_id, instance->id);
        tw_connection_commit(connection, 0);
        tw_connection_post(connection, TW_RPC_NOTIFY_STOPPED,
                           TW_MESSAGE(perfetto_InstanceId, &request));
    }
    tw_bytes_deinit(&instance->config);
    instance->connection = NULL;
    instance->phase = TW_INSTANCE_FREE;
    tw_connection_unref(connection);
}

static int ms_until(uint64_t deadline_ms) {
    const uint64_t now_ms = tw_monotonic_ms();
    return deadline_ms > now_ms ? (int)TW_MIN(deadline_ms - now_ms, (uint64_t)INT_MAX) : 0;
}

int tw_instance_step(struct tw_instance *instance) {
    if (instance->phase < TW_INSTANCE_STOPPING) {
        if (!instance->is_early)
            return -1;
        if (ms_until(instance->deadline_ms) > 0)
            return ms_until(instance->deadline_ms);
        tw_instance_stop(instance);
    }
    if (instance->phase == TW_INSTANCE_STOPPING) {
        if (atomic_load(&instance->finished_serial) != atomic_load(&instance->serial) &&
            ms_until(instance->deadline_ms) > 0)
            return ms_until(instance->deadline_ms);
        begin_draining(instance);
    }
    if (!tw_latch_is_empty(&instance->latch) &&
        (ms_until(instance->deadline_ms) > 0 || atomic_load(&instance->n_beginning) > 0))
        return DRAIN_CHECK_MS;
    vacate(instance);
    return -1;
}
