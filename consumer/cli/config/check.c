/* tracewire config: explains a config, or writes its binary form. */
#include <fcntl.h>
#include <inttypes.h>

#include "common/base/clock.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "common/wire/writer.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/config/file.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/summary/summary.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"

/* ---- Explaining ---- */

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

static void explain(const perfetto_TraceConfig *config, struct tw_span encoded) {
    if (config->unique_session_name.size > 0)
        printf("Session: %s\n", tw_printable(config->unique_session_name).text);
    explain_buffers(config);
    TW_FOR_EACH_FIELD(source, encoded, perfetto_TraceConfig_data_sources_tag)
        explain_source(source);
    explain_timing(config, tw_config_triggers_of(encoded));
    explain_output(config, tw_config_triggers_of(encoded));
    fflush(stdout); /* so that it precedes any complaint */
}

/* ---- Asking a service ---- */

/* Leaves out the two fields that would act on this machine: a file, and a real-time thread. */
static void copy_harmless(struct tw_bytes *out, struct tw_span config) {
    struct tw_wire_reader reader = tw_wire_reader_of(config);
    const uint8_t *field_at = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); field_at = reader.at)
        if (field.number != perfetto_TraceConfig_output_path_tag &&
            field.number != perfetto_TraceConfig_priority_boost_tag)
            tw_bytes_append(out, field_at, (size_t)(reader.at - field_at));
}

/* A rotation opens its first part in the catalog as it starts, so it must not get that far. */
static void defer_start(struct tw_bytes *out, const perfetto_TraceConfig *config) {
    tw_wire_put_varint(out, perfetto_TraceConfig_deferred_start_tag, true);
    if (!config->enable_extra_guardrails)
        return;
    tw_wire_put_varint(out, perfetto_TraceConfig_enable_extra_guardrails_tag, false);
    tw_warn("enable_extra_guardrails is not checked together with rotation");
}

/* The service is private, has no socket and keeps no catalog. */
static int try_on_service(struct tw_span encoded, const perfetto_TraceConfig *config) {
    TW_AUTO_BYTES struct tw_bytes harmless = {0};
    copy_harmless(&harmless, encoded);
    if (config->tracewire.has_rotation)
        defer_start(&harmless, config);
    if (harmless.failed)
        return tw_fail("out of memory for the config");
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_service_open(&consumer, (struct tw_consumer_options){.backend = TW_CONSUMER_PRIVATE},
                        &error) < 0)
        return tw_fail("%s", error.text);
    TW_AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    const struct tw_consumer_setup_options options = {
        .size = sizeof options,
        .config = harmless.data,
        .config_size = harmless.size,
        .output_fd = config->write_into_file ? &nowhere : NULL,
    };
    if (tw_consumer_setup(consumer, &options, NULL, NULL) < 0 ||
        tw_consumer_get_stats(consumer, NULL, NULL) < 0)
        return tw_service_fail(consumer);
    TW_AUTO(tw_summary_deinit) struct tw_summary summary = {0};
    tw_summary_update(&summary, tw_result_span(tw_consumer_last_result(consumer)));
    tw_summary_print_problems(&summary);
    return TW_EXIT_SUCCESS;
}

static void release_config(perfetto_TraceConfig *config) {
    tw_message_release(TW_MESSAGE(perfetto_TraceConfig, config));
}

static int check(struct tw_span encoded) {
    TW_AUTO(release_config) perfetto_TraceConfig config = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_TraceConfig, &config), encoded))
        return tw_fail("the config is not a valid TraceConfig; encode it again");
    if (config.activate_triggers_count > 0) {
        print_list("Records nothing, and sends these triggers: ", encoded,
                   perfetto_TraceConfig_activate_triggers_tag);
        return TW_EXIT_SUCCESS;
    }
    explain(&config, encoded);
    struct tw_error error;
    if (tw_config_check_recordable(encoded, &error) < 0)
        return tw_fail("%s", error.text);
    if (config.has_priority_boost)
        tw_warn("priority_boost is not checked, because it depends on the daemon's rights");
    return try_on_service(encoded, &config);
}

/* ---- The actions ---- */

#define FILE_HELP "FILE is text or binary, and '-' is standard input."

static const struct tw_usage check_usage = {
    .name = "config check",
    .synopsis = "FILE",
    .about = "Says what a config would record, and fails if it would be refused. It needs no\n"
             "daemon and records nothing. " FILE_HELP,
    .examples = "  tracewire config check system.txtpb\n",
};

static const struct tw_usage encode_usage = {
    .name = "config encode",
    .synopsis = "FILE",
    .about = "Writes a config's binary form to standard output.\n" FILE_HELP,
    .examples = "  tracewire config encode system.txtpb >system.pb\n",
};

static const char *parse_path(const struct tw_usage *usage, int argc, char **argv) {
    const char *path = NULL;
    struct tw_arguments arguments = tw_arguments_of(usage, argc, argv);
    while (tw_arguments_next(&arguments) != TW_ARGUMENT_END) {
        if (path)
            tw_usage_fail_operand(&arguments);
        path = arguments.value;
    }
    if (!path)
        tw_usage_fail(usage, "write '%s FILE'", usage->name);
    return path;
}

static int load_and(int (*use)(struct tw_span config), const char *path) {
    TW_AUTO_BYTES struct tw_bytes binary = {0};
    struct tw_error error;
    if (tw_config_file_load(path, false, &binary, &error) < 0)
        return tw_fail("%s", error.text);
    return use(tw_bytes_span(&binary));
}

static int write_binary(struct tw_span config) {
    fwrite(config.data, 1, config.size, stdout);
    return TW_EXIT_SUCCESS;
}

static int run_check(int argc, char **argv) {
    return load_and(check, parse_path(&check_usage, argc, argv));
}

static int run_encode(int argc, char **argv) {
    const char *path = parse_path(&encode_usage, argc, argv);
    if (isatty(STDOUT_FILENO))
        tw_usage_fail(&encode_usage,
                      "the result is binary and standard output is a terminal; redirect it");
    return load_and(write_binary, path);
}

static const struct tw_usage usage = {
    .name = "config",
    .synopsis = "ACTION FILE",
    .about = "Explains a trace config, or writes its binary form.",
    .actions =
        (const struct tw_action[]){
            {"check", run_check, "Say what a config would record, or why it would be refused"},
            {"encode", run_encode, "Write a config's binary form to standard output"},
            {0},
        },
    .examples = "  tracewire config check system.txtpb\n"
                "  tracewire config encode system.txtpb >system.pb\n",
};

int tw_command_config(int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    if (tw_arguments_next(&arguments) == TW_ARGUMENT_END)
        tw_usage_fail(&usage, "write 'config check FILE' or 'config encode FILE'");
    return tw_arguments_run_action(&arguments);
}
