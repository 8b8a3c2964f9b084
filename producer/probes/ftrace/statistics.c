#include "producer/probes/ftrace/statistics.h"

#include <inttypes.h>

#include "common/base/clock.h"
#include "common/wire/trace_fields.h"
#include "producer/probes/ftrace/recorder.h"

enum {
    PACKET_FTRACE_STATS = 34
};

enum stats_field {
    STATS_PHASE = 1,
    STATS_CPU = 2,
    STATS_ERRORS = 5,
    STATS_UNKNOWN_EVENTS = 6,
    STATS_FAILED_EVENTS = 7,
};

enum cpu_field {
    CPU_NUMBER = 1,
    CPU_ENTRIES = 2,
    CPU_OVERRUN = 3,
    CPU_COMMIT_OVERRUN = 4,
    CPU_BYTES = 5,
    CPU_OLDEST_EVENT = 6,
    CPU_NOW = 7,
    CPU_DROPPED_EVENTS = 8,
    CPU_READ_EVENTS = 9,
};

enum phase {
    PHASE_START = 1,
    PHASE_END = 2,
};

static struct tw_packet *begin_stats(const struct tw_ftrace_session *session, enum phase phase) {
    struct tw_packet *packet = tw_probe_packet(session->probe);
    if (packet) {
        tw_packet_varint(packet, TW_PACKET_TIMESTAMP, tw_clock_ns(CLOCK_BOOTTIME));
        tw_packet_open(packet, PACKET_FTRACE_STATS);
        tw_packet_varint(packet, STATS_PHASE, phase);
    }
    return packet;
}

static void put_lines(struct tw_packet *packet, enum stats_field field,
                      const struct tw_bytes *lines) {
    for (size_t at = 0, size; at < lines->size; at += size + 1) {
        size = strcspn((const char *)lines->data + at, "\n");
        tw_packet_bytes(packet, field, lines->data + at, size);
    }
}

static void put_missing_events(struct tw_packet *packet, const struct tw_ftrace_session *session) {
    put_lines(packet, STATS_UNKNOWN_EVENTS, &session->request.unknown_events);
    put_lines(packet, STATS_FAILED_EVENTS, &session->failed_events);
}

static void put_cpu(struct tw_packet *packet, uint32_t cpu,
                    const struct tw_cpu_counters *counters) {
    tw_packet_open(packet, STATS_CPU);
    tw_packet_varint(packet, CPU_NUMBER, cpu);
    tw_packet_varint(packet, CPU_ENTRIES, counters->n_entries);
    tw_packet_varint(packet, CPU_OVERRUN, counters->n_overwritten);
    tw_packet_varint(packet, CPU_COMMIT_OVERRUN, counters->n_commit_overruns);
    tw_packet_varint(packet, CPU_BYTES, counters->n_bytes);
    tw_packet_double(packet, CPU_OLDEST_EVENT, counters->oldest_s);
    tw_packet_double(packet, CPU_NOW, counters->now_s);
    tw_packet_varint(packet, CPU_DROPPED_EVENTS, counters->n_dropped);
    tw_packet_varint(packet, CPU_READ_EVENTS, counters->n_read);
    tw_packet_close(packet);
}

/* Somebody who clears the buffers also resets their counters. */
static uint64_t since(uint64_t start, uint64_t now) {
    return now >= start ? now - start : now;
}

static struct tw_cpu_counters relative(struct tw_cpu_counters now,
                                       const struct tw_cpu_counters *start) {
    now.n_overwritten = since(start->n_overwritten, now.n_overwritten);
    now.n_commit_overruns = since(start->n_commit_overruns, now.n_commit_overruns);
    now.n_dropped = since(start->n_dropped, now.n_dropped);
    now.n_read = since(start->n_read, now.n_read);
    return now;
}

int tw_ftrace_statistics_begin(struct tw_ftrace_session *session, struct tw_error *error) {
    const struct tw_ftrace_recorder *recorder = session->recorder;
    session->at_start = calloc(recorder->n_cpus, sizeof *session->at_start);
    if (!session->at_start)
        return tw_error_no_memory(error);
    for (uint32_t cpu = 0; cpu < recorder->n_cpus; cpu++)
        session->at_start[cpu] = tw_cpu_counters(recorder->instance.fd, cpu);

    struct tw_packet *packet = begin_stats(session, PHASE_START);
    if (!packet)
        return 0;
    for (uint32_t cpu = 0; cpu < recorder->n_cpus; cpu++) {
        const struct tw_cpu_counters none =
            relative(session->at_start[cpu], &session->at_start[cpu]);
        put_cpu(packet, cpu, &none);
    }
    put_missing_events(packet, session);
    tw_packet_end(packet);
    return 0;
}

/* Returns the events that the kernel has lost, and lists them by CPU. */
static uint64_t write_counters(const struct tw_ftrace_session *session, struct tw_bytes *by_cpu) {
    struct tw_packet *packet = begin_stats(session, PHASE_END);
    uint64_t total = 0;
    for (uint32_t cpu = 0; cpu < session->recorder->n_cpus; cpu++) {
        const struct tw_cpu_counters counters =
            relative(tw_cpu_counters(session->recorder->instance.fd, cpu), &session->at_start[cpu]);
        if (packet)
            put_cpu(packet, cpu, &counters);
        const uint64_t lost =
            counters.n_overwritten + counters.n_commit_overruns + counters.n_dropped;
        if (lost)
            tw_bytes_printf(by_cpu, "%sCPU %u: %" PRIu64, total ? ", " : "", cpu, lost);
        total += lost;
    }
    if (packet)
        tw_packet_end(packet);
    return total;
}

static bool is_news(uint64_t *told, uint64_t count, bool is_last) {
    if (count <= *told || (*told && !is_last))
        return false;
    *told = count;
    return true;
}

static void account(struct tw_ftrace_session *session, bool is_last) {
    TW_AUTO_BYTES struct tw_bytes by_cpu = {0};
    const uint64_t n_overrun = write_counters(session, &by_cpu);
    if (is_news(&session->told.n_overrun, n_overrun, is_last))
        tw_probe_warn(session->probe,
                      "the kernel overwrote %" PRIu64 " events before they were read; raise "
                      "buffer_size_kb in ftrace_config from %u, record fewer events, or give "
                      "tracewire-probes more CPU (%.*s)",
                      n_overrun, session->recorder->buffer_kib,
                      TW_SPAN_FORMAT(tw_bytes_span(&by_cpu)));

    const struct tw_ftrace_decoder_stats decoded = tw_ftrace_decoder_stats(session->decoder);
    if (is_news(&session->told.n_dropped, decoded.n_dropped_events, is_last))
        tw_probe_warn(session->probe,
                      "%" PRIu64
                      " kernel events were dropped because the service did not take them "
                      "in time; keep it running, record fewer events, or raise TRACEWIRE_SHM_SIZE "
                      "for tracewire-probes",
                      decoded.n_dropped_events);
    if (is_news(&session->told.n_malformed_pages, decoded.n_malformed_pages, is_last))
        tw_probe_warn(session->probe,
                      "%" PRIu64
                      " pages of kernel events could not be decoded to their end; report "
                      "this, with the kernel's version",
                      decoded.n_malformed_pages);
}

void tw_ftrace_statistics_update(struct tw_ftrace_session *session) {
    account(session, false);
}

void tw_ftrace_statistics_end(struct tw_ftrace_session *session) {
    account(session, true);
}

void tw_ftrace_statistics_refuse(const struct tw_ftrace_session *session, const char *reason) {
    struct tw_packet *packet = begin_stats(session, PHASE_START);
    if (!packet)
        return;
    tw_packet_string(packet, STATS_ERRORS, reason);
    put_missing_events(packet, session);
    tw_packet_end(packet);
}
