/* Chrome's Trace Event format, one event to a line. */
#include <inttypes.h>
#include <math.h>

#include "consumer/export/format.h"
#include "consumer/export/json/emit.h"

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
    struct tw_id_map machines; /* other than the host */
    const char *separator;     /* what goes before the next event or frame */
    uint64_t n_flows;
};

static struct json *json_of(struct tw_format *format) {
    return TW_CONTAINER_OF(format, struct json, format);
}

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
    tw_emit(&json->out, json->separator);
    json->separator = ",\n";
}

/* Without a thread, the event is the main thread's. */
static void open_event(struct json *json, const char *phase, struct tw_span name, uint64_t time_ns,
                       const struct tw_trace_process *process,
                       const struct tw_trace_thread *thread) {
    open_item(json);
    tw_emit(&json->out, "{\"ph\":\"");
    tw_emit(&json->out, phase);
    tw_emit(&json->out, "\",\"name\":");
    tw_emit_string(&json->out, name);
    tw_emit(&json->out, ",\"ts\":");
    tw_emit_microseconds(&json->out, time_ns);
    const int64_t pid = pid_of(json, process);
    tw_emit(&json->out, ",\"pid\":");
    tw_emit_integer(&json->out, pid);
    tw_emit(&json->out, ",\"tid\":");
    tw_emit_integer(&json->out, thread ? pid - process->pid + thread->tid : pid);
}

static int flush(struct json *json) {
    if (json->out.failed)
        return -ENOMEM;
    const int rc = tw_format_write(&json->format, json->file, tw_bytes_span(&json->out));
    tw_bytes_clear(&json->out);
    return rc;
}

static int close_item(struct json *json) {
    tw_emit(&json->out, "}");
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
    tw_emit(&json->out, ",\"cat\":");
    tw_emit_string(&json->out, tw_name_text(slice->category));
    if (is_on_thread(track))
        return;
    tw_emit(&json->out, ",\"id2\":{\"local\":\"");
    tw_emit_digits(&json->out, track->index + 1, 1);
    /* Its parent is written after it, so under one id a viewer would nest them the wrong way. */
    if (record->begins_with_parent)
        tw_bytes_printf(&json->out, ".%zu", slice->depth);
    tw_emit(&json->out, "\"}");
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
        tw_emit(&json->out, ",\"dur\":");
        tw_emit_microseconds(&json->out, slice->duration_ns);
    } else if (*phase == 'i') {
        tw_emit(&json->out, ",\"s\":\"t\"");
    }
    const char *separator = ",\"args\":{";
    for (size_t i = 0; i < TW_COUNT(record->details); i++)
        tw_emit_arguments(&json->out, record->details[i], true, &separator);
    if (strcmp(separator, ",") == 0)
        tw_emit(&json->out, "}");
    if (*phase == 'b' && slice->kind != TW_SLICE_UNFINISHED) {
        tw_emit(&json->out, "}");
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
    tw_emit(&json->out, ",\"args\":{\"value\":");
    tw_emit_real(&json->out, record->value);
    tw_emit(&json->out, "}");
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
    tw_emit(&json->out, ",\"cat\":\"flow\",\"bp\":\"e\",\"id\":");
    tw_emit_digits(&json->out, json->n_flows, 1);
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
    tw_emit(&json->out, ",\"args\":{\"name\":\"");
    if (machine.size > 0) {
        tw_emit_characters(&json->out, machine);
        tw_emit(&json->out, ": ");
    }
    tw_emit_characters(&json->out, name->text);
    tw_emit(&json->out, "\"}");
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
    tw_emit(&json->out, "\n],\"stackFrames\":{");
    json->separator = "\n";
    return rc;
}

static int put_frame(struct tw_format *format, const struct tw_frame_record *record) {
    struct json *json = json_of(format);
    const struct tw_span name = tw_name_text(record->function->name);
    const struct tw_span module = tw_name_text(record->function->module->path);
    open_item(json);
    tw_bytes_printf(&json->out, "\"%" PRIu64 "\":{\"name\":", record->id);
    tw_emit_string(&json->out, name.size > 0 ? name : module);
    tw_emit(&json->out, ",\"category\":");
    tw_emit_string(&json->out, module);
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
    tw_emit(&json->out, "{\"traceEvents\":[");
    return &json->format;
}
