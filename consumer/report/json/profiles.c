#include "consumer/report/json/profiles.h"

#include "consumer/report/json/values.h"

enum {
    TREE_PERMILLE = 1 /* of the smallest node in a call tree */
};

static json_t *function_json(const void *item) {
    const struct tw_profile_row *row = *(const struct tw_profile_row *const *)item;
    const struct tw_json_member members[] = {
        {"name", tw_json_text(tw_profile_function_name(row))},
        {"module", tw_json_text(tw_profile_module_name(row->module))},
        {"self", tw_json_count(row->self.value)},
        {"total", tw_json_count(row->total.value)},
        {"self_samples", tw_json_count(row->self.n_samples)},
        {"total_samples", tw_json_count(row->total.n_samples)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *module_json(const void *item) {
    const struct tw_profile_row *row = *(const struct tw_profile_row *const *)item;
    const struct tw_json_member members[] = {
        {"name", tw_json_text(tw_profile_module_name(row->module))},
        {"path", tw_json_text(row->module->path->text)},
        {"build_id", tw_json_text_or_null(tw_span_of_text(tw_profile_build_id(row->module).text))},
        {"has_symbols", json_boolean(row->has_symbols)},
        {"unnamed", tw_json_count(row->unnamed)},
        {"problem", tw_json_text_or_null(tw_name_text(row->module->problem))},
        {"self", tw_json_count(row->self.value)},
        {"total", tw_json_count(row->total.value)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *sampled_thread_json(const void *item) {
    const struct tw_profile_row *row = *(const struct tw_profile_row *const *)item;
    const struct tw_json_member members[] = {
        {"tid", json_integer(row->thread->tid)},
        {"name", tw_json_text_or_null(tw_profile_thread_name(row->thread))},
        {"pid", json_integer(row->thread->process->pid)},
        {"process", tw_json_text_or_null(tw_name_text(row->thread->process->name))},
        {"machine_id", tw_json_count(row->thread->process->machine)},
        {"samples", tw_json_count(row->self.n_samples)},
        {"total", tw_json_count(row->self.value)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *nodes_json(const struct tw_profile *profile, const struct tw_profile_row *node,
                          int depth) {
    json_t *array = json_array();
    for (; depth < TW_MAX_TREE_DEPTH && tw_profile_shows(profile, node, TREE_PERMILLE);
         node = node->sibling) {
        const struct tw_json_member members[] = {
            {"name", tw_json_text(tw_profile_function_name(node))},
            {"module", tw_json_text(tw_profile_module_name(node->module))},
            {"self", tw_json_count(node->self.value)},
            {"total", tw_json_count(node->total.value)},
            {"children", nodes_json(profile, node->children, depth + 1)},
        };
        array = tw_json_appended(array, TW_JSON_OBJECT(members));
    }
    return array;
}

static json_t *states_json(const struct tw_profile *profile) {
    struct tw_json_member members[TW_N_THREAD_STATES];
    for (size_t state = 0; state < TW_COUNT(members); state++)
        members[state] = (struct tw_json_member){tw_thread_state_name(state),
                                                 tw_json_count(profile->by_state[state])};
    return TW_JSON_OBJECT(members);
}

static json_t *rows_json(const struct tw_profile_table *table, json_t *(*convert)(const void *)) {
    return tw_json_array(table->ranked, table->count, sizeof(struct tw_profile_row *), convert);
}

json_t *tw_profiles_json(const struct tw_report *report) {
    json_t *array = json_array();
    TW_REPORT_FOREACH_PROFILE(profile, report) {
        const struct tw_json_member members[] = {
            {"trigger", tw_json_text(profile->trigger->name->text)},
            {"unit", json_string(tw_trigger_unit(profile->trigger))},
            {"samples", tw_json_count(profile->root.total.n_samples)},
            {"incomplete_samples", tw_json_count(profile->n_incomplete)},
            {"total", tw_json_count(profile->root.total.value)},
            {"states", states_json(profile)},
            {"functions", rows_json(&profile->functions, function_json)},
            {"modules", rows_json(&profile->modules, module_json)},
            {"threads", rows_json(&profile->threads, sampled_thread_json)},
            {"tree", nodes_json(profile, profile->root.children, 0)},
        };
        array = tw_json_appended(array, TW_JSON_OBJECT(members));
    }
    return array;
}
