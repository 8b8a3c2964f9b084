#include "consumer/report/losses/trace_losses.h"

#include <errno.h>

#include "common/wire/message.h"

static int add_stats(struct tw_trace *trace, struct tw_losses *losses, struct tw_trace_stats *kept,
                     tw_notice_handler *on_notice, void *context) {
    perfetto_TraceStats stats = {0};
    const struct tw_message message = TW_MESSAGE(perfetto_TraceStats, &stats);
    errno = 0; /* all by which the decoder tells want of memory from damage */
    if (!tw_message_decode(message, tw_bytes_span(&kept->encoded))) {
        if (errno == ENOMEM)
            return -ENOMEM;
        kept->has_summary = false;
        trace->flaws.n_damaged_packets++;
        return 0;
    }
    const uint32_t machine = (uint32_t)kept->entry.id.number;
    const size_t n_before = losses->count;
    int rc = tw_losses_add_stats(losses, &stats);
    for (size_t i = n_before; i < losses->count; i++)
        losses->items[i].machine = machine;
    for (size_t i = 0; on_notice && i < stats.summary.notices_count && rc == 0; i++)
        rc = on_notice(context, machine, stats.summary.notices[i].text);
    tw_message_release(message);
    return rc;
}

/* A summary covers the whole session, so the writers' own counts serve only where there is none. */
static int add_writer_drops(const struct tw_trace *trace, struct tw_losses *losses,
                            const struct tw_trace_process *process) {
    const struct tw_trace_stats *stats =
        tw_id_map_find(&trace->stats, (struct tw_id){0, process->machine});
    if (stats && stats->has_summary)
        return 0;
    return tw_losses_add(losses, (struct tw_loss){.cause = TW_LOSS_PRODUCER_DROPPED,
                                                  .count = process->dropped_events,
                                                  .producer = tw_name_text(process->name),
                                                  .pid = process->pid,
                                                  .machine = process->machine});
}

/* Bundles mark the same losses that the statistics count, if the trace has those. */
static struct tw_loss kernel_loss(const struct tw_trace_losses *found) {
    if (found->n_overrun_events > 0)
        return (struct tw_loss){.cause = TW_LOSS_KERNEL_OVERRUN, .count = found->n_overrun_events};
    return (struct tw_loss){.cause = TW_LOSS_KERNEL_GAPS, .count = found->n_overruns};
}

static int add_found_losses(struct tw_losses *losses, const struct tw_trace_machine *machine) {
    const struct tw_trace_losses *found = &machine->losses;
    struct tw_loss kinds[] = {
        kernel_loss(found),
        {TW_LOSS_SAMPLE_RING_FULL, .count = found->n_ring_losses},
        {TW_LOSS_SAMPLE_QUEUE_FULL, .count = found->n_queue_losses},
        {TW_LOSS_SAMPLES_SKIPPED, .count = found->n_skipped_samples},
        {TW_LOSS_AGENT_FULL, .count = found->n_agent_losses},
        {TW_LOSS_SEQUENCE_GAPS, .count = found->n_gaps},
        {TW_LOSS_STATE_LOST, .count = found->n_undecodable_events},
    };
    int rc = 0;
    for (size_t i = 0; i < TW_COUNT(kinds) && rc == 0; i++) {
        kinds[i].machine = machine->id;
        rc = tw_losses_add(losses, kinds[i]);
    }
    return rc;
}

int tw_trace_gather_losses(struct tw_trace *trace, struct tw_losses *losses,
                           tw_notice_handler *on_notice, void *context) {
    TW_ID_MAP_FOREACH(struct tw_trace_stats, stats, &trace->stats)
        if (add_stats(trace, losses, stats, on_notice, context) < 0)
            return -ENOMEM;
    TW_ID_MAP_FOREACH(const struct tw_trace_process, process, &trace->model.processes)
        if (add_writer_drops(trace, losses, process) < 0)
            return -ENOMEM;
    TW_ID_MAP_FOREACH(const struct tw_trace_machine, machine, &trace->model.machines)
        if (add_found_losses(losses, machine) < 0)
            return -ENOMEM;
    return 0;
}
