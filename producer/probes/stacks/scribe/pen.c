#include "producer/probes/stacks/scribe/pen.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/wire/profile_fields.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "proto/tracewire/samples.pb.h"

enum {
    SWITCH_LANE = TW_MAX_SAMPLE_TRIGGERS, /* the other lanes are those of the triggers' waits */
};

void tw_pen_deinit(struct tw_pen *pen) {
    tw_dictionary_deinit(&pen->dictionary);
    tw_bytes_deinit(&pen->payload);
    free(pen->cpu_totals);
}

/* ---- Packets ---- */

/* Perfetto knows one trigger for a sequence, so it is told of the first. */
static void describe_timebase(struct tw_bytes *out, const struct tw_sample_trigger *trigger) {
    const size_t timebase = tw_wire_begin(out, TW_SAMPLE_DEFAULTS_TIMEBASE);
    if (trigger->frequency_hz)
        tw_wire_put_varint(out, TW_TIMEBASE_FREQUENCY, trigger->frequency_hz);
    else if (trigger->period)
        tw_wire_put_varint(out, TW_TIMEBASE_PERIOD, trigger->period);
    if (trigger->event.perfetto_counter)
        tw_wire_put_varint(out, TW_TIMEBASE_COUNTER, trigger->event.perfetto_counter);
    tw_wire_put_bytes(out, TW_TIMEBASE_NAME, tw_span_of_text(trigger->name));
    tw_wire_end(out, timebase);
    for (size_t i = 0; i < trigger->action.n_counters; i++) {
        const struct tw_counter *counter = &trigger->action.counters[i];
        const size_t follower = tw_wire_begin(out, TW_SAMPLE_DEFAULTS_FOLLOWER);
        if (counter->perfetto_counter)
            tw_wire_put_varint(out, TW_FOLLOWER_COUNTER, counter->perfetto_counter);
        tw_wire_put_bytes(out, TW_FOLLOWER_NAME, tw_span_of_text(counter->name));
        tw_wire_end(out, follower);
    }
}

static void describe_trigger(struct tw_bytes *out, const struct tw_sample_trigger *trigger) {
    const size_t begun = tw_wire_begin(out, tracewire_SamplerDescription_triggers_tag);
    tw_wire_put_bytes(out, tracewire_SampleTrigger_name_tag, tw_span_of_text(trigger->name));
    tw_wire_put_varint(out, tracewire_SampleTrigger_kind_tag, trigger->kind);
    tw_wire_put_varint(out, tracewire_SampleTrigger_weighs_time_tag,
                       trigger->kind != TW_TRIGGER_COUNTER && trigger->kind != TW_TRIGGER_EVENT);
    for (size_t i = 0; i < trigger->action.n_counters; i++)
        tw_wire_put_bytes(out, tracewire_SampleTrigger_counter_name_tag,
                          tw_span_of_text(trigger->action.counters[i].name));
    tw_wire_end(out, begun);
}

static void put_defaults(struct tw_bytes *out, const struct tw_sample_plan *plan) {
    tw_wire_put_varint(out, TW_DEFAULTS_CLOCK_ID, TW_CLOCK_BOOTTIME);
    const size_t defaults = tw_wire_begin(out, TW_DEFAULTS_PERF_SAMPLE);
    if (plan->n_triggers > 0)
        describe_timebase(out, &plan->triggers[0]);
    const size_t ours = tw_wire_begin(out, TW_PROFILE_EXTENSION);
    tw_wire_put_varint(out, tracewire_SamplerDescription_version_tag,
                       tracewire_SamplerDescription_Version_CURRENT);
    for (size_t i = 0; i < plan->n_triggers; i++)
        describe_trigger(out, &plan->triggers[i]);
    tw_wire_end(out, ours);
    tw_wire_end(out, defaults);
}

static void write_number(struct tw_pen *pen, uint32_t field, uint64_t value) {
    if (pen->file)
        tw_wire_put_varint(pen->file->records, field, value);
    else
        tw_packet_varint(pen->packet, field, value);
}

static void write_message(struct tw_pen *pen, uint32_t field, const struct tw_bytes *message) {
    if (pen->file)
        tw_wire_put_bytes(pen->file->records, field, tw_bytes_span(message));
    else
        tw_packet_bytes(pen->packet, field, message->data, message->size);
}

/* The payload is put together apart, where a nested message's length takes one byte, not four. */
static bool begin_packet(struct tw_pen *pen, uint64_t boot_ns) {
    bool restarts = tw_dictionary_is_spent(&pen->dictionary);
    if (pen->file) {
        pen->record = tw_wire_begin(pen->file->records, TW_TRACE_PACKET);
        restarts |= !pen->file->has_state;
        pen->file->has_state = true;
    } else {
        pen->packet = tw_probe_packet(pen->probe);
        if (!pen->packet)
            return false;
        restarts |= tw_packet_restarts(pen->packet);
    }
    write_number(pen, TW_PACKET_TIMESTAMP, boot_ns);
    write_number(pen, TW_PACKET_SEQUENCE_FLAGS,
                 TW_SEQUENCE_NEEDS_STATE | (restarts ? TW_SEQUENCE_STATE_CLEARED : 0));
    tw_bytes_clear(&pen->dictionary.news);
    tw_bytes_clear(&pen->payload);
    if (restarts) {
        tw_dictionary_clear(&pen->dictionary);
        put_defaults(&pen->payload, pen->plan);
        if (!pen->payload.failed)
            write_message(pen, TW_PACKET_DEFAULTS, &pen->payload);
        pen->payload.size = 0; /* a failure stays, so that the next packet restarts too */
    }
    return true;
}

static void end_packet(struct tw_pen *pen, uint32_t payload_field) {
    struct tw_bytes *news = &pen->dictionary.news;
    news->failed |= pen->payload.failed;
    if (!news->failed && news->size > 0)
        write_message(pen, TW_PACKET_INTERNED_DATA, news);
    if (!news->failed)
        write_message(pen, payload_field, &pen->payload);
    if (pen->file) {
        tw_bytes_append(pen->file->records, pen->file->stamp.data, pen->file->stamp.size);
        tw_wire_end(pen->file->records, pen->record);
    } else {
        tw_packet_end(pen->packet);
    }
}

/* ---- Slices, for viewers ----
 *
 * Their tracks stand in a group of their own. To put one under its thread takes a descriptor of the
 * thread, and Perfetto reads a second one, beside the program's, as the reuse of a tid. */

static uint64_t group_uuid(const struct tw_pen *pen) {
    return ((uint64_t)getpid() << 32 ^ pen->probe->instance) * UINT64_C(0x9e3779b97f4a7c15);
}

static uint64_t track_uuid(const struct tw_pen *pen, uint32_t lane, int32_t tid) {
    return group_uuid(pen) ^ ((uint64_t)(lane + 1) << 32 | (uint32_t)tid);
}

static void describe_track(struct tw_pen *pen, uint64_t uuid, const char *name) {
    tw_wire_put_varint(&pen->payload, TW_TRACK_FIELD_UUID, uuid);
    tw_wire_put_bytes(&pen->payload, TW_TRACK_FIELD_NAME, tw_span_of_text(name));
    if (uuid != group_uuid(pen))
        tw_wire_put_varint(&pen->payload, TW_TRACK_FIELD_PARENT_UUID, group_uuid(pen));
}

static const char *lane_name(const struct tw_pen *pen, uint32_t lane) {
    return lane == SWITCH_LANE ? "on CPU" : pen->plan->triggers[lane].name;
}

/* Begins a packet after those, if any are due, that describe the group and the track. */
static struct tw_packet *begin_on_track(struct tw_pen *pen, uint32_t lane,
                                        const struct tw_switch *edge) {
    const uint64_t uuid = track_uuid(pen, lane, edge->tid);
    for (int n_described = 0;; n_described++) {
        if (!begin_packet(pen, edge->boot_ns) || n_described == 2)
            return pen->packet;
        if (tw_dictionary_is_new_track(&pen->dictionary, group_uuid(pen))) {
            describe_track(pen, group_uuid(pen), "Sampled threads");
        } else if (tw_dictionary_is_new_track(&pen->dictionary, uuid)) {
            char name[128];
            snprintf(name, sizeof name, "pid %" PRId32 " tid %" PRId32 ": %s", edge->pid, edge->tid,
                     lane_name(pen, lane));
            describe_track(pen, uuid, name);
        } else {
            return pen->packet;
        }
        end_packet(pen, TW_PACKET_TRACK_DESCRIPTOR);
    }
}

static void write_edge(struct tw_pen *pen, uint32_t lane, const struct tw_switch *edge) {
    struct tw_packet *packet = begin_on_track(pen, lane, edge);
    if (!packet)
        return;
    struct tw_bytes *out = &pen->payload;
    const bool is_begin = edge->is_on_cpu == (lane == SWITCH_LANE);
    tw_wire_put_varint(out, TW_EVENT_TYPE, is_begin ? TW_EVENT_TYPE_BEGIN : TW_EVENT_TYPE_END);
    tw_wire_put_varint(out, TW_EVENT_TRACK_UUID, track_uuid(pen, lane, edge->tid));
    if (is_begin)
        tw_wire_put_bytes(out, TW_EVENT_NAME,
                          tw_span_of_text(lane == SWITCH_LANE ? "on CPU" : "wait"));
    tw_packet_open(packet, TW_PACKET_SAMPLER_SLICE);
    if (lane == SWITCH_LANE) {
        tw_packet_varint(packet, tracewire_SamplerSlice_pid_tag, (uint32_t)edge->pid);
        tw_packet_varint(packet, tracewire_SamplerSlice_tid_tag, (uint32_t)edge->tid);
        tw_packet_varint(packet, tracewire_SamplerSlice_cpu_tag, edge->cpu);
        tw_packet_varint(packet, tracewire_SamplerSlice_is_switch_tag, true);
    }
    tw_packet_close(packet);
    end_packet(pen, TW_PACKET_TRACK_EVENT);
}

void tw_pen_write_switch(struct tw_pen *pen, const struct tw_switch *change) {
    write_edge(pen, SWITCH_LANE, change);
}

static void write_wait(struct tw_pen *pen, const struct tw_sample *sample) {
    struct tw_switch edge = {.boot_ns = sample->boot_ns - TW_MIN(sample->weight, sample->boot_ns),
                             .pid = sample->pid,
                             .tid = sample->tid};
    write_edge(pen, sample->trigger, &edge);
    edge.boot_ns = sample->boot_ns;
    edge.is_on_cpu = true;
    write_edge(pen, sample->trigger, &edge);
}

/* ---- Samples ---- */

/* Perfetto takes a missing or empty stack for an error. The unwinder never reaches these ids. */
static const struct tw_image no_image = {
    .id = UINT64_MAX, .kind = TW_IMAGE_UNKNOWN, .path = "[unknown]"};
static const struct tw_frame no_frame = {
    .id = UINT64_MAX, .image = &no_image, .function = "[no stack]"};
static const struct tw_frame *const no_frames[] = {&no_frame};
static const struct tw_stack no_stack = {.frames = no_frames, .n_frames = 1};

static enum tw_unwind_error unwind_error(enum tw_stack_end end) {
    switch (end) {
    case TW_STACK_COPY_EXHAUSTED:
        return TW_UNWIND_ERROR_MEMORY;
    case TW_STACK_TOO_DEEP:
        return TW_UNWIND_ERROR_TOO_DEEP;
    case TW_STACK_UNMAPPED:
        return TW_UNWIND_ERROR_MAP;
    case TW_STACK_NO_UNWIND_INFO:
    case TW_STACK_CORRUPT:
        return TW_UNWIND_ERROR_INFO;
    case TW_STACK_UNSUPPORTED:
        return TW_UNWIND_ERROR_UNSUPPORTED;
    default:
        return TW_UNWIND_ERROR_UNKNOWN;
    }
}

static uint64_t advance_timebase(struct tw_pen *pen, const struct tw_sample *sample) {
    if (sample->cpu >= pen->n_cpus) {
        const size_t n_cpus = (size_t)sample->cpu + 1;
        uint64_t *totals = reallocarray(pen->cpu_totals, n_cpus, sizeof *totals);
        if (!totals)
            return 0;
        memset(totals + pen->n_cpus, 0, (n_cpus - pen->n_cpus) * sizeof *totals);
        pen->cpu_totals = totals;
        pen->n_cpus = n_cpus;
    }
    return pen->cpu_totals[sample->cpu] += sample->trigger == 0 ? sample->weight : 0;
}

static void put_details(struct tw_bytes *out, const struct tw_sample *sample,
                        const struct tw_sample_action *action) {
    for (size_t i = 0; i < action->n_counters && sample->trigger == 0; i++)
        tw_wire_put_varint(out, TW_PERF_SAMPLE_FOLLOWER_COUNT, sample->counters[i]);
    const size_t details = tw_wire_begin(out, TW_PROFILE_EXTENSION);
    if (sample->trigger != 0)
        tw_wire_put_varint(out, tracewire_SampleDetails_trigger_tag, sample->trigger);
    tw_wire_put_varint(out, tracewire_SampleDetails_weight_tag, sample->weight);
    if (action->has_thread_state && sample->state != TW_THREAD_UNKNOWN)
        tw_wire_put_varint(out, tracewire_SampleDetails_state_tag, sample->state);
    for (size_t i = 0; i < action->n_counters; i++)
        tw_wire_put_varint(out, tracewire_SampleDetails_counter_tag, sample->counters[i]);
    tw_wire_end(out, details);
}

void tw_pen_write_sample(struct tw_pen *pen, const struct tw_sample *sample,
                         const struct tw_stack *stack) {
    const struct tw_sample_trigger *trigger = &pen->plan->triggers[sample->trigger];
    if (trigger->kind == TW_TRIGGER_LAZY_WAIT)
        write_wait(pen, sample);
    if (!begin_packet(pen, sample->boot_ns))
        return;
    struct tw_bytes *out = &pen->payload;
    tw_wire_put_varint(out, TW_PERF_SAMPLE_CPU, sample->cpu);
    tw_wire_put_varint(out, TW_PERF_SAMPLE_PID, (uint32_t)sample->pid);
    tw_wire_put_varint(out, TW_PERF_SAMPLE_TID, (uint32_t)sample->tid);
    tw_wire_put_varint(
        out, TW_PERF_SAMPLE_CALLSTACK_ID,
        tw_dictionary_stack(&pen->dictionary, stack->n_frames > 0 ? stack : &no_stack));
    tw_wire_put_varint(out, TW_PERF_SAMPLE_CPU_MODE,
                       sample->is_in_kernel ? TW_CPU_MODE_KERNEL : TW_CPU_MODE_USER);
    tw_wire_put_varint(out, TW_PERF_SAMPLE_TIMEBASE_COUNT, advance_timebase(pen, sample));
    if (stack->end != TW_STACK_COMPLETE)
        tw_wire_put_varint(out, TW_PERF_SAMPLE_UNWIND_ERROR, unwind_error(stack->end));
    put_details(out, sample, &trigger->action);
    end_packet(pen, TW_PACKET_PERF_SAMPLE);
}

void tw_pen_write_loss(struct tw_pen *pen, const struct tw_sample_loss *loss) {
    if (!begin_packet(pen, loss->boot_ns))
        return;
    struct tw_bytes *out = &pen->payload;
    tw_wire_put_varint(out, TW_PERF_SAMPLE_CPU, loss->cpu);
    if (loss->place == TW_LOST_IN_RING) {
        tw_wire_put_varint(out, TW_PERF_SAMPLE_RECORDS_LOST, loss->count);
    } else {
        tw_wire_put_varint(out, TW_PERF_SAMPLE_SKIP_REASON,
                           loss->place == TW_LOST_IN_AGENT ? TW_SKIP_UNREAD : TW_SKIP_QUEUE_FULL);
        const size_t details = tw_wire_begin(out, TW_PROFILE_EXTENSION);
        tw_wire_put_varint(out, tracewire_SampleDetails_lost_samples_tag, loss->count);
        tw_wire_end(out, details);
    }
    end_packet(pen, TW_PACKET_PERF_SAMPLE);
}
