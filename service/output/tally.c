#include "service/output/tally.h"

#include <stdio.h>

#include "common/wire/message.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "proto/perfetto/service_packets.pb.h"

enum {
    SUMMARY_VERSION = 1,
    MAX_SOURCES = 128,
    MAX_SOURCE_NAME_BYTES = 128
};

/* Inclusive upper bounds; one more bucket takes the rest. */
static const uint64_t chunk_size_bounds[] = {8, 32, 128, 512, 1024, 2048, 4096, 8192, 12288, 16384};

struct notice {
    char producer_name[TW_TALLY_NAME_BYTES];
    char text[448];
};

struct category {
    char name[TW_TALLY_NAME_BYTES];
};

struct writer {
    uint64_t producer_id;
    perfetto_WriterStats stats; /* has no sequence id until the writer has stored something */
};

#define ITEMS(type, bytes) ((type *)(void *)(bytes).data)
#define COUNT(type, bytes) ((bytes).size / sizeof(type))

/* The item at `index`, adding zeroed ones up to it. NULL when memory is short. */
static void *item_at(struct tw_bytes *list, size_t index, size_t item_size) {
    const size_t size = (index + 1) * item_size;
    if (list->size < size) {
        uint8_t *room = tw_bytes_reserve(list, size - list->size);
        if (!room)
            return NULL;
        memset(room, 0, size - list->size);
        list->size = size;
    }
    return list->data + index * item_size;
}

static void add_once(struct tw_bytes *list, const void *item, size_t item_size, size_t max_items) {
    if (list->size >= max_items * item_size)
        return;
    for (size_t at = 0; at < list->size; at += item_size)
        if (memcmp(list->data + at, item, item_size) == 0)
            return;
    tw_bytes_append(list, item, item_size);
}

void tw_tally_deinit(struct tw_tally *tally) {
    tw_bytes_deinit(&tally->losses);
    tw_bytes_deinit(&tally->notices);
    tw_bytes_deinit(&tally->categories);
    tw_bytes_deinit(&tally->writers);
    tw_bytes_deinit(&tally->n_started);
}

static struct tw_bytes copy_of(const struct tw_bytes *original) {
    struct tw_bytes copy = {0};
    tw_bytes_append(&copy, original->data, original->size);
    return copy;
}

void tw_tally_copy(struct tw_tally *tally, const struct tw_tally *original) {
    *tally = *original;
    tally->losses = copy_of(&original->losses);
    tally->notices = copy_of(&original->notices);
    tally->categories = copy_of(&original->categories);
    tally->writers = copy_of(&original->writers);
    tally->n_started = copy_of(&original->n_started);
}

static uint64_t total_of(const struct tw_loss *loss) {
    uint64_t total = 0;
    for (size_t cause = 0; cause < TW_N_DROP_CAUSES; cause++)
        total += loss->dropped[cause];
    return total;
}

void tw_tally_add_loss(struct tw_tally *tally, const struct tw_loss *loss) {
    if (total_of(loss) == 0)
        return;
    if (COUNT(struct tw_loss, tally->losses) < TW_TALLY_MAX_LOSSES) {
        tw_bytes_append(&tally->losses, loss, sizeof *loss);
        return;
    }
    struct tw_loss *others = item_at(&tally->losses, TW_TALLY_MAX_LOSSES, sizeof *others);
    for (size_t cause = 0; others && cause < TW_N_DROP_CAUSES; cause++)
        others->dropped[cause] += loss->dropped[cause];
}

uint64_t tw_tally_dropped_events(const struct tw_tally *tally) {
    uint64_t total = 0;
    for (size_t i = 0; i < COUNT(struct tw_loss, tally->losses); i++)
        total += total_of(&ITEMS(struct tw_loss, tally->losses)[i]);
    return total;
}

void tw_tally_add_notice(struct tw_tally *tally, const char *producer_name, struct tw_span text) {
    struct notice notice = {0};
    snprintf(notice.producer_name, sizeof notice.producer_name, "%s",
             !producer_name     ? ""
             : producer_name[0] ? producer_name
                                : "?");
    snprintf(notice.text, sizeof notice.text, "%.*s", TW_SPAN_FORMAT(text));
    /* Producers cannot crowd out what the service has to say. */
    add_once(&tally->notices, &notice, sizeof notice,
             producer_name ? TW_TALLY_MAX_NOTICES * 3 / 4 : TW_TALLY_MAX_NOTICES);
}

void tw_tally_remove_notice(struct tw_tally *tally, const char *text) {
    struct notice *notices = ITEMS(struct notice, tally->notices);
    size_t n_kept = 0;
    for (size_t i = 0; i < COUNT(struct notice, tally->notices); i++)
        if (notices[i].producer_name[0] || strcmp(notices[i].text, text) != 0)
            notices[n_kept++] = notices[i];
    tally->notices.size = n_kept * sizeof *notices;
}

void tw_tally_add_category(struct tw_tally *tally, struct tw_span name) {
    struct category category = {0};
    if (name.size == 0 || name.size >= sizeof category.name)
        return;
    memcpy(category.name, name.data, name.size);
    add_once(&tally->categories, &category, sizeof category, TW_TALLY_MAX_CATEGORIES);
}

void tw_tally_add_categories(struct tw_tally *tally, struct tw_span descriptor) {
    struct tw_wire_reader reader = tw_wire_reader_of(descriptor);
    for (struct tw_wire_field category; tw_wire_next(&reader, &category);)
        tw_tally_add_category(
            tally, tw_wire_find(category.bytes, perfetto_TrackEventCategory_name_tag).bytes);
}

void tw_tally_count_start(struct tw_tally *tally, const struct tw_wanted *wanted, int change) {
    uint64_t *count = item_at(&tally->n_started, wanted->first_namesake, sizeof *count);
    if (count)
        *count += (uint64_t)change;
}

void tw_tally_count_chunk(struct tw_tally *tally, uint64_t producer_id, size_t buffer_index,
                          struct tw_stored stored) {
    const uint32_t rank = stored.sequence_id - TW_SERVICE_SEQUENCE_ID - 1;
    struct writer *writer =
        rank < TW_TALLY_MAX_WRITERS ? item_at(&tally->writers, rank, sizeof *writer) : NULL;
    if (!writer)
        return;
    perfetto_WriterStats *stats = &writer->stats;
    writer->producer_id = producer_id;
    TW_SET(*stats, sequence_id, stored.sequence_id);
    TW_SET(*stats, buffer, (uint32_t)buffer_index);
    stats->chunk_payload_histogram_counts_count = stats->chunk_payload_histogram_sum_count =
        TW_COUNT(chunk_size_bounds) + 1;
    size_t bucket = 0;
    while (bucket < TW_COUNT(chunk_size_bounds) && stored.bytes > chunk_size_bounds[bucket])
        bucket++;
    stats->chunk_payload_histogram_counts[bucket]++;
    stats->chunk_payload_histogram_sum[bucket] += stored.bytes;
}

static struct tw_span text_or_absent(const char *text) {
    return tw_span_of_text(text && text[0] ? text : NULL);
}

static void put_loss(struct tw_bytes *out, const struct tw_loss *loss) {
    tracewire_ProducerLoss entry = {.producer_name = text_or_absent(loss->producer_name),
                                    .has_pid = loss->pid > 0,
                                    .pid = loss->pid,
                                    .has_shm_bytes = loss->shm_bytes > 0,
                                    .shm_bytes = loss->shm_bytes};
    TW_SET(entry, memory_full, loss->dropped[TW_DROP_MEMORY_FULL]);
    TW_SET(entry, reentered, loss->dropped[TW_DROP_REENTERED]);
    TW_SET(entry, no_writer, loss->dropped[TW_DROP_NO_WRITER]);
    TW_SET(entry, too_large, loss->dropped[TW_DROP_TOO_LARGE]);
    tw_message_encode_field(out, tracewire_SessionSummary_losses_tag,
                            TW_MESSAGE(tracewire_ProducerLoss, &entry));
}

static void put_sources(const struct tw_tally *tally, const struct tw_plan *plan,
                        struct tw_bytes *out) {
    size_t n_listed = 0;
    for (size_t i = 0; i < plan->config.data_sources_count; i++) {
        const uint64_t n_started =
            i < COUNT(uint64_t, tally->n_started) ? ITEMS(uint64_t, tally->n_started)[i] : 0;
        if (plan->wanted[i].first_namesake != i || n_listed++ >= MAX_SOURCES)
            continue;
        tracewire_RequestedSource entry = {.name = plan->wanted[i].name};
        entry.name.size = TW_MIN(entry.name.size, (size_t)MAX_SOURCE_NAME_BYTES);
        TW_SET(entry, instances_started, n_started);
        tw_message_encode_field(out, tracewire_SessionSummary_data_sources_tag,
                                TW_MESSAGE(tracewire_RequestedSource, &entry));
    }
}

static void put_summary(const struct tw_tally *tally, const struct tw_plan *plan,
                        tracewire_SessionSummary summary, struct tw_bytes *out) {
    TW_SET(summary, format_version, SUMMARY_VERSION);
    TW_SET(summary, dropped_events, tw_tally_dropped_events(tally));
    summary.has_has_uncounted_loss = summary.has_uncounted_loss = tally->has_uncounted_loss;
    TW_SET(summary, producers_joined, tally->producers_joined);
    const size_t begun = tw_wire_begin(out, perfetto_TraceStats_summary_tag);
    tw_message_encode(out, TW_MESSAGE(tracewire_SessionSummary, &summary));
    for (size_t i = 0; i < COUNT(struct tw_loss, tally->losses); i++)
        put_loss(out, &ITEMS(struct tw_loss, tally->losses)[i]);
    put_sources(tally, plan, out);
    for (size_t i = 0; i < COUNT(struct category, tally->categories); i++)
        tw_wire_put_bytes(out, tracewire_SessionSummary_categories_tag,
                          tw_span_of_text(ITEMS(struct category, tally->categories)[i].name));
    for (size_t i = 0; i < COUNT(struct notice, tally->notices); i++) {
        const struct notice *notice = &ITEMS(struct notice, tally->notices)[i];
        tracewire_Notice entry = {.text = tw_span_of_text(notice->text),
                                  .producer_name = text_or_absent(notice->producer_name)};
        tw_message_encode_field(out, tracewire_SessionSummary_notices_tag,
                                TW_MESSAGE(tracewire_Notice, &entry));
    }
    tw_wire_end(out, begun);
}

void tw_tally_write_stats(const struct tw_tally *tally, const struct tw_plan *plan,
                          perfetto_TraceStats stats, struct tw_bytes *out) {
    const bool has_histograms = !plan->config.builtin_data_sources.disable_chunk_usage_histograms;
    TW_SET(stats, flushes_requested, tally->flushes_requested);
    TW_SET(stats, flushes_succeeded, tally->flushes_succeeded);
    TW_SET(stats, flushes_failed, tally->flushes_failed);
    TW_SET(stats, final_flush_outcome, tally->final_flush);
    if (has_histograms)
        stats.chunk_payload_histogram_def =
            (struct tw_numbers){(uint64_t *)chunk_size_bounds, TW_COUNT(chunk_size_bounds)};
    tw_message_encode(out, TW_MESSAGE(perfetto_TraceStats, &stats));
    for (size_t i = 0; has_histograms && i < COUNT(struct writer, tally->writers); i++) {
        const perfetto_WriterStats *writer = &ITEMS(struct writer, tally->writers)[i].stats;
        if (writer->has_sequence_id)
            tw_message_encode_field(out, perfetto_TraceStats_writer_stats_tag,
                                    TW_MESSAGE(perfetto_WriterStats, writer));
    }
    put_summary(tally, plan, stats.summary, out);
}

static void restore_loss(struct tw_tally *tally, const tracewire_ProducerLoss *entry) {
    struct tw_loss loss = {.pid = entry->pid,
                           .shm_bytes = entry->shm_bytes,
                           .dropped = {[TW_DROP_MEMORY_FULL] = entry->memory_full,
                                       [TW_DROP_REENTERED] = entry->reentered,
                                       [TW_DROP_NO_WRITER] = entry->no_writer,
                                       [TW_DROP_TOO_LARGE] = entry->too_large}};
    snprintf(loss.producer_name, sizeof loss.producer_name, "%.*s",
             TW_SPAN_FORMAT(entry->producer_name));
    tw_tally_add_loss(tally, &loss);
}

static void restore_source(struct tw_tally *tally, const struct tw_plan *plan,
                           const tracewire_RequestedSource *entry) {
    for (size_t i = 0; i < plan->config.data_sources_count; i++)
        if (plan->wanted[i].first_namesake == i && tw_span_equal(plan->wanted[i].name, entry->name))
            tw_tally_count_start(tally, &plan->wanted[i],
                                 (int)TW_MIN(entry->instances_started, (uint64_t)INT32_MAX));
}

void tw_tally_restore(struct tw_tally *tally, const struct tw_plan *plan, struct tw_span encoded) {
    perfetto_TraceStats stats = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_TraceStats, &stats), encoded))
        return;
    const tracewire_SessionSummary *summary = &stats.summary;
    tally->producers_joined = summary->producers_joined;
    tally->has_uncounted_loss = summary->has_uncounted_loss;
    tally->flushes_requested = stats.flushes_requested;
    tally->flushes_succeeded = stats.flushes_succeeded;
    tally->flushes_failed = stats.flushes_failed;
    tally->final_flush = stats.final_flush_outcome;
    for (size_t i = 0; i < summary->losses_count; i++)
        restore_loss(tally, &summary->losses[i]);
    for (size_t i = 0; i < summary->data_sources_count; i++)
        restore_source(tally, plan, &summary->data_sources[i]);
    for (size_t i = 0; i < summary->categories_count; i++)
        tw_tally_add_category(tally, tw_span_of_text(summary->categories[i]));
    for (size_t i = 0; i < summary->notices_count; i++) {
        const tracewire_Notice *notice = &summary->notices[i];
        TW_AUTO_FREE char *name =
            notice->producer_name.data ? tw_span_to_text(notice->producer_name) : NULL;
        tw_tally_add_notice(tally, name, notice->text);
    }
    tw_message_release(TW_MESSAGE(perfetto_TraceStats, &stats));
}

void tw_tally_write_provenance(const struct tw_tally *tally, size_t n_buffers,
                               struct tw_bytes *out) {
    for (size_t buffer = 0; buffer < n_buffers; buffer++) {
        const size_t begun = tw_wire_begin(out, perfetto_TraceProvenance_buffers_tag);
        for (size_t i = 0; i < COUNT(struct writer, tally->writers); i++) {
            const struct writer *writer = &ITEMS(struct writer, tally->writers)[i];
            if (!writer->stats.has_sequence_id || writer->stats.buffer != buffer)
                continue;
            perfetto_SequenceProvenance entry = {0};
            TW_SET(entry, id, (uint32_t)writer->stats.sequence_id);
            TW_SET(entry, producer_id, (int32_t)writer->producer_id);
            tw_message_encode_field(out, perfetto_BufferProvenance_sequences_tag,
                                    TW_MESSAGE(perfetto_SequenceProvenance, &entry));
        }
        tw_wire_end(out, begun);
    }
}
