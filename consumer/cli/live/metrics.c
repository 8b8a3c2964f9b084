#include "consumer/cli/live/metrics.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/text/text.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/message.h"
#include "proto/perfetto/service_state.pb.h"

/* One field of a message. By Prometheus' convention, a counter's name ends in "_total". */
struct metric {
    const char *name;
    uint32_t field;
    const char *help;
};

static const struct metric of_state[] = {
    {"sessions", perfetto_ServiceState_num_sessions_tag, "Sessions that the daemon holds."},
    {"sessions_recording", perfetto_ServiceState_num_sessions_started_tag,
     "Sessions that are recording."},
};

static const struct metric of_daemon[] = {
    {"buffer_bytes", tracewire_DaemonCounters_buffer_bytes_tag, "The size of all buffers."},
    {"producers_seen_total", tracewire_DaemonCounters_producers_seen_tag,
     "Producers that have connected."},
    {"sessions_seen_total", tracewire_DaemonCounters_sessions_seen_tag,
     "Sessions made or restored."},
    {"refused_chunks_total", tracewire_DaemonCounters_refused_chunks_tag,
     "Chunks refused before they reached a buffer."},
    {"refused_patches_total", tracewire_DaemonCounters_refused_patches_tag,
     "Patches refused before they reached a buffer."},
    {"log_errors_total", tracewire_DaemonCounters_log_errors_tag, "Errors for the log."},
    {"log_warnings_total", tracewire_DaemonCounters_log_warnings_tag, "Warnings for the log."},
    {"log_dropped_lines_total", tracewire_DaemonCounters_dropped_log_lines_tag,
     "Lines left out of the log, as they came too fast."},
};

static const struct metric of_traffic[] = {
    {"written_bytes_total", tracewire_TrafficCounters_written_bytes_tag,
     "Bytes written into buffers."},
    {"dropped_events_total", tracewire_TrafficCounters_dropped_events_tag,
     "Events that producers dropped."},
    {"lost_chunks_total", tracewire_TrafficCounters_lost_chunks_tag,
     "Chunks that a full buffer overwrote or discarded."},
};

static void put_heading(struct tw_bytes *out, const char *prefix, const char *name,
                        const char *help) {
    tw_bytes_printf(out, "# HELP tracewire_%s%s %s\n", prefix, name, help);
    tw_bytes_printf(out, "# TYPE tracewire_%s%s %s\n", prefix, name,
                    strstr(name, "_total") ? "counter" : "gauge");
}

static void put_value(struct tw_bytes *out, const char *name, const char *help, uint64_t value) {
    put_heading(out, "", name, help);
    tw_bytes_printf(out, "tracewire_%s %" PRIu64 "\n", name, value);
}

static void put_fields(struct tw_bytes *out, struct tw_span message, const struct metric *metrics,
                       size_t n_metrics) {
    for (size_t i = 0; i < n_metrics; i++)
        put_value(out, metrics[i].name, metrics[i].help,
                  tw_wire_find(message, metrics[i].field).value);
}

/* The printable form has no newline, so only quotes and backslashes are left to escape. */
static void put_label(struct tw_bytes *out, const char *name, struct tw_span value) {
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_text_append_printable(&text, value);
    out->failed |= text.failed;
    tw_bytes_printf(out, "%s=\"", name);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"' || text.data[i] == '\\')
            tw_bytes_append(out, "\\", 1);
        tw_bytes_append(out, &text.data[i], 1);
    }
    tw_bytes_append(out, "\"", 1);
}

static uint64_t count_entries(struct tw_span message, uint32_t field) {
    uint64_t count = 0;
    TW_FOR_EACH_FIELD(entry, message, field)
        count++;
    return count;
}

static void put_service(struct tw_bytes *out, struct tw_span state) {
    put_heading(out, "", "service_info", "The service's name and version.");
    tw_bytes_printf(out, "tracewire_service_info{");
    put_label(out, "version",
              tw_wire_find(state, perfetto_ServiceState_tracing_service_version_tag).bytes);
    tw_bytes_printf(out, "} 1\n");
    put_value(out, "producers", "Producers that are connected.",
              count_entries(state, perfetto_ServiceState_producers_tag));
    put_value(out, "data_sources", "Data sources that they offer.",
              count_entries(state, perfetto_ServiceState_data_sources_tag));
    put_fields(out, state, of_state, TW_COUNT(of_state));
}

static void put_for_each_session(struct tw_bytes *out, struct tw_span state,
                                 const struct metric *metric) {
    put_heading(out, "session_", metric->name, metric->help);
    TW_FOR_EACH_FIELD(session, state, perfetto_ServiceState_tracing_sessions_tag) {
        const struct tw_span traffic =
            tw_wire_find(session, perfetto_SessionState_traffic_tag).bytes;
        tw_bytes_printf(out, "tracewire_session_%s{id=\"%" PRIu64 "\",", metric->name,
                        tw_wire_find(session, perfetto_SessionState_id_tag).value);
        put_label(out, "name",
                  tw_wire_find(session, perfetto_SessionState_unique_session_name_tag).bytes);
        tw_bytes_printf(out, "} %" PRIu64 "\n", tw_wire_find(traffic, metric->field).value);
    }
}

/* Perfetto's service has none of these, and zeros would say that all is well. */
static void put_counters(struct tw_bytes *out, struct tw_span state) {
    const struct tw_span counters = tw_wire_find(state, perfetto_ServiceState_counters_tag).bytes;
    if (counters.size == 0)
        return;
    put_value(out, "start_time_seconds", "When the daemon started, since the Unix epoch.",
              tw_wire_find(counters, tracewire_DaemonCounters_start_realtime_ns_tag).value /
                  TW_NS_PER_S);
    put_fields(out, counters, of_daemon, TW_COUNT(of_daemon));
    put_fields(out, tw_wire_find(counters, tracewire_DaemonCounters_traffic_tag).bytes, of_traffic,
               TW_COUNT(of_traffic));
    for (size_t i = 0; i < TW_COUNT(of_traffic); i++)
        put_for_each_session(out, state, &of_traffic[i]);
}

int tw_metrics_print(struct tw_span state) {
    TW_AUTO_BYTES struct tw_bytes out = {0};
    put_service(&out, state);
    put_counters(&out, state);
    if (out.failed)
        return tw_fail("out of memory for the daemon's state");
    fwrite(out.data, 1, out.size, stdout);
    return TW_EXIT_SUCCESS;
}
