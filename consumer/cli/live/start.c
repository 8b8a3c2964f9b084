/* tracewire start: a session that the daemon owns. */
#include "common/wire/writer.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/config/flags.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/summary/sources.h"
#include "consumer/cli/summary/summary.h"
#include "consumer/cli/support/message.h"
#include "proto/tracewire/owned.pb.h"

enum {
    FLAG_MAX_PER_DAY = TW_FLAG_AFTER_CONFIG,
    FLAG_ROTATE_SIZE,
    FLAG_ROTATE_EVERY,
    FLAG_STORAGE,
};

static const struct tw_usage usage = {
    .name = "start",
    .synopsis = "NAME [FLAG...] [GROUP/EVENT...]",
    .about = "Starts a session that the daemon owns, and that outlives this command and the\n"
             "daemon's restarts. Without -c it keeps the latest track events in a ring of 64 MiB.\n"
             "Each GROUP/EVENT adds a kernel event. Those, --system and --sample need\n"
             "tracewire-probes to run.",
    .flags =
        (const struct tw_flag[]){
            TW_CONFIG_FLAGS,
            TW_SNAPSHOT_FLAGS,
            {TW_FLAG_MIN_INTERVAL, "min-interval", "DURATION",
             "Ignore triggers this soon after one"},
            {FLAG_MAX_PER_DAY, "max-per-day", "COUNT", "And after this many in 24 hours"},
            {FLAG_ROTATE_SIZE, "rotate-size", "SIZE", "Store everything, in parts of this size"},
            {FLAG_ROTATE_EVERY, "rotate-every", "DURATION", "Or in parts of this length"},
            TW_COMPRESS_FLAG,
            {FLAG_STORAGE, "storage", "PLACE",
             "Keep buffers on 'disk', in 'memory' or, by default, in 'runtime'"},
            {0},
        },
    .examples = "  tracewire start always -b 32mb\n"
                "  tracewire start slow --snapshot-on slow-request --before 10s --after 2s\n"
                "  tracewire start soak --rotate-every 10m --compress zstd\n",
};

static uint32_t parse_part_kib(const struct tw_arguments *arguments) {
    const uint64_t kib = tw_arguments_size(arguments, "--rotate-size") / TW_KIB;
    if (kib == 0 || kib > UINT32_MAX)
        tw_usage_fail(&usage, "--rotate-size must be at least 1kb and less than 4096gb");
    return (uint32_t)kib;
}

static size_t parse_storage(const struct tw_arguments *arguments) {
    static const char *const names[] = {
        [tracewire_SessionOptions_Storage_RUNTIME] = "runtime",
        [tracewire_SessionOptions_Storage_DISK] = "disk",
        [tracewire_SessionOptions_Storage_MEMORY] = "memory",
    };
    return tw_arguments_choice(arguments, "--storage", names, TW_COUNT(names));
}

#define ROTATION(field) tracewire_SessionOptions_Rotation_##field##_tag

static void apply(struct tw_config_request *request, int key,
                  const struct tw_arguments *arguments) {
    struct tw_bytes *recorder = &request->flight_recorder, *rotation = &request->rotation;
    switch (key) {
    case FLAG_MAX_PER_DAY:
        tw_wire_put_varint(recorder, TW_RECORDER_TAG(max_per_24_h),
                           TW_MIN(tw_arguments_count(arguments, "--max-per-day"), UINT32_MAX));
        break;
    case FLAG_ROTATE_SIZE:
        tw_wire_put_varint(rotation, ROTATION(size_kb), parse_part_kib(arguments));
        break;
    case FLAG_ROTATE_EVERY:
        tw_wire_put_varint(rotation, ROTATION(period_ms),
                           tw_arguments_duration_ms(arguments, "--rotate-every"));
        break;

    case FLAG_STORAGE:
        tw_wire_put_varint(&request->options, tracewire_SessionOptions_storage_tag,
                           parse_storage(arguments));
        break;
    default:
        tw_config_flags_apply(request, key, arguments);
    }
}

/* Returns the session's name. */
static const char *parse(struct tw_config_request *request, int argc, char **argv) {
    const char *name = NULL;
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == TW_ARGUMENT_OPERAND && !name)
            name = arguments.value;
        else
            apply(request, key, &arguments);
    }
    if (!name || !name[0])
        tw_usage_fail(&usage, "give the session a name");
    const struct tw_span recorder = tw_bytes_span(&request->flight_recorder);
    if (recorder.size > 0 && !request->path &&
        !tw_wire_find(recorder, TW_RECORDER_TAG(trigger)).number &&
        !tw_wire_find(recorder, TW_RECORDER_TAG(on_producer_death)).number)
        tw_usage_fail(&usage, "nothing would cause a snapshot; add --snapshot-on TRIGGER or "
                              "--snapshot-on-crash");
    return name;
}

/* Probes of our own would end with this command, long before the session. */
static void check_for_probes(struct tw_consumer *consumer, struct tw_span config) {
    TW_AUTO(tw_sources_deinit) struct tw_sources sources = {0};
    if (tw_sources_init(&sources, config) < 0 || !tw_sources_need_probes(&sources) ||
        tw_consumer_get_state(consumer, NULL, NULL) < 0)
        return;
    tw_sources_note_state(&sources, tw_service_answer(consumer));
    if (tw_sources_lack_probes(&sources))
        tw_warn("kernel events, samples and system statistics have no producer yet; %s",
                tw_service_is_remote() ? TW_RUN_PROBES_THERE : TW_RUN_PROBES);
}

static int start(const char *name, const struct tw_session_config *config) {
    if (config->only_activates)
        return tw_fail("a config with activate_triggers records nothing; remove that field, or use "
                       "'tracewire trigger'");
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_service_open(&consumer, (struct tw_consumer_options){0}, &error) < 0)
        return tw_fail("%s", error.text);
    const struct tw_consumer_setup_options options = {.size = sizeof options,
                                                      .config = config->encoded.data,
                                                      .config_size = config->encoded.size};
    if (tw_consumer_start_session(consumer, name, &options, NULL, NULL) < 0)
        return tw_service_fail(consumer);
    const struct tw_span response = tw_service_answer(consumer);
    TW_AUTO(tw_summary_deinit) struct tw_summary summary = {0};
    tw_summary_update(&summary,
                      tw_wire_find(response, tracewire_OwnedSessionResponse_trace_stats_tag).bytes);
    tw_summary_print_problems(&summary);
    check_for_probes(consumer, tw_bytes_span(&config->encoded));
    tw_say("Started '%s'; it runs until %s'%s stop'.", tw_shown(name).text,
           tw_wire_find(tw_bytes_span(&config->encoded), perfetto_TraceConfig_duration_ms_tag).value
               ? "its time is up or "
               : "",
           tw_service_command());
    return TW_EXIT_SUCCESS;
}

int tw_command_start(int argc, char **argv) {
    TW_AUTO(tw_config_request_deinit) struct tw_config_request request = {.is_owned = true};
    const char *name = parse(&request, argc, argv);
    struct tw_session_config config = {0};
    struct tw_error error;
    const int status = tw_session_config_build(&config, &request, &error) < 0
                           ? tw_fail("%s", error.text)
                           : start(name, &config);
    tw_bytes_deinit(&config.encoded);
    return status;
}
