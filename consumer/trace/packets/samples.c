#include "consumer/trace/packets/samples.h"

#include "common/base/bytes.h"
#include "common/base/clock.h"
#include "common/wire/profile_fields.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "proto/tracewire/samples.pb.h"

enum {
    COUNTER_CPU_CLOCK = 1,
    COUNTER_TASK_CLOCK = 3,
    TRACEPOINT_NAME = 1,
    DEFAULT_FREQUENCY_HZ = 10,
    MAX_PATH_BYTES = 4096,
};

/* Keyed by table and id. */
struct interned {
    struct tw_id_entry entry;
    const void *resolved; /* a name, module, function or call, by its table */
    size_t size;
    uint8_t encoded[];
};

struct resolver {
    struct tw_sample_state *state;
    struct tw_trace_model *model;
};

void tw_sample_state_clear(struct tw_sample_state *state) {
    tw_id_map_deinit(&state->interned);
    free(state->triggers);
    *state = (struct tw_sample_state){0};
}

int tw_sample_state_intern(struct tw_sample_state *state, uint32_t table, struct tw_span entry) {
    if (entry.size == 0 || (table != TW_INTERNED_FUNCTION_NAME && table != TW_INTERNED_FRAME &&
                            table != TW_INTERNED_CALLSTACK && table != TW_INTERNED_BUILD_ID &&
                            table != TW_INTERNED_PATH_PART && table != TW_INTERNED_MAPPING))
        return 0;
    const struct tw_id id = {table, tw_wire_find(entry, TW_ENTRY_ID).value};
    struct interned *interned =
        tw_id_map_obtain(&state->interned, id, sizeof *interned + entry.size);
    if (interned && interned->size == 0) { /* the first definition stands */
        interned->size = entry.size;
        memcpy(interned->encoded, entry.data, entry.size);
    }
    return interned ? 0 : -ENOMEM;
}

/* ---- Triggers ---- */

static int add_trigger(struct tw_sample_state *state, struct tw_trace_model *model,
                       struct tw_span text, bool weighs_time) {
    if (!state->triggers)
        state->triggers = calloc(TW_MAX_SAMPLE_TRIGGERS, sizeof(struct tw_trace_trigger *));
    const struct tw_trace_name *name = tw_model_name(model, text);
    if (!name || !state->triggers)
        return -ENOMEM;
    struct tw_trace_trigger *trigger = tw_id_map_obtain(
        &model->stacks.triggers, (struct tw_id){weighs_time, name->index}, sizeof *trigger);
    if (!trigger)
        return -ENOMEM;
    trigger->name = name;
    trigger->weighs_time = weighs_time;
    if (state->n_triggers < TW_MAX_SAMPLE_TRIGGERS)
        state->triggers[state->n_triggers++] = trigger;
    return 0;
}

/* Of a counter that is sampled at a frequency, the samples themselves are counted. */
static int add_timebase(struct tw_sample_state *state, struct tw_trace_model *model,
                        struct tw_span timebase) {
    const struct tw_span tracepoint = tw_wire_find(timebase, TW_TIMEBASE_TRACEPOINT).bytes;
    const uint64_t counter = tw_wire_find(timebase, TW_TIMEBASE_COUNTER).value;
    const uint64_t period = tw_wire_find(timebase, TW_TIMEBASE_PERIOD).value;
    const uint64_t frequency_hz = tw_wire_find(timebase, TW_TIMEBASE_FREQUENCY).value;
    const bool is_clock = !tracepoint.data &&
                          !tw_wire_find(timebase, TW_TIMEBASE_RAW_EVENT).number &&
                          (counter <= COUNTER_CPU_CLOCK || counter == COUNTER_TASK_CLOCK);
    if (period)
        state->usual_weight = period;
    else
        state->usual_weight =
            is_clock ? TW_NS_PER_S / (frequency_hz ? frequency_hz : DEFAULT_FREQUENCY_HZ) : 1;

    TW_AUTO_BYTES struct tw_bytes made_up = {0};
    tw_bytes_printf(&made_up, "counter:%u", (unsigned)counter);
    struct tw_span name = tw_wire_find(timebase, TW_TIMEBASE_NAME).bytes;
    if (name.size == 0 && is_clock)
        name = tw_span_of_text("timer");
    else if (name.size == 0)
        name = tracepoint.data ? tw_wire_find(tracepoint, TRACEPOINT_NAME).bytes
                               : tw_bytes_span(&made_up);
    return add_trigger(state, model, name, is_clock);
}

int tw_sample_state_set_defaults(struct tw_sample_state *state, struct tw_trace_model *model,
                                 struct tw_span defaults) {
    state->n_triggers = 0;
    if (!defaults.data)
        return 0;
    const struct tw_span ours = tw_wire_find(defaults, TW_PROFILE_EXTENSION).bytes;
    if (!ours.data)
        return add_timebase(state, model,
                            tw_wire_find(defaults, TW_SAMPLE_DEFAULTS_TIMEBASE).bytes);
    if (tw_wire_find(ours, tracewire_SamplerDescription_version_tag).value >
        tracewire_SamplerDescription_Version_CURRENT)
        return 0; /* its samples will count as undecodable */
    int rc = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(ours);
    for (struct tw_wire_field field; rc == 0 && tw_wire_next(&reader, &field);)
        if (field.number == tracewire_SamplerDescription_triggers_tag)
            rc = add_trigger(
                state, model, tw_wire_find(field.bytes, tracewire_SampleTrigger_name_tag).bytes,
                tw_wire_find(field.bytes, tracewire_SampleTrigger_weighs_time_tag).value);
    return rc;
}

/* ---- Stacks ----
 *
 * An entry that is missing reads as an empty one. NULL means that memory is short. */

typedef const void *resolve_fn(const struct resolver *resolver, struct tw_span encoded);

static const void *resolve(const struct resolver *resolver, enum tw_profile_table table,
                           uint64_t id, resolve_fn *convert) {
    struct interned *found = tw_id_map_find(&resolver->state->interned, (struct tw_id){table, id});
    if (!found)
        return convert(resolver, (struct tw_span){0});
    if (!found->resolved)
        found->resolved = convert(resolver, tw_span_of(found->encoded, found->size));
    return found->resolved;
}

static const void *to_name(const struct resolver *resolver, struct tw_span entry) {
    return tw_model_name(resolver->model, tw_wire_find(entry, TW_ENTRY_TEXT).bytes);
}

static const struct tw_trace_name *path_of(const struct resolver *resolver,
                                           struct tw_span mapping) {
    TW_AUTO_BYTES struct tw_bytes path = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(mapping);
    for (struct tw_wire_field field; path.size < MAX_PATH_BYTES && tw_wire_next(&reader, &field);) {
        if (field.number != TW_MAPPING_PATH_PART_ID)
            continue;
        const struct tw_trace_name *part =
            resolve(resolver, TW_INTERNED_PATH_PART, field.value, to_name);
        if (!part)
            return NULL;
        if (part->text.size > 0 && (path.size > 0 || !strchr("[/", part->text.data[0])))
            tw_bytes_append(&path, "/", 1);
        tw_bytes_append(&path, part->text.data, TW_MIN(part->text.size, (size_t)MAX_PATH_BYTES));
    }
    struct tw_span text = tw_bytes_span(&path);
    if (text.size == 0 || tw_span_is(text, "/kernel"))
        text = tw_span_of_text(text.size ? "[kernel]" : TW_UNKNOWN_MODULE);
    return path.failed ? NULL : tw_model_name(resolver->model, text);
}

static const void *to_module(const struct resolver *resolver, struct tw_span mapping) {
    const struct tw_trace_name *path = path_of(resolver, mapping);
    const struct tw_trace_name *build_id = resolve(
        resolver, TW_INTERNED_BUILD_ID, tw_wire_find(mapping, TW_MAPPING_BUILD_ID).value, to_name);
    if (!path || !build_id)
        return NULL;
    struct tw_trace_module *module =
        tw_id_map_obtain(&resolver->model->stacks.modules,
                         (struct tw_id){path->index, build_id->index}, sizeof *module);
    if (!module)
        return NULL;
    module->path = path;
    module->build_id = build_id;
    const struct tw_span problem = tw_wire_find(tw_wire_find(mapping, TW_PROFILE_EXTENSION).bytes,
                                                tracewire_MappingDetails_problem_tag)
                                       .bytes;
    if (problem.size > 0)
        module->problem = tw_model_name(resolver->model, problem);
    return module;
}

static const void *to_function(const struct resolver *resolver, struct tw_span frame) {
    const struct tw_trace_module *module = resolve(
        resolver, TW_INTERNED_MAPPING, tw_wire_find(frame, TW_FRAME_MAPPING_ID).value, to_module);
    const struct tw_trace_name *name = resolve(
        resolver, TW_INTERNED_FUNCTION_NAME, tw_wire_find(frame, TW_FRAME_NAME_ID).value, to_name);
    if (!module || !name)
        return NULL;
    struct tw_trace_function *function =
        tw_id_map_obtain(&resolver->model->stacks.functions,
                         (struct tw_id){(uintptr_t)module, name->index}, sizeof *function);
    if (function) {
        function->module = module;
        function->name = name;
    }
    return function;
}

static const struct tw_trace_call *call_from(const struct resolver *resolver,
                                             const struct tw_trace_call *caller,
                                             const struct tw_trace_function *function) {
    if (!function || (caller && caller->function == function))
        return function ? caller : NULL;
    struct tw_trace_call *call =
        tw_id_map_obtain(&resolver->model->stacks.calls,
                         (struct tw_id){(uintptr_t)caller, (uintptr_t)function}, sizeof *call);
    if (call) {
        call->caller = caller;
        call->function = function;
    }
    return call;
}

static const void *to_call(const struct resolver *resolver, struct tw_span callstack) {
    const struct tw_trace_call *call = NULL;
    struct tw_wire_reader reader = tw_wire_reader_of(callstack);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number != TW_CALLSTACK_FRAME_ID)
            continue;
        call = call_from(resolver, call,
                         resolve(resolver, TW_INTERNED_FRAME, field.value, to_function));
        if (!call)
            return NULL;
    }
    return call ? call : call_from(resolver, NULL, to_function(resolver, (struct tw_span){0}));
}

/* ---- Samples ---- */

/* The fields of a PerfSample that have small numbers, by number, and ours. */
struct sample_fields {
    uint64_t values[TW_PERF_SAMPLE_PRODUCER_EVENT + 1];
    uint32_t present; /* a bit for each of them */
    struct tw_span details;
};

static bool read_fields(struct tw_span encoded, struct sample_fields *fields) {
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number < TW_COUNT(fields->values)) {
            fields->values[field.number] = field.value;
            fields->present |= 1U << field.number;
        } else if (field.number == TW_PROFILE_EXTENSION) {
            fields->details = field.bytes;
        }
    }
    return !reader.is_malformed;
}

static bool has(const struct sample_fields *fields, enum tw_perf_sample_field number) {
    return fields->present >> number & 1;
}

/* False if it is a sample after all. */
static bool count_news(const struct sample_fields *fields, struct tw_trace_losses *losses) {
    const uint64_t reason = fields->values[TW_PERF_SAMPLE_SKIP_REASON];
    const bool is_skipped = has(fields, TW_PERF_SAMPLE_SKIP_REASON);
    const uint64_t n_lost =
        is_skipped ? tw_wire_find(fields->details, tracewire_SampleDetails_lost_samples_tag).value
                   : 0;
    if (reason == TW_SKIP_QUEUE_FULL) {
        losses->n_queue_losses += n_lost ? n_lost : 1;
    } else if (reason == TW_SKIP_UNREAD && n_lost > 0) {
        losses->n_agent_losses += n_lost;
    } else if (is_skipped && reason != TW_SKIP_OUT_OF_SCOPE) {
        losses->n_skipped_samples++;
    }
    losses->n_ring_losses += fields->values[TW_PERF_SAMPLE_RECORDS_LOST];
    return is_skipped || fields->values[TW_PERF_SAMPLE_RECORDS_LOST] > 0 ||
           has(fields, TW_PERF_SAMPLE_PRODUCER_EVENT);
}

int tw_sample_decode(struct tw_sample_state *state, struct tw_trace_model *model,
                     struct tw_trace_machine *machine, struct tw_span encoded,
                     struct tw_trace_sample *sample) {
    struct sample_fields fields = {0};
    if (!read_fields(encoded, &fields))
        return -EBADMSG;
    if (count_news(&fields, &machine->losses))
        return TW_SAMPLE_ONLY_NEWS;
    const uint64_t trigger =
        tw_wire_find(fields.details, tracewire_SampleDetails_trigger_tag).value;
    const struct tw_id stack = {TW_INTERNED_CALLSTACK, fields.values[TW_PERF_SAMPLE_CALLSTACK_ID]};
    if (trigger >= state->n_triggers || (stack.number && !tw_id_map_find(&state->interned, stack)))
        return TW_SAMPLE_STATE_LOST;

    const struct resolver resolver = {state, model};
    const struct tw_wire_field weight =
        tw_wire_find(fields.details, tracewire_SampleDetails_weight_tag);
    *sample = (struct tw_trace_sample){
        .trigger = state->triggers[trigger],
        .thread = tw_model_thread(model, machine->id, (int32_t)fields.values[TW_PERF_SAMPLE_PID],
                                  (int32_t)fields.values[TW_PERF_SAMPLE_TID]),
        .call = resolve(&resolver, TW_INTERNED_CALLSTACK, stack.number, to_call),
        .weight = weight.number ? weight.value : state->usual_weight,
        .state = (uint32_t)tw_wire_find(fields.details, tracewire_SampleDetails_state_tag).value,
        .is_incomplete = has(&fields, TW_PERF_SAMPLE_UNWIND_ERROR) &&
                         fields.values[TW_PERF_SAMPLE_UNWIND_ERROR] != TW_UNWIND_ERROR_NONE};
    return sample->thread && sample->call ? TW_SAMPLE_DECODED : -ENOMEM;
}
