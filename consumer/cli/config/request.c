/* Flags are applied by appending fields, where the last one counts, so that every field of the
 * user's own config reaches the service. */
#include "consumer/cli/config/request.h"

#include "common/base/random.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "consumer/cli/config/system.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/support/fields.h"

enum {
    DEFAULT_BUFFER_KIB = 64 * 1024,
    MAX_BACKLOG_KIB = 2048 * 1024,
    STREAM_FLUSH_PERIOD_MS = 1000, /* gets the events of idle threads into the file */
    WRITE_PERIOD_MS = 100,         /* the shortest that the service takes */
};

void tw_config_request_deinit(struct tw_config_request *request) {
    tw_bytes_deinit(&request->categories);
    tw_bytes_deinit(&request->ftrace_events);
    tw_bytes_deinit(&request->sample_form);
    tw_bytes_deinit(&request->sampler);
    tw_bytes_deinit(&request->options);
    tw_bytes_deinit(&request->flight_recorder);
    tw_bytes_deinit(&request->rotation);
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

/* Each producer can get a whole shared memory ahead of the file before it is slowed, and there may
 * be hundreds. Another machine's memory is not ours to judge. */
static void allow_backlog(struct tw_bytes *out) {
    if (tw_service_is_remote())
        return;
    const uint64_t memory_kib =
        (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() / TW_KIB;
    const size_t options = tw_wire_begin(out, perfetto_TraceConfig_tracewire_tag);
    tw_wire_put_varint(out, tracewire_SessionOptions_max_backlog_kb_tag,
                       TW_MIN(memory_kib / 4, MAX_BACKLOG_KIB));
    tw_wire_end(out, options);
}

/* Shutting out "*" is what makes the list mean "only these" to every SDK. */
static void put_track_event(struct tw_bytes *out, struct tw_span categories) {
    TW_AUTO_BYTES struct tw_bytes block = {0};
    tw_bytes_append(&block, categories.data, categories.size);
    tw_wire_put_bytes(&block, categories.size ? TW_DISABLED_CATEGORIES : TW_ENABLED_CATEGORIES,
                      tw_span_of_text("*"));
    tw_config_put_source(out, "track_event", TW_SOURCE_TRACK_EVENT_CONFIG, &block);
}

static void put_buffering(struct tw_bytes *out, struct tw_span base,
                          const struct tw_config_request *request) {
    if (request->buffer_kib) {
        copy_with_buffer(out, base, request->buffer_kib);
    } else if (request->path) {
        tw_bytes_append(out, base.data, base.size);
    } else {
        copy_with_buffer(out, base, DEFAULT_BUFFER_KIB);
    }
    if (!request->buffer_kib && !request->path &&
        (!request->is_owned || request->rotation.size > 0)) {
        tw_wire_put_varint(out, perfetto_TraceConfig_flush_period_ms_tag, STREAM_FLUSH_PERIOD_MS);
        allow_backlog(out);
    }
    if (!request->max_file_bytes)
        return;
    tw_wire_put_varint(out, perfetto_TraceConfig_write_into_file_tag, true);
    tw_wire_put_varint(out, perfetto_TraceConfig_max_file_size_bytes_tag, request->max_file_bytes);
    if (!request->path)
        tw_wire_put_varint(out, perfetto_TraceConfig_file_write_period_ms_tag, WRITE_PERIOD_MS);
}

static void copy_without(struct tw_bytes *out, struct tw_span message, uint32_t number) {
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    const uint8_t *field_at = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); field_at = reader.at)
        if (field.number != number)
            tw_bytes_append(out, field_at, (size_t)(reader.at - field_at));
}

/* Leaves `message` with one block of this number, since not every reader merges several. */
static void put_block(struct tw_bytes *message, uint32_t number, const struct tw_bytes *block) {
    TW_AUTO_BYTES struct tw_bytes old = *message;
    *message = (struct tw_bytes){.failed = old.failed || block->failed};
    copy_without(message, tw_bytes_span(&old), number);
    tw_wire_put_bytes(message, number, tw_bytes_span(block));
}

static struct tw_bytes join_blocks(const struct tw_bytes *message, uint32_t number,
                                   const struct tw_bytes *more) {
    struct tw_bytes joined = {.failed = more->failed};
    TW_FOR_EACH_FIELD(block, tw_bytes_span(message), number)
        tw_bytes_append(&joined, block.data, block.size);
    tw_bytes_append(&joined, more->data, more->size);
    return joined;
}

static void extend_block(struct tw_bytes *message, uint32_t number, const struct tw_bytes *more) {
    TW_AUTO_BYTES struct tw_bytes joined = join_blocks(message, number, more);
    if (more->size > 0 || more->failed)
        put_block(message, number, &joined);
}

static void apply_options(struct tw_bytes *out, const struct tw_config_request *request) {
    TW_AUTO_BYTES struct tw_bytes options =
        join_blocks(out, perfetto_TraceConfig_tracewire_tag, &request->options);
    extend_block(&options, tracewire_SessionOptions_flight_recorder_tag, &request->flight_recorder);
    extend_block(&options, tracewire_SessionOptions_rotation_tag, &request->rotation);
    if (options.size > 0 || options.failed)
        put_block(out, perfetto_TraceConfig_tracewire_tag, &options);
    if (!request->compression)
        return;
    TW_AUTO_BYTES struct tw_bytes codec = {0};
    tw_wire_put_bytes(&codec, request->compression, tw_span_of_text(""));
    put_block(out, perfetto_TraceConfig_compression_tag, &codec);
}

static void apply_flags(struct tw_bytes *out, struct tw_span base,
                        const struct tw_config_request *request) {
    put_buffering(out, base, request);
    if (!request->path)
        put_track_event(out, tw_bytes_span(&request->categories));
    if (tw_request_wants_probes(request))
        tw_config_put_system(out, base, request);
    if (request->has_duration)
        tw_wire_put_varint(out, perfetto_TraceConfig_duration_ms_tag, request->duration_ms);
    if (request->default_name &&
        !tw_wire_find(base, perfetto_TraceConfig_unique_session_name_tag).number)
        tw_wire_put_bytes(out, perfetto_TraceConfig_unique_session_name_tag,
                          tw_span_of_text(request->default_name));
    apply_options(out, request);
    out->failed |= request->categories.failed || request->ftrace_events.failed ||
                   request->sample_form.failed || request->sampler.failed;
}

static uint32_t choose_start_delay_ms(struct tw_span config) {
    const struct tw_span range =
        tw_wire_find(config, perfetto_TraceConfig_cmd_trace_start_delay_tag).bytes;
    const uint32_t least =
        (uint32_t)tw_wire_find(range, perfetto_TraceConfig_CmdTraceStartDelay_min_delay_ms_tag)
            .value;
    const uint32_t most =
        (uint32_t)tw_wire_find(range, perfetto_TraceConfig_CmdTraceStartDelay_max_delay_ms_tag)
            .value;
    return least + (uint32_t)(tw_random_fresh() % ((uint64_t)(most - least) + 1));
}

/* Beside kernel events or samples, whatever neither the config nor --categories names comes
 * unasked. */
static void note_extras(struct tw_session_config *config, struct tw_span base,
                        const struct tw_config_request *request) {
    static const char *const extras[] = {"track_event", "linux.process_stats", "linux.sys_stats",
                                         "linux.system_info"};
    _Static_assert(TW_COUNT(extras) < TW_COUNT(config->extras), "the list ends with NULL");
    size_t count = 0;
    for (size_t i = request->categories.size > 0; i < TW_COUNT(extras); i++)
        if (!tw_config_has_source(base, tw_span_of_text(extras[i])))
            config->extras[count++] = extras[i];
}

/* A remote daemon cannot write our file, so we do, as the trace comes. */
static int stream_in_place_of_file(struct tw_session_config *config, struct tw_error *error) {
    const struct tw_span encoded = tw_bytes_span(&config->encoded);
    if (tw_wire_find(encoded, perfetto_TraceConfig_output_path_tag).bytes.size > 0)
        return tw_error_set(error, -EINVAL,
                            "output_path names a file on the daemon's machine, which --remote "
                            "cannot; remove that field, and name a file here with -o");
    if (tw_wire_find(encoded, perfetto_TraceConfig_max_file_size_bytes_tag).value > 0)
        return tw_error_set(error, -EINVAL,
                            "-s and max_file_size_bytes limit a file that the daemon writes, and "
                            "with --remote it writes none; limit the trace with -t or -b instead");
    tw_wire_put_varint(&config->encoded, perfetto_TraceConfig_write_into_file_tag, false);
    config->service_writes = false;
    config->is_streamed = config->triggers != TW_CONFIG_SNAPSHOT_TRIGGERS;
    return config->encoded.failed ? tw_error_no_memory(error) : 0;
}

int tw_session_config_build(struct tw_session_config *config,
                            const struct tw_config_request *request, struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes base = {0};
    if (request->path && tw_config_file_load(request->path, request->is_text, &base, error) < 0)
        return error->code;
    apply_flags(&config->encoded, tw_bytes_span(&base), request);
    if (config->encoded.failed)
        return tw_error_no_memory(error);
    if (tw_request_wants_probes(request))
        note_extras(config, tw_bytes_span(&base), request);

    const struct tw_span encoded = tw_bytes_span(&config->encoded);
    config->only_activates =
        tw_wire_find(encoded, perfetto_TraceConfig_activate_triggers_tag).number;
    if (config->only_activates)
        return 0;
    if (tw_config_check_recordable(encoded, error) < 0)
        return error->code;
    config->triggers = tw_config_triggers_of(encoded);
    if (config->triggers != TW_CONFIG_NO_TRIGGERS && request->duration_ms > 0)
        return tw_error_set(
            error, -EINVAL,
            "-t cannot go with a config that has triggers; set its trigger_timeout_ms instead");
    config->start_delay_ms = choose_start_delay_ms(encoded);
    config->service_writes = tw_wire_find(encoded, perfetto_TraceConfig_write_into_file_tag).value;
    config->is_rotated =
        tw_wire_find(tw_wire_find(encoded, perfetto_TraceConfig_tracewire_tag).bytes,
                     tracewire_SessionOptions_rotation_tag)
            .bytes.size > 0;
    config->is_streamed = !request->path && !request->buffer_kib && !config->service_writes;
    if (config->service_writes && tw_service_is_remote() && !request->is_owned &&
        !config->is_rotated)
        return stream_in_place_of_file(config, error);
    if (config->service_writes)
        config->own_path = tw_wire_find(encoded, perfetto_TraceConfig_output_path_tag).bytes;
    return 0;
}
