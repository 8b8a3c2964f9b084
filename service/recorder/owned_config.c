#include "service/recorder/owned_config.h"

#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "service/config/rules.h"

enum {
    DEFAULT_BUFFER_KB = 64 * 1024,
    TRACK_EVENT_CONFIG_TAG = 113, /* of DataSourceConfig */
    ENABLED_CATEGORIES_TAG = 2,
};

static void copy_except(struct tw_bytes *out, struct tw_span message, uint32_t one,
                        uint32_t other) {
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    const uint8_t *start = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); start = reader.at)
        if (field.number != one && field.number != other)
            tw_bytes_append(out, start, (size_t)(reader.at - start));
}

/* As one block, however many the config has. */
static void put_options(struct tw_bytes *out, struct tw_span config, struct tw_span drop_in_file) {
    TW_AUTO_BYTES struct tw_bytes options = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(config);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == perfetto_TraceConfig_tracewire_tag)
            copy_except(&options, field.bytes, tracewire_SessionOptions_drop_in_file_tag, 0);
    if (drop_in_file.size > 0)
        tw_wire_put_bytes(&options, tracewire_SessionOptions_drop_in_file_tag, drop_in_file);
    if (options.size > 0)
        tw_wire_put_bytes(out, perfetto_TraceConfig_tracewire_tag, tw_bytes_span(&options));
    out->failed |= options.failed;
}

static void put_default_buffer(struct tw_bytes *out) {
    const size_t buffer = tw_wire_begin(out, perfetto_TraceConfig_buffers_tag);
    tw_wire_put_varint(out, perfetto_TraceConfig_BufferConfig_size_kb_tag, DEFAULT_BUFFER_KB);
    tw_wire_end(out, buffer);
}

static void put_all_track_events(struct tw_bytes *out) {
    const size_t source = tw_wire_begin(out, perfetto_TraceConfig_data_sources_tag);
    const size_t config = tw_wire_begin(out, perfetto_TraceConfig_DataSource_config_tag);
    tw_wire_put_bytes(out, perfetto_DataSourceConfig_name_tag, tw_span_of_text("track_event"));
    const size_t block = tw_wire_begin(out, TRACK_EVENT_CONFIG_TAG);
    tw_wire_put_bytes(out, ENABLED_CATEGORIES_TAG, tw_span_of_text("*"));
    tw_wire_end(out, block);
    tw_wire_end(out, config);
    tw_wire_end(out, source);
}

int tw_owned_config_make(struct tw_span config, struct tw_owned_naming naming, struct tw_bytes *out,
                         struct tw_error *error) {
    TW_AUTO(tw_plan_deinit) struct tw_plan given = {0}, made = {0};
    int rc = tw_plan_load_filters(&given, config, error);
    if (rc < 0)
        return rc;
    copy_except(out, config, perfetto_TraceConfig_unique_session_name_tag,
                perfetto_TraceConfig_tracewire_tag);
    tw_wire_put_bytes(out, perfetto_TraceConfig_unique_session_name_tag,
                      naming.name.size > 0 ? naming.name : given.config.unique_session_name);
    if (given.config.buffers_count == 0)
        put_default_buffer(out);
    if (given.config.data_sources_count == 0)
        put_all_track_events(out);
    put_options(out, config, naming.drop_in_file);
    rc = out->failed ? tw_error_no_memory(error) : tw_plan_load(&made, tw_bytes_span(out), error);
    return rc < 0 ? rc : tw_config_check_without_consumer(&made.config, error);
}
