/* The report for scripts. Keys may be added, but none is ever renamed or changes its meaning. */
#include <errno.h>
#include <jansson.h>

#include "common/text/text.h"
#include "consumer/report/compare/compare.h"

enum {
    FORMAT_VERSION = 1,
    TREE_PERMILLE = 1, /* of the smallest node in a call tree */
};

/* jansson's integers are signed, and a file may claim any figure. */
static json_t *number(uint64_t value) {
    return json_integer((json_int_t)TW_MIN(value, (uint64_t)INT64_MAX));
}

static json_t *number_or_null(bool is_known, uint64_t value) {
    return is_known ? number(value) : json_null();
}

static json_t *text(struct tw_span raw) {
    TW_AUTO_BYTES struct tw_bytes utf8 = {0};
    tw_text_append_utf8(&utf8, raw);
    return utf8.failed ? NULL : json_stringn((const char *)utf8.data, utf8.size);
}

static json_t *text_or_null(struct tw_span raw) {
    return raw.size > 0 ? text(raw) : json_null();
}

/* Takes both over, and gives the array back. */
static json_t *appended(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

/* Like every function here, returns NULL when memory is short. */
static json_t *array_of(const void *items, size_t count, size_t item_size,
                        json_t *(*convert)(const void *item)) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        array = appended(array, convert((const char *)items + i * item_size));
    return array;
}

#define ARRAY_OF(items, count, convert) array_of(items, count, sizeof *(items), convert)

struct member {
    const char *key;
    json_t *value;
};

static json_t *object_of(const struct member *members, size_t count) {
    json_t *object = json_object();
    bool failed = false;
    for (size_t i = 0; i < count; i++)
        failed |= json_object_set_new(object, members[i].key, members[i].value) < 0;
    if (!failed)
        return object;
    json_decref(object);
    return NULL;
}

static int print_object(const struct member *members, size_t count, FILE *out) {
    json_auto_t *root = object_of(members, count);
    /* ASCII only, so that no control character reaches a terminal. */
    if (json_dumpf(root, out, JSON_INDENT(2) | JSON_ENSURE_ASCII) < 0 && !ferror(out))
        return -ENOMEM;
    fputc('\n', out);
    return 0;
}

static json_t *slice_json(const void *item) {
    const struct tw_slice_row *row = item;
    const struct tw_durations *durations = &row->durations;
    const bool is_timed = durations->count > 0;
    const struct member members[] = {
        {"name", text(row->name)},
        {"count", number(row->count)},
        {"total_ns", number(row->total_ns)},
        {"self_ns", number(row->self_ns)},
        {"p50_ns", number_or_null(is_timed, tw_durations_percentile(durations, 50))},
        {"p99_ns", number_or_null(is_timed, tw_durations_percentile(durations, 99))},
        {"max_ns", number_or_null(is_timed, durations->max_ns)},
        {"percentiles_exact", json_boolean(tw_durations_are_exact(durations))},
        {"instants", number(row->n_instants)},
        {"unfinished", number(row->n_unfinished)},
        {"late_ends", number(row->n_late_ends)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *thread_json(const void *item) {
    const struct tw_thread_row *row = item;
    const struct member members[] = {
        {"tid", json_integer(row->thread->tid)},
        {"name", text_or_null(tw_name_text(row->thread->name))},
        {"events", number(row->n_events)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *process_json(const void *item) {
    const struct tw_process_row *row = item;
    const struct member members[] = {
        {"pid", json_integer(row->process->pid)},
        {"name", text_or_null(tw_name_text(row->process->name))},
        {"machine_id", number(row->process->machine)},
        {"events", number(row->n_events)},
        {"self_ns", number(row->self_ns)},
        {"threads", ARRAY_OF(row->threads, row->n_threads, thread_json)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *cpu_process_json(const void *item) {
    const struct tw_cpu_process_row *row = item;
    const struct member members[] = {
        {"pid", json_integer(row->leader->tid)},
        {"name", text_or_null(tw_name_text(row->name))},
        {"machine_id", number(row->leader->machine)},
        {"cpu_ns", number(row->cpu_ns)},
        {"runs", number(row->n_runs)},
        {"wait_ns", number(row->wait_ns)},
        {"thread_count", number(row->n_threads)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *cpu_thread_json(const void *item) {
    const struct tw_cpu_task *task = ((const struct tw_cpu_thread_row *)item)->task;
    const struct member members[] = {
        {"tid", json_integer(task->tid)},
        {"name", text_or_null(tw_name_text(task->name))},
        {"pid", json_integer(task->leader->tid)},
        {"machine_id", number(task->machine)},
        {"cpu_ns", number(task->cpu_ns)},
        {"runs", number(task->n_runs)},
        {"wait_ns", number(task->wait_ns)},
        {"waits", number(task->n_waits)},
        {"max_wait_ns", number_or_null(task->n_waits > 0, task->max_wait_ns)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *wait_json(const void *item) {
    const struct tw_wait *wait = item;
    const struct member members[] = {
        {"tid", json_integer(wait->task->tid)},
        {"name", text_or_null(tw_name_text(wait->task->name))},
        {"pid", json_integer(wait->task->leader->tid)},
        {"machine_id", number(wait->task->machine)},
        {"begin_ns", number(wait->begin_ns)},
        {"duration_ns", number(wait->duration_ns)},
        {"cpu", number(wait->cpu)},
        {"after", json_string(wait->was_preempted ? "preemption" : "waking")},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *kernel_json(const struct tw_report *report) {
    const struct tw_kernel_totals *totals = &report->trace.kernel;
    const struct tw_schedule *schedule = &report->schedule;
    if (totals->n_events == 0)
        return json_null();
    const struct member members[] = {
        {"events", number(totals->n_events)},
        {"markers", number(report->n_markers)},
        {"out_of_order_events", number(totals->n_out_of_order)},
        {"begin_ns", number(totals->first_ns)},
        {"duration_ns", number(totals->last_ns - totals->first_ns)},
        {"cpus", number(schedule->n_cpus)},
        {"busy_ns", number(schedule->busy_ns)},
        {"idle_ns", number(schedule->idle_ns)},
        {"has_wakings", json_boolean(schedule->has_wakings)},
        {"processes", ARRAY_OF(schedule->processes, schedule->n_processes, cpu_process_json)},
        {"threads", ARRAY_OF(schedule->threads, schedule->n_threads, cpu_thread_json)},
        {"longest_waits", ARRAY_OF(schedule->waits, schedule->n_waits, wait_json)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *function_json(const void *item) {
    const struct tw_profile_row *row = *(const struct tw_profile_row *const *)item;
    const struct member members[] = {
        {"name", text(tw_profile_function_name(row))},
        {"module", text(tw_profile_module_name(row->module))},
        {"self", number(row->self.value)},
        {"total", number(row->total.value)},
        {"self_samples", number(row->self.n_samples)},
        {"total_samples", number(row->total.n_samples)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *module_json(const void *item) {
    const struct tw_profile_row *row = *(const struct tw_profile_row *const *)item;
    const struct member members[] = {
        {"name", text(tw_profile_module_name(row->module))},
        {"path", text(row->module->path->text)},
        {"build_id", text_or_null(tw_span_of_text(tw_profile_build_id(row->module).text))},
        {"has_symbols", json_boolean(row->has_symbols)},
        {"unnamed", number(row->unnamed)},
        {"problem", text_or_null(tw_name_text(row->module->problem))},
        {"self", number(row->self.value)},
        {"total", number(row->total.value)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *sampled_thread_json(const void *item) {
    const struct tw_profile_row *row = *(const struct tw_profile_row *const *)item;
    const struct member members[] = {
        {"tid", json_integer(row->thread->tid)},
        {"name", text_or_null(tw_profile_thread_name(row->thread))},
        {"pid", json_integer(row->thread->process->pid)},
        {"process", text_or_null(tw_name_text(row->thread->process->name))},
        {"machine_id", number(row->thread->process->machine)},
        {"samples", number(row->self.n_samples)},
        {"total", number(row->self.value)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *nodes_json(const struct tw_profile *profile, const struct tw_profile_row *node,
                          int depth) {
    json_t *array = json_array();
    for (; depth < TW_MAX_TREE_DEPTH && tw_profile_shows(profile, node, TREE_PERMILLE);
         node = node->sibling) {
        const struct member members[] = {
            {"name", text(tw_profile_function_name(node))},
            {"module", text(tw_profile_module_name(node->module))},
            {"self", number(node->self.value)},
            {"total", number(node->total.value)},
            {"children", nodes_json(profile, node->children, depth + 1)},
        };
        array = appended(array, object_of(members, TW_COUNT(members)));
    }
    return array;
}

static json_t *states_json(const struct tw_profile *profile) {
    struct member members[TW_N_THREAD_STATES];
    for (size_t state = 0; state < TW_COUNT(members); state++)
        members[state] =
            (struct member){tw_thread_state_name(state), number(profile->by_state[state])};
    return object_of(members, TW_COUNT(members));
}

static json_t *rows_json(const struct tw_profile_table *table, json_t *(*convert)(const void *)) {
    return array_of(table->ranked, table->count, sizeof(struct tw_profile_row *), convert);
}

static json_t *profiles_json(const struct tw_report *report) {
    json_t *array = json_array();
    TW_REPORT_FOREACH_PROFILE(profile, report) {
        const struct member members[] = {
            {"trigger", text(profile->trigger->name->text)},
            {"unit", json_string(tw_trigger_unit(profile->trigger))},
            {"samples", number(profile->root.total.n_samples)},
            {"incomplete_samples", number(profile->n_incomplete)},
            {"total", number(profile->root.total.value)},
            {"states", states_json(profile)},
            {"functions", rows_json(&profile->functions, function_json)},
            {"modules", rows_json(&profile->modules, module_json)},
            {"threads", rows_json(&profile->threads, sampled_thread_json)},
            {"tree", nodes_json(profile, profile->root.children, 0)},
        };
        array = appended(array, object_of(members, TW_COUNT(members)));
    }
    return array;
}

json_t *tw_loss_json(const struct tw_loss *loss) {
    const struct member members[] = {
        {"cause", json_string(tw_loss_key(loss))},
        {"count", number_or_null(loss->cause != TW_LOSS_UNCOUNTED, loss->count)},
        {"unit", json_string(tw_loss_unit(loss))},
        {"bytes", number_or_null(loss->bytes > 0, loss->bytes)},
        {"producer", text_or_null(loss->producer)},
        {"pid", loss->pid ? json_integer(loss->pid) : json_null()},
        {"buffer", number_or_null(loss->has_buffer, loss->buffer)},
        {"description", text(tw_span_of_text(tw_loss_describe(loss).text))},
        {"remedy", json_string(tw_loss_remedy(loss).text)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *loss_json(const void *item) {
    const struct tw_loss *loss = item;
    json_t *object = tw_loss_json(loss);
    if (json_object_set_new(object, "machine_id", number(loss->machine)) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *machines_json(const struct tw_trace_model *model) {
    json_t *array = json_array();
    TW_ID_MAP_FOREACH(const struct tw_trace_machine, machine, &model->machines) {
        const struct tw_alignment *alignment = &machine->alignment;
        const struct member members[] = {
            {"id", number(machine->id)},
            {"name", text_or_null(tw_name_text(machine->name))},
            {"alignment", json_string(tw_alignment_key(alignment))},
            {"shift_ns", json_integer(alignment->shift_ns)},
            {"error_ns", number_or_null(tw_alignment_has_bound(alignment), alignment->error_ns)},
            {"reference", text_or_null(tw_span_of_text(alignment->reference))},
        };
        array = appended(array, object_of(members, TW_COUNT(members)));
    }
    return array;
}

static json_t *notice_json(const void *item) {
    return text(((const struct tw_notice *)item)->text);
}

int tw_report_print_json(const struct tw_report *report, FILE *out) {
    const struct tw_trace_flaws *flaws = &report->trace.flaws;
    const struct member members[] = {
        {"format_version", number(FORMAT_VERSION)},
        {"filtered", json_boolean(report->filter)},
        {"events", number(report->n_events)},
        {"lost_events", number(report->losses.lost_events)},
        {"has_uncounted_loss", json_boolean(report->losses.has_uncounted)},
        {"undecodable_events", number(report->n_undecodable_events)},
        {"unmatched_ends", number(report->n_unmatched_ends)},
        {"out_of_order_events", number(report->n_out_of_order)},
        {"damaged_packets", number(flaws->n_damaged_packets)},
        {"truncated", json_boolean(flaws->is_truncated || flaws->is_garbled)},
        {"duration_ns", number(report->duration_ns)},
        {"slices", ARRAY_OF(report->slices, report->n_slices, slice_json)},
        {"processes", ARRAY_OF(report->processes, report->n_processes, process_json)},
        {"machines", machines_json(&report->trace.model)},
        {"kernel", kernel_json(report)},
        {"profiles", profiles_json(report)},
        {"sampled_switches", number(report->trace.samples.n_switches)},
        {"losses", ARRAY_OF(report->losses.items, report->losses.count, loss_json)},
        {"notices", ARRAY_OF(report->notices, report->n_notices, notice_json)},
    };
    return print_object(members, TW_COUNT(members), out);
}

/* ---- Comparisons ---- */

static json_t *figures_json(const struct tw_change *change, enum tw_side side) {
    const struct member members[] = {
        {"count", number(change->count[side])},
        {"self", number(change->self[side])},
        {"total", number(change->total[side])},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *changes_json(const struct tw_changes *changes) {
    json_t *array = json_array();
    TW_ID_MAP_FOREACH(const struct tw_change, change, &changes->rows) {
        const double cost = TW_MIN(change->cost, 0x1p62);
        const struct member members[] = {
            {"name", text(change->name)},
            {"module", text_or_null(change->module)},
            {"verdict", json_string(tw_verdict_key(change->verdict))},
            {"cost", json_integer((json_int_t)TW_MAX(cost, -0x1p62))},
            {"a", figures_json(change, TW_BEFORE)},
            {"b", figures_json(change, TW_AFTER)},
        };
        array = appended(array, object_of(members, TW_COUNT(members)));
    }
    return array;
}

static json_t *compared_profile_json(const struct tw_profile *profile) {
    if (!profile)
        return json_null();
    const struct member members[] = {
        {"trigger", text(profile->trigger->name->text)},
        {"unit", json_string(tw_trigger_unit(profile->trigger))},
        {"samples", number(profile->root.total.n_samples)},
        {"total", number(profile->root.total.value)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *profile_changes_json(const void *item) {
    const struct tw_profile_changes *pair = item;
    const struct member members[] = {
        {"a", compared_profile_json(pair->sides[TW_BEFORE])},
        {"b", compared_profile_json(pair->sides[TW_AFTER])},
        {"functions", changes_json(&pair->functions)},
    };
    return object_of(members, TW_COUNT(members));
}

static json_t *side_json(const struct tw_report *report) {
    const struct tw_trace_flaws *flaws = &report->trace.flaws;
    const struct member members[] = {
        {"events", number(report->n_events)},
        {"duration_ns", number(report->duration_ns)},
        {"has_losses", json_boolean(report->losses.count > 0)},
        {"truncated", json_boolean(flaws->is_truncated || flaws->is_garbled)},
    };
    return object_of(members, TW_COUNT(members));
}

int tw_comparison_print_json(const struct tw_comparison *comparison, FILE *out) {
    const struct member members[] = {
        {"format_version", number(FORMAT_VERSION)},
        {"a", side_json(comparison->sides[TW_BEFORE])},
        {"b", side_json(comparison->sides[TW_AFTER])},
        {"slices", changes_json(&comparison->slices)},
        {"profiles", ARRAY_OF(comparison->profiles, comparison->n_profiles, profile_changes_json)},
    };
    return print_object(members, TW_COUNT(members), out);
}
