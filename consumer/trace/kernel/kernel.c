#include "consumer/trace/kernel/kernel.h"

#include <errno.h>

#include "common/wire/alignment_fields.h"
#include "consumer/trace/kernel/fields.h"

/* clang-format off */
enum {
    STATS_PHASE = 1, STATS_CPU = 2, PHASE_START = 1,
    CPU_STATS_CPU = 1, CPU_STATS_OVERRUN = 3, CPU_STATS_COMMIT_OVERRUN = 4, CPU_STATS_DROPPED = 8,
};
/* clang-format on */

enum {
    MAX_CPUS = UINT16_MAX,
    MAX_IDLE_EVENTS = 1 << 21, /* waiting in the timelines of other machines */
};

struct lane {
    struct tw_id_entry entry;
    struct tw_timeline timeline;
};

struct cpu {
    struct tw_id_entry entry;
    struct tw_trace_losses *losses;
    struct tw_cpu_history history;
    uint64_t n_breaks;
    bool has_baseline; /* the kernel's counts may be older than the session */
    uint64_t lost_at_start, lost_since;
};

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

int tw_kernel_read_bundle(struct tw_kernel_reader *reader, struct tw_trace_machine *machine,
                          struct tw_span encoded) {
    struct tw_field_index head;
    if (!tw_index_fields(&head, encoded) || head.at[TW_BUNDLE_CPU].value > MAX_CPUS) {
        reader->n_breaks++;
        return -EBADMSG;
    }
    struct cpu *cpu = obtain_cpu(reader, machine, head.at[TW_BUNDLE_CPU].value);
    if (!cpu)
        return -ENOMEM;
    int rc = turn_to(reader, machine->id);
    if (rc < 0)
        return rc;
    struct tw_bundle bundle = {.model = reader->model,
                               .timeline = reader->timeline,
                               .totals = reader->totals,
                               .history = &cpu->history,
                               .machine = machine->id,
                               .cpu = (uint16_t)cpu->entry.id.number,
                               .to_boot_ns = head.at[TW_BUNDLE_BOOT_TIME].value -
                                             head.at[TW_BUNDLE_FTRACE_TIME].value +
                                             machine->to_host_ns,
                               .first_ns = UINT64_MAX};
    struct tw_kernel_event gap = tw_bundle_event(&bundle, cpu->history.last_ns);
    gap.kind = TW_KERNEL_GAP;
    if (head.at[TW_BUNDLE_LOST_EVENTS].value) {
        cpu->losses->n_overruns++;
        cpu->n_breaks = UINT64_MAX;
    }
    rc = tw_bundle_read_events(&bundle, encoded);
    reader->n_breaks += rc < 0;
    if (rc < 0 || bundle.first_ns == UINT64_MAX || cpu->n_breaks == reader->n_breaks)
        return rc;

    /* A CPU's first bundle may follow others that a ring has overwritten, and says until when. */
    uint64_t previous_end_ns =
        TW_MAX(head.at[TW_BUNDLE_PREVIOUS_END].value, head.at[TW_BUNDLE_LAST_READ].value);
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
        struct tw_field_index counts;
        if (field.number != STATS_CPU || !tw_index_fields(&counts, field.bytes))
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
        if (field.number == TW_TREE_PROCESS) {
            event.kind = TW_KERNEL_PROCESS;
            event.tid = (int32_t)tw_wire_find(field.bytes, TW_TREE_PROCESS_PID).value;
            rc = tw_timeline_add_named(reader->timeline, reader->model, &event,
                                       tw_first_text(field.bytes, TW_TREE_PROCESS_CMDLINE));
        } else if (field.number == TW_TREE_THREAD) {
            event.kind = TW_KERNEL_THREAD;
            event.tid = (int32_t)tw_wire_find(field.bytes, TW_TREE_THREAD_TID).value;
            event.other_tid = (int32_t)tw_wire_find(field.bytes, TW_TREE_THREAD_PID).value;
            rc = tw_timeline_add_named(reader->timeline, reader->model, &event,
                                       tw_wire_find(field.bytes, TW_TREE_THREAD_NAME).bytes);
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
}
