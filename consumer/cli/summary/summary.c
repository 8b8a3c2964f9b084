#include "consumer/cli/summary/summary.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "common/wire/message.h"
#include "consumer/cli/support/message.h"

enum {
    MAX_LOSS_LINES = 10
};

struct phrase {
    char text[64];
};

void tw_summary_deinit(struct tw_summary *summary) {
    tw_losses_deinit(&summary->losses);
    tw_message_release(TW_MESSAGE(perfetto_TraceStats, &summary->stats));
    tw_bytes_deinit(&summary->encoded);
    *summary = (struct tw_summary){.n_notices_told = summary->n_notices_told};
}

void tw_summary_update(struct tw_summary *summary, struct tw_span stats) {
    tw_summary_deinit(summary);
    tw_bytes_append(&summary->encoded, stats.data, stats.size);
    summary->is_known = !summary->encoded.failed &&
                        tw_message_decode(TW_MESSAGE(perfetto_TraceStats, &summary->stats),
                                          tw_bytes_span(&summary->encoded)) &&
                        tw_losses_add_stats(&summary->losses, &summary->stats) == 0;
    if (!summary->is_known)
        tw_summary_deinit(summary);
}

void tw_summary_note_removed(struct tw_summary *summary, uint64_t n_traces) {
    const struct tw_loss loss = {.cause = TW_LOSS_TRACES_REMOVED, .count = n_traces};
    summary->lacks_traces |= n_traces > 0;
    if (tw_losses_add(&summary->losses, loss) < 0)
        tw_summary_deinit(summary);
}

static struct phrase count_of(uint64_t count, const char *noun) {
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%" PRIu64 " %s%s", count, noun,
             count == 1 ? "" : "s");
    return phrase;
}

static struct phrase describe_losses(const struct tw_summary *summary) {
    const struct tw_losses *losses = &summary->losses;
    uint64_t lost_bytes = 0;
    for (size_t i = 0; i < losses->count; i++)
        lost_bytes += losses->items[i].bytes;
    struct phrase phrase = {""};
    struct tw_bytes out = tw_bytes_fixed(phrase.text, sizeof phrase.text);
    if ((losses->lost_events || lost_bytes) && (losses->has_uncounted || summary->lacks_traces))
        tw_bytes_printf(&out, "more than ");
    if (losses->lost_events)
        tw_bytes_printf(&out, "%s ", count_of(losses->lost_events, "event").text);
    if (lost_bytes)
        tw_bytes_printf(&out, "%s%s ", losses->lost_events ? "and " : "",
                        tw_format_size(lost_bytes).text);
    /* Perfetto's service does not hear of the events that producers drop. */
    const char *verdict = out.size                     ? "lost"
                          : losses->count              ? "some data lost"
                          : summary->lacks_end         ? "cut short"
                          : summary->stats.has_summary ? "nothing lost"
                          : summary->is_known          ? "no loss reported"
                                                       : "losses unknown";
    tw_bytes_printf(&out, "%s", verdict);
    return phrase;
}

void tw_summary_show_progress(const struct tw_summary *summary, uint64_t elapsed_ms) {
    const perfetto_TraceStats *stats = &summary->stats;
    uint64_t bytes = 0;
    for (size_t i = 0; i < stats->buffer_stats_count; i++)
        bytes += stats->buffer_stats[i].bytes_written;
    const uint64_t producers =
        stats->has_summary ? stats->summary.producers_active : stats->producers_connected;
    const uint64_t seconds = elapsed_ms / 1000;
    tw_progress("%" PRIu64 ":%02" PRIu64 "  %s  %s  %s", seconds / 60, seconds % 60,
                tw_format_size(bytes).text, count_of(producers, "producer").text,
                describe_losses(summary).text);
}

static void print_notice(const tracewire_Notice *notice) {
    TW_AUTO_BYTES struct tw_bytes line = {0};
    if (notice->producer_name.size)
        tw_bytes_printf(&line, "%s: ", tw_printable(notice->producer_name).text);
    tw_text_append_printable(&line, notice->text);
    tw_warn("%.*s", TW_SPAN_FORMAT(tw_bytes_span(&line)));
}

/* A run of losses with one remedy gets it once, at the end. */
static void print_losses(const struct tw_losses *losses) {
    const size_t n_shown = TW_MIN(losses->count, (size_t)MAX_LOSS_LINES);
    for (size_t i = 0; i < n_shown; i++) {
        const struct tw_loss_text remedy = tw_loss_remedy(&losses->items[i]);
        tw_warn("%s", tw_loss_describe(&losses->items[i]).text);
        if (i + 1 == n_shown ||
            strcmp(remedy.text, tw_loss_remedy(&losses->items[i + 1]).text) != 0)
            tw_say("  %s", remedy.text);
    }
    if (losses->count > n_shown)
        tw_warn("%zu more losses; 'tracewire report' lists them all", losses->count - n_shown);
}

void tw_summary_print_notices(struct tw_summary *summary) {
    while (summary->n_notices_told < summary->stats.summary.notices_count)
        print_notice(&summary->stats.summary.notices[summary->n_notices_told++]);
}

void tw_summary_print_problems(struct tw_summary *summary) {
    tw_summary_print_notices(summary);
    print_losses(&summary->losses);
}

void tw_summary_print_totals(const struct tw_summary *summary, const char *verb, const char *place,
                             uint64_t file_bytes, uint64_t elapsed_ms) {
    char origin[80] = "";
    if (summary->stats.has_summary)
        snprintf(origin, sizeof origin, " from %s",
                 count_of(summary->stats.summary.producers_joined, "producer").text);
    tw_say("%s %s: %s%s in %s, %s.", verb, place, tw_format_size(file_bytes).text, origin,
           tw_format_duration(elapsed_ms * TW_NS_PER_MS).text,
           summary->stats.summary.is_file_cut ? "cut at its size limit"
                                              : describe_losses(summary).text);
}
