#include "service/clients/producer.h"

#include <errno.h>
#include <stdio.h>
#include <utlist.h>

#include "common/base/random.h"
#include "common/ipc/frame.h"
#include "service/access/quota.h"
#include "service/relay/machines.h"
#include "service/sessions/snapshots/snapshots.h"

enum {
    MAX_SOURCES = 1024,
    MAX_DESCRIPTOR_BYTES = TW_FRAME_MAX_PAYLOAD - 64, /* must fit in a QueryServiceState reply */
    MAX_TOTAL_DESCRIPTOR_BYTES = 4 << 20,
};

static char *copy_name(struct tw_span name) {
    name.size = TW_MIN(name.size, (size_t)TW_MAX_NAME_BYTES);
    return tw_span_to_text(name);
}

int tw_producer_open(struct tw_producer *producer,
                     const perfetto_InitializeConnectionRequest *request, int memory_fd,
                     struct tw_error *error) {
    struct tw_broker *broker = producer->broker;
    if (tw_producer_is_locked_out(producer))
        return tw_error_set(error, -EPERM,
                            "the service is locked down to its own user; lift that with a config "
                            "that has lockdown_mode: LOCKDOWN_CLEAR");
    if (broker->n_producers >= broker->limits.max_producers)
        return tw_error_set(error, -EDQUOT,
                            "the service has %u producers, which is its limit; raise "
                            "--max-producers",
                            broker->n_producers);
    producer->memory = TW_NO_MEMORY;
    const int rc = memory_fd < 0 ? -EBADF
                                 : tw_memory_adopt(&producer->memory, memory_fd,
                                                   request->shared_memory_page_size_hint_bytes);
    if (rc == -ENOMEM)
        return tw_error_no_memory(error);
    const bool is_adopted = rc == 0;
    if (is_adopted &&
        tw_quota_admit_shared_memory(producer, producer->memory.region.size, error) < 0) {
        tw_memory_deinit(&producer->memory);
        return error->code;
    }
    producer->name = copy_name(request->producer_name);
    producer->sdk_version = copy_name(request->sdk_version);
    if (!producer->name || !producer->sdk_version) {
        free(producer->name);
        free(producer->sdk_version);
        tw_memory_deinit(&producer->memory);
        return tw_error_no_memory(error);
    }
    producer->identity.producer_id = ++broker->last_producer_id;
    snprintf(producer->identity.name, sizeof producer->identity.name, "%s", producer->name);
    producer->identity.token = tw_random_fresh();
    producer->wants_scraping = request->smb_scraping_mode == perfetto_ScrapingMode_SCRAPING_ON;
    producer->wished_bytes = request->shared_memory_size_hint_bytes;
    producer->wished_page_bytes = request->shared_memory_page_size_hint_bytes;
    DL_APPEND(broker->producers, producer);
    broker->n_producers++;
    broker->n_producers_seen++;

    if (is_adopted)
        producer->send(producer, &(perfetto_Command){.has_setup_tracing = true}, -1);
    return is_adopted;
}

static void free_source(struct tw_source *source) {
    tw_bytes_deinit(&source->descriptor);
    free(source);
}

static void remove_source(struct tw_producer *producer, struct tw_source *source) {
    DL_DELETE(producer->sources, source);
    producer->n_sources--;
    producer->broker->n_sources--;
    producer->descriptor_bytes -= source->descriptor.size;
    free_source(source);
}

void tw_producer_close(struct tw_producer *producer) {
    tw_intake_scrape(producer, NULL);
    const bool has_died =
        producer->identity.has_ledger && !tw_memory_has_goodbye(&producer->memory);
    while (producer->members) {
        struct tw_session *session = producer->members->session;
        for (const struct tw_instance *each = producer->members->instances; each; each = each->next)
            tw_instance_note_departure(each);
        if (has_died)
            tw_trigger_note_death(producer->members);
        tw_member_free(producer->members);
        if (session->readback.kind == TW_READ_FOLLOW)
            tw_readback_wake(session); /* its sequences have stopped waiting */
        tw_session_review_instances(session);
    }
    while (producer->sources)
        remove_source(producer, producer->sources);
    DL_DELETE(producer->broker->producers, producer);
    producer->broker->n_producers--;
    for (struct tw_session *each = producer->broker->sessions; each && producer->leaves_gap;
         each = each->next)
        tw_session_recruit(each);
    tw_memory_deinit(&producer->memory);
    free(producer->writers);
    free(producer->name);
    free(producer->sdk_version);
}

int tw_producer_attach_ledger(struct tw_producer *producer, int ledger_fd) {
    if (producer->members)
        return -EBUSY;
    const int rc = tw_memory_adopt_ledger(&producer->memory, ledger_fd, &producer->identity.token);
    producer->identity.has_ledger |= rc == 0;
    return rc;
}

static struct tw_source *parse_source(struct tw_span descriptor, struct tw_error *error) {
    if (descriptor.size > MAX_DESCRIPTOR_BYTES) {
        tw_error_set(error, -E2BIG, "the descriptor has %zu bytes; shorten it to at most %d",
                     descriptor.size, MAX_DESCRIPTOR_BYTES);
        return NULL;
    }
    struct tw_source *source = calloc(1, sizeof *source);
    if (source)
        tw_bytes_append(&source->descriptor, descriptor.data, descriptor.size);
    if (!source || source->descriptor.failed) {
        free(source);
        tw_error_no_memory(error);
        return NULL;
    }
    if (tw_message_decode(TW_MESSAGE(perfetto_DataSourceDescriptor, &source->fields),
                          tw_bytes_span(&source->descriptor)) &&
        source->fields.name.size > 0 && source->fields.name.size <= TW_MAX_NAME_BYTES)
        return source;
    free_source(source);
    tw_error_set(error, -EINVAL, "the descriptor has no usable name; give it one of 1 to %d bytes",
                 TW_MAX_NAME_BYTES);
    return NULL;
}

static struct tw_source *find_by_id(const struct tw_producer *producer, uint64_t id) {
    struct tw_source *source = NULL;
    if (id != 0)
        LL_SEARCH_SCALAR(producer->sources, source, fields.id, id);
    return source;
}

/* Files the source in place of `replaced`, which may be NULL, or frees it. */
static int add_source(struct tw_producer *producer, struct tw_source *source,
                      struct tw_source *replaced, struct tw_error *error) {
    const size_t other_bytes =
        producer->descriptor_bytes - (replaced ? replaced->descriptor.size : 0);
    if ((!replaced && producer->n_sources == MAX_SOURCES) ||
        other_bytes + source->descriptor.size > MAX_TOTAL_DESCRIPTOR_BYTES) {
        free_source(source);
        return tw_error_set(error, -EDQUOT,
                            "a producer may have %d data sources with 4 MiB of descriptors; "
                            "unregister some",
                            MAX_SOURCES);
    }
    if (replaced)
        remove_source(producer, replaced);
    DL_APPEND(producer->sources, source);
    producer->n_sources++;
    producer->broker->n_sources++;
    producer->descriptor_bytes += source->descriptor.size;
    return 0;
}

int tw_producer_register(struct tw_producer *producer, struct tw_span descriptor,
                         struct tw_error *error) {
    struct tw_source *source = parse_source(descriptor, error);
    if (!source)
        return error->code;
    if (find_by_id(producer, source->fields.id)) {
        free_source(source);
        return tw_error_set(error, -EEXIST, "another data source has this id; choose a new one");
    }
    const int rc = add_source(producer, source, NULL, error);
    for (struct tw_session *each = producer->broker->sessions; each && rc == 0; each = each->next)
        tw_session_offer(each, producer, source);
    return rc;
}

int tw_producer_update(struct tw_producer *producer, struct tw_span descriptor,
                       struct tw_error *error) {
    struct tw_source *source = parse_source(descriptor, error);
    if (!source)
        return error->code;
    struct tw_source *replaced = find_by_id(producer, source->fields.id);
    if (replaced && tw_span_equal(replaced->fields.name, source->fields.name)) {
        for (struct tw_member *each = producer->members; each; each = each->next_of_producer)
            tw_tally_add_categories(&each->session->tally, source->fields.track_event_descriptor);
        return add_source(producer, source, replaced, error);
    }
    free_source(source);
    return tw_error_set(error, -ENOENT,
                        "no data source has this id and name; register it, with an id, first");
}

static void remove_instances(struct tw_member *member, struct tw_span name) {
    struct tw_instance *instance, *following;
    DL_FOREACH_SAFE(member->instances, instance, following) {
        if (tw_span_equal(instance->wanted->name, name)) {
            tw_instance_note_departure(instance);
            tw_instance_stop(instance);
            tw_instance_free(instance);
        }
    }
    tw_session_review_instances(member->session);
}

void tw_producer_unregister(struct tw_producer *producer, struct tw_span name) {
    struct tw_member *member, *following;
    DL_FOREACH_SAFE2(producer->members, member, following, next_of_producer)
        remove_instances(member, name);
    for (struct tw_source *source = producer->sources; source; source = source->next) {
        if (tw_span_equal(source->fields.name, name)) {
            remove_source(producer, source);
            return;
        }
    }
}

void tw_producer_register_writer(struct tw_producer *producer, uint32_t writer_id,
                                 uint32_t buffer_id) {
    if (producer->identity.has_ledger || writer_id > TW_MAX_WRITER_ID ||
        buffer_id > TW_MAX_BUFFER_ID)
        return;
    if (writer_id >= producer->n_writers) {
        const size_t count = TW_MIN(2 * writer_id + 2, TW_MAX_WRITER_ID + 1U);
        struct tw_registration *writers = reallocarray(producer->writers, count, sizeof *writers);
        if (!writers) {
            tw_broker_notify(producer->broker, "the service had no memory for a producer's writer, "
                                               "so its events may be missing; free some");
            return;
        }
        memset(writers + producer->n_writers, 0, (count - producer->n_writers) * sizeof *writers);
        producer->writers = writers;
        producer->n_writers = count;
    }
    /* The old writer's last chunks may follow its unregistration, so the generation changes only
     * when the id is used again. */
    struct tw_registration *writer = &producer->writers[writer_id];
    if (buffer_id != 0 && writer->was_unregistered)
        writer->generation++;
    writer->was_unregistered = buffer_id == 0;
    writer->buffer_id = (uint16_t)buffer_id;
}

static struct tw_instance *find_instance(const struct tw_producer *producer, uint64_t id) {
    struct tw_instance *instance = NULL;
    for (const struct tw_member *member = producer->members; member && !instance;
         member = member->next_of_producer)
        LL_SEARCH_SCALAR(member->instances, instance, id, id);
    return instance;
}

void tw_producer_acknowledge(struct tw_producer *producer, uint64_t instance_id,
                             enum tw_instance_state owed) {
    struct tw_instance *instance = find_instance(producer, instance_id);
    if (!instance || instance->state != owed)
        return;
    tw_instance_set_state(instance,
                          owed == TW_INSTANCE_STARTING ? TW_INSTANCE_STARTED : TW_INSTANCE_STOPPED);
    tw_session_review_instances(instance->member->session);
}

void tw_producer_report_problem(struct tw_producer *producer, uint64_t instance_id,
                                struct tw_span text, bool is_refusal) {
    struct tw_instance *instance = find_instance(producer, instance_id);
    if (!instance)
        return;
    struct tw_tally *tally = &instance->member->session->tally;
    tw_tally_add_notice(tally, producer->name, text);
    if (is_refusal && !instance->is_refused && instance->state == TW_INSTANCE_STARTING)
        tw_tally_count_start(tally, instance->wanted, -1);
    instance->is_refused |= is_refusal;
}

void tw_producer_declare_category(struct tw_producer *producer, struct tw_span name) {
    for (struct tw_member *each = producer->members; each; each = each->next_of_producer)
        tw_tally_add_category(&each->session->tally, name);
}
