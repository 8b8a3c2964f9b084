#include "service/config/rules.h"

#include <errno.h>

#include "common/text/text.h"

enum {
    MAX_BUFFER_KB = 4 * 1024 * 1024 - 1,
    MAX_DURATION_MS = 7 * 24 * 3600 * 1000,
    GUARDED_DURATION_MS = 24 * 3600 * 1000,
    GUARDED_TOTAL_KB = 128 * 1024,
    MIN_PART_KB = 16,
    MIN_PART_MS = 10,
    MAX_SHARE_PERCENT = 25, /* so that the smallest buffer can honour two */
    MIN_SHARED_BUFFER_KB = 512,
    MIN_SHARE_KB = 32, /* the largest chunk */
};

#define REFUSE(...) tw_error_set(error, -EINVAL, __VA_ARGS__)

static int check_buffers(const perfetto_TraceConfig *config, struct tw_error *error) {
    if (config->buffers_count == 0 && config->data_sources_count > 0)
        return REFUSE("the config has no buffer; add one, such as buffers { size_kb: 32768 }");
    if (config->buffers_count > TW_MAX_BUFFERS)
        return REFUSE("the config has %u buffers; use at most %d", config->buffers_count,
                      TW_MAX_BUFFERS);
    if (config->tracewire.max_backlog_kb > (config->enable_extra_guardrails ? 0 : MAX_BUFFER_KB))
        return REFUSE("max_backlog_kb may be at most %d, and not set with enable_extra_guardrails; "
                      "lower or remove it",
                      MAX_BUFFER_KB);
    for (size_t i = 0; i < config->buffers_count; i++) {
        const perfetto_TraceConfig_BufferConfig *buffer = &config->buffers[i];
        if (buffer->size_kb == 0 || buffer->size_kb > MAX_BUFFER_KB)
            return REFUSE("buffer %zu has size_kb %u; set it between 1 and %d", i, buffer->size_kb,
                          MAX_BUFFER_KB);
        for (size_t earlier = 0; earlier < i && buffer->name.size > 0; earlier++)
            if (tw_span_equal(config->buffers[earlier].name, buffer->name))
                return REFUSE("two buffers are named '%s'; rename one",
                              tw_printable(buffer->name).text);
    }
    return 0;
}

static int check_shares(const perfetto_TraceConfig *config, struct tw_error *error) {
    const uint32_t percent = config->tracewire.producer_share_percent;
    if (percent == 0)
        return 0;
    if (percent > MAX_SHARE_PERCENT)
        return REFUSE("producer_share_percent is %u, more than a buffer can promise to several "
                      "processes; use at most %d, and a larger size_kb if that is too little",
                      percent, MAX_SHARE_PERCENT);
    const uint32_t least_kb =
        TW_MAX((uint32_t)MIN_SHARED_BUFFER_KB, (MIN_SHARE_KB * 100 + percent - 1) / percent);
    for (size_t i = 0; i < config->buffers_count; i++)
        if (config->buffers[i].size_kb < least_kb)
            return REFUSE("buffer %zu has size_kb %u, too little to divide into shares of %u%%; "
                          "use at least %u, or remove producer_share_percent",
                          i, config->buffers[i].size_kb, percent, least_kb);
    return 0;
}

static uint32_t duration_limit_ms(const perfetto_TraceConfig *config) {
    return config->enable_extra_guardrails ? GUARDED_DURATION_MS : MAX_DURATION_MS;
}

static int check_trigger_names(const perfetto_TraceConfig_TriggerConfig *triggers,
                               struct tw_error *error) {
    if (triggers->triggers_count > TW_MAX_TRIGGERS)
        return REFUSE("the config has %u triggers; use at most %d", triggers->triggers_count,
                      TW_MAX_TRIGGERS);
    for (size_t i = 0; i < triggers->triggers_count; i++) {
        const struct tw_span name = triggers->triggers[i].name;
        if (name.size > TW_MAX_NAME_BYTES)
            return REFUSE("trigger %zu has a name of %zu bytes; use at most %d", i, name.size,
                          TW_MAX_NAME_BYTES);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (tw_span_equal(triggers->triggers[earlier].name, name))
                return REFUSE("two triggers are named '%s'; remove one", tw_printable(name).text);
    }
    return 0;
}

static int check_triggers(const perfetto_TraceConfig *config, struct tw_error *error) {
    const perfetto_TraceConfig_TriggerConfig *triggers = &config->trigger_config;
    const uint32_t mode = triggers->trigger_mode;
    if (triggers->use_clone_snapshot_if_available && mode != TW_TRIGGERS_STOP)
        return REFUSE("use_clone_snapshot_if_available needs trigger_mode STOP_TRACING; set that "
                      "mode or remove the field");
    if (mode == TW_TRIGGERS_NONE)
        return check_trigger_names(triggers, error);
    if (mode != TW_TRIGGERS_START && mode != TW_TRIGGERS_STOP && mode != TW_TRIGGERS_CLONE)
        return REFUSE("trigger_mode %u is unknown; use START_TRACING, STOP_TRACING or "
                      "CLONE_SNAPSHOT",
                      mode);
    if (triggers->trigger_timeout_ms == 0 ||
        triggers->trigger_timeout_ms > duration_limit_ms(config))
        return REFUSE("trigger_timeout_ms is %u; set it between 1 and %u",
                      triggers->trigger_timeout_ms, duration_limit_ms(config));
    if (config->duration_ms > 0)
        return REFUSE("duration_ms cannot go with a trigger_mode; use trigger_timeout_ms and "
                      "stop_delay_ms instead");
    if (config->write_into_file && mode != TW_TRIGGERS_START)
        return REFUSE("write_into_file would save data before any stop or snapshot trigger came; "
                      "remove it, or the triggers");
    return check_trigger_names(triggers, error);
}

static bool has_ring(const perfetto_TraceConfig *config) {
    for (size_t i = 0; i < config->buffers_count; i++)
        if (config->buffers[i].fill_policy != perfetto_TraceConfig_BufferConfig_FillPolicy_DISCARD)
            return true;
    return false;
}

static int check_flight_recorder(const perfetto_TraceConfig *config, struct tw_error *error) {
    const tracewire_SessionOptions_FlightRecorder *settings = &config->tracewire.flight_recorder;
    if (!config->tracewire.has_flight_recorder)
        return 0;
    if (settings->trigger_count == 0 && !settings->on_producer_death)
        return REFUSE("nothing sets off the flight_recorder; give it a trigger: \"NAME\", or "
                      "on_producer_death: true");
    if (settings->trigger_count > TW_MAX_TRIGGERS)
        return REFUSE("the flight_recorder has %u triggers; use at most %d",
                      settings->trigger_count, TW_MAX_TRIGGERS);
    for (size_t i = 0; i < settings->trigger_count; i++) {
        const size_t size = strlen(settings->trigger[i]);
        if (size == 0 || size > TW_MAX_FLIGHT_TRIGGER_BYTES)
            return REFUSE("trigger %zu of the flight_recorder has a name of %zu bytes; use 1 to %d",
                          i, size, TW_MAX_FLIGHT_TRIGGER_BYTES);
    }
    if (config->write_into_file || config->tracewire.has_rotation)
        return REFUSE("%s empties the ring as it goes, which leaves the flight_recorder no past to "
                      "save; remove one, or run two sessions",
                      config->write_into_file ? "write_into_file" : "rotation");
    if (!has_ring(config))
        return REFUSE("the flight_recorder needs a buffer that keeps the newest data; give one "
                      "fill_policy: RING_BUFFER");
    return 0;
}

static int check_rotation(const perfetto_TraceConfig *config, struct tw_error *error) {
    const tracewire_SessionOptions_Rotation *rotation = &config->tracewire.rotation;
    const uint32_t mode = config->trigger_config.trigger_mode;
    if (!config->tracewire.has_rotation)
        return 0;
    if (rotation->size_kb == 0 && rotation->period_ms == 0)
        return REFUSE("rotation does not say when a part ends; set its size_kb or period_ms");
    if (rotation->size_kb > 0 && rotation->size_kb < MIN_PART_KB)
        return REFUSE("the size_kb of rotation is %u, too little for a trace; use at least %d",
                      rotation->size_kb, MIN_PART_KB);
    if (rotation->period_ms > 0 && rotation->period_ms < MIN_PART_MS)
        return REFUSE("the period_ms of rotation is %u milliseconds; use at least %d",
                      rotation->period_ms, MIN_PART_MS);
    if (config->write_into_file)
        return REFUSE("rotation stores the trace in the catalog and write_into_file in a file; "
                      "remove one");
    if (mode == TW_TRIGGERS_STOP || mode == TW_TRIGGERS_CLONE)
        return REFUSE("rotation would save data before any stop or snapshot trigger came; remove "
                      "it, or the triggers");
    return 0;
}

static int check_guardrails(const perfetto_TraceConfig *config, struct tw_error *error) {
    if (!config->enable_extra_guardrails)
        return 0;
    if (config->deferred_start)
        return REFUSE("enable_extra_guardrails forbids deferred_start; remove one of them");
    uint64_t total_kb = 0;
    for (size_t i = 0; i < config->buffers_count; i++) {
        if (config->buffers[i].size_kb % 4 != 0)
            return REFUSE("enable_extra_guardrails needs the size_kb of buffer %zu to be a "
                          "multiple of 4; round it",
                          i);
        total_kb += config->buffers[i].size_kb;
    }
    const uint32_t limit_kb =
        TW_MAX(config->guardrail_overrides.max_tracing_buffer_size_kb, (uint32_t)GUARDED_TOTAL_KB);
    if (total_kb > limit_kb)
        return REFUSE("enable_extra_guardrails allows %u KiB of buffers in all; lower size_kb or "
                      "raise guardrail_overrides.max_tracing_buffer_size_kb",
                      limit_kb);
    return 0;
}

static bool is_plain_file_name(struct tw_span name) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    for (size_t i = 0; i < name.size; i++)
        if (!memchr(allowed, name.data[i], sizeof allowed - 1))
            return false;
    return name.size <= TW_MAX_NAME_BYTES;
}

static int check_session(const perfetto_TraceConfig *config, struct tw_error *error) {
    if (config->trace_filter.data)
        return REFUSE(
            "trace_filter is not supported, and recording without it would keep what it "
            "is meant to remove; take it out of the config and filter the file afterwards");
    if (config->duration_ms > duration_limit_ms(config))
        return REFUSE("duration_ms is %u; use at most %u, or 0 to record until stopped",
                      config->duration_ms, duration_limit_ms(config));
    if (config->unique_session_name.size > TW_MAX_NAME_BYTES)
        return REFUSE("unique_session_name has %zu bytes; use at most %d",
                      config->unique_session_name.size, TW_MAX_NAME_BYTES);
    if (config->tracewire.storage > _tracewire_SessionOptions_Storage_MAX)
        return REFUSE("storage %u is unknown; use RUNTIME, DISK or MEMORY",
                      config->tracewire.storage);
    if (!is_plain_file_name(config->bugreport_filename))
        return REFUSE("bugreport_filename '%s' is not a plain file name; use letters, digits, "
                      "'-', '_' and '.'",
                      tw_printable(config->bugreport_filename).text);
    return 0;
}

int tw_config_check(const perfetto_TraceConfig *config, struct tw_error *error) {
    static int (*const checks[])(const perfetto_TraceConfig *, struct tw_error *) = {
        check_session,         check_buffers,  check_shares,    check_triggers,
        check_flight_recorder, check_rotation, check_guardrails};
    int rc = 0;
    for (size_t i = 0; i < TW_COUNT(checks) && rc == 0; i++)
        rc = checks[i](config, error);
    return rc;
}

int tw_config_check_without_consumer(const perfetto_TraceConfig *config, struct tw_error *error) {
    if (config->unique_session_name.size == 0)
        return REFUSE("a session that the daemon owns is known by its name; give it one");
    if (config->deferred_start)
        return REFUSE("deferred_start waits for a consumer, and this session has none; remove it, "
                      "or use a START_TRACING trigger");
    if (config->write_into_file || config->output_path.size > 0)
        return REFUSE("the daemon stores this session's trace in its catalog; remove "
                      "write_into_file and output_path, and use tracewire { rotation { ... } } to "
                      "save it as it goes");
    if (config->activate_triggers_count > 0)
        return REFUSE("a config with activate_triggers records nothing; remove that field, or use "
                      "'tracewire trigger'");
    return 0;
}
