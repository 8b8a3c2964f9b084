#include "consumer/fleet/agent/policy.h"

#include <fnmatch.h>

#include "common/base/clock.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "common/wire/config_paths.h"
#include "common/wire/message.h"
#include "proto/perfetto/config/data_source_config.pb.h"
#include "proto/perfetto/config/trace_config.pb.h"

enum {
    DEFAULT_BUFFER_KIB = 64 * 1024, /* the daemon's, for a config that has none */
    PAGE_KIB = 4,
};

void tw_permit_deinit(struct tw_permit *permit) {
    tw_bytes_deinit(&permit->config);
    tw_bytes_deinit(&permit->changes);
}

static struct tw_bytes *next_change(struct tw_permit *permit) {
    tw_bytes_printf(&permit->changes, permit->changes.size ? "; " : "the host's policy ");
    return &permit->changes;
}

static bool allows_source(const struct tw_policy *policy, struct tw_span name) {
    TW_AUTO_FREE char *text = tw_span_to_text(name);
    for (size_t i = 0; text && strlen(text) == name.size && i < policy->n_sources; i++)
        if (fnmatch(policy->sources[i], text, 0) == 0)
            return true;
    return policy->n_sources == 0;
}

static int refuse_sources(struct tw_span name, struct tw_error *error) {
    return tw_error_set(error, -EPERM,
                        "the host's policy allows none of the job's data sources, such as '%s'; "
                        "add it to the agent's --allow-source",
                        tw_printable(name).text);
}

/* A config without sources records track events, so one must never be emptied. */
static int filter_sources(const struct tw_policy *policy, perfetto_TraceConfig *config,
                          struct tw_permit *permit, struct tw_error *error) {
    struct tw_span name = tw_span_of_text("track_event");
    if (config->data_sources_count == 0)
        return allows_source(policy, name) ? 0 : refuse_sources(name, error);
    pb_size_t n_kept = 0;
    for (size_t i = 0; i < config->data_sources_count; i++) {
        const perfetto_TraceConfig_DataSource source = config->data_sources[i];
        name = tw_wire_find(source.config, perfetto_DataSourceConfig_name_tag).bytes;
        if (allows_source(policy, name)) {
            config->data_sources[i] = config->data_sources[n_kept];
            config->data_sources[n_kept++] = source;
        } else {
            tw_bytes_printf(next_change(permit), "left out '%s'", tw_printable(name).text);
        }
    }
    config->data_sources_count = n_kept;
    return n_kept > 0 ? 0 : refuse_sources(name, error);
}

/* To the daemon the agent is a local user, often root, so it would allow a job all of these. */
static int check_fields(const perfetto_TraceConfig *config, struct tw_error *error) {
    for (size_t i = 0; i < config->data_sources_count; i++) {
        const struct tw_span source = config->data_sources[i].config;
        const bool boosts =
            tw_wire_find(source, perfetto_DataSourceConfig_priority_boost_tag).number;
        const char *field = boosts ? "priority_boost" : tw_source_path_field(source);
        if (field)
            return tw_error_set(error, -EPERM,
                                "a job may not name a path on the host or raise a priority there; "
                                "remove %s from its config",
                                field);
    }
    return 0;
}

/* Each buffer gets a page, and its share of the rest. */
static int shrink_buffers(uint64_t limit_kib, perfetto_TraceConfig *config,
                          struct tw_permit *permit, struct tw_error *error) {
    uint64_t total_kib = 0;
    for (size_t i = 0; i < config->buffers_count; i++)
        total_kib += config->buffers[i].size_kb;
    if (limit_kib == 0 || total_kib <= limit_kib)
        return 0;
    const uint64_t least_kib = (uint64_t)config->buffers_count * PAGE_KIB;
    if (least_kib > limit_kib)
        return tw_error_set(error, -EPERM,
                            "the job has more buffers than fit in the %s of the host's policy; use "
                            "fewer, or raise the agent's --max-buffer",
                            tw_format_size(limit_kib * TW_KIB).text);
    const double share = (double)(limit_kib - least_kib) / (double)total_kib;
    for (size_t i = 0; i < config->buffers_count; i++) {
        uint32_t *size_kib = &config->buffers[i].size_kb;
        *size_kib = PAGE_KIB + (uint32_t)(*size_kib * share) / PAGE_KIB * PAGE_KIB;
    }
    tw_bytes_printf(next_change(permit), "cut the buffers from %s to %s",
                    tw_format_size(total_kib * TW_KIB).text,
                    tw_format_size(limit_kib * TW_KIB).text);
    return 0;
}

static uint32_t shorten(uint32_t limit_ms, uint32_t duration_ms, struct tw_permit *permit) {
    if (limit_ms == 0 || duration_ms <= limit_ms)
        return duration_ms;
    tw_bytes_printf(next_change(permit), "cut the duration from %s to %s",
                    tw_format_duration(duration_ms * TW_NS_PER_MS).text,
                    tw_format_duration(limit_ms * TW_NS_PER_MS).text);
    return limit_ms;
}

/* What would reach past the job's own session, or get round the limits. */
static void confine(const struct tw_policy *policy, perfetto_TraceConfig *config) {
    config->has_lockdown_mode = false;
    config->has_exclusive_prio = config->has_priority_boost = false;
    config->has_trace_uuid_msb = config->has_trace_uuid_lsb = false;
    config->tracewire.has_max_backlog_kb = false;
    if (policy->max_buffer_kib > 0)
        for (size_t i = 0; i < config->producers_count; i++)
            config->producers[i].shm_size_kb =
                (uint32_t)TW_MIN(config->producers[i].shm_size_kb, policy->max_buffer_kib);
}

static int rewrite(const struct tw_policy *policy, perfetto_TraceConfig config,
                   uint32_t duration_ms, struct tw_permit *permit, struct tw_error *error) {
    if (config.has_trigger_config || config.tracewire.has_rotation)
        return tw_error_set(error, -EINVAL,
                            "a fleet's job cannot have trigger_config or rotation; remove it, and "
                            "for snapshots on a trigger use 'tracewire fleet start'");
    perfetto_TraceConfig_BufferConfig buffer = {.has_size_kb = true, .size_kb = DEFAULT_BUFFER_KIB};
    if (config.buffers_count == 0) {
        config.buffers = &buffer;
        config.buffers_count = 1;
    }
    int rc = filter_sources(policy, &config, permit, error);
    if (rc == 0)
        rc = check_fields(&config, error);
    if (rc == 0)
        rc = shrink_buffers(policy->max_buffer_kib, &config, permit, error);
    if (rc < 0)
        return rc;
    confine(policy, &config);
    permit->duration_ms = shorten(policy->max_duration_ms, duration_ms, permit);
    config.duration_ms = permit->duration_ms;
    config.has_duration_ms = permit->duration_ms > 0;
    tw_message_encode(&permit->config, TW_MESSAGE(perfetto_TraceConfig, &config));
    return permit->config.failed || permit->changes.failed ? tw_error_no_memory(error) : 0;
}

/* The daemon gets what was decoded here, and so cannot read the job's bytes in another way. */
int tw_policy_apply(const struct tw_policy *policy, struct tw_span config, uint32_t duration_ms,
                    struct tw_permit *permit, struct tw_error *error) {
    if (duration_ms == 0 && policy->refuses_standing)
        return tw_error_set(error, -EPERM,
                            "the host's policy allows no standing recorder; run its agent without "
                            "--no-standing");
    perfetto_TraceConfig decoded = {0};
    const struct tw_message message = TW_MESSAGE(perfetto_TraceConfig, &decoded);
    if (!tw_message_decode(message, config))
        return tw_error_set(error, -EINVAL,
                            "the job's config is malformed; 'tracewire config check' shows why");
    const int rc = rewrite(policy, decoded, duration_ms, permit, error);
    tw_message_release(message);
    return rc;
}
