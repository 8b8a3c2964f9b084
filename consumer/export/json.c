/* Chrome's Trace Event format, one event to a line. It is written by hand because a tree for each
 * event would take most of the time, and because jansson's doubles cannot hold nanoseconds. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "common/text/text.h"
#include "consumer/export/details.h"
#include "consumer/export/format.h"

enum {
    FORMAT_VERSION = 1,
    FLUSH_BYTES = 64 << 10,
    PIDS_PER_MACHINE = 1 << 22, /* the most that Linux has */
};

struct machine {
    struct tw_id_entry entry;
    int64_t pid_offset;
};

struct json {
    struct tw_format format;
    FILE *file;
    struct tw_bytes out;
    struct tw_bytes utf8;
    struct tw_id_map machines; /* other than the host */
    const char *separator;     /* what goes before the next event or frame */
    uint64_t n_flows;
};

static struct json *json_of(struct tw_format *format) {
    return TW_CONTAINER_OF(format, struct json, format);
}

/* ---- Values ---- */

static inline void put(struct json *json, const char *text) {
    tw_bytes_append(&json->out, text, strlen(text));
}

static void put_digits(struct json *json, uint64_t number, size_t min_digits) {
    char digits[20];
    size_t count = 0;
    for (; number > 0 || count < min_digits; number /= 10)
        digits[sizeof digits - ++count] = (char)('0' + number % 10);
    tw_bytes_append(&json->out, digits + sizeof digits - count, count);
}

static uint64_t put_sign(struct json *json, int64_t number) {
    if (number >= 0)
        return (uint64_t)number;
    put(json, "-");
    return -(uint64_t)number;
}

static void put_integer(struct json *json, int64_t number) {
    put_digits(json, put_sign(json, number), 1);
}

static void put_microseconds(struct json *json, uint64_t ns) {
    ns = put_sign(json, (int64_t)ns);
    put_digits(json, ns / 1000, 1);
    put(json, ".");
    put_digits(json, ns % 1000, 3);
}

/* So that 0.1 is not written 0.10000000000000001, and every value still reads back exactly. */
static void put_finite(struct json *json, double value) {
    char text[32];
    snprintf(text, sizeof text, "%.*g", DBL_DIG, value);
    if (strtod(text, NULL) != value)
        snprintf(text, sizeof text, "%.*g", DBL_DECIMAL_DIG, value);
    put(json, text);
}

/* JSON has no number for what is not finite. */
static void put_real(struct json *json, double value) {
    if (isnan(value))
        put(json, "\"NaN\"");
    else if (isinf(value))
        put(json, value < 0 ? "\"-Infinity\"" : "\"Infinity\"");
    else
        put_finite(json, value);
}

/* Also escapes what would end a script element, or drive a terminal. */
static bool is_plain(uint8_t byte) {
    return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\' && byte != '<';
}

static void put_escaped(struct json *json, struct tw_span raw) {
    tw_bytes_clear(&json->utf8);
    tw_text_append_utf8(&json->utf8, raw);
    json->out.failed |= json->utf8.failed;
    for (size_t i = 0; i < json->utf8.size && !json->out.failed; i++) {
        const uint8_t *at = json->utf8.data + i;
        if (at[0] == 0xc2 && at[1] < 0xa0)
            tw_bytes_printf(&json->out, "\\u%04x", json->utf8.data[++i]);
        else if (*at == '"' || *at == '\\')
            tw_bytes_printf(&json->out, "\\%c", *at);
        else if (*at < 0x80 && !is_plain(*at))
            tw_bytes_printf(&json->out, "\\u%04x", *at);
        else
            tw_bytes_append(&json->out, at, 1);
    }
}

static void put_characters(struct json *json, struct tw_span raw) {
    for (size_t i = 0; i < raw.size; i++) {
        if (!is_plain(raw.data[i])) {
            put_escaped(json, raw);
            return;
        }
    }
    tw_bytes_append(&json->out, raw.data, raw.size);
}

static void put_string(struct json *json, struct tw_span raw) {
    put(json, "\"");
    put_characters(json, raw);
    put(json, "\"");
}

static void put_arguments(struct json *json, struct tw_span encoded, bool has_keys,
                          const char **separator);

/* NOLINTBEGIN(misc-no-recursion): bounded by TW_MAX_ARGUMENT_DEPTH */
static void put_value(struct json *json, const struct tw_argument *argument) {
    const bool is_object = argument->kind == TW_ARGUMENT_OBJECT;
    switch (argument->kind) {
    case TW_ARGUMENT_NULL:
        put(json, "null");
        break;
    case TW_ARGUMENT_BOOL:
        put(json, argument->bits ? "true" : "false");
        break;
    case TW_ARGUMENT_INT:
        put_integer(json, (int64_t)argument->bits);
        break;
    case TW_ARGUMENT_UINT:
        put_digits(json, argument->bits, 1);
        break;
    case TW_ARGUMENT_POINTER:
        tw_bytes_printf(&json->out, "\"0x%" PRIx64 "\"", argument->bits);
        break;
    case TW_ARGUMENT_REAL:
        put_real(json, argument->real);
        break;
    case TW_ARGUMENT_TEXT:
        put_string(json, argument->content);
        break;
    case TW_ARGUMENT_OBJECT:
    case TW_ARGUMENT_ARRAY:
        put(json, is_object ? "{" : "[");
        put_arguments(json, argument->content, is_object, &(const char *){""});
        put(json, is_object ? "}" : "]");
        break;
    }
}

static void put_arguments(struct json *json, struct tw_span encoded, bool has_keys,
                          const char **separator) {
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_argument argument; tw_argument_next(&reader, &argument); *separator = ",") {
        put(json, *separator);
        if (has_keys) {
            put_string(json, argument.name);
            put(json, ":");
        }
        put_value(json, &argument);
    }
}
/* NOLINTEND(misc-no-recursion) */

/* ---- Events ---- */

/* The format knows of no machines, so each gets a range of pids. */
static int64_t pid_of(struct json *json, const struct tw_trace_process *process) {
    if (process->machine == 0)
        return process->pid;
    struct machine *machine =
        tw_id_map_obtain(&json->machines, (struct tw_id){0, process->machine}, sizeof *machine);
    if (machine && machine->pid_offset == 0)
        machine->pid_offset = (int64_t)tw_id_map_count(&json->machines) * PIDS_PER_MACHINE;
    json->out.failed |= !machine;
    return machine ? machine->pid_offset + process->pid : 0;
}

static void open_item(struct json *json) {
    put(json, json->separator);
    json->separator = ",\n";
}

/* Without a thread, the event is the main thread's. */
static void open_event(struct json *json, const char *phase, struct tw_span name, uint64_t time_ns,
                       const struct tw_trace_process *process,
                       const struct tw_trace_thread *thread) {
    open_item(json);
    put(json, "{\"ph\":\"");
    put(json, phase);
    put(json, "\",\"name\":");
    put_string(json, name);
    put(json, ",\"ts\":");
    put_microseconds(json, time_ns);
    const int64_t pid = pid_of(json, process);
    put(json, ",\"pid\":");
    put_integer(json, pid);
    put(json, ",\"tid\":");
    put_integer(json, thread ? pid - process->pid + thread->tid : pid);
}

static int flush(struct json *json) {
    if (json->out.failed)
        return -ENOMEM;
    const int rc = tw_format_write(&json->format, json->file, tw_bytes_span(&json->out));
    tw_bytes_clear(&json->out);
    return rc;
}

static int close_item(struct json *json) {
    put(json, "}");
    return json->out.size < FLUSH_BYTES && !json->out.failed ? 0 : flush(json);
}

static bool is_on_thread(const struct tw_trace_track *track) {
    return track->is_thread && track->thread;
}

static void open_slice_event(struct json *json, const char *phase,
                             const struct tw_slice_record *record, uint64_t time_ns) {
    const struct tw_trace_slice *slice = record->slice;
    const struct tw_trace_track *track = slice->track;
    open_event(json, phase, tw_name_text(slice->name), time_ns, slice->process, track->thread);
    put(json, ",\"cat\":");
    put_string(json, tw_name_text(slice->category));
    if (is_on_thread(track))
        return;
    put(json, ",\"id2\":{\"local\":\"");
    put_digits(json, track->index + 1, 1);
    /* Its parent is written after it, so under one id a viewer would nest them the wrong way. */
    if (record->begins_with_parent)
        tw_bytes_printf(&json->out, ".%zu", slice->depth);
    put(json, "\"}");
}

static int put_slice(struct tw_format *format, const struct tw_slice_record *record) {
    static const char *const phases[][2] = {[TW_SLICE_FINISHED] = {"b", "X"},
                                            [TW_SLICE_ENDED_LATE] = {"b", "X"},
                                            [TW_SLICE_UNFINISHED] = {"b", "B"},
                                            [TW_SLICE_INSTANT] = {"n", "i"}};
    struct json *json = json_of(format);
    const struct tw_trace_slice *slice = record->slice;
    const char *phase = phases[slice->kind][is_on_thread(slice->track)];
    open_slice_event(json, phase, record, slice->begin_ns);
    if (*phase == 'X') {
        put(json, ",\"dur\":");
        put_microseconds(json, slice->duration_ns);
    } else if (*phase == 'i') {
        put(json, ",\"s\":\"t\"");
    }
    const char *separator = ",\"args\":{";
    for (size_t i = 0; i < TW_COUNT(record->details); i++)
        put_arguments(json, record->details[i], true, &separator);
    if (strcmp(separator, ",") == 0)
        put(json, "}");
    if (*phase == 'b' && slice->kind != TW_SLICE_UNFINISHED) {
        put(json, "}");
        open_slice_event(json, "e", record, slice->begin_ns + slice->duration_ns);
    }
    return close_item(json);
}

static int put_counter(struct tw_format *format, const struct tw_counter_record *record) {
    struct json *json = json_of(format);
    const struct tw_trace_track *track = record->track;
    if (!isfinite(record->value))
        return 0;
    open_event(json, "C", tw_name_text(track->name), record->time_ns, record->process,
               track->thread);
    if (track->thread) /* counters are a process's, so this keeps those of its threads apart */
        tw_bytes_printf(&json->out, ",\"id\":\"%" PRId32 "\"", track->thread->tid);
    put(json, ",\"args\":{\"value\":");
    put_real(json, record->value);
    put(json, "}");
    return close_item(json);
}

static int put_sample(struct tw_format *format, const struct tw_trace_sample *sample,
                      uint64_t frame_id) {
    struct json *json = json_of(format);
    open_event(json, "P", tw_name_text(sample->trigger->name), sample->time_ns,
               sample->thread->process, sample->thread);
    tw_bytes_printf(&json->out,
                    ",\"sf\":%" PRIu64 ",\"args\":{\"weight\":%" PRIu64 ",\"unit\":\"%s\"}",
                    frame_id, sample->weight, tw_trigger_unit(sample->trigger));
    return close_item(json);
}

static int put_flow_end(struct json *json, const char *phase, const struct tw_flow_end *end) {
    const struct tw_trace_thread *thread = end->track->thread;
    open_event(json, phase, tw_span_of_text("flow"), end->time_ns, thread->process, thread);
    put(json, ",\"cat\":\"flow\",\"bp\":\"e\",\"id\":");
    put_digits(json, json->n_flows, 1);
    return close_item(json);
}

/* An arrow's end is bound to whatever slice a thread has open, so other tracks can have none. */
static int put_flow(struct tw_format *format, const struct tw_flow_end *from,
                    const struct tw_flow_end *to) {
    struct json *json = json_of(format);
    if (!is_on_thread(from->track) || !is_on_thread(to->track))
        return 0;
    json->n_flows++;
    const int rc = put_flow_end(json, "s", from);
    return rc < 0 ? rc : put_flow_end(json, "f", to);
}

static int put_name(struct json *json, const struct tw_trace_process *process,
                    const struct tw_trace_thread *thread, struct tw_span machine) {
    const struct tw_trace_name *name = thread ? tw_thread_known_name(thread) : process->name;
    if (!name)
        return 0;
    open_event(json, "M", tw_span_of_text(thread ? "thread_name" : "process_name"), 0, process,
               thread);
    put(json, ",\"args\":{\"name\":\"");
    if (machine.size > 0) {
        put_characters(json, machine);
        put(json, ": ");
    }
    put_characters(json, name->text);
    put(json, "\"}");
    return close_item(json);
}

static int put_model(struct tw_format *format, const struct tw_trace_model *model) {
    struct json *json = json_of(format);
    int rc = 0;
    TW_ID_MAP_FOREACH(const struct tw_trace_process, process, &model->processes) {
        const struct tw_span none = {0};
        if (rc == 0)
            rc = put_name(json, process, NULL,
                          process->machine ? tw_model_machine_name(model, process->machine) : none);
    }
    TW_ID_MAP_FOREACH(const struct tw_trace_thread, thread, &model->threads)
        if (rc == 0)
            rc = put_name(json, thread->process, thread, (struct tw_span){0});
    put(json, "\n],\"stackFrames\":{");
    json->separator = "\n";
    return rc;
}

static int put_frame(struct tw_format *format, const struct tw_frame_record *record) {
    struct json *json = json_of(format);
    const struct tw_span name = tw_name_text(record->function->name);
    const struct tw_span module = tw_name_text(record->function->module->path);
    open_item(json);
    tw_bytes_printf(&json->out, "\"%" PRIu64 "\":{\"name\":", record->id);
    put_string(json, name.size > 0 ? name : module);
    put(json, ",\"category\":");
    put_string(json, module);
    if (record->caller_id)
        tw_bytes_printf(&json->out, ",\"parent\":\"%" PRIu64 "\"", record->caller_id);
    return close_item(json);
}

static int finish(struct tw_format *format) {
    struct json *json = json_of(format);
    tw_bytes_printf(&json->out,
                    "},\"displayTimeUnit\":\"ns\",\"otherData\":{\"tracewire_export\":%d}}\n",
                    FORMAT_VERSION);
    return flush(json);
}

static void release(struct tw_format *format) {
    struct json *json = json_of(format);
    tw_bytes_deinit(&json->out);
    tw_bytes_deinit(&json->utf8);
    tw_id_map_deinit(&json->machines);
    free(json);
}

static const struct tw_format_methods methods = {
    .put_slice = put_slice,
    .put_counter = put_counter,
    .put_sample = put_sample,
    .put_flow = put_flow,
    .put_model = put_model,
    .put_frame = put_frame,
    .finish = finish,
    .release = release,
};

struct tw_format *tw_json_format_new(FILE *out) {
    struct json *json = malloc(sizeof *json);
    if (!json)
        return NULL;
    *json = (struct json){.format = {.methods = &methods}, .file = out, .separator = "\n"};
    put(json, "{\"traceEvents\":[");
    return &json->format;
}
