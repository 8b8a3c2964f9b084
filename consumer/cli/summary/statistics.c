#include "consumer/cli/summary/statistics.h"

#include <inttypes.h>

#include "common/text/text.h"
#include "common/text/units.h"
#include "consumer/cli/support/print/json.h"
#include "consumer/cli/support/print/table.h"
#include "consumer/report/report.h"

static json_t *describe_buffer(const perfetto_BufferStats *buffer) {
    return json_pack("{so so so so so}", "size_bytes", tw_json_count(buffer->buffer_size),
                     "bytes_written", tw_json_count(buffer->bytes_written), "bytes_read",
                     tw_json_count(buffer->bytes_read), "bytes_overwritten",
                     tw_json_count(buffer->bytes_overwritten), "bytes_discarded",
                     tw_json_count(buffer->bytes_discarded));
}

json_t *tw_statistics_json(const struct tw_summary *summary) {
    const perfetto_TraceStats *stats = &summary->stats;
    json_t *buffers = json_array(), *sources = json_array(), *losses = json_array();
    json_t *notices = json_array();
    for (size_t i = 0; i < stats->buffer_stats_count; i++)
        tw_json_append(&buffers, describe_buffer(&stats->buffer_stats[i]));
    for (size_t i = 0; i < stats->summary.data_sources_count; i++) {
        const tracewire_RequestedSource *source = &stats->summary.data_sources[i];
        tw_json_append(&sources,
                       json_pack("{so so}", "name", tw_json_text(source->name), "instances_started",
                                 tw_json_count(source->instances_started)));
    }
    for (size_t i = 0; i < summary->losses.count; i++)
        tw_json_append(&losses, tw_loss_json(&summary->losses.items[i]));
    for (size_t i = 0; i < stats->summary.notices_count; i++)
        tw_json_append(&notices, tw_json_text(stats->summary.notices[i].text));
    return json_pack("{so so so so so sb so so so so}", "producers_joined",
                     tw_json_count(stats->summary.producers_joined), "producers_active",
                     tw_json_count(stats->summary.producers_active), "flushes_succeeded",
                     tw_json_count(stats->flushes_succeeded), "flushes_failed",
                     tw_json_count(stats->flushes_failed), "lost_events",
                     tw_json_count(summary->losses.lost_events), "has_uncounted_loss",
                     summary->losses.has_uncounted, "buffers", buffers, "data_sources", sources,
                     "losses", losses, "notices", notices);
}

static int print_buffers(const perfetto_TraceStats *stats) {
    static const struct tw_column columns[] = {
        {"BUFFER", true}, {"SIZE", true},        {"WRITTEN", true},
        {"READ", true},   {"OVERWRITTEN", true}, {"DISCARDED", true},
    };
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    for (size_t i = 0; i < stats->buffer_stats_count; i++) {
        const perfetto_BufferStats *buffer = &stats->buffer_stats[i];
        const uint64_t sizes[] = {buffer->buffer_size, buffer->bytes_written, buffer->bytes_read,
                                  buffer->bytes_overwritten, buffer->bytes_discarded};
        tw_table_add(&table, "%zu", i);
        for (size_t column = 0; column < TW_COUNT(sizes); column++)
            tw_table_add(&table, "%s", tw_format_size(sizes[column]).text);
    }
    return tw_table_print(&table);
}

int tw_statistics_print(const struct tw_summary *summary) {
    const perfetto_TraceStats *stats = &summary->stats;
    printf("Producers: %" PRIu64 " joined, %" PRIu32 " still connected\n",
           stats->summary.producers_joined, stats->summary.producers_active);
    for (size_t i = 0; i < stats->summary.data_sources_count; i++)
        printf("Data source '%s': %" PRIu64 " started\n",
               tw_printable(stats->summary.data_sources[i].name).text,
               stats->summary.data_sources[i].instances_started);
    printf("Flushes: %" PRIu64 " succeeded, %" PRIu64 " failed\n", stats->flushes_succeeded,
           stats->flushes_failed);
    for (size_t i = 0; i < stats->summary.notices_count; i++)
        printf("Notice: %s\n", tw_printable(stats->summary.notices[i].text).text);
    for (size_t i = 0; i < summary->losses.count; i++)
        printf("%s\n  %s\n", tw_loss_describe(&summary->losses.items[i]).text,
               tw_loss_remedy(&summary->losses.items[i]).text);
    if (summary->is_outdated)
        puts("These figures are from before the interruption; what was lost since is unknown.");
    else if (summary->losses.count == 0)
        puts("Nothing lost.");
    putchar('\n');
    return print_buffers(stats);
}
