#include "producer/sdk/track/track_source.h"

#include <tracewire.h>

#include "common/wire/writer.h"
#include "producer/sdk/runtime.h"
#include "producer/sdk/track/selection.h"
#include "producer/sdk/track/stream.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "proto/tracewire/ports.pb.h"

enum {
    MAX_DESCRIBED_BYTES = 64 * 1024
};

static void select_for(const struct tw_instance *instance, struct tw_symbol *category) {
    if (tw_selection_has_category(tw_bytes_span(&instance->config), category->text))
        atomic_fetch_or(&category->gate, UINT32_C(1) << tw_instance_slot(instance));
}

/* A new category is listed before this runs, and a latch opens before on_start() walks the list,
 * so one of the two sees the other. The latch closes before on_stop(), so no bit outlives it. */
void tw_track_source_select(struct tw_symbol *category) {
    for (size_t slot = 0; slot < TW_MAX_INSTANCES; slot++) {
        struct tw_instance *instance = &tw_track_source.instances[slot];
        if (tw_latch_enter(&instance->latch)) {
            select_for(instance, category);
            tw_latch_leave(&instance->latch);
        }
    }
}

void tw_track_source_declare(const struct tw_symbol *category) {
    const tracewire_DeclareCategoryRequest request = {category->text};
    if (atomic_load(&tw_track_source.running))
        tw_runtime_send_now(TW_RPC_DECLARE_CATEGORY,
                            TW_MESSAGE(tracewire_DeclareCategoryRequest, &request));
    atomic_fetch_add(&tw_track_source.revision, 1);
    tw_runtime_wake();
}

static void describe(const struct tw_source *source, struct tw_bytes *descriptor) {
    (void)source;
    const size_t begun =
        tw_wire_begin(descriptor, perfetto_DataSourceDescriptor_track_event_descriptor_tag);
    for (const struct tw_symbol *category = tw_symbols_categories(); category;
         category = category->next) {
        const perfetto_TrackEventCategory entry = {.name = category->text};
        if (descriptor->size + category->text.size < MAX_DESCRIBED_BYTES)
            tw_message_encode_field(descriptor,
                                    perfetto_TrackEventDescriptor_available_categories_tag,
                                    TW_MESSAGE(perfetto_TrackEventCategory, &entry));
    }
    tw_wire_end(descriptor, begun);
}

static void on_start(struct tw_instance *instance) {
    for (struct tw_symbol *category = tw_symbols_categories(); category; category = category->next)
        select_for(instance, category);
}

static void on_stop(struct tw_instance *instance) {
    for (struct tw_symbol *category = tw_symbols_categories(); category; category = category->next)
        atomic_fetch_and(&category->gate, ~(UINT32_C(1) << tw_instance_slot(instance)));
}

static bool may_adopt(const struct tw_instance *early, struct tw_span config) {
    for (struct tw_symbol *category = tw_symbols_categories(); category; category = category->next)
        if (atomic_load(&category->gate) >> tw_instance_slot(early) & 1 &&
            !tw_selection_has_category(config, category->text))
            return false;
    return tw_selection_has_arguments(config);
}

/* Trace points that are off must call in too, or the child would never hear of a later session. */
static void on_fork(void) {
    for (struct tw_symbol *category = tw_symbols_categories(); category; category = category->next)
        atomic_fetch_or(&category->gate, TW_GATE_ASK);
}

static void on_thread_exit(void *local) {
    struct tw_track_local *streams = local;
    for (uint32_t open = streams->opened; open; open &= open - 1)
        tw_writer_close(&streams->streams[__builtin_ctz(open)].writer);
}

static const struct tw_source_type type = {
    .name = "track_event",
    .describe = describe,
    .on_start = on_start,
    .on_stop = on_stop,
    .may_adopt = may_adopt,
    .on_fork = on_fork,
    .local_bytes = sizeof(struct tw_track_local),
    .on_thread_exit = on_thread_exit,
};

struct tw_source tw_track_source = {.type = &type};
