#include "consumer/report/losses/losses.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/text/text.h"
#include "common/text/units.h"
#include "consumer/report/totals/weight.h"
#include "consumer/trace/model/table.h"

enum {
    SUGGESTED_SHM_MIB = 64,
    LARGEST_SHM_MIB = 256
};

#define BUFFER_REMEDY                                                                              \
    "Use a larger buffer (-b, or size_kb in the config), or record without -b and -c, which "      \
    "streams to the file."

#define KERNEL_REMEDY                                                                              \
    "Raise buffer_size_kb or lower drain_period_ms in a config's ftrace_config, or record fewer "  \
    "kernel events."

static const struct cause {
    const char *key;
    const char *unit;
    const char *who; /* unless the loss names a producer or a buffer */
    const char *verb;
    const char *reason;
    const char *remedy;
} causes[TW_N_LOSS_CAUSES] = {
    [TW_LOSS_SHARED_MEMORY_FULL] = {"shared_memory_full", "events", "Other producers", "dropped",
                                    "shared memory was full", NULL},
    [TW_LOSS_REENTERED] =
        {"reentered", "events", "Other producers", "dropped",
         "a signal handler traced while its thread was inside a trace point",
         "Move the trace points out of the signal handler. A handler that leaves a trace point by "
         "siglongjmp has all of that thread's later events dropped."},
    [TW_LOSS_NO_WRITER] = {"no_writer", "events", "Other producers", "dropped",
                           "a thread could not get a writer",
                           "Trace from fewer threads at once, or in fewer sessions at once."},
    [TW_LOSS_EVENT_TOO_LARGE] = {"event_too_large", "events", "Other producers", "dropped",
                                 "too large to write", "Pass shorter strings as arguments."},
    [TW_LOSS_PRODUCER_DROPPED] = {"producer_dropped", "events", "Producers", "dropped",
                                  "most likely their shared memory was full", NULL},
    [TW_LOSS_STATE_LOST] = {"state_lost", "events", "The reader", "skipped",
                            "the names and clocks that they refer to were lost before them",
                            "Use a larger buffer (-b, or size_kb in the config), or set "
                            "incremental_state_config { clear_period_ms: 500 } in the config."},
    [TW_LOSS_BUFFER_OVERWRITTEN] = {"buffer_overwritten", "chunks", "A buffer", "overwrote",
                                    "the ring was full, so the oldest data is gone", BUFFER_REMEDY},
    [TW_LOSS_BUFFER_DISCARDED] = {"buffer_discarded", "chunks", "A buffer", "discarded",
                                  "it was full, so the newest data is gone", BUFFER_REMEDY},
    [TW_LOSS_OVER_SHARE] =
        {"over_share", "chunks", "A producer", "lost",
         "the buffer was short of room, and it held more than its share",
         "Record less from that program, or use a larger buffer (size_kb in the config)."},
    [TW_LOSS_MALFORMED_CHUNKS] = {"malformed_chunks", "chunks", "A buffer", "rejected",
                                  "a producer broke the rules of the shared memory",
                                  "Look for memory corruption in the traced programs."},
    [TW_LOSS_INVALID_PACKETS] = {"invalid_packets", "packets", "The service", "rejected",
                                 "malformed, or with a field that only the service may write",
                                 "Check any code that writes trace packets by hand."},
    [TW_LOSS_PACKETS_ABANDONED] = {"packets_abandoned", "packets", "A buffer", "lost",
                                   "a writer ran out of shared memory in mid-packet",
                                   "Give Perfetto's SDK more shared memory (shm_size_kb under "
                                   "producers in the config), or record fewer categories."},
    [TW_LOSS_SEQUENCE_GAPS] = {"sequence_gaps", "gaps", "The trace", "has",
                               "a writer's data is missing there, and how much is unknown",
                               "Use a larger buffer (-b, or size_kb in the config) and more shared "
                               "memory, or record fewer categories."},
    [TW_LOSS_KERNEL_OVERRUN] = {"kernel_overrun", "events", "The kernel", "lost",
                                "its buffers filled before the probes read them", KERNEL_REMEDY},
    [TW_LOSS_KERNEL_GAPS] = {"kernel_gaps", "gaps", "The kernel", "left",
                             "its buffers filled before the probes read them", KERNEL_REMEDY},
    [TW_LOSS_UNCOUNTED] = {"uncounted", "events", "The session", "lost", "how many is unknown",
                           "The session's notices say why, and what would help."},
    [TW_LOSS_TRACES_REMOVED] =
        {"traces_removed", "traces", "The catalog", "removed",
         "it was over its limit on bytes, so the session's oldest data is gone",
         "Raise tracewired's --keep-bytes, or get the traces sooner."},
    [TW_LOSS_SAMPLE_RING_FULL] = {"sample_ring_full", "samples", "The kernel", "lost",
                                  "its ring filled before the sampler read it",
                                  "Sample less often, or raise ring_kb in sampler_config "
                                  "(profile's --ring-size; ring_buffer_pages for linux.perf)."},
    [TW_LOSS_SAMPLE_QUEUE_FULL] =
        {"sample_queue_full", "samples", "The sampler", "dropped",
         "they came faster than they could be unwound",
         "Sample less often, use frame pointers (fpstack, or profile's --frame-pointers), or raise "
         "max_queue_kb in sampler_config."},
    [TW_LOSS_SAMPLES_SKIPPED] =
        {"samples_skipped", "samples", "The sampler", "skipped",
         "it could not read their process's memory",
         "Give traced_perf access to the process, or record with tracewire-probes."},
    [TW_LOSS_AGENT_FULL] =
        {"agent_full", "samples", "The in-process agent", "dropped",
         "they came faster than it could send them",
         "Sample less often, or lower stack_kb in sampler_config (profile's --stack-size)."},
};

void tw_losses_deinit(struct tw_losses *losses) {
    free(losses->items);
    *losses = (struct tw_losses){0};
}

int tw_losses_add(struct tw_losses *losses, struct tw_loss loss) {
    if (loss.count == 0)
        return 0;
    if (!TW_ARRAY_REACH(losses->items, losses->capacity, losses->count))
        return -ENOMEM;
    losses->items[losses->count++] = loss;
    losses->has_uncounted |= loss.cause == TW_LOSS_UNCOUNTED;
    if (loss.cause <= TW_LOSS_PRODUCER_DROPPED)
        losses->lost_events = tw_weight_sum(losses->lost_events, loss.count);
    return 0;
}

static int add_producer(struct tw_losses *losses, const tracewire_ProducerLoss *producer) {
    const uint64_t counts[] = {
        [TW_LOSS_SHARED_MEMORY_FULL] = producer->memory_full,
        [TW_LOSS_REENTERED] = producer->reentered,
        [TW_LOSS_NO_WRITER] = producer->no_writer,
        [TW_LOSS_EVENT_TOO_LARGE] = producer->too_large,
    };
    int rc = 0;
    for (size_t cause = 0; cause < TW_COUNT(counts) && rc == 0; cause++)
        rc = tw_losses_add(losses, (struct tw_loss){.cause = (enum tw_loss_cause)cause,
                                                    .count = counts[cause],
                                                    .producer = producer->producer_name,
                                                    .pid = producer->pid,
                                                    .shm_bytes = producer->shm_bytes});
    return rc;
}

static int add_summary(struct tw_losses *losses, const tracewire_SessionSummary *summary) {
    const uint64_t before = losses->lost_events;
    for (size_t i = 0; i < summary->losses_count; i++)
        if (add_producer(losses, &summary->losses[i]) < 0)
            return -ENOMEM;
    if (tw_losses_add(losses, (struct tw_loss){.cause = TW_LOSS_UNCOUNTED,
                                               .count = summary->has_uncounted_loss}) < 0)
        return -ENOMEM;
    /* A later service may count causes that this version has no name for. */
    const uint64_t explained = TW_MIN(losses->lost_events - before, summary->dropped_events);
    return tw_losses_add(losses, (struct tw_loss){.cause = TW_LOSS_PRODUCER_DROPPED,
                                                  .count = summary->dropped_events - explained});
}

/* The buffer's own figures include this loss, so it is taken out of `rest`. */
static int add_share(struct tw_losses *losses, const tracewire_ShareLoss *share,
                     struct tw_loss *rest) {
    rest->count -= TW_MIN(share->chunks, rest->count);
    rest->bytes -= TW_MIN(share->bytes, rest->bytes);
    return tw_losses_add(losses, (struct tw_loss){.cause = TW_LOSS_OVER_SHARE,
                                                  .count = share->chunks,
                                                  .bytes = share->bytes,
                                                  .producer = share->producer_name,
                                                  .pid = share->pid,
                                                  .has_buffer = true,
                                                  .buffer = share->buffer});
}

static int add_buffer(struct tw_losses *losses, const perfetto_TraceStats *session,
                      uint32_t index) {
    const perfetto_BufferStats *stats = &session->buffer_stats[index];
    struct tw_loss found[] = {
        {TW_LOSS_BUFFER_OVERWRITTEN, .count = stats->chunks_overwritten,
         .bytes = stats->bytes_overwritten},
        {TW_LOSS_BUFFER_DISCARDED, .count = stats->chunks_discarded,
         .bytes = stats->bytes_discarded},
        {TW_LOSS_MALFORMED_CHUNKS, .count = stats->abi_violations},
        {TW_LOSS_PACKETS_ABANDONED, .count = stats->trace_writer_packet_loss},
    };
    int rc = 0;
    for (size_t i = 0; i < session->summary.share_losses_count && rc == 0; i++) {
        const tracewire_ShareLoss *share = &session->summary.share_losses[i];
        if (share->buffer == index)
            rc = add_share(losses, share, &found[share->was_discarded]);
    }
    for (size_t i = 0; i < TW_COUNT(found) && rc == 0; i++) {
        found[i].was_streamed = session->summary.was_streamed;
        found[i].has_buffer = true;
        found[i].buffer = index;
        rc = tw_losses_add(losses, found[i]);
    }
    return rc;
}

/* The top-level chunks_discarded is left out: it counts for the whole service, not the session. */
int tw_losses_add_stats(struct tw_losses *losses, const perfetto_TraceStats *stats) {
    int rc = add_summary(losses, &stats->summary);
    for (uint32_t i = 0; i < stats->buffer_stats_count && rc == 0; i++)
        rc = add_buffer(losses, stats, i);
    if (rc < 0)
        return rc;
    return tw_losses_add(losses, (struct tw_loss){.cause = TW_LOSS_INVALID_PACKETS,
                                                  .count = stats->invalid_packets});
}

const char *tw_loss_key(const struct tw_loss *loss) {
    return causes[loss->cause].key;
}

const char *tw_loss_unit(const struct tw_loss *loss) {
    return causes[loss->cause].unit;
}

static void name_the_loser(struct tw_bytes *out, const struct tw_loss *loss) {
    const struct tw_span name =
        loss->producer.size ? loss->producer : tw_span_of_text("A producer");
    if (loss->pid != 0)
        tw_bytes_printf(out, "%s (pid %" PRId32 ")", tw_printable(name).text, loss->pid);
    else if (loss->producer.size)
        tw_bytes_printf(out, "%s", tw_printable(name).text);
    else if (loss->has_buffer)
        tw_bytes_printf(out, "Buffer %" PRIu32, loss->buffer);
    else
        tw_bytes_printf(out, "%s", causes[loss->cause].who);
}

struct tw_loss_text tw_loss_describe(const struct tw_loss *loss) {
    const struct cause *cause = &causes[loss->cause];
    const int unit_length = (int)strlen(cause->unit) - (loss->count == 1);
    struct tw_loss_text result = {""};
    struct tw_bytes out = tw_bytes_fixed(result.text, sizeof result.text);
    name_the_loser(&out, loss);
    if (loss->cause == TW_LOSS_UNCOUNTED)
        tw_bytes_printf(&out, " %s %s", cause->verb, cause->unit);
    else
        tw_bytes_printf(&out, " %s %" PRIu64 " %.*s", cause->verb, loss->count, unit_length,
                        cause->unit);
    if (loss->bytes)
        tw_bytes_printf(&out, " (%s)", tw_format_size(loss->bytes).text);
    tw_bytes_printf(&out, ": %s.", cause->reason);
    return result;
}

static void advise_on_shared_memory(struct tw_bytes *out, uint64_t shm_bytes) {
    const uint64_t shm_mib = shm_bytes / TW_MIB;
    if (shm_mib >= LARGEST_SHM_MIB) {
        tw_bytes_printf(out,
                        "Record fewer categories: TRACEWIRE_SHM_SIZE is already at its limit.");
        return;
    }
    tw_bytes_printf(out,
                    "Set TRACEWIRE_SHM_SIZE=%dmb in the program's environment (at most %dmb), or "
                    "record fewer categories.",
                    shm_mib < SUGGESTED_SHM_MIB ? SUGGESTED_SHM_MIB : LARGEST_SHM_MIB,
                    LARGEST_SHM_MIB);
}

struct tw_loss_text tw_loss_remedy(const struct tw_loss *loss) {
    struct tw_loss_text result = {""};
    struct tw_bytes out = tw_bytes_fixed(result.text, sizeof result.text);
    if (loss->cause == TW_LOSS_BUFFER_OVERWRITTEN && loss->was_streamed)
        tw_bytes_printf(&out, "The file took the trace too slowly: write it to a faster disk, or "
                              "record fewer categories.");
    else if (causes[loss->cause].remedy)
        tw_bytes_printf(&out, "%s", causes[loss->cause].remedy);
    else
        advise_on_shared_memory(&out, loss->shm_bytes);
    return result;
}
