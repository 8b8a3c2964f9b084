#include "service/config/plan.h"

#include <errno.h>

#include "common/config/config.h"
#include "common/text/suggest.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "service/config/rules.h"

enum {
    MAX_PATTERN_ELEMENTS = 16384,
    DEFAULT_TIMEOUT_MS = 5000,
    DEFAULT_WRITE_PERIOD_MS = 5000,
    MIN_WRITE_PERIOD_MS = 100,
    DEFAULT_SNAPSHOT_PERIOD_MS = 10000,
};

static int compile(struct tw_plan *plan, struct tw_pattern **out, struct tw_span text,
                   const char *field, struct tw_error *error) {
    if (++plan->n_patterns > TW_MAX_PATTERNS)
        return tw_error_set(error, -E2BIG,
                            "the config has over %d regular expressions; join some with |",
                            TW_MAX_PATTERNS);
    const int rc = tw_pattern_new(out, text, field, error);
    if (rc < 0 || (plan->n_pattern_elements += tw_pattern_n_elements(*out)) <= MAX_PATTERN_ELEMENTS)
        return rc;
    return tw_error_set(error, -E2BIG,
                        "the config's regular expressions have over %d elements in all, with their "
                        "counts written out; use * or + in place of a count",
                        MAX_PATTERN_ELEMENTS);
}

static int load_wanted(struct tw_plan *plan, size_t index, struct tw_error *error) {
    struct tw_wanted *wanted = &plan->wanted[index];
    wanted->entry = &plan->config.data_sources[index];
    struct tw_wire_reader reader = tw_wire_reader_of(wanted->entry->config);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == perfetto_DataSourceConfig_name_tag)
            wanted->name = field.bytes;
    if (reader.is_malformed)
        return tw_error_set(error, -EINVAL,
                            "the config of data source %zu is not valid protobuf; encode it again",
                            index);
    while (!tw_span_equal(plan->wanted[wanted->first_namesake].name, wanted->name))
        wanted->first_namesake++;

    const size_t count = wanted->entry->producer_name_regex_filter_count;
    wanted->patterns = calloc(count + 1, sizeof(struct tw_pattern *));
    int rc = wanted->patterns ? 0 : tw_error_no_memory(error);
    for (size_t i = 0; i < count && rc == 0; i++)
        rc = compile(plan, &wanted->patterns[wanted->n_patterns++],
                     tw_span_of_text(wanted->entry->producer_name_regex_filter[i]),
                     "producer_name_regex_filter", error);
    return rc;
}

int tw_plan_load_filters(struct tw_plan *plan, struct tw_span config, struct tw_error *error) {
    if (config.size > TW_CONFIG_MAX_BINARY_BYTES)
        return tw_error_set(error, -E2BIG, "the config has %zu bytes; shorten it to at most %d",
                            config.size, TW_CONFIG_MAX_BINARY_BYTES);
    tw_bytes_append(&plan->bytes, config.data, config.size);
    if (plan->bytes.failed)
        return tw_error_no_memory(error);
    if (!tw_message_decode(TW_MESSAGE(perfetto_TraceConfig, &plan->config),
                           tw_bytes_span(&plan->bytes)))
        return tw_error_set(error, -EINVAL,
                            "the config is not a binary TraceConfig; if it is text, encode it "
                            "first, or pass --txt to perfetto");
    const size_t count = plan->config.data_sources_count;
    if (count > TW_MAX_WANTED_SOURCES)
        return tw_error_set(error, -E2BIG, "the config has %zu data sources; use at most %d", count,
                            TW_MAX_WANTED_SOURCES);
    plan->wanted = calloc(count + 1, sizeof *plan->wanted);
    int rc = plan->wanted ? 0 : tw_error_no_memory(error);
    for (size_t i = 0; i < count && rc == 0; i++)
        rc = load_wanted(plan, i, error);
    return rc;
}

static int find_named_buffer(const struct tw_plan *plan, struct tw_wanted *wanted,
                             struct tw_span name, struct tw_error *error) {
    struct tw_suggestion nearest = tw_suggestion_for(name);
    for (size_t i = 0; i < plan->config.buffers_count; i++) {
        if (tw_span_equal(plan->config.buffers[i].name, name)) {
            wanted->buffer_index = i;
            return 0;
        }
        tw_suggestion_offer(&nearest, plan->config.buffers[i].name);
    }
    if (tw_suggestion_is_close(&nearest))
        return tw_error_set(error, -EINVAL, "target_buffer_name '%s' names no buffer; use '%s'",
                            tw_printable(name).text, tw_printable(nearest.best).text);
    return tw_error_set(error, -EINVAL,
                        "target_buffer_name '%s' names no buffer; give a buffer that name",
                        tw_printable(name).text);
}

static int resolve_buffer(const struct tw_plan *plan, struct tw_wanted *wanted,
                          struct tw_error *error) {
    const struct tw_span config = wanted->entry->config;
    const uint32_t index =
        (uint32_t)tw_wire_find(config, perfetto_DataSourceConfig_target_buffer_tag).value;
    const struct tw_span name =
        tw_wire_find(config, perfetto_DataSourceConfig_target_buffer_name_tag).bytes;
    if (index >= plan->config.buffers_count)
        return tw_error_set(error, -EINVAL,
                            "data source '%s' has target_buffer %u, but buffers count from 0 and "
                            "there are %u; lower it or add a buffer",
                            tw_printable(wanted->name).text, index, plan->config.buffers_count);
    wanted->buffer_index = index;
    const int rc = name.size > 0 ? find_named_buffer(plan, wanted, name, error) : 0;
    if (rc == 0 && index != 0 && index != wanted->buffer_index)
        return tw_error_set(error, -EINVAL,
                            "the target_buffer and target_buffer_name of data source '%s' "
                            "disagree; remove one",
                            tw_printable(wanted->name).text);
    return rc;
}

static int load_triggers(struct tw_plan *plan, struct tw_error *error) {
    const perfetto_TraceConfig_TriggerConfig *triggers = &plan->config.trigger_config;
    plan->trigger_mode = triggers->use_clone_snapshot_if_available
                             ? TW_TRIGGERS_CLONE
                             : (enum tw_trigger_mode)triggers->trigger_mode;
    if (plan->trigger_mode == TW_TRIGGERS_STOP || plan->trigger_mode == TW_TRIGGERS_CLONE)
        plan->duration_ms = triggers->trigger_timeout_ms;
    plan->trigger_patterns = calloc(triggers->triggers_count + 1U, sizeof(struct tw_pattern *));
    int rc = plan->trigger_patterns ? 0 : tw_error_no_memory(error);
    for (size_t i = 0; i < triggers->triggers_count && rc == 0; i++)
        if (triggers->triggers[i].producer_name_regex.size > 0)
            rc = compile(plan, &plan->trigger_patterns[i],
                         triggers->triggers[i].producer_name_regex, "producer_name_regex", error);
    return rc;
}

static uint32_t or_default(uint32_t value, uint32_t fallback) {
    return value ? value : fallback;
}

static void fill_in_times(struct tw_plan *plan) {
    const perfetto_TraceConfig *config = &plan->config;
    plan->duration_ms = config->duration_ms;
    plan->flush_timeout_ms = or_default(config->flush_timeout_ms, DEFAULT_TIMEOUT_MS);
    plan->stop_timeout_ms = or_default(config->data_source_stop_timeout_ms, DEFAULT_TIMEOUT_MS);
    plan->snapshot_period_ms =
        or_default(config->builtin_data_sources.snapshot_interval_ms, DEFAULT_SNAPSHOT_PERIOD_MS);
    plan->flush_period_ms = config->flush_period_ms;
    if (!config->write_into_file)
        return;
    plan->write_period_ms = or_default(config->file_write_period_ms, DEFAULT_WRITE_PERIOD_MS);
    plan->write_period_ms = TW_MAX(plan->write_period_ms, (uint32_t)MIN_WRITE_PERIOD_MS);
    if (config->write_flush_mode == perfetto_TraceConfig_WriteFlushMode_WRITE_FLUSH_DISABLED)
        return;
    plan->flushes_before_write =
        config->write_flush_mode == perfetto_TraceConfig_WriteFlushMode_WRITE_FLUSH_ENABLED ||
        plan->write_period_ms > DEFAULT_WRITE_PERIOD_MS;
    plan->flush_period_ms = plan->flushes_before_write ? 0 : DEFAULT_WRITE_PERIOD_MS;
}

int tw_plan_load(struct tw_plan *plan, struct tw_span config, struct tw_error *error) {
    int rc = tw_plan_load_filters(plan, config, error);
    if (rc == 0)
        rc = tw_config_check(&plan->config, error);
    for (size_t i = 0; i < plan->config.data_sources_count && rc == 0; i++)
        rc = resolve_buffer(plan, &plan->wanted[i], error);
    if (rc < 0)
        return rc;
    fill_in_times(plan);
    return load_triggers(plan, error);
}

static void free_patterns(struct tw_pattern **patterns, size_t count) {
    for (size_t i = 0; patterns && i < count; i++)
        tw_pattern_free(patterns[i]);
    free(patterns);
}

void tw_plan_deinit(struct tw_plan *plan) {
    for (size_t i = 0; plan->wanted && i < plan->config.data_sources_count; i++)
        free_patterns(plan->wanted[i].patterns, plan->wanted[i].n_patterns);
    free(plan->wanted);
    free_patterns(plan->trigger_patterns, plan->config.trigger_config.triggers_count);
    tw_message_release(TW_MESSAGE(perfetto_TraceConfig, &plan->config));
    tw_bytes_deinit(&plan->bytes);
}

#define SWAP(a, b)                                                                                 \
    do {                                                                                           \
        __typeof__(a) first = (a);                                                                 \
        (a) = (b);                                                                                 \
        (b) = first;                                                                               \
    } while (0)

/* Entries that share a name pair up in order. */
static size_t rank_among_namesakes(const struct tw_plan *plan, size_t index) {
    size_t rank = 0;
    for (size_t i = 0; i < index; i++)
        rank += plan->wanted[i].first_namesake == plan->wanted[index].first_namesake;
    return rank;
}

void tw_plan_take_filters(struct tw_plan *plan, struct tw_plan *update) {
    for (size_t i = 0; i < plan->config.data_sources_count; i++) {
        struct tw_wanted *ours = &plan->wanted[i];
        size_t n_to_skip = rank_among_namesakes(plan, i);
        for (size_t j = 0; j < update->config.data_sources_count; j++) {
            struct tw_wanted *theirs = &update->wanted[j];
            if (!tw_span_equal(theirs->name, ours->name) || n_to_skip-- > 0)
                continue;
            SWAP(ours->entry->producer_name_filter, theirs->entry->producer_name_filter);
            SWAP(ours->entry->producer_name_filter_count,
                 theirs->entry->producer_name_filter_count);
            SWAP(ours->patterns, theirs->patterns);
            SWAP(ours->n_patterns, theirs->n_patterns);
            break;
        }
    }
}

static bool is_listed(char *const *names, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

bool tw_wanted_is_machine_wide(const struct tw_wanted *wanted) {
    static const char *const names[] = {"linux.ftrace", "linux.perf", "linux.process_stats",
                                        "linux.sys_stats", "tracewire.sampler"};
    for (size_t i = 0; i < TW_COUNT(names); i++)
        if (tw_span_is(wanted->name, names[i]))
            return true;
    return false;
}

bool tw_wanted_accepts(const struct tw_wanted *wanted, const char *producer_name,
                       const char *machine_name) {
    const perfetto_TraceConfig_DataSource *entry = wanted->entry;
    const size_t n_machines = entry->machine_name_filter_count;
    if (n_machines > 0 && !is_listed(entry->machine_name_filter, n_machines, "host") &&
        !is_listed(entry->machine_name_filter, n_machines, machine_name))
        return false;
    for (size_t i = 0; i < wanted->n_patterns; i++)
        if (tw_pattern_matches(wanted->patterns[i], producer_name))
            return true;
    return entry->producer_name_filter_count + wanted->n_patterns == 0 ||
           is_listed(entry->producer_name_filter, entry->producer_name_filter_count, producer_name);
}

static bool is_set_by_service(uint32_t field) {
    return field == perfetto_DataSourceConfig_target_buffer_tag ||
           field == perfetto_DataSourceConfig_trace_duration_ms_tag ||
           field == perfetto_DataSourceConfig_tracing_session_id_tag ||
           field == perfetto_DataSourceConfig_enable_extra_guardrails_tag ||
           field == perfetto_DataSourceConfig_stop_timeout_ms_tag ||
           field == perfetto_DataSourceConfig_session_initiator_tag;
}

void tw_plan_write_source_config(const struct tw_plan *plan, const struct tw_wanted *wanted,
                                 struct tw_assignment assignment, struct tw_bytes *out) {
    struct tw_wire_reader reader = tw_wire_reader_of(wanted->entry->config);
    const uint8_t *start = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); start = reader.at)
        if (!is_set_by_service(field.number))
            tw_bytes_append(out, start, (size_t)(reader.at - start));
    tw_wire_put_varint(out, perfetto_DataSourceConfig_target_buffer_tag, assignment.buffer_id);
    tw_wire_put_varint(out, perfetto_DataSourceConfig_trace_duration_ms_tag,
                       assignment.duration_ms);
    tw_wire_put_varint(out, perfetto_DataSourceConfig_tracing_session_id_tag,
                       assignment.session_id);
    tw_wire_put_varint(out, perfetto_DataSourceConfig_enable_extra_guardrails_tag,
                       plan->config.enable_extra_guardrails);
    tw_wire_put_varint(out, perfetto_DataSourceConfig_stop_timeout_ms_tag, plan->stop_timeout_ms);
    tw_wire_put_varint(out, perfetto_DataSourceConfig_session_initiator_tag, 0);
    if (plan->config.prefer_suspend_clock_for_duration)
        tw_wire_put_varint(out, perfetto_DataSourceConfig_prefer_suspend_clock_for_duration_tag, 1);
}

void tw_plan_write_config(const struct tw_plan *plan, struct tw_bytes *out) {
    tw_bytes_append(out, plan->bytes.data, plan->bytes.size);
    if (plan->duration_ms != plan->config.duration_ms)
        tw_wire_put_varint(out, perfetto_TraceConfig_duration_ms_tag, plan->duration_ms);
}

void tw_plan_list_ignored(const struct tw_plan *plan, struct tw_bytes *out) {
    const perfetto_TraceConfig *config = &plan->config;
    const struct {
        const char *name;
        bool is_set;
    } fields[] = {
        {"notify_traceur", config->notify_traceur},
        {"allow_user_build_tracing", config->allow_user_build_tracing},
        {"incident_report_config", config->incident_report_config.data},
        {"android_report_config", config->android_report_config.data},
        /* Perfetto's command line adds these two, switched off and empty, to every config. */
        {"statsd_logging",
         config->statsd_logging == perfetto_TraceConfig_StatsdLogging_STATSD_LOGGING_ENABLED},
        {"statsd_metadata", config->statsd_metadata.size > 0},
        {"max_upload_per_day_bytes", config->guardrail_overrides.max_upload_per_day_bytes > 0},
    };
    for (size_t i = 0; i < TW_COUNT(fields); i++)
        if (fields[i].is_set)
            tw_bytes_printf(out, "%s%s", out->size ? ", " : "", fields[i].name);
}
