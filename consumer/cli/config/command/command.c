/* tracewire config: explains a config, or writes its binary form. */
#include <fcntl.h>

#include "common/wire/writer.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/config/command/explain.h"
#include "consumer/cli/config/file.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/summary/summary.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"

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
    tw_summary_update(&summary, tw_service_answer(consumer));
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
    tw_config_explain(&config, encoded);
    if (config.activate_triggers_count > 0)
        return TW_EXIT_SUCCESS;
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
    return load_and(
        check, tw_usage_parse_lone(&check_usage, "write 'config check FILE'", argc, argv).text);
}

static int run_encode(int argc, char **argv) {
    const char *path =
        tw_usage_parse_lone(&encode_usage, "write 'config encode FILE'", argc, argv).text;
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
