#include "consumer/trace/kernel/bundle.h"

#include <errno.h>

#include "consumer/trace/kernel/atrace.h"
#include "consumer/trace/kernel/fields.h"

/* clang-format off */
enum {
    EVENT_TID = 2, EVENT_FLAGS = 5,
    EVENT_PRINT = 3, EVENT_SWITCH = 4, EVENT_WAKEUP = 17, EVENT_WAKING = 20, EVENT_WAKEUP_NEW = 114,
    EVENT_NEW_TASK = 235, EVENT_RENAME = 236,

    SWITCH_PREV_COMM = 1, SWITCH_PREV_TID = 2, SWITCH_PREV_STATE = 4, SWITCH_NEXT_COMM = 5,
    SWITCH_NEXT_TID = 6,
    WAKING_COMM = 1, WAKING_TID = 2,
    NEW_TASK_TID = 1, NEW_TASK_COMM = 2, NEW_TASK_FLAGS = 3,
    RENAME_TID = 1, RENAME_NEW_COMM = 3,
    PRINT_TEXT = 2,
};
/* clang-format on */

enum {
    CLONE_FLAG_THREAD = 0x10000,
    STATES_NOT_RUNNABLE = 0xff, /* the bit for preemption is above these in every kernel */
};

static struct tw_kernel_event count_event(struct tw_bundle *bundle, uint64_t time_ns) {
    struct tw_kernel_totals *totals = bundle->totals;
    time_ns += bundle->to_boot_ns;
    totals->first_ns = totals->n_events++ ? TW_MIN(totals->first_ns, time_ns) : time_ns;
    totals->last_ns = TW_MAX(totals->last_ns, time_ns);
    bundle->first_ns = TW_MIN(bundle->first_ns, time_ns);
    bundle->history->last_ns = TW_MAX(bundle->history->last_ns, time_ns);
    return tw_bundle_event(bundle, time_ns);
}

static int add_named(struct tw_bundle *bundle, struct tw_kernel_event *event, struct tw_span name) {
    return tw_timeline_add_named(bundle->timeline, bundle->model, event, name);
}

/* ---- Plain events ---- */

static int read_switch(struct tw_bundle *bundle, struct tw_kernel_event event,
                       const struct tw_field_index *body) {
    event.other_tid = (int32_t)body->at[SWITCH_PREV_TID].value;
    const struct tw_span leaves_as = body->at[SWITCH_PREV_COMM].bytes;
    int rc = 0;
    if (!tw_span_equal(leaves_as, tw_name_text(bundle->history->running_name))) {
        event.kind = TW_KERNEL_RENAME;
        event.tid = event.other_tid;
        rc = add_named(bundle, &event, leaves_as);
    }
    event.kind = TW_KERNEL_SWITCH;
    event.tid = (int32_t)body->at[SWITCH_NEXT_TID].value;
    event.is_preempted = !(body->at[SWITCH_PREV_STATE].value & STATES_NOT_RUNNABLE);
    if (rc == 0)
        rc = add_named(bundle, &event, body->at[SWITCH_NEXT_COMM].bytes);
    bundle->history->running_name = event.name;
    return rc;
}

static int read_print(struct tw_bundle *bundle, struct tw_kernel_event event, struct tw_span text) {
    struct tw_span name;
    return tw_atrace_parse(text, &event, &name) ? add_named(bundle, &event, name) : 0;
}

static int read_body(struct tw_bundle *bundle, struct tw_kernel_event event, uint32_t type,
                     const struct tw_field_index *body) {
    switch (type) {
    case EVENT_SWITCH:
        return read_switch(bundle, event, body);
    case EVENT_WAKING:
    case EVENT_WAKEUP:
    case EVENT_WAKEUP_NEW:
        event.kind = TW_KERNEL_WAKING;
        event.tid = (int32_t)body->at[WAKING_TID].value;
        return add_named(bundle, &event, body->at[WAKING_COMM].bytes);
    case EVENT_NEW_TASK:
        event.kind = body->at[NEW_TASK_FLAGS].value & CLONE_FLAG_THREAD ? TW_KERNEL_NEW_THREAD
                                                                        : TW_KERNEL_NEW_PROCESS;
        event.other_tid = event.tid;
        event.tid = (int32_t)body->at[NEW_TASK_TID].value;
        return add_named(bundle, &event, body->at[NEW_TASK_COMM].bytes);
    case EVENT_RENAME:
        event.kind = TW_KERNEL_RENAME;
        if (body->at[RENAME_TID].value) /* some kernels leave it out */
            event.tid = (int32_t)body->at[RENAME_TID].value;
        return add_named(bundle, &event, body->at[RENAME_NEW_COMM].bytes);
    case EVENT_PRINT:
        return read_print(bundle, event, body->at[PRINT_TEXT].bytes);
    default:
        return 0;
    }
}

static int read_event(struct tw_bundle *bundle, struct tw_span encoded) {
    uint64_t time_ns = 0, tid = 0;
    struct tw_wire_field payload = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == TW_FTRACE_EVENT_TIME)
            time_ns = field.value;
        else if (field.number == EVENT_TID)
            tid = field.value;
        else if (field.number != EVENT_FLAGS)
            payload = field;
    }
    struct tw_field_index body;
    if (reader.is_malformed || !tw_index_fields(&body, payload.bytes))
        return -EBADMSG;
    struct tw_kernel_event event = count_event(bundle, time_ns);
    event.tid = (int32_t)tid;
    return read_body(bundle, event, payload.number, &body);
}

/* ---- Compact events ---- */

static bool take(struct tw_span *column, uint64_t *value) {
    if (column->size == 0)
        return false;
    const uint8_t *end = column->data + column->size;
    const uint8_t *rest = tw_varint_read(column->data, end, value);
    if (rest)
        *column = tw_span_of(rest, (size_t)(end - rest));
    return rest;
}

struct columns {
    enum tw_kernel_event_kind kind;
    struct tw_span deltas, tids, comms, states; /* only switches have states */
};

struct comms {
    struct {
        const struct tw_trace_name *name;
    } * items;
    size_t count, capacity;
};

static void comms_deinit(struct comms *comms) {
    free(comms->items);
}

static int read_columns(struct tw_bundle *bundle, struct columns columns,
                        const struct comms *comms) {
    int rc = 0;
    for (uint64_t time_ns = 0, delta, tid, comm, state = 0; rc == 0 && columns.deltas.size > 0;) {
        if (!take(&columns.deltas, &delta) || !take(&columns.tids, &tid) ||
            !take(&columns.comms, &comm) || comm >= comms->count ||
            (columns.kind == TW_KERNEL_SWITCH && !take(&columns.states, &state)))
            return -EBADMSG;
        time_ns += delta;
        struct tw_kernel_event event = count_event(bundle, time_ns);
        event.kind = (uint8_t)columns.kind;
        event.tid = (int32_t)tid;
        event.name = comms->items[comm].name;
        event.is_preempted = !(state & STATES_NOT_RUNNABLE);
        rc = tw_timeline_add(bundle->timeline, &event);
    }
    return rc;
}

/* Lists the names that the columns refer to by position. False when memory is short. */
static bool read_comms(struct tw_trace_model *model, struct tw_span encoded, struct comms *comms) {
    struct tw_wire_reader fields = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);) {
        if (field.number != TW_COMPACT_COMM)
            continue;
        const struct tw_trace_name *name = tw_model_name(model, field.bytes);
        if (!name || !TW_ARRAY_REACH(comms->items, comms->capacity, comms->count))
            return false;
        comms->items[comms->count++].name = field.bytes.size > 0 ? name : NULL;
    }
    return true;
}

static int read_compact(struct tw_bundle *bundle, struct tw_span encoded) {
    TW_AUTO(comms_deinit) struct comms comms = {0};
    if (!read_comms(bundle->model, encoded, &comms))
        return -ENOMEM;
    struct tw_field_index all;
    if (!tw_index_fields(&all, encoded))
        return -EBADMSG;
    const struct columns wakings = {
        TW_KERNEL_WAKING, .deltas = all.at[TW_COMPACT_WAKING_TIME].bytes,
        .tids = all.at[TW_COMPACT_WAKING_TID].bytes, .comms = all.at[TW_COMPACT_WAKING_COMM].bytes};
    const struct columns switches = {
        TW_KERNEL_SWITCH, .deltas = all.at[TW_COMPACT_SWITCH_TIME].bytes,
        .tids = all.at[TW_COMPACT_SWITCH_TID].bytes, .comms = all.at[TW_COMPACT_SWITCH_COMM].bytes,
        .states = all.at[TW_COMPACT_SWITCH_STATE].bytes};
    const int rc = read_columns(bundle, wakings, &comms);
    return rc < 0 ? rc : read_columns(bundle, switches, &comms);
}

int tw_bundle_read_events(struct tw_bundle *bundle, struct tw_span encoded) {
    int rc = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; rc == 0 && tw_wire_next(&reader, &field);) {
        if (field.number == TW_BUNDLE_EVENT)
            rc = read_event(bundle, field.bytes);
        else if (field.number == TW_BUNDLE_COMPACT)
            rc = read_compact(bundle, field.bytes);
    }
    return rc;
}
