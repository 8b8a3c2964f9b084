/* Matching producers to a session, and running the instances that result. */
#include <stdio.h>
#include <utlist.h>

#include "service/access/quota.h"
#include "service/output/machine.h"
#include "service/relay/machines.h"
#include "service/sessions/keeping/chronicle.h"
#include "service/sessions/sessions.h"

/* Bounds what a config and a producer that both repeat a name can multiply to. */
enum {
    MAX_INSTANCES_PER_MEMBER = 2 * TW_MAX_WANTED_SOURCES
};

static void send_command(const struct tw_member *member, const perfetto_Command *command) {
    member->producer->send(member->producer, command, -1);
}

void tw_instance_announce(struct tw_instance *instance) {
    struct tw_client *observer =
        tw_session_observer(instance->member->session, perfetto_EventType_EVENT_INSTANCE_STATES);
    if (!observer || instance->state == TW_INSTANCE_STARTING ||
        instance->state == TW_INSTANCE_STOPPING)
        return;
    perfetto_InstanceStateChange change = {.producer_name =
                                               tw_span_of_text(instance->member->producer->name),
                                           .data_source_name = instance->wanted->name};
    TW_SET(change, state,
           instance->state == TW_INSTANCE_STARTED ? perfetto_InstanceState_INSTANCE_STARTED
                                                  : perfetto_InstanceState_INSTANCE_STOPPED);
    observer->events->observed(observer,
                               &(perfetto_ObservableEvents){.instance_state_changes_count = 1,
                                                            .instance_state_changes = &change});
}

void tw_instance_set_state(struct tw_instance *instance, enum tw_instance_state state) {
    if (instance->state == state)
        return;
    uint32_t *counts = instance->member->session->n_instances_in;
    counts[instance->state]--;
    counts[state]++;
    const bool was_running = instance->state != TW_INSTANCE_CONFIGURED;
    instance->state = state;
    if (was_running ? state == TW_INSTANCE_STOPPED : state < TW_INSTANCE_STOPPING)
        tw_chronicle_instance(instance);
    tw_instance_announce(instance);
}

static void send_config(struct tw_instance *instance, bool is_start) {
    struct tw_session *session = instance->member->session;
    TW_AUTO_BYTES struct tw_bytes config = {0};
    const struct tw_assignment assignment = {
        .session_id = session->id,
        .buffer_id = session->targets[instance->wanted->buffer_index].id,
        .duration_ms = instance->duration_ms};
    tw_plan_write_source_config(&session->plan, instance->wanted, assignment, &config);
    perfetto_InstanceConfig body = {.config = tw_bytes_span(&config)};
    TW_SET(body, new_instance_id, instance->id);
    if (config.failed) {
        tw_session_warn(session, "the service had no memory to start a data source; free some");
        session->tally.has_uncounted_loss = true;
        instance->acks_start = instance->acks_stop = false; /* or they would be awaited in vain */
        return;
    }
    send_command(instance->member, &(perfetto_Command){.has_setup_data_source = !is_start,
                                                       .setup_data_source = body,
                                                       .has_start_data_source = is_start,
                                                       .start_data_source = body});
}

void tw_instance_start(struct tw_instance *instance) {
    if (!instance->is_refused)
        tw_tally_count_start(&instance->member->session->tally, instance->wanted, 1);
    tw_turning_note_start(instance);
    send_config(instance, true);
    tw_instance_set_state(instance,
                          instance->acks_start ? TW_INSTANCE_STARTING : TW_INSTANCE_STARTED);
}

void tw_instance_stop(struct tw_instance *instance) {
    if (instance->state >= TW_INSTANCE_STOPPING)
        return;
    perfetto_Command command = {.has_stop_data_source = true};
    TW_SET(command.stop_data_source, instance_id, instance->id);
    send_command(instance->member, &command);
    tw_instance_set_state(instance,
                          instance->acks_stop ? TW_INSTANCE_STOPPING : TW_INSTANCE_STOPPED);
}

void tw_instance_free(struct tw_instance *instance) {
    struct tw_session *session = instance->member->session;
    tw_instance_set_state(instance, TW_INSTANCE_STOPPED);
    session->n_instances_in[TW_INSTANCE_STOPPED]--;
    session->n_instances--;
    DL_DELETE(instance->member->instances, instance);
    free(instance);
}

void tw_session_for_instances(struct tw_session *session, void (*act)(struct tw_instance *)) {
    for (struct tw_member *member = session->members; member; member = member->next)
        for (struct tw_instance *instance = member->instances; instance; instance = instance->next)
            act(instance);
}

void tw_member_clear_state(struct tw_member *member) {
    TW_AUTO_BYTES struct tw_bytes ids = {0};
    for (const struct tw_instance *each = member->instances; each; each = each->next)
        if (each->takes_clears)
            tw_bytes_append(&ids, &each->id, sizeof each->id);
    if (ids.size > 0)
        send_command(member,
                     &(perfetto_Command){.has_clear_incremental_state = true,
                                         .clear_incremental_state.data_source_ids = {
                                             (void *)ids.data, ids.size / sizeof(uint64_t)}});
}

struct tw_loss tw_member_loss(const struct tw_member *member) {
    const struct tw_producer *producer = member->producer;
    const struct tw_session *session = member->session;
    struct tw_loss loss = {.pid = producer->identity.pid,
                           .shm_bytes = producer->memory.region.size};
    snprintf(loss.producer_name, sizeof loss.producer_name, "%s", producer->name);
    for (size_t i = 0; i < session->n_targets; i++)
        if (member->may_write[i])
            tw_memory_add_drops(&producer->memory, session->targets[i].id, session->id,
                                loss.dropped);
    return loss;
}

void tw_member_free(struct tw_member *member) {
    struct tw_session *session = member->session;
    const struct tw_loss loss = tw_member_loss(member);
    tw_tally_add_loss(&session->tally, &loss);
    tw_flush_acknowledge(member, UINT64_MAX); /* there is nothing left to wait for */
    while (member->instances)
        tw_instance_free(member->instances);
    for (size_t i = 0; i < session->n_targets; i++)
        tw_buffer_close_producer(session->targets[i].buffer,
                                 member->producer->identity.producer_id);
    DL_DELETE(session->members, member);
    DL_DELETE2(member->producer->members, member, prev_of_producer, next_of_producer);
    session->n_members--;
    tw_session_note_change(session);
    free(member);
}

/* Returns its descriptor. */
static int create_memory(struct tw_producer *producer, uint64_t bytes, uint64_t page_bytes,
                         struct tw_error *refusal) {
    TW_AUTO_CLOSE int fd = tw_memory_create(&producer->memory, bytes, page_bytes);
    if (fd < 0 ||
        tw_quota_admit_shared_memory(producer, producer->memory.region.size, refusal) == 0)
        return tw_take_fd(&fd);
    tw_memory_deinit(&producer->memory);
    producer->memory = TW_NO_MEMORY;
    return refusal->code;
}

/* Memory is made when a session first needs the producer, so that the config can size it. */
static int provide_memory(struct tw_producer *producer, const perfetto_TraceConfig *config,
                          struct tw_error *refusal) {
    uint64_t bytes = producer->wished_bytes, page_bytes = producer->wished_page_bytes;
    for (size_t i = 0; i < config->producers_count; i++) {
        const perfetto_TraceConfig_ProducerConfig *wish = &config->producers[i];
        if (tw_span_is(wish->producer_name, producer->name)) {
            bytes = wish->shm_size_kb ? wish->shm_size_kb * (uint64_t)TW_KIB : bytes;
            page_bytes = wish->page_size_kb ? wish->page_size_kb * (uint64_t)TW_KIB : page_bytes;
            break;
        }
    }
    int fd = -1;
    if (producer->is_emulated)
        tw_memory_emulate(&producer->memory, page_bytes);
    else if ((fd = create_memory(producer, bytes, page_bytes, refusal)) < 0)
        return fd;
    perfetto_Command command = {.has_setup_tracing = true};
    TW_SET(command.setup_tracing, shared_buffer_page_size_kb,
           (uint32_t)(producer->memory.page_bytes / TW_KIB));
    producer->send(producer, &command, fd);
    return 0;
}

/* It is in both lists, so the search ends with the shorter: either may have hundreds. */
struct tw_member *tw_member_find(const struct tw_session *session,
                                 const struct tw_producer *producer) {
    struct tw_member *of_session = session->members, *of_producer = producer->members;
    for (; of_session && of_producer;
         of_session = of_session->next, of_producer = of_producer->next_of_producer) {
        if (of_producer->session == session)
            return of_producer;
        if (of_session->producer == producer)
            return of_session;
    }
    return NULL;
}

/* `refusal` is set only if a quota is the reason for a failure. */
static struct tw_member *join(struct tw_session *session, struct tw_producer *producer,
                              struct tw_error *refusal) {
    struct tw_member *member = tw_member_find(session, producer);
    if (member)
        return member;
    if (producer->memory.page_bytes == 0 &&
        provide_memory(producer, &session->plan.config, refusal) < 0)
        return NULL;
    member = calloc(1, sizeof *member);
    if (!member)
        return NULL;
    member->session = session;
    member->producer = producer;
    DL_APPEND(session->members, member);
    DL_APPEND2(producer->members, member, prev_of_producer, next_of_producer);
    session->n_members++;
    session->tally.producers_joined += !tw_absence_reunite(session, producer);
    tw_session_note_change(session);
    return member;
}

static bool add_instance(struct tw_member *member, const struct tw_wanted *wanted,
                         const perfetto_DataSourceDescriptor *descriptor) {
    struct tw_session *session = member->session;
    struct tw_instance *instance;
    int count;
    DL_COUNT(member->instances, instance, count);
    if (count >= MAX_INSTANCES_PER_MEMBER || !(instance = malloc(sizeof *instance)))
        return false;
    *instance = (struct tw_instance){.member = member,
                                     .wanted = wanted,
                                     .id = ++session->broker->last_instance_id,
                                     .duration_ms = session->plan.duration_ms,
                                     .acks_start = descriptor->will_notify_on_start,
                                     .acks_stop = descriptor->will_notify_on_stop,
                                     .takes_flushes = !descriptor->no_flush,
                                     .takes_clears = descriptor->handles_incremental_state_clear};
    DL_APPEND(member->instances, instance);
    member->may_write[wanted->buffer_index] = true;
    tw_tally_add_categories(&session->tally, descriptor->track_event_descriptor);
    session->n_instances++;
    session->n_instances_in[TW_INSTANCE_CONFIGURED]++;
    send_config(instance, false);
    tw_instance_announce(instance);
    if (session->state == TW_SESSION_STARTED)
        tw_instance_start(instance);
    return true;
}

/* A second producer with the same rights would only record everything twice. */
static bool is_served(const struct tw_session *session, const struct tw_wanted *wanted,
                      const struct tw_identity *newcomer) {
    if (!tw_wanted_is_machine_wide(wanted))
        return false;
    for (const struct tw_member *member = session->members; member; member = member->next)
        for (const struct tw_instance *each = member->instances; each; each = each->next)
            if (each->wanted == wanted && !each->is_refused &&
                member->producer->identity.machine_id == newcomer->machine_id &&
                member->producer->identity.uid == newcomer->uid)
                return true;
    return false;
}

void tw_instance_note_departure(const struct tw_instance *instance) {
    struct tw_session *session = instance->member->session;
    if (session->state != TW_SESSION_STARTED || instance->is_refused ||
        !tw_wanted_is_machine_wide(instance->wanted))
        return;
    tw_session_warn(
        session,
        "the producer of %.*s ended during the recording, so some of its data is missing; %s",
        TW_SPAN_FORMAT(instance->wanted->name),
        instance->member->producer->machine
            ? "check the link to the other machine, and its relay"
            : "keep tracewire-probes running, as with 'sudo tracewire-probes --background'");
    session->tally.has_uncounted_loss = instance->member->producer->leaves_gap = true;
}

static bool passes_filters(const struct tw_session *session, const struct tw_wanted *wanted,
                           const struct tw_producer *producer) {
    const struct tw_remote_machine *machine = producer->machine;
    return (!machine || tw_remote_machine_is_wanted(machine, &session->plan, wanted)) &&
           tw_wanted_accepts(wanted, producer->name,
                             machine ? machine->facts.name : tw_machine_name());
}

void tw_session_offer(struct tw_session *session, struct tw_producer *producer,
                      const struct tw_source *source) {
    if (!tw_session_is_live(session) || tw_producer_is_locked_out(producer))
        return;
    for (size_t i = 0; i < session->plan.config.data_sources_count; i++) {
        const struct tw_wanted *wanted = &session->plan.wanted[i];
        if (!tw_span_equal(wanted->name, source->fields.name) ||
            !passes_filters(session, wanted, producer) ||
            is_served(session, wanted, &producer->identity))
            continue;
        if (producer->machine && !tw_remote_machine_enrol(producer->machine, session))
            return;
        struct tw_error refusal = {0};
        struct tw_member *member = join(session, producer, &refusal);
        if (member && add_instance(member, wanted, &source->fields))
            continue;
        if (!refusal.code)
            tw_log(session->broker->loop, TW_LOG_WARNING,
                   "a data source of the producer with pid %d was left out of a session; raise the "
                   "service's limits",
                   producer->identity.pid);
        tw_tally_add_notice(
            &session->tally, producer->name,
            tw_span_of_text(refusal.code ? refusal.text
                                         : "was left out, because the service ran short of memory, "
                                           "descriptors or instances for it; raise the service's "
                                           "limits, or name fewer data sources"));
        return;
    }
}

void tw_session_recruit(struct tw_session *session) {
    for (struct tw_producer *each = session->broker->producers; each; each = each->next) {
        const struct tw_member *member = tw_member_find(session, each);
        if (member && member->instances)
            continue;
        for (const struct tw_source *source = each->sources; source; source = source->next)
            tw_session_offer(session, each, source);
    }
}
