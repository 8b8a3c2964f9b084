/* Flags are applied by appending fields, where the last one counts, so that every byte of the
 * user's own config reaches the service. */
#include "consumer/cli/record/config.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/base/text.h"
#include "common/config/config.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "consumer/cli/support/message.h"
#include "proto/perfetto/config/trace_config.pb.h"

enum {
    STREAM_BUFFER_KIB = 64 * 1024,
    MAX_BACKLOG_KIB = 2048 * 1024,
    STREAM_FLUSH_PERIOD_MS = 1000, /* gets the events of idle threads into the file */
    READ_BYTES = 64 * 1024,
};

/* The few fields of the data sources' own blocks that flags can set. */
enum {
    SOURCE_FTRACE_CONFIG = 100,
    FTRACE_EVENTS = 1,
    SOURCE_TRACK_EVENT_CONFIG = 113,
    TRACK_EVENT_ENABLED_CATEGORIES = 2,
};

/* Stops just past the parser's limit, which then refuses the file. */
static int read_file(const char *path, struct tw_bytes *content) {
    TW_AUTO_CLOSE int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY);
    if (fd < 0)
        return -errno;
    while (content->size <= TW_CONFIG_MAX_TEXT_BYTES) {
        uint8_t *room = tw_bytes_reserve(content, READ_BYTES);
        if (!room)
            return -ENOMEM;
        const ssize_t got = read(fd, room, READ_BYTES);
        if (got <= 0)
            return got < 0 ? -errno : 0;
        content->size += (size_t)got;
    }
    return 0;
}

static int load(const char *path, struct tw_bytes *binary, struct tw_error *error) {
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    TW_AUTO_BYTES struct tw_bytes content = {0};
    int rc = read_file(path, &content);
    if (rc < 0)
        return tw_error_set(error, rc, "cannot read the config %s: %s; check the path after -c",
                            tw_printable(tw_span_of_text(name)).text, strerror(-rc));
    TW_AUTO_BYTES struct tw_bytes warnings = {0};
    rc = tw_config_load(tw_bytes_span(&content), name, binary, &warnings, error);
    fprintf(stderr, "%.*s", TW_SPAN_FORMAT(tw_bytes_span(&warnings)));
    return rc;
}

static void put_buffer(struct tw_bytes *out, struct tw_span settings, uint32_t size_kib) {
    const size_t buffer = tw_wire_begin(out, perfetto_TraceConfig_buffers_tag);
    tw_bytes_append(out, settings.data, settings.size);
    tw_wire_put_varint(out, perfetto_TraceConfig_BufferConfig_size_kb_tag, size_kib);
    tw_wire_end(out, buffer);
}

/* Copies `base`, with its first buffer resized, or with one added if it has none. */
static void copy_with_buffer(struct tw_bytes *out, struct tw_span base, uint32_t size_kib) {
    struct tw_wire_reader reader = tw_wire_reader_of(base);
    struct tw_span settings = {0};
    const uint8_t *field_at = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); field_at = reader.at) {
        if (field.number == perfetto_TraceConfig_buffers_tag) {
            settings = field.bytes;
            break;
        }
    }
    tw_bytes_append(out, base.data, (size_t)(field_at - base.data));
    put_buffer(out, settings, size_kib);
    tw_bytes_append(out, reader.at, (size_t)(reader.end - reader.at));
}

/* A data source whose own block is one list of strings. */
static void put_source(struct tw_bytes *out, const char *name, uint32_t block_field,
                       uint32_t list_field, const char *const *items, size_t n_items) {
    const size_t source = tw_wire_begin(out, perfetto_TraceConfig_data_sources_tag);
    const size_t config = tw_wire_begin(out, perfetto_TraceConfig_DataSource_config_tag);
    tw_wire_put_bytes(out, perfetto_DataSourceConfig_name_tag, tw_span_of_text(name));
    const size_t block = tw_wire_begin(out, block_field);
    for (size_t i = 0; i < n_items; i++)
        tw_wire_put_bytes(out, list_field, tw_span_of_text(items[i]));
    tw_wire_end(out, block);
    tw_wire_end(out, config);
    tw_wire_end(out, source);
}

/* Each producer can get a whole shared memory ahead of the file before it is slowed, and there may
 * be hundreds. */
static void allow_backlog(struct tw_bytes *out) {
    const uint64_t memory_kib =
        (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() / TW_KIB;
    const size_t options = tw_wire_begin(out, perfetto_TraceConfig_tracewire_tag);
    tw_wire_put_varint(out, tracewire_SessionOptions_max_backlog_kb_tag,
                       TW_MIN(memory_kib / 4, MAX_BACKLOG_KIB));
    tw_wire_end(out, options);
}

static void apply_flags(struct tw_session_config *config, struct tw_span base,
                        const struct tw_config_request *request) {
    struct tw_bytes *out = &config->encoded;
    config->is_streamed = !request->path && !request->buffer_kib;
    if (config->is_streamed) {
        copy_with_buffer(out, base, STREAM_BUFFER_KIB);
        tw_wire_put_varint(out, perfetto_TraceConfig_flush_period_ms_tag, STREAM_FLUSH_PERIOD_MS);
        allow_backlog(out);
    } else if (request->buffer_kib) {
        copy_with_buffer(out, base, request->buffer_kib);
    } else {
        tw_bytes_append(out, base.data, base.size);
    }
    if (!request->path)
        put_source(out, "track_event", SOURCE_TRACK_EVENT_CONFIG, TRACK_EVENT_ENABLED_CATEGORIES,
                   (const char *[]){"*"}, 1);
    if (request->n_ftrace_events > 0)
        put_source(out, "linux.ftrace", SOURCE_FTRACE_CONFIG, FTRACE_EVENTS, request->ftrace_events,
                   request->n_ftrace_events);
    if (request->duration_ms)
        tw_wire_put_varint(out, perfetto_TraceConfig_duration_ms_tag, request->duration_ms);
    if (request->default_name &&
        !tw_wire_find(base, perfetto_TraceConfig_unique_session_name_tag).number)
        tw_wire_put_bytes(out, perfetto_TraceConfig_unique_session_name_tag,
                          tw_span_of_text(request->default_name));
}

int tw_session_config_build(struct tw_session_config *config,
                            const struct tw_config_request *request, struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes base = {0};
    if (request->path && load(request->path, &base, error) < 0)
        return error->code;
    apply_flags(config, tw_bytes_span(&base), request);
    if (config->encoded.failed)
        return tw_error_no_memory(error);

    const struct tw_span encoded = tw_bytes_span(&config->encoded);
    if (!tw_wire_find(encoded, perfetto_TraceConfig_data_sources_tag).number)
        return tw_error_set(error, -EINVAL,
                            "the config asks for no data source; add one, such as "
                            "data_sources { config { name: \"track_event\" } }");
    const struct tw_span triggers =
        tw_wire_find(encoded, perfetto_TraceConfig_trigger_config_tag).bytes;
    config->awaits_trigger =
        tw_wire_find(triggers, perfetto_TraceConfig_TriggerConfig_trigger_mode_tag).value ==
        perfetto_TraceConfig_TriggerConfig_TriggerMode_START_TRACING;
    config->service_writes = tw_wire_find(encoded, perfetto_TraceConfig_write_into_file_tag).value;
    if (config->service_writes)
        config->own_path = tw_wire_find(encoded, perfetto_TraceConfig_output_path_tag).bytes;
    return 0;
}
