#include "consumer/cli/config/command/explain.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "consumer/cli/support/fields.h"

static struct tw_quantity duration_of(uint32_t ms) {
    return tw_format_duration((uint64_t)ms * TW_NS_PER_MS);
}

/* A line of the values of a repeated string, if there are any. */
static void print_list(const char *title, struct tw_span message, uint32_t number) {
    size_t count = 0;
    TW_FOR_EACH_FIELD(item, message, number)
        printf("%s%s", count++ ? ", " : title, tw_printable(item).text);
    if (count > 0)
        putchar('\n');
}

static void explain_buffers(const perfetto_TraceConfig *config) {
    for (size_t i = 0; i < config->buffers_count; i++) {
        const perfetto_TraceConfig_BufferConfig *buffer = &config->buffers[i];
        printf("Buffer %zu", i);
        if (buffer->name.size > 0)
            printf(" '%s'", tw_printable(buffer->name).text);
        printf(": %s, %s\n", tw_format_size(buffer->size_kb * TW_KIB).text,
               buffer->fill_policy == perfetto_TraceConfig_BufferConfig_FillPolicy_DISCARD
                   ? "which keeps the oldest data when it is full"
                   : "a ring, which keeps the newest data");
        const uint32_t percent = config->tracewire.producer_share_percent;
        if (percent > 0)
            printf("  each process has a share of %s (%" PRIu32 "%%), which no other can take\n",
                   tw_format_size(buffer->size_kb * TW_KIB * percent / 100).text, percent);
    }
}

static void explain_source(struct tw_span source) {
    const struct tw_span settings =
        tw_wire_find(source, perfetto_TraceConfig_DataSource_config_tag).bytes;
    const struct tw_span buffer_name =
        tw_wire_find(settings, perfetto_DataSourceConfig_target_buffer_name_tag).bytes;
    printf("Data source '%s': into buffer ",
           tw_printable(tw_wire_find(settings, perfetto_DataSourceConfig_name_tag).bytes).text);
    if (buffer_name.size > 0)
        printf("'%s'\n", tw_printable(buffer_name).text);
    else
        printf("%" PRIu64 "\n",
               tw_wire_find(settings, perfetto_DataSourceConfig_target_buffer_tag).value);
    print_list("  from producers named: ", source,
               perfetto_TraceConfig_DataSource_producer_name_filter_tag);
    print_list("  from producers matching: ", source,
               perfetto_TraceConfig_DataSource_producer_name_regex_filter_tag);
    const struct tw_span track_event = tw_wire_find(settings, TW_SOURCE_TRACK_EVENT_CONFIG).bytes;
    print_list("  categories on: ", track_event, TW_ENABLED_CATEGORIES);
    print_list("  categories off: ", track_event, TW_DISABLED_CATEGORIES);
    print_list("  events: ", tw_wire_find(settings, TW_SOURCE_FTRACE_CONFIG).bytes,
               TW_FTRACE_EVENTS);
}

static void explain_trigger(const perfetto_TraceConfig_TriggerConfig_Trigger *trigger,
                            enum tw_config_triggers kind) {
    static const char *const effects[] = {
        [TW_CONFIG_NO_TRIGGERS] = "with no trigger_mode, is only noted",
        [TW_CONFIG_START_TRIGGERS] = "starts the session",
        [TW_CONFIG_STOP_TRIGGERS] = "stops the session",
        [TW_CONFIG_SNAPSHOT_TRIGGERS] = "saves a snapshot",
    };
    printf("Trigger '%s': %s", tw_printable(trigger->name).text, effects[kind]);
    if (trigger->stop_delay_ms && kind != TW_CONFIG_NO_TRIGGERS)
        printf(" %s %s", kind == TW_CONFIG_START_TRIGGERS ? "for" : "after",
               duration_of(trigger->stop_delay_ms).text);
    if (trigger->producer_name_regex.size > 0)
        printf(", from producers matching %s", tw_printable(trigger->producer_name_regex).text);
    if (trigger->max_per_24_h)
        printf(", at most %" PRIu32 " in 24 hours", trigger->max_per_24_h);
    if (trigger->skip_probability > 0)
        printf(", skipped with probability %g", trigger->skip_probability);
    putchar('\n');
}

static void explain_timing(const perfetto_TraceConfig *config, enum tw_config_triggers kind) {
    const perfetto_TraceConfig_TriggerConfig *triggers = &config->trigger_config;
    if (config->has_cmd_trace_start_delay)
        printf("Start: after a delay of %s to %s\n",
               duration_of(config->cmd_trace_start_delay.min_delay_ms).text,
               duration_of(config->cmd_trace_start_delay.max_delay_ms).text);
    if (kind != TW_CONFIG_NO_TRIGGERS)
        printf("Duration: waits up to %s for triggers\n",
               duration_of(triggers->trigger_timeout_ms).text);
    else
        printf("Duration: %s\n",
               config->duration_ms ? duration_of(config->duration_ms).text : "until stopped");
    for (size_t i = 0; i < triggers->triggers_count; i++)
        explain_trigger(&triggers->triggers[i], kind);
}

static void explain_output(const perfetto_TraceConfig *config, enum tw_config_triggers kind) {
    printf("Output: %s", config->write_into_file               ? "written as it records"
                         : kind == TW_CONFIG_SNAPSHOT_TRIGGERS ? "a file for each snapshot"
                                                               : "written at the end");
    if (config->write_into_file && config->output_path.size > 0)
        printf(", to %s", tw_printable(config->output_path).text);
    if (config->write_into_file && config->max_file_size_bytes)
        printf(", up to %s", tw_format_size(config->max_file_size_bytes).text);
    if (config->compression.has_zstd)
        printf(", compressed with zstd");
    else if (config->compression.has_deflate || config->compression_type)
        printf(", compressed with deflate");
    putchar('\n');
}

void tw_config_explain(const perfetto_TraceConfig *config, struct tw_span encoded) {
    if (config->activate_triggers_count > 0) {
        print_list("Records nothing, and sends these triggers: ", encoded,
                   perfetto_TraceConfig_activate_triggers_tag);
        return;
    }
    if (config->unique_session_name.size > 0)
        printf("Session: %s\n", tw_printable(config->unique_session_name).text);
    explain_buffers(config);
    TW_FOR_EACH_FIELD(source, encoded, perfetto_TraceConfig_data_sources_tag)
        explain_source(source);
    explain_timing(config, tw_config_triggers_of(encoded));
    explain_output(config, tw_config_triggers_of(encoded));
    fflush(stdout); /* so that it precedes any complaint */
}
