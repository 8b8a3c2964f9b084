#include "consumer/trace/kernel/kernel.h"

#include <errno.h>
#include <stdio.h>

#include "common/wire/alignment_fields.h"
#include "common/wire/reader.h"

/* clang-format off */
enum {
    BUNDLE_CPU = 1, BUNDLE_EVENT = 2, BUNDLE_LOST_EVENTS = 3, BUNDLE_COMPACT = 4,
    BUNDLE_FTRACE_TIME = 6, BUNDLE_BOOT_TIME = 7, BUNDLE_LAST_READ = 9, BUNDLE_PREVIOUS_END = 10,

    EVENT_TIME = 1, EVENT_TID = 2, EVENT_FLAGS = 5,
    EVENT_PRINT = 3, EVENT_SWITCH = 4, EVENT_WAKEUP = 17, EVENT_WAKING = 20, EVENT_WAKEUP_NEW = 114,
    EVENT_NEW_TASK = 235, EVENT_RENAME = 236,

    SWITCH_PREV_COMM = 1, SWITCH_PREV_TID = 2, SWITCH_PREV_STATE = 4, SWITCH_NEXT_COMM = 5,
    SWITCH_NEXT_TID = 6,
    WAKING_COMM = 1, WAKING_TID = 2,
    NEW_TASK_TID = 1, NEW_TASK_COMM = 2, NEW_TASK_FLAGS = 3,
    RENAME_TID = 1, RENAME_NEW_COMM = 3,
    PRINT_TEXT = 2,

    COMPACT_SWITCH_TIME = 1, COMPACT_SWITCH_STATE = 2, COMPACT_SWITCH_TID = 3, COMPACT_COMM = 5,
    COMPACT_SWITCH_COMM = 6, COMPACT_WAKING_TIME = 7, COMPACT_WAKING_TID = 8,
    COMPACT_WAKING_COMM = 11,

    STATS_PHASE = 1, STATS_CPU = 2, PHASE_START = 1,
    CPU_STATS_CPU = 1, CPU_STATS_OVERRUN = 3, CPU_STATS_COMMIT_OVERRUN = 4, CPU_STATS_DROPPED = 8,

    TREE_PROCESS = 1, TREE_THREAD = 2, THREAD_TID = 1, THREAD_NAME = 2, THREAD_PID = 3,
    PROCESS_PID = 1, PROCESS_CMDLINE = 3,

    N_FIELDS = 12, /* above every number that is looked up in `struct fields` */
};
/* clang-format on */

enum {
    MAX_CPUS = UINT16_MAX,
    MAX_IDLE_EVENTS = 1 << 21, /* waiting in the timelines of other machines */
    CLONE_FLAG_THREAD = 0x10000,
    STATES_NOT_RUNNABLE = 0xff, /* the bit for preemption is above these in every kernel */
};

struct tw_kernel_comm {
    const struct tw_trace_name *name;
};

struct lane {
    struct tw_id_entry entry;
    struct tw_timeline timeline;
};

struct cpu {
    struct tw_id_entry entry;
    struct tw_trace_losses *losses;
    uint64_t last_ns; /* 0 before its first event */
    uint64_t n_breaks;
    const struct tw_trace_name *running_name;
    bool has_baseline; /* the kernel's counts may be older than the session */
    uint64_t lost_at_start, lost_since;
};

struct bundle {
    struct tw_kernel_reader *reader;
    struct cpu *cpu;
    uint64_t to_boot_ns; /* added to its times, modulo 2^64 */
    uint64_t first_ns;
};

/* The last of each field of a message. */
struct fields {
    struct tw_wire_field at[N_FIELDS];
};

static bool index_fields(struct fields *fields, struct tw_span message) {
    *fields = (struct fields){0};
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number < N_FIELDS)
            fields->at[field.number] = field;
    return !reader.is_malformed;
}

static struct cpu *obtain_cpu(struct tw_kernel_reader *reader, struct tw_trace_machine *machine,
                              uint64_t number) {
    struct cpu *cpu =
        tw_id_map_obtain(&reader->cpus, (struct tw_id){machine->id, number}, sizeof *cpu);
    if (cpu)
        cpu->losses = &machine->losses;
    return cpu;
}

/* A merged trace has one machine after another, each from the start of time. So when a new one
 * appears the earlier ones are most likely over, and give up their windows if memory needs it. */
static int turn_to(struct tw_kernel_reader *reader, uint32_t machine) {
    struct lane *lane = tw_id_map_obtain(&reader->lanes, (struct tw_id){0, machine}, sizeof *lane);
    if (!lane)
        return -ENOMEM;
    reader->timeline = &lane->timeline;
    if (lane->timeline.handle)
        return 0;
    lane->timeline = (struct tw_timeline){.handle = reader->handle, .context = reader->context};
    int rc = 0;
    size_t n_waiting = 0;
    for (; lane && rc == 0; lane = lane->entry.hh.prev)
        if ((n_waiting += lane->timeline.n_waiting) > MAX_IDLE_EVENTS)
            rc = tw_timeline_finish(&lane->timeline);
    return rc;
}

static int add_named(struct tw_kernel_reader *reader, struct tw_kernel_event *event,
                     struct tw_span name) {
    event->name = name.size > 0 ? tw_model_name(reader->model, name) : NULL;
    return name.size > 0 && !event->name ? -ENOMEM : tw_timeline_add(reader->timeline, event);
}

static struct tw_kernel_event event_on(const struct cpu *cpu, uint64_t time_ns) {
    return (struct tw_kernel_event){.time_ns = time_ns,
                                    .other_tid = -1,
                                    .machine = (uint32_t)cpu->entry.id.scope,
                                    .cpu = (uint16_t)cpu->entry.id.number};
}

static struct tw_kernel_event count_event(struct bundle *bundle, uint64_t time_ns) {
    struct tw_kernel_totals *totals = bundle->reader->totals;
    time_ns += bundle->to_boot_ns;
    totals->first_ns = totals->n_events++ ? TW_MIN(totals->first_ns, time_ns) : time_ns;
    totals->last_ns = TW_MAX(totals->last_ns, time_ns);
    bundle->first_ns = TW_MIN(bundle->first_ns, time_ns);
    bundle->cpu->last_ns = TW_MAX(bundle->cpu->last_ns, time_ns);
    return event_on(bundle->cpu, time_ns);
}

/* ---- Plain events ---- */

static int read_switch(struct bundle *bundle, struct tw_kernel_event event,
                       const struct fields *body) {
    event.other_tid = (int32_t)body->at[SWITCH_PREV_TID].value;
    const struct tw_span leaves_as = body->at[SWITCH_PREV_COMM].bytes;
    int rc = 0;
    if (!tw_span_equal(leaves_as, tw_name_text(bundle->cpu->running_name))) {
        event.kind = TW_KERNEL_RENAME;
        event.tid = event.other_tid;
        rc = add_named(bundle->reader, &event, leaves_as);
    }
    event.kind = TW_KERNEL_SWITCH;
    event.tid = (int32_t)body->at[SWITCH_NEXT_TID].value;
    event.is_preempted = !(body->at[SWITCH_PREV_STATE].value & STATES_NOT_RUNNABLE);
    if (rc == 0)
        rc = add_named(bundle->reader, &event, body->at[SWITCH_NEXT_COMM].bytes);
    bundle->cpu->running_name = event.name;
    return rc;
}

/* Removes the text up to the next bar, and that bar, from `rest`. */
static struct tw_span take_part(struct tw_span *rest) {
    const uint8_t *bar = memchr(rest->data, '|', rest->size);
    const struct tw_span part =
        tw_span_of(rest->data, bar ? (size_t)(bar - rest->data) : rest->size);
    const size_t n_taken = part.size + (bar != NULL);
    *rest = tw_span_of(rest->data + n_taken, rest->size - n_taken);
    return part;
}

static double number_in(struct tw_span part) {
    char text[40];
    snprintf(text, sizeof text, "%.*s", TW_SPAN_FORMAT(part));
    return strtod(text, NULL);
}

/* "B|PID|NAME", "I|PID|NAME", "E", "E|PID", or "C", "S" or "F" with "|PID|NAME|VALUE". Other text
 * is no marker. */
static int read_marker(struct tw_kernel_reader *reader, struct tw_kernel_event event,
                       struct tw_span text) {
    static const char letters[] = {'B', 'E', 'C', 'I', 'S', 'F'}; /* in the order of their kinds */
    while (text.size > 0 && (text.data[text.size - 1] == '\n' || !text.data[text.size - 1]))
        text.size--;
    const char *letter = text.size > 0 ? memchr(letters, text.data[0], sizeof letters) : NULL;
    if (!letter || take_part(&text).size != 1)
        return 0;
    event.kind = (uint8_t)(TW_KERNEL_MARK_BEGIN + (letter - letters));
    const size_t n_left = text.size;
    const struct tw_span pid = take_part(&text);
    const double number = number_in(pid);
    event.other_tid = number > 0 && number <= INT32_MAX ? (int32_t)number : 0;
    if (*letter == 'E')
        return tw_timeline_add(reader->timeline, &event);
    if (pid.size == n_left)
        return 0;
    if (*letter == 'B' || *letter == 'I')
        return add_named(reader, &event, text);
    const struct tw_span name = take_part(&text);
    event.value = number_in(take_part(&text));
    return add_named(reader, &event, name);
}

static int read_body(struct bundle *bundle, struct tw_kernel_event event, uint32_t type,
                     const struct fields *body) {
    switch (type) {
    case EVENT_SWITCH:
        return read_switch(bundle, event, body);
    case EVENT_WAKING:
    case EVENT_WAKEUP:
    case EVENT_WAKEUP_NEW:
        event.kind = TW_KERNEL_WAKING;
        event.tid = (int32_t)body->at[WAKING_TID].value;
        return add_named(bundle->reader, &event, body->at[WAKING_COMM].bytes);
    case EVENT_NEW_TASK:
        event.kind = body->at[NEW_TASK_FLAGS].value & CLONE_FLAG_THREAD ? TW_KERNEL_NEW_THREAD
                                                                        : TW_KERNEL_NEW_PROCESS;
        event.other_tid = event.tid;
        event.tid = (int32_t)body->at[NEW_TASK_TID].value;
        return add_named(bundle->reader, &event, body->at[NEW_TASK_COMM].bytes);
    case EVENT_RENAME:
        event.kind = TW_KERNEL_RENAME;
        if (body->at[RENAME_TID].value) /* some kernels leave it out */
            event.tid = (int32_t)body->at[RENAME_TID].value;
        return add_named(bundle->reader, &event, body->at[RENAME_NEW_COMM].bytes);
    case EVENT_PRINT:
        return read_marker(bundle->reader, event, body->at[PRINT_TEXT].bytes);
    default:
        return 0;
    }
}

static int read_event(struct bundle *bundle, struct tw_span encoded) {
    uint64_t time_ns = 0, tid = 0;
    struct tw_wire_field payload = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == EVENT_TIME)
            time_ns = field.value;
        else if (field.number == EVENT_TID)
            tid = field.value;
        else if (field.number != EVENT_FLAGS)
            payload = field;
    }
    struct fields body;
    if (reader.is_malformed || !index_fields(&body, payload.bytes))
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

static int read_columns(struct bundle *bundle, struct columns columns, size_t n_comms) {
    int rc = 0;
    for (uint64_t time_ns = 0, delta, tid, comm, state = 0; rc == 0 && columns.deltas.size > 0;) {
        if (!take(&columns.deltas, &delta) || !take(&columns.tids, &tid) ||
            !take(&columns.comms, &comm) || comm >= n_comms ||
            (columns.kind == TW_KERNEL_SWITCH && !take(&columns.states, &state)))
            return -EBADMSG;
        time_ns += delta;
        struct tw_kernel_event event = count_event(bundle, time_ns);
        event.kind = (uint8_t)columns.kind;
        event.tid = (int32_t)tid;
        event.name = bundle->reader->comms[comm].name;
        event.is_preempted = !(state & STATES_NOT_RUNNABLE);
        rc = tw_timeline_add(bundle->reader->timeline, &event);
    }
    return rc;
}

static int read_compact(struct bundle *bundle, struct tw_span encoded) {
    struct tw_kernel_reader *reader = bundle->reader;
    size_t n_comms = 0;
    struct tw_wire_reader fields = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);) {
        if (field.number != COMPACT_COMM)
            continue;
        const struct tw_trace_name *name = tw_model_name(reader->model, field.bytes);
        if (!name || !TW_ARRAY_REACH(reader->comms, reader->comms_capacity, n_comms))
            return -ENOMEM;
        reader->comms[n_comms++].name = field.bytes.size > 0 ? name : NULL;
    }
    struct fields all;
    if (!index_fields(&all, encoded))
        return -EBADMSG;
    const struct columns wakings = {TW_KERNEL_WAKING, .deltas = all.at[COMPACT_WAKING_TIME].bytes,
                                    .tids = all.at[COMPACT_WAKING_TID].bytes,
                                    .comms = all.at[COMPACT_WAKING_COMM].bytes};
    const struct columns switches = {TW_KERNEL_SWITCH, .deltas = all.at[COMPACT_SWITCH_TIME].bytes,
                                     .tids = all.at[COMPACT_SWITCH_TID].bytes,
                                     .comms = all.at[COMPACT_SWITCH_COMM].bytes,
                                     .states = all.at[COMPACT_SWITCH_STATE].bytes};
    const int rc = read_columns(bundle, wakings, n_comms);
    return rc < 0 ? rc : read_columns(bundle, switches, n_comms);
}

/* ---- Packets ---- */

static int read_events(struct bundle *bundle, struct tw_span encoded) {
    int rc = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; rc == 0 && tw_wire_next(&reader, &field);) {
        if (field.number == BUNDLE_EVENT)
            rc = read_event(bundle, field.bytes);
        else if (field.number == BUNDLE_COMPACT)
            rc = read_compact(bundle, field.bytes);
    }
    return rc;
}

int tw_kernel_read_bundle(struct tw_kernel_reader *reader, struct tw_trace_machine *machine,
                          struct tw_span encoded) {
    struct fields head;
    if (!index_fields(&head, encoded) || head.at[BUNDLE_CPU].value > MAX_CPUS) {
        reader->n_breaks++;
        return -EBADMSG;
    }
    struct cpu *cpu = obtain_cpu(reader, machine, head.at[BUNDLE_CPU].value);
    if (!cpu)
        return -ENOMEM;
    int rc = turn_to(reader, machine->id);
    if (rc < 0)
        return rc;
    struct bundle bundle = {reader, cpu,
                            head.at[BUNDLE_BOOT_TIME].value - head.at[BUNDLE_FTRACE_TIME].value +
                                machine->to_host_ns,
                            UINT64_MAX};
    struct tw_kernel_event gap = event_on(cpu, cpu->last_ns);
    gap.kind = TW_KERNEL_GAP;
    if (head.at[BUNDLE_LOST_EVENTS].value) {
        cpu->losses->n_overruns++;
        cpu->n_breaks = UINT64_MAX;
    }
    rc = read_events(&bundle, encoded);
    reader->n_breaks += rc < 0;
    if (rc < 0 || bundle.first_ns == UINT64_MAX || cpu->n_breaks == reader->n_breaks)
        return rc;

    /* A CPU's first bundle may follow others that a ring has overwritten, and says until when. */
    uint64_t previous_end_ns =
        TW_MAX(head.at[BUNDLE_PREVIOUS_END].value, head.at[BUNDLE_LAST_READ].value);
    if (previous_end_ns == 0)
        previous_end_ns = tw_wire_find(encoded, TW_BUNDLE_MERGED_PREVIOUS_END).value;
    if (gap.time_ns > 0 || cpu->n_breaks == UINT64_MAX)
        gap.until_ns = bundle.first_ns;
    else if (previous_end_ns > 0)
        gap.until_ns = TW_MIN(previous_end_ns + bundle.to_boot_ns, bundle.first_ns);
    cpu->n_breaks = reader->n_breaks;
    return tw_timeline_add(reader->timeline, &gap);
}

int tw_kernel_read_stats(struct tw_kernel_reader *reader, struct tw_trace_machine *machine,
                         struct tw_span stats) {
    const bool is_start = tw_wire_find(stats, STATS_PHASE).value == PHASE_START;
    struct tw_wire_reader fields = tw_wire_reader_of(stats);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);) {
        struct fields counts;
        if (field.number != STATS_CPU || !index_fields(&counts, field.bytes))
            continue;
        struct cpu *cpu = obtain_cpu(reader, machine, counts.at[CPU_STATS_CPU].value);
        if (!cpu)
            return -ENOMEM;
        const uint64_t n_lost = counts.at[CPU_STATS_OVERRUN].value +
                                counts.at[CPU_STATS_COMMIT_OVERRUN].value +
                                counts.at[CPU_STATS_DROPPED].value;
        /* A start may be repeated. One with other counts is of probes that were restarted. */
        if (is_start && (!cpu->has_baseline || n_lost != cpu->lost_at_start)) {
            cpu->losses->n_overrun_events += cpu->lost_since;
            cpu->has_baseline = true;
            cpu->lost_at_start = n_lost;
            cpu->lost_since = 0;
        } else if (!is_start && cpu->has_baseline && n_lost > cpu->lost_at_start) {
            cpu->lost_since = TW_MAX(cpu->lost_since, n_lost - cpu->lost_at_start);
        }
    }
    return 0;
}

int tw_kernel_read_tree(struct tw_kernel_reader *reader, uint32_t machine, uint64_t time_ns,
                        struct tw_span tree) {
    int rc = turn_to(reader, machine);
    struct tw_wire_reader fields = tw_wire_reader_of(tree);
    for (struct tw_wire_field field; rc == 0 && tw_wire_next(&fields, &field);) {
        struct tw_kernel_event event = {.time_ns = time_ns, .machine = machine};
        if (field.number == TREE_PROCESS) {
            event.kind = TW_KERNEL_PROCESS;
            event.tid = (int32_t)tw_wire_find(field.bytes, PROCESS_PID).value;
            rc = add_named(reader, &event, tw_first_text(field.bytes, PROCESS_CMDLINE));
        } else if (field.number == TREE_THREAD) {
            event.kind = TW_KERNEL_THREAD;
            event.tid = (int32_t)tw_wire_find(field.bytes, THREAD_TID).value;
            event.other_tid = (int32_t)tw_wire_find(field.bytes, THREAD_PID).value;
            rc = add_named(reader, &event, tw_wire_find(field.bytes, THREAD_NAME).bytes);
        }
    }
    return rc;
}

int tw_kernel_finish(struct tw_kernel_reader *reader) {
    int rc = 0;
    TW_ID_MAP_FOREACH(struct lane, lane, &reader->lanes) {
        if (rc == 0)
            rc = tw_timeline_finish(&lane->timeline);
        reader->totals->n_out_of_order += lane->timeline.n_out_of_order;
    }
    TW_ID_MAP_FOREACH(const struct cpu, cpu, &reader->cpus)
        cpu->losses->n_overrun_events += cpu->lost_since;
    return rc;
}

void tw_kernel_deinit(struct tw_kernel_reader *reader) {
    TW_ID_MAP_FOREACH(struct lane, lane, &reader->lanes)
        tw_timeline_deinit(&lane->timeline);
    tw_id_map_deinit(&reader->lanes);
    tw_id_map_deinit(&reader->cpus);
    free(reader->comms);
}
