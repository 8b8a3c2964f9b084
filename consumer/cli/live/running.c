/* tracewire flush and tracewire stats: two things to ask of a session that another process holds.
 */
#include <inttypes.h>

#include "common/base/suggest.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/summary/summary.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/json.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/service.h"
#include "consumer/cli/support/table.h"
#include "consumer/cli/support/usage.h"
#include "consumer/report/report.h"
#include "proto/perfetto/service_state.pb.h"

enum {
    FLAG_JSON = TW_FLAG_LONG_ONLY
};

#define ABOUT_NAME "NAME is its unique_session_name, or the id that 'tracewire status' shows."

static const struct tw_usage flush_usage = {
    .name = "flush",
    .synopsis = "NAME",
    .about = "Makes a session's producers hand over the events that they hold.\n" ABOUT_NAME,
    .examples = "  tracewire flush nightly\n",
};

static const struct tw_usage stats_usage = {
    .name = "stats",
    .synopsis = "NAME [--json]",
    .about = "Shows what a session has recorded and lost so far.\n" ABOUT_NAME,
    .flags = (const struct tw_flag[]){{FLAG_JSON, "json", NULL, "Print JSON"}, {0}},
    .examples = "  tracewire stats nightly\n"
                "  tracewire stats 7 --json | jq .lost_events\n",
};

/* ---- Finding the session ---- */

struct request {
    const char *name;
    bool wants_json;
};

static struct request parse(const struct tw_usage *usage, int argc, char **argv) {
    struct request request = {0};
    struct tw_arguments arguments = tw_arguments_of(usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == FLAG_JSON)
            request.wants_json = true;
        else if (request.name)
            tw_usage_fail_operand(&arguments);
        else
            request.name = arguments.value;
    }
    if (!request.name || !request.name[0])
        tw_usage_fail(usage, "name a session; 'tracewire status' lists them");
    return request;
}

/* A session that has this very name comes before one that has it as its id. */
static int choose(struct tw_span state, const char *name, struct tw_consumer_target *target) {
    struct tw_suggestion nearest = tw_suggestion_for(tw_span_of_text(name));
    const uint64_t id = name[strspn(name, "0123456789")] ? 0 : strtoull(name, NULL, 10);
    TW_FOR_EACH_FIELD(session, state, perfetto_ServiceState_tracing_sessions_tag) {
        const struct tw_span its_name =
            tw_wire_find(session, perfetto_SessionState_unique_session_name_tag).bytes;
        if (tw_span_is(its_name, name))
            target->name = name;
        else if (its_name.size > 0)
            tw_suggestion_offer(&nearest, its_name);
        if (tw_wire_find(session, perfetto_SessionState_id_tag).value == id)
            target->id = id;
    }
    if (target->name || target->id)
        return TW_EXIT_SUCCESS;
    const struct tw_printable typed = tw_printable(nearest.typed);
    if (tw_suggestion_is_close(&nearest))
        return tw_fail("there is no session '%s'; did you mean '%s'?", typed.text,
                       tw_printable(nearest.best).text);
    return tw_fail("there is no session '%s'; 'tracewire status' lists them", typed.text);
}

static int find(struct tw_consumer **consumer, const char *name,
                struct tw_consumer_target *target) {
    struct tw_error error;
    if (tw_service_open(consumer, (struct tw_consumer_options){0}, &error) < 0)
        return tw_fail("%s", error.text);
    if (tw_consumer_get_state(*consumer, NULL, NULL) < 0)
        return tw_service_fail(*consumer);
    return choose(tw_result_span(tw_consumer_last_result(*consumer)), name, target);
}

int tw_command_flush(int argc, char **argv) {
    const struct request request = parse(&flush_usage, argc, argv);
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_consumer_target target = {.size = sizeof target};
    if (find(&consumer, request.name, &target) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    if (tw_consumer_flush_session(consumer, &target, 0, NULL, NULL) < 0)
        return tw_service_fail(consumer);
    return TW_EXIT_SUCCESS;
}

/* ---- Statistics ---- */

static json_t *describe_buffer(const perfetto_BufferStats *buffer) {
    return json_pack("{so so so so so}", "size_bytes", tw_json_count(buffer->buffer_size),
                     "bytes_written", tw_json_count(buffer->bytes_written), "bytes_read",
                     tw_json_count(buffer->bytes_read), "bytes_overwritten",
                     tw_json_count(buffer->bytes_overwritten), "bytes_discarded",
                     tw_json_count(buffer->bytes_discarded));
}

static json_t *describe(const struct tw_summary *summary) {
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
    return json_pack("{so so so so so so so so so}", "producers_joined",
                     tw_json_count(stats->summary.producers_joined), "producers_active",
                     tw_json_count(stats->summary.producers_active), "flushes_succeeded",
                     tw_json_count(stats->flushes_succeeded), "flushes_failed",
                     tw_json_count(stats->flushes_failed), "lost_events",
                     tw_json_count(summary->losses.lost_events), "buffers", buffers, "data_sources",
                     sources, "losses", losses, "notices", notices);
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

static int print_text(const struct tw_summary *summary) {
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
    puts(summary->losses.count ? "" : "Nothing lost.\n");
    return print_buffers(stats);
}

int tw_command_stats(int argc, char **argv) {
    const struct request request = parse(&stats_usage, argc, argv);
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_consumer_target target = {.size = sizeof target};
    if (find(&consumer, request.name, &target) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    if (tw_consumer_get_session_stats(consumer, &target, NULL, NULL) < 0)
        return tw_service_fail(consumer);
    TW_AUTO(tw_summary_deinit) struct tw_summary summary = {0};
    tw_summary_update(&summary, tw_result_span(tw_consumer_last_result(consumer)));
    if (!summary.is_known)
        return tw_fail("the daemon's statistics cannot be decoded; check that its version is ours");
    return request.wants_json ? tw_json_print(describe(&summary)) : print_text(&summary);
}
