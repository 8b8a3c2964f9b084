#include "producer/sdk/custom/data_source.h"

#include <errno.h>

#include "common/base/options.h"
#include "common/wire/reader.h"
#include "producer/sdk/custom/packet.h"
#include "producer/sdk/guest/lock.h"
#include "producer/sdk/runtime.h"
#include "producer/sdk/source/commands.h"
#include "producer/sdk/source/thread.h"

enum {
    MAX_DESCRIPTOR_BYTES = 64 * 1024
};

static struct tw_data_source slots[TW_MAX_SOURCES - 1]; /* index 0 is the track events' */

static void describe(const struct tw_source *source, struct tw_bytes *descriptor) {
    const struct tw_bytes *fields =
        &TW_CONTAINER_OF(source, struct tw_data_source, source)->descriptor;
    tw_bytes_append(descriptor, fields->data, fields->size);
}

static bool tell(struct tw_instance *instance, enum tw_moment moment) {
    struct tw_data_source *source =
        TW_CONTAINER_OF(instance->source, struct tw_data_source, source);
    const struct tw_data_source_options *host = &source->options;
    struct tw_instance_info info = tw_instance_info_of(instance, host->user, instance->state);
    info.source = source;
    void (*const plain[])(const struct tw_instance_info *) = {
        [TW_MOMENT_START] = host->on_start,
        [TW_MOMENT_FLUSH] = host->on_flush,
        [TW_MOMENT_CLEAR] = host->on_clear_state,
        [TW_MOMENT_DESTROY] = host->on_destroy,
    };
    if (moment == TW_MOMENT_SETUP && host->on_setup)
        instance->state = host->on_setup(&info);
    else if (moment == TW_MOMENT_STOP && host->on_stop)
        return host->on_stop(&info) != TW_STOP_LATER;
    else if (plain[moment])
        plain[moment](&info);
    return true;
}

static void on_removed(struct tw_source *source) {
    tw_bytes_deinit(&TW_CONTAINER_OF(source, struct tw_data_source, source)->descriptor);
}

static int set_descriptor(struct tw_data_source *source, const void *data, size_t size) {
    if (size > MAX_DESCRIPTOR_BYTES || (size > 0 && !data))
        return -EINVAL;
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(data, size));
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        continue;
    if (reader.is_malformed)
        return -EINVAL;
    struct tw_bytes copy = {0};
    tw_bytes_append(&copy, data, size);
    if (copy.failed)
        return -ENOMEM;
    tw_bytes_deinit(&source->descriptor);
    source->descriptor = copy;
    atomic_fetch_add(&source->source.revision, 1);
    return 0;
}

/* Round robin, so that a stale handle stays harmless for as long as possible. */
static struct tw_data_source *find_free_slot(const struct tw_registry *registry) {
    static size_t next;
    for (size_t tries = 0; tries < TW_COUNT(slots); tries++) {
        const size_t slot = next++ % TW_COUNT(slots);
        if (registry->sources[slot + 1])
            continue;
        if (slots[slot].source.index == 0) {
            slots[slot].source.index = slot + 1;
            slots[slot].source.type = &slots[slot].type;
            slots[slot].type = (struct tw_source_type){.name = slots[slot].name,
                                                       .describe = describe,
                                                       .tell = tell,
                                                       .on_removed = on_removed,
                                                       .local_bytes = sizeof(struct tw_packets),
                                                       .on_thread_exit = tw_packets_deinit,
                                                       .sweep = tw_packets_sweep};
        }
        return &slots[slot];
    }
    return NULL;
}

static int add(struct tw_data_source **out, const struct tw_data_source_options *options) {
    TW_LOCKED_SCOPE;
    struct tw_producer *producer = tw_runtime_producer();
    if (tw_registry_find(&producer->registry, tw_span_of_text(options->name)) ||
        strcmp(options->name, "track_event") == 0)
        return -EEXIST;
    struct tw_data_source *source = find_free_slot(&producer->registry);
    if (!source) {
        tw_report_full_registry(producer);
        tw_runtime_wake();
        return -ENOSPC;
    }
    const int rc = set_descriptor(source, options->descriptor, options->descriptor_size);
    if (rc < 0)
        return rc;
    source->options = *options;
    source->options.name = memcpy(source->name, options->name, strlen(options->name) + 1);
    *out = source;
    tw_registry_add(&producer->registry, &source->source);
    return 0;
}

int tw_data_source_register(struct tw_data_source **out,
                            const struct tw_data_source_options *options) {
    struct tw_data_source_options chosen;
    int rc = tw_options_import(&chosen, sizeof chosen, options);
    if (rc == 0 &&
        (!out || !chosen.name || !*chosen.name || strlen(chosen.name) >= TW_SOURCE_NAME_BYTES))
        rc = -EINVAL;
    if (rc == 0)
        rc = tw_runtime_prepare();
    if (rc == 0)
        rc = add(out, &chosen);
    if (rc == 0)
        tw_runtime_await_services();
    return rc;
}

static int update(struct tw_data_source *source, const void *descriptor, size_t size) {
    TW_LOCKED_SCOPE;
    struct tw_registry *registry = &tw_runtime_producer()->registry;
    if (!source || !registry->sources[source->source.index])
        return -EINVAL;
    registry->version++;
    return set_descriptor(source, descriptor, size);
}

int tw_data_source_update(struct tw_data_source *source, const void *descriptor, size_t size) {
    tw_runtime_resume();
    const int rc = update(source, descriptor, size);
    tw_runtime_await_services();
    return rc;
}

void tw_data_source_unregister(struct tw_data_source *source) {
    if (!source)
        return;
    tw_runtime_remove_source(&source->source);
    tw_runtime_await_services();
}

void tw_data_source_stopped(struct tw_data_source *source, uint64_t instance) {
    if (!source)
        return;
    struct tw_instance *slot = tw_data_source_slot(source, instance);
    if (atomic_load(&slot->serial) == instance / TW_MAX_INSTANCES)
        atomic_store(&slot->finished_serial, instance / TW_MAX_INSTANCES);
    tw_runtime_wake();
}

int tw_data_source_notice(struct tw_data_source *source, uint64_t instance, const char *text,
                          uint64_t flags) {
    if (!source || !text)
        return -EINVAL;
    if (flags & ~(uint64_t)TW_NOTICE_REFUSAL)
        return -ENOTSUP;
    tw_runtime_resume();
    TW_LOCKED_SCOPE;
    const struct tw_instance *slot = tw_data_source_slot(source, instance);
    if (atomic_load(&slot->serial) != instance / TW_MAX_INSTANCES || !slot->connection)
        return -ENOENT;
    tw_runtime_wake();
    return tw_report_to_session(slot, text, flags & TW_NOTICE_REFUSAL);
}

/* A forked child that asks must hear of sessions from now on, so this is what resumes it. */
uint64_t tw_data_source_next(struct tw_data_source *source, uint64_t previous) {
    if (!source)
        return 0;
    const unsigned first_slot = previous ? (unsigned)(previous % TW_MAX_INSTANCES) + 1 : 0;
    if (previous == 0) {
        tw_runtime_resume();
        tw_thread_sweep();
    }
    const uint32_t later = atomic_load(&source->source.running) >> first_slot << first_slot;
    return later ? tw_instance_handle(&source->source.instances[__builtin_ctz(later)]) : 0;
}
