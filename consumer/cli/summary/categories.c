#include "consumer/cli/summary/categories.h"

#include "common/wire/trace_fields.h"
#include "consumer/cli/config/file.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/message.h"
#include "consumer/trace/packets/records.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "proto/perfetto/service_state.pb.h"
#include "proto/perfetto/trace_stats.pb.h"

static bool is_listed(const struct tw_categories *categories, struct tw_span pattern) {
    for (size_t i = 0; i < categories->count; i++)
        if (tw_span_equal(categories->items[i].pattern, pattern))
            return true;
    return false;
}

int tw_categories_init(struct tw_categories *categories, struct tw_span config) {
    struct tw_bytes items = {0};
    TW_FOR_EACH_FIELD(source, config, perfetto_TraceConfig_data_sources_tag) {
        const struct tw_span settings =
            tw_wire_find(source, perfetto_TraceConfig_DataSource_config_tag).bytes;
        const struct tw_span block = tw_wire_find(settings, TW_SOURCE_TRACK_EVENT_CONFIG).bytes;
        TW_FOR_EACH_FIELD(pattern, block, TW_ENABLED_CATEGORIES) {
            const struct tw_category category = {.pattern = pattern};
            if (!tw_span_is(pattern, "*") && !is_listed(categories, pattern))
                tw_bytes_append(&items, &category, sizeof category);
            const size_t count = items.size / sizeof category;
            *categories = (struct tw_categories){(void *)items.data, count, count};
        }
    }
    return items.failed ? -ENOMEM : 0;
}

void tw_categories_deinit(struct tw_categories *categories) {
    free(categories->items);
}

/* Returns whether `name` is one that the pattern enables. */
static bool offer(struct tw_category *category, struct tw_span name) {
    struct tw_span typed = category->pattern, compared = name;
    const uint8_t *star = memchr(typed.data, '*', typed.size);
    if (star) {
        typed.size = (size_t)(star - typed.data);
        compared.size = TW_MIN(name.size, typed.size);
    }
    if (tw_span_equal(typed, compared))
        return true;
    tw_nearest_offer(&category->nearest, typed, name, compared);
    return false;
}

static void note_name(struct tw_categories *categories, struct tw_span name) {
    for (size_t i = 0; i < categories->count; i++) {
        struct tw_category *category = &categories->items[i];
        if (!category->is_known && offer(category, name)) {
            category->is_known = true;
            categories->n_unknown--;
        }
    }
}

/* "a,b" is an event of both. */
static void note_group(struct tw_categories *categories, struct tw_span group) {
    for (const uint8_t *comma; group.size > 0 && (comma = memchr(group.data, ',', group.size));) {
        const size_t size = (size_t)(comma - group.data);
        note_name(categories, tw_span_of(group.data, size));
        group = tw_span_of(comma + 1, group.size - size - 1);
    }
    if (group.size > 0)
        note_name(categories, group);
}

void tw_categories_note_state(struct tw_categories *categories, struct tw_span state) {
    TW_FOR_EACH_FIELD(source, state, perfetto_ServiceState_data_sources_tag) {
        const struct tw_span descriptor =
            tw_wire_find(source, perfetto_DataSourceState_ds_descriptor_tag).bytes;
        const struct tw_span track_event =
            tw_wire_find(descriptor, perfetto_DataSourceDescriptor_track_event_descriptor_tag)
                .bytes;
        TW_FOR_EACH_FIELD(entry, track_event,
                          perfetto_TrackEventDescriptor_available_categories_tag)
            note_group(categories, tw_wire_find(entry, perfetto_TrackEventCategory_name_tag).bytes);
    }
}

void tw_categories_note_stats(struct tw_categories *categories, struct tw_span stats) {
    const struct tw_span summary = tw_wire_find(stats, perfetto_TraceStats_summary_tag).bytes;
    TW_FOR_EACH_FIELD(name, summary, tracewire_SessionSummary_categories_tag)
        note_group(categories, name);
}

static int scan_packet(void *context, struct tw_span packet) {
    struct tw_categories *categories = context;
    struct tw_wire_reader reader = tw_wire_reader_of(packet);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == TW_PACKET_INTERNED_DATA) {
            TW_FOR_EACH_FIELD(entry, field.bytes, TW_INTERNED_CATEGORY)
                note_group(categories, tw_wire_find(entry, TW_ENTRY_TEXT).bytes);
        } else if (field.number == TW_PACKET_TRACK_EVENT) {
            TW_FOR_EACH_FIELD(name, field.bytes, TW_EVENT_CATEGORY)
                note_group(categories, name);
        }
    }
    return categories->n_unknown > 0 ? 0 : -ECANCELED;
}

bool tw_categories_note_trace(struct tw_categories *categories, int fd) {
    struct tw_trace_flaws flaws = {0};
    return categories->n_unknown == 0 ||
           (lseek(fd, 0, SEEK_SET) == 0 &&
            (tw_records_read_unpacked(fd, "", scan_packet, categories, &flaws, NULL) == 0 ||
             categories->n_unknown == 0));
}

void tw_categories_explain(const struct tw_categories *categories) {
    for (size_t i = 0; i < categories->count; i++) {
        const struct tw_category *category = &categories->items[i];
        const struct tw_printable name = tw_printable(category->pattern);
        if (category->is_known)
            continue;
        if (category->nearest.is_close)
            tw_warn("no producer used the category '%s'; did you mean '%s'?", name.text,
                    category->nearest.name.text);
        else if (category->nearest.name.text[0])
            tw_warn("no producer used the category '%s'; the nearest in use is '%s'", name.text,
                    category->nearest.name.text);
        else
            tw_warn("no producer used the category '%s'; check its spelling, and that its code ran",
                    name.text);
    }
}
