#include "consumer/cli/config/file.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/config/config.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/message.h"

static int read_file(const char *path, struct tw_bytes *content) {
    TW_AUTO_CLOSE int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY);
    return fd < 0 ? -errno : tw_config_read(fd, content);
}

int tw_config_file_load(const char *path, bool is_text, struct tw_bytes *binary,
                        struct tw_error *error) {
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    TW_AUTO_BYTES struct tw_bytes content = {0};
    int rc = read_file(path, &content);
    if (rc < 0)
        return tw_error_set(error, rc, "cannot read the config %s: %s; %s", tw_shown(name).text,
                            strerror(-rc), tw_remedy(rc, "check its path"));
    TW_AUTO_BYTES struct tw_bytes warnings = {0};
    rc = (is_text ? tw_config_load_text : tw_config_load)(tw_bytes_span(&content), name, binary,
                                                          &warnings, error);
    fprintf(stderr, "%.*s", TW_SPAN_FORMAT(tw_bytes_span(&warnings)));
    return rc;
}

enum tw_config_triggers tw_config_triggers_of(struct tw_span config) {
    const struct tw_span triggers =
        tw_wire_find(config, perfetto_TraceConfig_trigger_config_tag).bytes;
    if (tw_wire_find(triggers,
                     perfetto_TraceConfig_TriggerConfig_use_clone_snapshot_if_available_tag)
            .value)
        return TW_CONFIG_SNAPSHOT_TRIGGERS;
    switch (tw_wire_find(triggers, perfetto_TraceConfig_TriggerConfig_trigger_mode_tag).value) {
    case perfetto_TraceConfig_TriggerConfig_TriggerMode_START_TRACING:
        return TW_CONFIG_START_TRIGGERS;
    case perfetto_TraceConfig_TriggerConfig_TriggerMode_STOP_TRACING:
        return TW_CONFIG_STOP_TRIGGERS;
    case perfetto_TraceConfig_TriggerConfig_TriggerMode_CLONE_SNAPSHOT:
        return TW_CONFIG_SNAPSHOT_TRIGGERS;
    default:
        return TW_CONFIG_NO_TRIGGERS;
    }
}

int tw_config_check_recordable(struct tw_span config, struct tw_error *error) {
    if (!tw_wire_find(config, perfetto_TraceConfig_data_sources_tag).number)
        return tw_error_set(error, -EINVAL,
                            "the config asks for no data source; add one, such as "
                            "data_sources { config { name: \"track_event\" } }");
    const struct tw_span delay =
        tw_wire_find(config, perfetto_TraceConfig_cmd_trace_start_delay_tag).bytes;
    const struct tw_wire_field least =
        tw_wire_find(delay, perfetto_TraceConfig_CmdTraceStartDelay_min_delay_ms_tag);
    const struct tw_wire_field most =
        tw_wire_find(delay, perfetto_TraceConfig_CmdTraceStartDelay_max_delay_ms_tag);
    if (!least.number != !most.number || (uint32_t)least.value > (uint32_t)most.value)
        return tw_error_set(error, -EINVAL,
                            "cmd_trace_start_delay is no range; set both min_delay_ms and a "
                            "max_delay_ms that is no smaller");
    return 0;
}

void tw_config_put_source(struct tw_bytes *out, const char *name, uint32_t block_field,
                          const struct tw_bytes *block) {
    const size_t source = tw_wire_begin(out, perfetto_TraceConfig_data_sources_tag);
    const size_t config = tw_wire_begin(out, perfetto_TraceConfig_DataSource_config_tag);
    tw_wire_put_bytes(out, perfetto_DataSourceConfig_name_tag, tw_span_of_text(name));
    tw_wire_put_bytes(out, block_field, tw_bytes_span(block));
    tw_wire_end(out, config);
    tw_wire_end(out, source);
    out->failed |= block->failed;
}

struct tw_span tw_config_find_source(struct tw_span config, struct tw_span name) {
    TW_FOR_EACH_FIELD(source, config, perfetto_TraceConfig_data_sources_tag) {
        const struct tw_span settings =
            tw_wire_find(source, perfetto_TraceConfig_DataSource_config_tag).bytes;
        if (tw_span_equal(tw_wire_find(settings, perfetto_DataSourceConfig_name_tag).bytes, name))
            return settings;
    }
    return (struct tw_span){0};
}

bool tw_config_has_source(struct tw_span config, struct tw_span name) {
    return tw_config_find_source(config, name).size > 0;
}
